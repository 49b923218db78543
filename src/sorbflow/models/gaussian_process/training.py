"""Estimation of the kernel's hyperparameters, and of each row's noise."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints, invert_covariance

# The kernel is fitted on at most this many rows, in blocks that count as independent.
MAX_SUBSAMPLE_SIZE = 1000
LIKELIHOOD_BLOCK_SIZE = 250
# A table of more than one such block contributes this many rows of each experiment.
ROWS_PER_EXPERIMENT = 3
BLOCK_SIZE = 700

# The prior SD of each log hyperparameter, and its bounds relative to the centre of the prior.
PRIOR_SD = 1.5
THETA_BOUNDS = (-8, 5)
LBFGS_MEMORY = 30

# A robust fit models the noise as Student's t with these degrees of freedom.
DEGREES_OF_FREEDOM = 4
EM_ITERATIONS = 3


def fit_kernel(
    prior: Kernel, points: KernelPoints, y: np.ndarray, noise_scale: np.ndarray, steps: int, seed: int = 0
) -> Kernel:
    """Return the maximum a posteriori kernel, under a log-normal prior on each hyperparameter.

    Args:
        prior: The kernel at the centre of the prior, which is also the starting point.
        points: The training points.
        y: The standardised output of each row, or a column for each output that shares the kernel.
        noise_scale: The multiplier of the noise variance for each row.
        steps: The maximum number of L-BFGS iterations.
        seed: The seed of the subsampling.
    """
    subsample = _draw_subsample(points, np.random.default_rng(seed))
    block_rows = [
        subsample[rows] for rows in split_into_blocks(points.take(subsample), LIKELIHOOD_BLOCK_SIZE)
    ]
    blocks = [(points.take(rows), y[rows], noise_scale[rows]) for rows in block_rows]

    def compute_loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = replace(prior, theta=theta)
        results = [kernel.compute_negative_log_likelihood(*block) for block in blocks]
        losses, gradients = zip(*results, strict=True)
        z_scores = (theta - prior.theta) / PRIOR_SD
        return sum(losses) + z_scores @ z_scores / 2, sum(gradients) + z_scores / PRIOR_SD

    result = minimize(
        compute_loss,
        prior.theta,
        jac=True,
        method="L-BFGS-B",
        bounds=prior.theta[:, None] + THETA_BOUNDS,
        options={"maxiter": steps, "maxcor": LBFGS_MEMORY},
    )
    return replace(prior, theta=result.x)


def estimate_robust_noise(
    kernel: Kernel, points: KernelPoints, y: np.ndarray, noise_scale: np.ndarray
) -> np.ndarray:
    """Return `noise_scale`, increased for outliers by a few EM iterations for Student's t noise.

    `points`, `y` and `noise_scale` are those of `fit_kernel`, and `kernel` is its result. The columns of `y`
    share each row's noise.
    """
    y = y.reshape(len(y), -1)
    robust_scale = noise_scale.copy()
    for rows in split_into_blocks(points):
        block = points.take(rows)
        signal_covariance = kernel.compute_covariance(block, block)
        prior_scale = DEGREES_OF_FREEDOM * noise_scale[rows]
        for _ in range(EM_ITERATIONS):
            noise = kernel.noise_variance * robust_scale[rows]
            inverse, _ = invert_covariance(signal_covariance + np.diag(noise))
            residuals = noise[:, None] * (inverse @ y[rows])
            expected_squared_error = np.mean(residuals**2, axis=1) + noise - noise**2 * inverse.diagonal()
            observed_scale = expected_squared_error / kernel.noise_variance
            robust_scale[rows] = (prior_scale + observed_scale) / (DEGREES_OF_FREEDOM + 1)
    return robust_scale


def predict_held_out_groups(
    kernel: Kernel, points: KernelPoints, y: np.ndarray, noise_scale: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return the posterior mean of each row of `y`, of shape (rows, outputs), given the other `groups`.

    This is Rasmussen and Williams' equation 5.12 for several rows at once, within each block of rows.
    """
    predicted = np.empty_like(y)
    for rows in split_into_blocks(points):
        block = points.take(rows)
        noise = np.diag(kernel.noise_variance * noise_scale[rows])
        inverse, _ = invert_covariance(kernel.compute_covariance(block, block) + noise)
        is_same_group = groups[rows, None] == groups[rows]
        predicted[rows] = y[rows] - np.linalg.solve(inverse * is_same_group, inverse @ y[rows])
    return predicted


def split_into_blocks(points: KernelPoints, block_size: int = BLOCK_SIZE) -> list[np.ndarray]:
    """Return the row indices of `points` in equal blocks of at most `block_size`.

    Rows are sorted by each level of the hierarchy, widest first, so that related rows share a block.
    """
    row_level_ids = points.level_ids[points.condition_index]
    order = np.lexsort([*points.positions.T, points.condition_index, *row_level_ids.T])
    return np.array_split(order, math.ceil(len(order) / block_size))


def _draw_subsample(points: KernelPoints, rng: np.random.Generator) -> np.ndarray:
    """Return the row indices of the subsample: a few of each experiment, from every source in turn.

    With all the points of long curves, the length scales would suit interpolation within a curve, and not
    the prediction of a new experiment.
    """
    if len(points.condition_index) <= LIKELIHOOD_BLOCK_SIZE:
        return np.arange(len(points.condition_index))
    experiment_index, experiment_ids = pd.factorize(points.level_ids[:, 0])
    row_experiments = experiment_index[points.condition_index]
    rows = np.lexsort([*points.positions.T, row_experiments])
    # Draw one row from each of `ROWS_PER_EXPERIMENT` equal strata of an experiment.
    row_counts = np.bincount(row_experiments)[:, None]
    first_rows = np.cumsum(row_counts)[:, None] - row_counts
    quantiles = (np.arange(ROWS_PER_EXPERIMENT) + rng.random(row_counts.shape)) / ROWS_PER_EXPERIMENT
    rows = rows[np.unique(first_rows + (quantiles * row_counts).astype(int))]

    # Order the experiments by a random rank within the widest level, which interleaves its members.
    random_keys = pd.Series(rng.random(len(experiment_ids)))
    first_conditions = np.unique(experiment_index, return_index=True)[1]
    sort_keys = (random_keys.groupby(points.level_ids[first_conditions, -1]).rank() + random_keys).to_numpy()
    return rows[np.argsort(sort_keys[row_experiments[rows]], kind="stable")][:MAX_SUBSAMPLE_SIZE]
