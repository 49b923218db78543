"""Random forests and extremely randomised trees."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from sorbflow.models.base import Family, Training
from sorbflow.models.scale_mixture import ScaleAveragingRegressor
from sorbflow.models.trees import TreeEnsemble
from sorbflow.utils.state import register_state

TREE_CLASSES = {"extra": ExtraTreeRegressor, "random": DecisionTreeRegressor}


@register_state("forest", ensembles="ensembles_")
@dataclass(repr=False, eq=False, kw_only=True)
class Forest(ScaleAveragingRegressor):
    """The mean of randomised regression trees (Breiman 2001; Geurts, Ernst and Wehenkel 2006).

    The trees are divided equally among the response scales, which makes their errors less alike.

    Attributes:
        kind: `extra` for extremely randomised trees, or `random` for a random forest.
        trees: The number of trees.
        max_depth: The maximum depth of a tree.
        min_samples_leaf: The minimum number of rows in a leaf.
        max_features: The fraction of the features that each split considers.
        ensembles_: The trees of each scale.
    """

    kind: str = "extra"
    trees: int = 80
    max_depth: int = 32
    min_samples_leaf: int = 1
    max_features: float = 0.8

    def _fit(self, data: Training) -> None:
        rng = np.random.RandomState(self.random_state)
        self._reset_outputs()
        scale_names = self._list_averaged_scales()
        if not scale_names:
            self.ensembles_ = [self._fit_ensemble(data, self.trees, rng)]
            return
        assert self.target_transformer_
        converter = self.target_transformer_.bind(data.table)
        tree_count = math.ceil(self.trees / len(scale_names))
        self.ensembles_ = []
        for name in scale_names:
            columns = [(index, name) for index in range(data.y.shape[1])]
            outputs, y = self._transform_outputs(data, converter, columns)
            self.ensembles_.append(self._fit_ensemble(replace(data, y=y), tree_count, rng))
            self.outputs_ += outputs
            self.weights_ += [1 / len(scale_names)] * len(outputs)

    def _fit_ensemble(self, data: Training, tree_count: int, rng: np.random.RandomState) -> TreeEnsemble:
        # On a small table, scikit-learn's forest classes spend most of their time cloning and validating.
        x = np.asfortranarray(data.x, dtype=np.float32)
        estimators = [self._fit_tree(x, data, rng)]
        with config_context(skip_parameter_validation=True):
            estimators += [self._fit_tree(x, data, rng) for _ in range(tree_count - 1)]
        return TreeEnsemble.from_sklearn(estimators).soften_splits(data.x)

    def _fit_tree(self, x: np.ndarray, data: Training, rng: np.random.RandomState) -> DecisionTreeRegressor:
        tree = TREE_CLASSES[self.kind](
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            max_features=float(self.max_features),
            random_state=rng,
        )
        weight = data.weight
        if self.kind == "random":
            weight = weight * np.bincount(rng.randint(len(x), size=len(x)), minlength=len(x))
        return tree.fit(x, data.y, weight if np.ptp(weight) else None, check_input=False)

    def _predict(self, x: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        return self._average_outputs(np.hstack([ensemble.predict(x) for ensemble in self.ensembles_]), table)


FAMILY = Family(
    name="forest",
    estimator=Forest,
    description="a random forest or extremely randomised trees",
    citation="Breiman 2001; Geurts, Ernst and Wehenkel 2006",
    space={
        "kind": list(TREE_CLASSES),
        "max_depth": {"low": 4, "high": 32, "log": True},
        "min_samples_leaf": {"low": 1, "high": 8, "log": True},
        "max_features": {"low": 0.2, "high": 1.0},
    },
    design=({"max_depth": 12}, {"max_depth": 8}, {"max_depth": 4}),
    averages_scales=True,
)
