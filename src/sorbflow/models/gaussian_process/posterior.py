"""The posterior mean. Beyond a few thousand rows it is approximated, and its cost grows linearly."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from sklearn.metrics import pairwise_distances_argmin_min

from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints
from sorbflow.models.gaussian_process.training import split_into_blocks
from sorbflow.utils.state import register_state

MAX_EXACT_ROWS = 2500
MAX_INDUCING_ROWS = 700
JITTER = 1e-6
# An expert contributes while it is at most this fraction further from the query than the nearest one.
EXPERT_OVERLAP = 0.2
# Keeps that fraction finite at a training condition.
MIN_DISTANCE = 1e-6
# Batches of about this many conditions keep a prediction's arrays in the processor's cache.
CONDITIONS_PER_BATCH = 64
MAX_BATCH_SIZE = 2048


@register_state(
    "posterior",
    kernel="kernel",
    points="points",
    expert_rows="expert_rows",
    expert_weights="expert_weights",
    expert_index="expert_index",
    overlap="overlap",
)
@dataclass
class Posterior:
    """The posterior mean as local experts. A query uses the experts of its nearest training conditions.

    Attributes:
        kernel: The fitted kernel.
        points: The training points.
        expert_rows: For each expert, the indices of its rows in `points`. An exact posterior has one expert.
        expert_weights: For each expert, the weights of its rows, with the dimensions of `y`.
        expert_index: The expert of each training condition.
        overlap: `EXPERT_OVERLAP`, or 0 in a model of format 1, which uses the nearest expert alone.
    """

    kernel: Kernel
    points: KernelPoints
    expert_rows: list[np.ndarray]
    expert_weights: list[np.ndarray]
    expert_index: np.ndarray
    overlap: float = EXPERT_OVERLAP

    @classmethod
    def fit(
        cls,
        kernel: Kernel,
        points: KernelPoints,
        y: np.ndarray,
        noise_scale: np.ndarray,
        max_exact_rows: int = MAX_EXACT_ROWS,
    ) -> Self:
        """Return the posterior of `y`.

        Args:
            kernel: The fitted kernel.
            points: The training points.
            y: The standardised output of each row, or a column for each output that shares the kernel.
            noise_scale: The multiplier of the noise variance for each row.
            max_exact_rows: With more rows, use Snelson and Ghahramani's partially independent conditional.
        """
        if len(y) > max_exact_rows:
            return cls._fit_experts(kernel, points, y, noise_scale)
        covariance = kernel.compute_covariance(points, points) + np.diag(kernel.noise_variance * noise_scale)
        weights = cho_solve(cho_factor(covariance), y)
        return cls(kernel, points, [np.arange(len(y))], [weights], np.zeros(len(points.x), dtype=int))

    @classmethod
    def _fit_experts(
        cls, kernel: Kernel, points: KernelPoints, y: np.ndarray, noise_scale: np.ndarray
    ) -> Self:
        blocks = split_into_blocks(points)
        expert_index = np.zeros(len(points.x), dtype=int)
        for expert, rows in enumerate(blocks):
            expert_index[points.condition_index[rows]] = expert
        inducing_count = min(MAX_INDUCING_ROWS, len(y) // 2)
        inducing_rows = np.concatenate(blocks)[np.linspace(0, len(y) - 1, inducing_count).astype(int)]
        expert_rows = [np.concatenate([inducing_rows, rows]) for rows in blocks]
        noise = kernel.noise_variance * noise_scale
        expert_weights = _solve_expert_weights(kernel, points, y, noise, inducing_rows, blocks)
        return cls(kernel, points, expert_rows, expert_weights, expert_index)

    def predict(self, query: KernelPoints) -> np.ndarray:
        """Return the posterior mean at each row of `query`, with the dimensions of `fit`'s `y`."""
        row_count = len(query.condition_index)
        sorted_rows = np.argsort(query.condition_index, kind="stable")
        batch_size = min(CONDITIONS_PER_BATCH * row_count // len(query.x), MAX_BATCH_SIZE)
        output_shape = self.expert_weights[0].shape[1:]
        mean = np.zeros((row_count, math.prod(output_shape)))
        for expert, condition_shares in enumerate(self._compute_expert_shares(query).T):
            shares = condition_shares[query.condition_index]
            query_rows = sorted_rows[shares[sorted_rows] > 0]
            train = self.points.take(self.expert_rows[expert])
            weights = self.expert_weights[expert].reshape(-1, mean.shape[1])
            for start in range(0, len(query_rows), batch_size):
                rows = query_rows[start : start + batch_size]
                expert_mean = self.kernel.multiply_covariance(query.take(rows), train, weights)
                mean[rows] += shares[rows, None] * expert_mean
        return mean.reshape(row_count, *output_shape)

    def _compute_expert_shares(self, query: KernelPoints) -> np.ndarray:
        """Return weights of shape (conditions, experts) that sum to one and are continuous in `query.x`."""
        expert_count = len(self.expert_rows)
        # `x` has no columns if only time or Ce varies.
        if expert_count == 1 or not query.x.size:
            return np.eye(expert_count)[np.full(len(query.x), self.expert_index[0])]
        if not self.overlap:
            nearest_conditions, _ = pairwise_distances_argmin_min(query.x, self.points.x)
            return np.eye(expert_count)[self.expert_index[nearest_conditions]]
        distances = np.full((len(query.x), expert_count), np.inf)
        for expert in np.unique(self.expert_index):
            expert_conditions = self.points.x[self.expert_index == expert]
            distances[:, expert] = pairwise_distances_argmin_min(query.x, expert_conditions)[1] + MIN_DISTANCE
        excess = distances / distances.min(axis=1, keepdims=True) - 1
        shares = np.maximum(1 - excess / self.overlap, 0)
        return shares / shares.sum(axis=1, keepdims=True)


def _solve_expert_weights(
    kernel: Kernel,
    points: KernelPoints,
    y: np.ndarray,
    noise: np.ndarray,
    inducing_rows: np.ndarray,
    blocks: list[np.ndarray],
) -> list[np.ndarray]:
    """Return, for each of `blocks`, the weights of `inducing_rows` followed by those of its own rows.

    The blocks are independent given the process at the inducing rows, whose values are whitened here.
    """
    inducing_points = points.take(inducing_rows)
    inducing_count = len(inducing_rows)
    inducing_covariance = kernel.compute_covariance(inducing_points, inducing_points)
    inducing_factor = np.linalg.cholesky(inducing_covariance + JITTER * np.eye(inducing_count))

    precision = np.eye(inducing_count)
    information = np.zeros((inducing_count, *y.shape[1:]))
    block_solutions = []
    for rows in blocks:
        block = points.take(rows)
        cross_covariance = kernel.compute_covariance(inducing_points, block)
        projection = solve_triangular(inducing_factor, cross_covariance, lower=True)
        residual_covariance = kernel.compute_covariance(block, block) - projection.T @ projection
        residual_factor = cho_factor(residual_covariance + np.diag(noise[rows]))
        solved_projection = cho_solve(residual_factor, projection.T)
        solved_y = cho_solve(residual_factor, y[rows])
        precision += projection @ solved_projection
        information += projection @ solved_y
        block_solutions.append((projection, solved_projection, solved_y))

    inducing_mean = np.linalg.solve(precision, information)
    expert_weights = []
    for projection, solved_projection, solved_y in block_solutions:
        block_weights = solved_y - solved_projection @ inducing_mean
        inducing_weights = solve_triangular(inducing_factor.T, inducing_mean - projection @ block_weights)
        expert_weights.append(np.concatenate([inducing_weights, block_weights]))
    return expert_weights
