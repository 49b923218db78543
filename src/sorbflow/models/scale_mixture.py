"""The weighted mean of a family's fits on several response scales."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sorbflow.models.base import Regressor, Training
from sorbflow.preprocessing.response_scales import ResponseScale, get_response_scales
from sorbflow.preprocessing.target_transformer import TargetConverter
from sorbflow.utils.state import register_state

# A scale's weight is proportional to its held-out RMSE to the power of minus this.
WEIGHT_EXPONENT = 6
# A scale with less than this fraction of the largest weight is dropped, which saves its cost in prediction.
MIN_RELATIVE_WEIGHT = 0.2
MIN_RMSE = 1e-12


@register_state("scaled-output", target_index="target_index", scale="scale", mean="mean", sd="sd")
@dataclass(frozen=True)
class ScaledOutput:
    """The uptake of the modelled target `target_index` on `scale`, standardised by `mean` and `sd`."""

    target_index: int
    scale: ResponseScale
    mean: float
    sd: float

    @classmethod
    def fit_transform(
        cls, converter: TargetConverter, target_index: int, scale_name: str, response_values: np.ndarray
    ) -> tuple[ScaledOutput, np.ndarray]:
        """Return the output on the scale `scale_name`, and its values.

        Args:
            converter: The converter of the training rows.
            target_index: The index among the modelled targets.
            scale_name: A key of `RESPONSE_DESCRIPTIONS`.
            response_values: The target on the scale of `converter`, of shape (rows,).
        """
        balance = converter.get_balance(converter.schema.modelled_targets[target_index])
        uptake = converter.response_to_uptake(response_values, target_index)
        scale = ResponseScale.fit(scale_name, uptake, balance)
        values = scale.transform(uptake, balance, converter.dose)
        output = cls(target_index, scale, float(values.mean()), float(values.std()) or 1.0)
        return output, (values - output.mean) / output.sd

    def to_response(self, converter: TargetConverter, standardized: np.ndarray) -> np.ndarray:
        """Convert `standardized` values of this output to the scale of `converter`, within the bounds."""
        balance = converter.get_balance(converter.schema.modelled_targets[self.target_index])
        uptake = self.scale.inverse_transform(standardized * self.sd + self.mean, balance, converter.dose)
        return converter.uptake_to_response(balance.clip_uptake(uptake), self.target_index)


@register_state("scale-averaging", outputs="outputs_", weights="weights_")
@dataclass(repr=False, eq=False, kw_only=True)
class ScaleAveragingRegressor(Regressor):
    """The base of a family that fits every response scale. Its `_fit` fills `outputs_` and `weights_`.

    Attributes:
        average_scales: Whether to average the scales. A `response` other than the scored one is fitted alone.
        outputs_: What each fitted column predicts. Empty without averaging: there is one for each target.
        weights_: The weight of each of `outputs_`.
    """

    average_scales: bool = True

    def _reset_outputs(self) -> None:
        self.outputs_: list[ScaledOutput] = []
        self.weights_: list[float] = []

    def _list_averaged_scales(self) -> list[str]:
        """Return the names of the scales to average, or none if the family fits the given `y` alone."""
        names = get_response_scales(self.schema)
        is_scored_scale = self.target_transformer_ and self.target_transformer_.response == names[0]
        return names if self.average_scales and len(names) > 1 and is_scored_scale else []

    def _transform_outputs(
        self, data: Training, converter: TargetConverter, columns: list[tuple[int, str]]
    ) -> tuple[list[ScaledOutput], np.ndarray]:
        """Return the output of each (target index, scale name) in `columns`, and a column of its values."""
        response_values = data.y * self.y_scale_ + self.y_offset_
        fitted = [
            ScaledOutput.fit_transform(converter, index, name, response_values[:, index])
            for index, name in columns
        ]
        return [output for output, _ in fitted], np.column_stack([values for _, values in fitted])

    def _average_outputs(self, predicted: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """Return the standardised targets of `table`, from a `predicted` column for each of `outputs_`."""
        if not self.outputs_:
            return predicted
        assert self.target_transformer_
        converter = self.target_transformer_.bind(table)
        response_values = np.zeros((len(table), len(self.y_scale_)))
        for output, weight, values in zip(self.outputs_, self.weights_, predicted.T, strict=True):
            response_values[:, output.target_index] += weight * output.to_response(converter, values)
        return (response_values - self.y_offset_) / self.y_scale_


def compute_scale_weights(rmse: np.ndarray) -> np.ndarray:
    """Return weights that sum to one, for the held-out `rmse` of each scale."""
    rmse = np.maximum(rmse, MIN_RMSE)
    weights = (rmse.min() / rmse) ** WEIGHT_EXPONENT
    weights[weights < MIN_RELATIVE_WEIGHT] = 0
    return weights / weights.sum()
