"""A hierarchical Gaussian process, averaged over the response scales."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sorbflow.models.base import Family, Training

# Importing this class allows it in a saved model.
from sorbflow.models.gaussian_process.format_1 import Format1Hierarchy  # noqa: F401
from sorbflow.models.gaussian_process.hierarchy import GroupHierarchy
from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints
from sorbflow.models.gaussian_process.posterior import Posterior
from sorbflow.models.gaussian_process.training import (
    estimate_robust_noise,
    fit_kernel,
    predict_held_out_groups,
)
from sorbflow.models.scale_mixture import ScaleAveragingRegressor, compute_scale_weights
from sorbflow.utils.state import register_state

# With more rows than this the scales share one kernel, whose fit is most of the cost.
MAX_ROWS_FOR_SEPARATE_KERNELS = 200


@register_state("gp", hierarchy="hierarchy_", posteriors="posteriors_", scale_errors="scale_errors_")
@dataclass(repr=False, eq=False, kw_only=True)
class GaussianProcess(ScaleAveragingRegressor):
    """A smooth function of the conditions, with random effects.

    Each experiment, sorbent, group and source has its own offset, slope and curvature along time or Ce. The
    kernel is fitted to the marginal likelihood. Each target has a process on each response scale, weighted
    by its error when one group at a time is held out.

    Attributes:
        steps: The maximum number of L-BFGS iterations.
        robust: Whether to down-weight outliers, as under Student's t noise.
        posteriors_: One for each kernel. Their columns, in order, are `outputs_`.
        scale_errors_: For each averaged scale, the held-out RMSE / SD as a mean over the targets.
    """

    steps: int = 15
    robust: bool = True

    def _fit(self, data: Training) -> None:
        groupings = [data.groups] if data.sources is None else [data.groups, data.sources]
        self.hierarchy_ = GroupHierarchy().fit(self.encoder_, data.table, groupings)
        points = self.hierarchy_.make_points(data.x, data.table)
        self._reset_outputs()
        self.posteriors_: list[Posterior] = []
        self.scale_errors_: dict[str, float] = {}

        if scale_names := self._list_averaged_scales():
            errors = [self._fit_scales(data, points, index, scale_names) for index in range(data.y.shape[1])]
            self.scale_errors_ = dict(zip(scale_names, np.mean(errors, axis=0).tolist(), strict=True))
            self.summary_["response scales"] = self._describe_weights()
            return
        for y in data.y.T:
            self.posteriors_.append(self._fit_posterior(data, points, self._fit_kernel(data, points, y), y))

    def _predict(self, x: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        points = self.hierarchy_.make_points(x, table)
        means = np.column_stack([posterior.predict(points) for posterior in self.posteriors_])
        return self._average_outputs(means, table)

    def _fit_scales(
        self, data: Training, points: KernelPoints, target_index: int, scale_names: list[str]
    ) -> np.ndarray:
        """Add the processes of one target, and return the held-out RMSE / SD on each of `scale_names`."""
        assert self.target_transformer_
        converter = self.target_transformer_.bind(data.table)
        outputs, y = self._transform_outputs(data, converter, [(target_index, name) for name in scale_names])
        kernel_count = len(outputs) if len(y) <= MAX_ROWS_FOR_SEPARATE_KERNELS else 1
        kernel_columns = np.split(np.arange(len(outputs)), kernel_count)
        kernels = [self._fit_kernel(data, points, y[:, columns]) for columns in kernel_columns]
        held_out = np.empty_like(y)
        for kernel, columns in zip(kernels, kernel_columns, strict=True):
            held_out[:, columns] = predict_held_out_groups(
                kernel, points, y[:, columns], 1 / data.weight, data.groups
            )

        y_scale = self.y_scale_[target_index]
        response_values = data.y[:, target_index] * y_scale + self.y_offset_[target_index]
        predictions = [
            output.to_response(converter, held_out[:, index]) for index, output in enumerate(outputs)
        ]
        squared_errors = (np.array(predictions) - response_values) ** 2
        errors = np.sqrt(np.average(squared_errors, axis=1, weights=data.weight)) / y_scale
        weights = compute_scale_weights(errors)
        for kernel, columns in zip(kernels, kernel_columns, strict=True):
            kept_columns = columns[weights[columns] > 0]
            if len(kept_columns):
                self.posteriors_.append(self._fit_posterior(data, points, kernel, y[:, kept_columns]))
                self.outputs_ += [outputs[index] for index in kept_columns]
                self.weights_ += weights[kept_columns].tolist()
        return errors

    def _fit_kernel(self, data: Training, points: KernelPoints, y: np.ndarray) -> Kernel:
        prior = self.hierarchy_.prior_kernel
        return fit_kernel(prior, points, y, 1 / data.weight, self.steps, self.random_state)

    def _fit_posterior(
        self, data: Training, points: KernelPoints, kernel: Kernel, y: np.ndarray
    ) -> Posterior:
        noise_scale = 1 / data.weight
        if self.robust:
            noise_scale = estimate_robust_noise(kernel, points, y, noise_scale)
        return Posterior.fit(kernel, points, y, noise_scale)

    def _describe_weights(self) -> str:
        """Return text such as `q: 0.70 root + 0.30 linear`."""
        terms: dict[str, list[str]] = {}
        for output, weight in zip(self.outputs_, self.weights_, strict=True):
            target_name = self.schema.modelled_targets[output.target_index].name
            terms.setdefault(target_name, []).append(f"{weight:.2f} {output.scale.name}")
        return "; ".join(f"{name}: {' + '.join(texts)}" for name, texts in terms.items())


FAMILY = Family(
    name="gp",
    estimator=GaussianProcess,
    description="a hierarchical Gaussian process",
    citation="Rasmussen and Williams 2006",
    space={"robust": [True, False], "steps": [15, 40]},
    averages_scales=True,
)
