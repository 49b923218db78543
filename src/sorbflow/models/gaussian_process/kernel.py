"""The covariance of two measurements, and the gradient of the marginal likelihood.

    k = Σ_t  C_t(conditions) · (offset_t + slope_t·u·u′ + curvature_t·R(u, u′))

u is the position along an experiment's axes (time or Ce), and R is a Matérn 3/2 kernel. The terms C_t are a
constant, a linear kernel, a smooth (Matérn 5/2) and a rough (Laplace) kernel with a length scale for each
input, and two for each level of the hierarchy: the product of the weights of equal identifiers, alone and
times the Laplace kernel. Conditions repeat, so C_t is computed on distinct ones only.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from sorbflow.models.gaussian_process.correlation import LaplaceCorrelation, MaternCorrelation
from sorbflow.utils.state import register_state

# Indices of the terms C_t. The two terms of each level follow these.
CONSTANT, LINEAR, MATERN, LAPLACE = range(4)
BASE_TERM_COUNT = 4
# Each term has a variance for the offset, the slope and the curvature.
COMPONENT_COUNT = 3
# A full (conditions, positions) product is the faster one while it has at most this many entries per row.
MAX_DENSE_ENTRIES_PER_ROW = 20
# Up to this many rows, a dense product is faster than a sparse one.
MAX_DENSE_MEMBERSHIP_ROWS = 80


@register_state(
    "kernel-points",
    x="x",
    level_ids="level_ids",
    level_weights="level_weights",
    condition_index="condition_index",
    positions="positions",
)
@dataclass
class KernelPoints:
    """Rows of a table, with each distinct condition stored once.

    Attributes:
        x: The encoded conditions, of shape (conditions, columns).
        level_ids: The identifier of each condition at each level, of shape (conditions, levels).
        level_weights: The degree, from 0 to 1, to which it has that identifier, of the same shape.
        condition_index: The condition of each row, of shape (rows,).
        positions: The encoded time or Ce of each row, of shape (rows, axes).
    """

    x: np.ndarray
    level_ids: np.ndarray
    level_weights: np.ndarray
    condition_index: np.ndarray
    positions: np.ndarray

    def take(self, rows: np.ndarray | slice) -> KernelPoints:
        """Return the points at `rows`, with only the conditions that they use."""
        conditions, condition_index = np.unique(self.condition_index[rows], return_inverse=True)
        return KernelPoints(
            self.x[conditions],
            self.level_ids[conditions],
            self.level_weights[conditions],
            condition_index,
            self.positions[rows],
        )

    def sum_by_condition(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the rows of `values` that share a condition, of shape (conditions, ...)."""
        return self._membership @ values

    @cached_property
    def _membership(self) -> np.ndarray | csr_array:
        """The indicator of each row's condition, of shape (conditions, rows)."""
        row_count = len(self.condition_index)
        if row_count <= MAX_DENSE_MEMBERSHIP_ROWS:
            return np.eye(len(self.x))[:, self.condition_index]
        return csr_array((np.ones(row_count), (self.condition_index, np.arange(row_count))))


class _Hyperparameters(NamedTuple):
    """The parts of exp(theta), in order. `variances` has the shape (terms, COMPONENT_COUNT)."""

    variances: np.ndarray
    matern_length_scales: np.ndarray
    laplace_length_scales: np.ndarray
    axis_length_scales: np.ndarray
    noise_variance: float


@register_state(
    "kernel", input_index="input_index", axis_count="axis_count", level_count="level_count", theta="theta"
)
@dataclass
class Kernel:
    """The hierarchical kernel.

    Attributes:
        input_index: The input, and so the length scale, of each column of `KernelPoints.x`.
        axis_count: The number of columns of `KernelPoints.positions`.
        level_count: The number of levels of the hierarchy.
        theta: The logarithms of the variances, the length scales and the noise variance.
    """

    input_index: np.ndarray
    axis_count: int
    level_count: int
    theta: np.ndarray

    @classmethod
    def make_prior(
        cls, input_index: np.ndarray, axis_count: int, level_count: int, is_rough: bool = False
    ) -> Self:
        """Return the kernel at the centre of the prior, for standardised inputs and outputs.

        With `is_rough`, most of the variance is in the Laplace term, and not in the Matérn term.
        """
        input_count = input_index.max(initial=-1) + 1
        term_variances = np.full(BASE_TERM_COUNT + 2 * level_count, 0.02)
        term_variances[[CONSTANT, LINEAR]] = 0.3, 0.15 / max(input_count, 1)
        term_variances[[MATERN, LAPLACE]] = (0.2, 0.6) if is_rough else (0.8, 0.1)
        term_variances[list(_get_level_terms(0))] = 0.005
        prior = _Hyperparameters(
            variances=np.outer(term_variances, [1, 0.15, 0.15]),
            matern_length_scales=np.full(input_count, np.sqrt(input_count + 1)),
            laplace_length_scales=np.full(input_count, (input_count + 1) / (4 if is_rough else 2)),
            axis_length_scales=np.ones(axis_count),
            noise_variance=0.005,
        )
        return cls(input_index, axis_count, level_count, np.log(np.concatenate(prior, axis=None)))

    @property
    def noise_variance(self) -> float:
        return self._hyperparameters.noise_variance

    def compute_covariance(self, left: KernelPoints, right: KernelPoints) -> np.ndarray:
        """Return the noise-free covariance, of shape (rows of `left`, rows of `right`)."""
        terms, _, _ = self._compute_terms(left, right)
        axis_correlation = self._correlate_positions(left.positions, right.positions)
        return _assemble_covariance(self._combine_terms(terms), left, right, axis_correlation)

    def compute_variance(self, points: KernelPoints) -> np.ndarray:
        """Return the diagonal of `compute_covariance(points, points)`."""
        variances = self._hyperparameters.variances
        terms = np.ones((len(points.condition_index), len(variances)))
        terms[:, LINEAR] = (points.x**2).sum(axis=1)[points.condition_index]
        offset, slope, curvature = (terms @ variances).T
        return offset + slope * (points.positions**2).sum(axis=1) + curvature

    def multiply_covariance(
        self, query: KernelPoints, train: KernelPoints, weights: np.ndarray
    ) -> np.ndarray:
        """Return `compute_covariance(query, train) @ weights` for 2-D `weights`, without that matrix."""
        terms, _, _ = self._compute_terms(query, train)
        offset, slope, curvature = self._combine_terms(terms)
        conditions = query.condition_index
        positions, position_index = np.unique(query.positions, axis=0, return_inverse=True)
        axis_correlation = self._correlate_positions(train.positions, positions)
        is_dense = len(positions) * len(curvature) <= MAX_DENSE_ENTRIES_PER_ROW * len(position_index)

        product = (offset @ train.sum_by_condition(weights))[conditions]
        for output, column in zip(product.T, weights.T, strict=True):
            condition_slopes = slope @ train.sum_by_condition(column[:, None] * train.positions)
            output += (condition_slopes[conditions] * query.positions).sum(axis=1)
            curvature_weights = train.sum_by_condition(column[:, None] * axis_correlation.matrix)
            if is_dense:
                output += (curvature @ curvature_weights)[conditions, position_index]
            else:
                output += np.einsum("ij,ij->i", curvature[conditions], curvature_weights.T[position_index])
        return product

    def compute_negative_log_likelihood(
        self, points: KernelPoints, y: np.ndarray, noise_scale: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the negative log marginal likelihood up to a constant, and its gradient by `theta`.

        Args:
            points: The training points.
            y: The standardised output of each row. With several columns, the mean over them is returned.
            noise_scale: The multiplier of `noise_variance` for each row.
        """
        terms, matern, laplace = self._compute_terms(points, points)
        components = self._combine_terms(terms)
        axis_correlation = self._correlate_positions(points.positions, points.positions)
        covariance = _assemble_covariance(components, points, points, axis_correlation)
        covariance.flat[:: len(y) + 1] += self.noise_variance * noise_scale
        inverse, half_log_determinant = invert_covariance(covariance)
        y = y.reshape(len(y), -1)
        y = y / np.sqrt(y.shape[1])
        alpha = inverse @ y

        # The gradient by each entry of the covariance (Rasmussen and Williams 2006, equation 5.9).
        covariance_gradient = (inverse - alpha @ alpha.T) / 2
        row_gradients = (
            covariance_gradient,
            covariance_gradient * (points.positions @ points.positions.T),
            covariance_gradient * axis_correlation.matrix,
        )
        component_gradients = np.array(
            [points.sum_by_condition(points.sum_by_condition(gradient).T) for gradient in row_gradients]
        )
        _, _, curvature = components
        row_curvature = curvature[points.condition_index][:, points.condition_index]
        theta_gradient = [
            *self._compute_term_gradients(component_gradients, terms, matern, laplace),
            axis_correlation.compute_gradient(covariance_gradient * row_curvature),
            self.noise_variance * covariance_gradient.diagonal() @ noise_scale,
        ]
        return float(np.vdot(y, alpha) / 2 + half_log_determinant), np.concatenate(theta_gradient, axis=None)

    @cached_property
    def _hyperparameters(self) -> _Hyperparameters:
        input_count = self.input_index.max(initial=-1) + 1
        variance_count = COMPONENT_COUNT * (BASE_TERM_COUNT + 2 * self.level_count)
        boundaries = np.cumsum([variance_count, input_count, input_count, self.axis_count])
        variances, matern, laplace, axis, noise = np.split(np.exp(self.theta), boundaries)
        return _Hyperparameters(variances.reshape(-1, COMPONENT_COUNT), matern, laplace, axis, noise.item())

    def _compute_terms(
        self, left: KernelPoints, right: KernelPoints
    ) -> tuple[np.ndarray, MaternCorrelation, LaplaceCorrelation]:
        """Return C_t, of shape (terms, left conditions, right conditions), and the correlations in it."""
        matern_scales = self._hyperparameters.matern_length_scales[self.input_index]
        matern = MaternCorrelation(left.x / matern_scales, right.x / matern_scales, nu=2.5)
        laplace_scales = self._hyperparameters.laplace_length_scales[self.input_index]
        # A numeric input has one column, and a categorical one has several.
        numeric_count = int(np.sum(np.bincount(self.input_index) == 1))
        laplace = LaplaceCorrelation(left.x / laplace_scales, right.x / laplace_scales, numeric_count)

        terms = np.empty((len(self._hyperparameters.variances), len(left.x), len(right.x)))
        terms[CONSTANT] = 1
        terms[LINEAR] = left.x @ right.x.T
        terms[MATERN] = matern.matrix
        terms[LAPLACE] = laplace.matrix
        for level in range(self.level_count):
            indicator, product = _get_level_terms(level)
            is_equal = left.level_ids[:, level, None] == right.level_ids[:, level]
            np.multiply(is_equal, right.level_weights[:, level], out=terms[indicator])
            terms[indicator] *= left.level_weights[:, level, None]
            np.multiply(terms[indicator], laplace.matrix, out=terms[product])
        return terms, matern, laplace

    def _combine_terms(self, terms: np.ndarray) -> np.ndarray:
        """Return the covariances between conditions of the offset, the slope and the curvature."""
        return _combine_matrices(self._hyperparameters.variances.T, terms)

    def _correlate_positions(self, left: np.ndarray, right: np.ndarray) -> MaternCorrelation:
        length_scales = self._hyperparameters.axis_length_scales
        return MaternCorrelation(left / length_scales, right / length_scales, nu=1.5)

    def _compute_term_gradients(
        self,
        component_gradients: np.ndarray,
        terms: np.ndarray,
        matern: MaternCorrelation,
        laplace: LaplaceCorrelation,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the gradients by the log variances, and by the Matérn and the Laplace log length scales.

        `component_gradients` is the gradient by each entry of `_combine_terms(terms)`.
        """
        variances = self._hyperparameters.variances
        flat_terms = terms.reshape(len(terms), -1)
        variance_gradient = flat_terms @ component_gradients.reshape(COMPONENT_COUNT, -1).T * variances
        matern_gradient = _combine_matrices(variances[MATERN], component_gradients)
        laplace_gradient = _combine_matrices(variances[LAPLACE], component_gradients)
        for level in range(self.level_count):
            indicator, product = _get_level_terms(level)
            laplace_gradient += _combine_matrices(variances[product], component_gradients) * terms[indicator]
        return (
            variance_gradient,
            np.bincount(self.input_index, matern.compute_gradient(matern_gradient)),
            np.bincount(self.input_index, laplace.compute_gradient(laplace_gradient)),
        )


def invert_covariance(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of `covariance`, and half the logarithm of its determinant.

    Raises:
        LinAlgError: If `covariance` is not positive definite.
    """
    cholesky_factor, error_code = lapack.dpotrf(covariance.T, lower=True)
    if error_code:
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    half_log_determinant = float(np.log(cholesky_factor.diagonal()).sum())
    lower_triangle = lapack.dpotri(cholesky_factor, lower=True, overwrite_c=True)[0]
    # LAPACK has set the upper triangle to zero.
    inverse = lower_triangle + lower_triangle.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse, half_log_determinant


def _combine_matrices(coefficients: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return `np.tensordot(coefficients, matrices, 1)`, without its overhead on small arrays."""
    combined = coefficients @ matrices.reshape(len(matrices), -1)
    return combined.reshape(coefficients.shape[:-1] + matrices.shape[1:])


def _get_level_terms(level: int) -> tuple[int, int]:
    """Return the term indices of the indicator of `level`, and of its product with the Laplace kernel."""
    indicator = BASE_TERM_COUNT + 2 * level
    return indicator, indicator + 1


def _assemble_covariance(
    components: np.ndarray, left: KernelPoints, right: KernelPoints, axis_correlation: MaternCorrelation
) -> np.ndarray:
    """Expand the three `components` from pairs of conditions to pairs of rows, and sum them."""
    offset, slope, curvature = (
        component[left.condition_index][:, right.condition_index] for component in components
    )
    return offset + slope * (left.positions @ right.positions.T) + curvature * axis_correlation.matrix
