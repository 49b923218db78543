"""Migration of saved models from format 1 to format 2, and from that to format 3.

Format 1 is a skops archive, which names each class by module path and each value by attribute. The names in
this module are those in such files. The archive is parsed here as data: nothing that it names is imported.
"""

import json
import re
import unicodedata
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sorbflow.inference.archive import read_array
from sorbflow.inference.domain import TrainingDomain
from sorbflow.inference.state import ObjectState, extract_state, map_items
from sorbflow.models.registry import get_families
from sorbflow.models.trees import TreeEnsemble
from sorbflow.physics.ions import ELEMENTS
from sorbflow.preprocessing.encoder import FeatureEncoder
from sorbflow.preprocessing.target_transformer import TargetConverter
from sorbflow.utils.state import register_state

FORMAT_1_FILE = "predictor.skops"
FAMILY_PACKAGE = "models.families."

# For each class of format 1: its tag, and the key of each attribute that format 2 stores. An attribute that
# is not listed has its own name as key, without a trailing underscore. One whose key is None is dropped.
FORMAT_1_TYPES: dict[str, tuple[str, dict[str, str | None]]] = {
    "physics.schema.Unit": ("unit", {"molar": "is_molar"}),
    "physics.schema.Column": ("column", {"numeric": "is_numeric"}),
    "physics.schema.Constant": ("constant", {}),
    "physics.schema.Target": ("target", {"log": "log_scale", "follows": "derived_from"}),
    "physics.schema.Schema": ("schema", {}),
    "physics.responses.Response": ("response-scale", {"least": "lower_clip", "most": "upper_clip"}),
    "models.features.Gaps": ("imputer", {"fill_": "fill_values"}),
    "models.features.Features": (
        "format-1-encoder",
        {
            "physics": "physics_features",
            "logged_": "log_floors",
            "charge_points_": "pzc_names",
            "numeric_": "numeric_names",
            "centre_": "mean",
            "levels_": "categories",
        },
    ),
    "models.predictor.Predictor": (
        "predictor",
        {"discharges": None, "measured": "targets", "about": "metadata"},
    ),
    "models.domain.Domain": (
        "training-domain",
        {"gaps": "imputer", "features": "encoder", "reach": "distance_threshold"},
    ),
    "models.intervals.Intervals": (
        "format-1-intervals",
        {
            "floor": "magnitude_offset",
            "usual_distance": "distance_scale",
            "centre": "covariate_mean",
            "unit": "mean_error",
        },
    ),
    # The predictor drops these: its one distribution gives Ce.
    "models.discharge.Discharge": ("ce-estimator", {}),
    "models.constrained.Constrained": (
        "constrained",
        {"estimator": None, "responses_": None, "gaps_": "imputer", "axes_": "monotonic_axes"},
    ),
    "models.trees.Trees": ("tree-ensemble", {"n_node_samples": "sample_count", "shapes": None}),
    "models.hierarchy.nesting.Nesting": (
        "format-1-hierarchy",
        {"features": "encoder", "levels": "level_columns", "members": "group_lookups"},
    ),
    "models.hierarchy.kernel.Points": (
        "kernel-points",
        {"levels": "level_ids", "condition": "condition_index", "along": "positions"},
    ),
    "models.hierarchy.kernel.Kernel": (
        "kernel",
        {"inputs": "input_index", "axes": "axis_count", "levels": "level_count", "_parts": None},
    ),
    "models.hierarchy.process.Posterior": (
        "posterior",
        {"rows": "expert_rows", "weights": "expert_weights", "expert": "expert_index"},
    ),
    "models.networks.dense.Dense": ("dense-network", {}),
    "models.networks.recurrent.Recurrent": ("recurrent-network", {"blends": "weighted_readout"}),
    "models.evolved.genome.Layer": ("evolved-layer", {}),
    "models.families.rsm.Coding": (
        "factor-coding",
        {
            "features": "encoder",
            "factors": "factor_count",
            "names": "column_names",
            "centre": "center",
            "half": "step",
            "aliased": "aliased_terms",
        },
    ),
}

# The keys of the attributes that every family's estimator has, then each family's own.
FORMAT_1_ESTIMATOR_KEYS: dict[str, str | None] = {
    "responses_": None,
    "features_": "encoder",
    "centre_": "y_offset",
    "scale_": "y_scale",
    "facts_": "summary",
}
FORMAT_1_FAMILY_KEYS: dict[str, dict[str, str | None]] = {
    "forest": {"trees_": "ensemble"},
    "gp": {"nesting_": "hierarchy"},
    "hsade": {"middle_": "x_offset", "half_": "x_scale"},
    "lstm": {"times_": "time_grid"},
    "bilstm": {"times_": "time_grid"},
    "dt-mnlr": {
        "low_": "x_min",
        "range_": "x_range",
        "levels_": "tree_scaling",
        "expanded_": "expanded_columns",
        "middle_": "feature_mean",
        "gain_": "feature_gain",
    },
    "mechanistic": {
        "seen_": "input_mask",
        "typical_": "typical_values",
        "capacities_": "typical_capacities",
        "most_": "uptake_limits",
        "rest_": "residual_model",
    },
}


FORMAT_1_ION_PATTERN = re.compile(r"\s*(?P<element>[a-z]+)[\s(+]*(?P<state>[iv]+|\d)?[\s)+]*(?:ions?)?\s*")
FORMAT_1_OXIDATION_STATES = ("i", "ii", "iii", "iv", "v", "vi", "1", "2", "3", "4", "5", "6")


@register_state("format-1-encoder")
class Format1Encoder(FeatureEncoder):
    """The encoder of format 1, which was fitted with a symbol in any case, such as `MO`, as an element."""

    def get_ion_properties(self, label: str) -> dict[str, float]:
        match = FORMAT_1_ION_PATTERN.fullmatch(unicodedata.normalize("NFKC", label).lower())
        element_names = {
            key.lower(): element.name
            for symbol, element in ELEMENTS.items()
            for key in (symbol, element.name)
        }
        if match is None or match["element"] not in element_names:
            return super().get_ion_properties("")
        state = match["state"] if match["state"] in FORMAT_1_OXIDATION_STATES else ""
        return super().get_ion_properties(f"{element_names[match['element']]} {state}")


@register_state(
    "format-1-intervals",
    magnitude_offset="magnitude_offset_",
    distance_scale="distance_scale_",
    covariate_mean="covariate_mean_",
    mean_error="mean_error_",
    coefficients="coefficients_",
    quantile="quantile_",
)
class Format1Intervals:
    """The symmetric intervals of format 1: ln width = a + b·ln|prediction| + c·ln(1 + nearest distance)."""

    magnitude_offset_: float
    distance_scale_: float
    covariate_mean_: np.ndarray
    mean_error_: float
    coefficients_: np.ndarray
    quantile_: float

    def compute_widths(
        self, domain: TrainingDomain, X: pd.DataFrame, converter: TargetConverter, predicted: np.ndarray
    ) -> np.ndarray:
        """Return the widths below and above `predicted`, as `ConformalIntervals.compute_widths` does."""
        log_magnitude = np.zeros(len(predicted))
        if self.magnitude_offset_:
            log_magnitude = np.log(np.abs(predicted) + self.magnitude_offset_)
        log_distance = np.log1p(domain.compute_distance(X) / self.distance_scale_)
        centered = np.column_stack([log_magnitude, log_distance]) - self.covariate_mean_
        log_scale = self.coefficients_[0] + centered @ self.coefficients_[1:]
        return np.tile(self.quantile_ * self.mean_error_ * np.exp(log_scale), (2, 1))


def read_format_1(directory: Path) -> ObjectState:
    """Return the format-2 state of the format-1 model in `directory`."""
    with zipfile.ZipFile(directory / FORMAT_1_FILE) as archive:
        return _parse_node(json.loads(archive.read("schema.json")), archive)


def migrate_format_2(state: Any) -> Any:
    """Return the format-3 form of `state`. A forest of format 2 has the trees of one response scale."""
    if not isinstance(state, ObjectState):
        return map_items(migrate_format_2, state)
    values = migrate_format_2(state.values)
    if state.tag == "forest":
        values |= {"ensembles": [values.pop("ensemble")], "outputs": [], "weights": []}
    return ObjectState(state.tag, values, state.params)


def _parse_node(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    class_path = f"{node['__module__']}.{node['__class__']}".removeprefix("sorbflow.")
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(node["content"])
        case "NdArrayNode":
            array = read_array(archive, node["file"])
            return array if class_path == "numpy.ndarray" else array.item()
        case "ListNode":
            return [_parse_node(item, archive) for item in node["content"]]
        case "TupleNode":
            items = tuple(_parse_node(item, archive) for item in node["content"])
            if class_path == "builtins.tuple":
                return items
            # The only named tuple is a layer of an evolved network.
            return _migrate_object(class_path, {"weights": items[0], "activations": items[1]})
        case "DictNode":
            return {key: _parse_node(item, archive) for key, item in node["content"].items()}
        case "ObjectNode":
            return _migrate_object(class_path, _parse_node(node["content"], archive))
    raise ValueError(f"it holds the type {class_path}, which no sorbflow model has")


def _migrate_object(class_path: str, attributes: dict[str, Any]) -> ObjectState:
    if class_path == "models.families.blend.Blend":
        weights = [weight for _, _, weight in attributes["members"]]
        return ObjectState("weighted-ensemble", {"members": attributes["models_"], "weights": weights})
    if class_path not in FORMAT_1_TYPES:
        return _migrate_estimator(class_path, attributes)
    tag, keys = FORMAT_1_TYPES[class_path]
    values = _rename_attributes(attributes, keys)
    if tag == "constrained":
        values["target_transformer"] = values["estimator"].values["target_transformer"]
        values["ramp_curvatures"] = {}
    if tag == "kernel-points":
        values["level_weights"] = np.ones(values["level_ids"].shape)
    if tag == "posterior":
        values["overlap"] = 0.0
    if tag == "tree-ensemble":
        node_counts = attributes["shapes"][:, 0]
        values |= {"node_counts": node_counts, "divisor": len(node_counts), "input_type": "float32"}
        values["value"] = values["value"][:, :, 0]
        values["ramp_widths"] = None
    return ObjectState(tag, values)


def _migrate_estimator(class_path: str, attributes: dict[str, Any]) -> ObjectState:
    family = _find_family(class_path)
    params = {name: value for name, value in attributes.items() if not name.endswith("_")}
    fitted = {name: value for name, value in attributes.items() if name.endswith("_")}
    values = _rename_attributes(fitted, FORMAT_1_ESTIMATOR_KEYS | FORMAT_1_FAMILY_KEYS.get(family, {}))
    values["target_transformer"] = None
    if scales := fitted.get("responses_"):
        transformer = {"schema": params["schema"], "response": scales[0].values["name"], "scales": scales}
        values["target_transformer"] = ObjectState("target-transformer", transformer)
    if family == "gp":
        values |= {"outputs": [], "weights": [], "scale_errors": {}}
    if family == "boosting" and fitted:
        values["ensembles"] = [
            extract_state(TreeEnsemble.from_lightgbm(text)) for text in values["ensembles"]
        ]
    return ObjectState(family, values, params)


def _find_family(class_path: str) -> str:
    """Return the family of the estimator `class_path`. It is named by its module, and may be a user's own."""
    module_name = class_path.rpartition(".")[0]
    for name, family in get_families().items():
        if (
            module_name.startswith(FAMILY_PACKAGE)
            and family.estimator.__module__ == f"sorbflow.{module_name}"
        ):
            return name
    raise ValueError(f"it holds the type {class_path}, which no sorbflow model has")


def _rename_attributes(attributes: dict[str, Any], keys: dict[str, str | None]) -> dict[str, Any]:
    renamed = ((keys.get(name, name.removesuffix("_")), value) for name, value in attributes.items())
    return {key: value for key, value in renamed if key is not None}
