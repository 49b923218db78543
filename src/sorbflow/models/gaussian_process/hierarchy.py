"""Conversion of a table to kernel points. A row's levels are inferred from its inputs alone."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from sorbflow.datasets.groups import count_unique_rows, find_unique_rows, hash_levels, hash_rows
from sorbflow.datasets.levels import add_levels
from sorbflow.datasets.materials import find_material_inputs
from sorbflow.datasets.tolerances import resolve_tolerances
from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints
from sorbflow.physics.schema import Schema
from sorbflow.preprocessing.encoder import FeatureEncoder
from sorbflow.utils.state import register_state

# With this scale, two different labels of one input are at distance 1.
ONE_HOT_SCALE = np.sqrt(0.5)
# A random effect fades to zero within this distance of its rows, in SDs of the inputs.
EFFECT_RADIUS = 1.0
# A group or source is identified by its sorbent. The other conditions break ties, with this relative weight.
TIE_BREAK_WEIGHT = 1e-3
# Makes the ratio of two zero distances 1.
MIN_SQUARED_DISTANCE = 1e-18
# Uptake is smooth in the conditions, and irregular across materials. From this many, the prior is rough.
MIN_MATERIALS_FOR_ROUGH_PRIOR = 20
# The most distances that are held in memory at once.
MAX_DISTANCE_COUNT = 2**17


@register_state("hierarchy", encoder="encoder_", level_columns="level_columns_")
class HierarchyBase:
    """Makes kernel points. A subclass implements `_assign_levels`.

    Attributes:
        level_columns_: For each level that the inputs define, narrowest first, the inputs that identify it.
    """

    encoder_: FeatureEncoder
    level_columns_: list[list[str]]

    def make_points(self, x: np.ndarray, table: pd.DataFrame) -> KernelPoints:
        """Return the kernel points of `table`, whose encoding is `x`."""
        first_rows, condition_index = find_unique_rows(table, self.level_columns_[0])
        level_ids, level_weights = self._assign_levels(x[first_rows], table.iloc[first_rows])

        feature_names = self.encoder_.get_feature_names_out()
        # An encoder without features yields one placeholder column.
        x = x[:, : len(feature_names)]
        axis_names = self.encoder_.schema.axis_names
        is_axis = np.array([name in axis_names for name in feature_names], dtype=bool)
        is_numeric = np.arange(len(feature_names)) < len(self.encoder_.numeric_names_)
        scaled_conditions = x[first_rows] * np.where(is_numeric, 1, ONE_HOT_SCALE)
        return KernelPoints(
            x=scaled_conditions[:, ~is_axis],
            level_ids=level_ids,
            level_weights=level_weights,
            condition_index=condition_index,
            positions=x[:, is_axis],
        )

    def _assign_levels(self, x: np.ndarray, conditions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return `KernelPoints.level_ids` and `level_weights` of `conditions`, whose encoding is `x`."""
        raise NotImplementedError


@register_state("group-hierarchy", numeric="numeric_", label_keys="label_keys_", level_ids="level_ids_")
class GroupHierarchy(HierarchyBase):
    """The levels are the experiment, the material, the sorbent, and then the study's groups and sources.

    At each level a row takes the identifier of the nearest training condition, with a weight that is 1 at
    that condition. The weight falls smoothly to 0 at `EFFECT_RADIUS`, or where another identifier becomes the
    nearest. Predictions are therefore continuous in every numeric input.

    Attributes:
        numeric_: The numeric features of each distinct training condition.
        label_keys_: For each entry of `level_columns_`, the hash of each condition's labels.
        level_ids_: The identifier of each condition at each level, of shape (conditions, levels).
    """

    def fit(self, encoder: FeatureEncoder, table: pd.DataFrame, groupings: list[np.ndarray]) -> Self:
        """Find the levels that have more than one member and fewer than the level below.

        Args:
            encoder: The encoder that was fitted on `table`.
            table: The training inputs, without missing values.
            groupings: The groups, and optionally the sources, each as an identifier for every row.
        """
        schema = encoder.schema
        self.encoder_ = encoder
        first_rows, condition_index = find_unique_rows(table, schema.condition_names)
        conditions = table.iloc[first_rows]
        experiment_ids = _identify_experiments(schema, table, groupings[0], condition_index)[first_rows]
        experiment_count = len(np.unique(experiment_ids))
        material_columns = find_material_inputs(schema, table)
        sorbent_columns = [name for name in material_columns if name != schema.get_role_input("metal")]
        self._material_count = count_unique_rows(conditions, material_columns)

        self.level_columns_ = [schema.condition_names]
        level_ids = [experiment_ids]
        for columns in (material_columns, sorbent_columns):
            if 1 < count_unique_rows(conditions, columns) < len(np.unique(level_ids[-1])):
                self.level_columns_.append(columns)
                level_ids.append(find_unique_rows(conditions, columns)[1])
        level_ids += [ids[first_rows] for ids in groupings if 1 < len(np.unique(ids)) < experiment_count]

        self.level_ids_ = np.column_stack([pd.factorize(ids)[0] for ids in level_ids])
        self.numeric_ = encoder.transform_numeric(conditions)
        self.label_keys_ = self._hash_labels(conditions)
        return self

    @property
    def prior_kernel(self) -> Kernel:
        """The kernel at the centre of the prior, with this hierarchy's inputs, axes and levels."""
        encoder = self.encoder_
        axis_count = sum(name in encoder.schema.axis_names for name in encoder.numeric_names_)
        numeric_count = len(encoder.numeric_names_) - axis_count
        column_counts = [1] * numeric_count + [len(labels) for labels in encoder.categories_.values()]
        input_index = np.repeat(np.arange(len(column_counts)), column_counts)
        is_rough = self._material_count >= MIN_MATERIALS_FOR_ROUGH_PRIOR
        return Kernel.make_prior(input_index, axis_count, self.level_ids_.shape[1], is_rough)

    def _assign_levels(self, x: np.ndarray, conditions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        label_keys = self._hash_labels(conditions)
        level_ids = np.empty((len(x), self.level_ids_.shape[1]), dtype=int)
        level_weights = np.empty(level_ids.shape)
        batch_size = max(MAX_DISTANCE_COUNT // len(self.level_ids_), 1)
        for start in range(0, len(x), batch_size):
            rows = slice(start, start + batch_size)
            level_distances = self._compute_squared_distances(x[rows], [keys[rows] for keys in label_keys])
            for level, distances in enumerate(level_distances):
                memberships = _find_nearest_member(distances, self.level_ids_[:, level])
                level_ids[rows, level], level_weights[rows, level] = memberships
        return level_ids, level_weights

    def _hash_labels(self, conditions: pd.DataFrame) -> list[np.ndarray]:
        label_names = self.encoder_.schema.categorical_names
        return [
            hash_rows(conditions, [name for name in columns if name in label_names])
            for columns in self.level_columns_
        ]

    def _compute_squared_distances(self, x: np.ndarray, label_keys: list[np.ndarray]) -> list[np.ndarray]:
        """Return for each level the squared distances from the rows of `x` to the training conditions."""
        level_distances = []
        for columns, keys, training_keys in zip(
            self.level_columns_, label_keys, self.label_keys_, strict=True
        ):
            indices = [index for index, name in enumerate(self.encoder_.numeric_names_) if name in columns]
            distances = cdist(x[:, indices], self.numeric_[:, indices], "sqeuclidean")
            distances += EFFECT_RADIUS**2 * (keys[:, None] != training_keys)
            level_distances.append(distances)
        if grouping_count := self.level_ids_.shape[1] - len(level_distances):
            level_distances += [level_distances[-1] + TIE_BREAK_WEIGHT * level_distances[0]] * grouping_count
        return level_distances


def _identify_experiments(
    schema: Schema, table: pd.DataFrame, groups: np.ndarray, condition_index: np.ndarray
) -> np.ndarray:
    """Return each row's experiment: the rows of one of `groups` whose conditions have the same levels."""
    if len(set(zip(groups, condition_index, strict=True))) == len(set(groups)):
        return condition_index
    levels = add_levels(schema, table, resolve_tolerances(schema, {}))
    keys = pd.DataFrame({"group": groups, "levels": hash_levels(levels, schema.condition_names)})
    return find_unique_rows(keys, list(keys))[1]


def _find_nearest_member(distances: np.ndarray, member_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest of `member_ids` and its weight, for each row of the squared `distances`."""
    nearest_ids = member_ids[distances.argmin(axis=1)]
    other_distance = distances.min(axis=1, where=member_ids != nearest_ids[:, None], initial=EFFECT_RADIUS**2)
    ratio = (distances.min(axis=1) + MIN_SQUARED_DISTANCE) / (other_distance + MIN_SQUARED_DISTANCE)
    return nearest_ids, np.maximum(1 - ratio, 0) ** 2
