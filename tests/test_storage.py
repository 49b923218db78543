"""Saved models. Those in tests/models were written by a release, and every later release must open them.

`python tests/test_storage.py` adds the missing ones for the current format. Never overwrite one.
"""

import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import Q, fit_predictor, make_dataset, make_kinetics, run_command

import sorbflow
from sorbflow.exceptions import InputError
from sorbflow.inference.archive import DOCUMENT, read_archive, write_archive
from sorbflow.inference.serialization import METADATA_FILE, MODEL_FORMAT, STATE_FILE, save_predictor
from sorbflow.inference.state import ObjectState
from sorbflow.model_selection.ensemble import ENSEMBLE_NAME
from sorbflow.models.registry import get_families

FIXTURE_DIRECTORY = Path(__file__).with_name("models")
CURRENT_FIXTURES = FIXTURE_DIRECTORY / f"format-{MODEL_FORMAT}"
MODEL_NAMES = [*get_families(), ENSEMBLE_NAME]
SMALL_LSTM = {"cells": 4, "epochs": 40, "layout": "time"}
SMALL_PARAMS = {
    "forest": {"trees": 3},
    "boosting": {"rounds": 10, "num_leaves": 4},
    "mechanistic": {"width": 4, "nets": 1, "correction": "gp"},
    "lstm": SMALL_LSTM,
    "bilstm": SMALL_LSTM,
    "hsade": {"epochs": 50},
    "dt-mnlr": {"epochs": 200, "forest_depth": 1, "first_width": 4, "second_width": 4},
    "blend": {"members": [["rsm", {}, 0.5], ["mlp", {}, 0.5]]},
}


def fit_small_predictor(name):
    dataset = make_dataset(make_kinetics(10))
    dataset.is_simulated = True
    return fit_predictor(dataset, name, **SMALL_PARAMS.get(name, {}))


def make_query(predictor):
    return make_kinetics(2, times=(10, 45), seed=5)[[*predictor.schema.input_names, Q]]


def collect_keys(value):
    """Return each (type tag, stored key) in an archive's state."""
    if isinstance(value, ObjectState):
        keys = {(value.tag, key) for key in value.values}
        return keys | collect_keys([value.values, value.params])
    if isinstance(value, dict):
        return collect_keys(list(value.values()))
    if isinstance(value, list | tuple):
        return set().union(*map(collect_keys, value))
    return set()


def copy_fixture(name, model_format=MODEL_FORMAT):
    return Path(shutil.copytree(FIXTURE_DIRECTORY / f"format-{model_format}" / name, "copy/model"))


def rewrite_members(path, transform):
    """Replace each member of the zip file `path` by `transform(content)`."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as source, zipfile.ZipFile(path, "w") as destination:
        for name in source.namelist():
            destination.writestr(name, transform(source.read(name)))


def test_every_family_has_a_fixture():
    assert {directory.name for directory in CURRENT_FIXTURES.iterdir()} == set(MODEL_NAMES)


@pytest.mark.parametrize(
    "directory", sorted(FIXTURE_DIRECTORY.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_fixture_predicts_its_recorded_values(directory):
    expected = pd.read_csv(directory / "expected.csv")
    query = expected[[*sorbflow.load(directory).schema.input_names, Q]]
    predictor = sorbflow.load(directory)
    pd.testing.assert_frame_equal(predictor.predict(query), expected, rtol=1e-9)
    assert np.isfinite(predictor.predict(expected, given=expected[:2])[f"{Q}_pred"]).all()

    save_predictor(predictor, Path("saved"))
    pd.testing.assert_frame_equal(sorbflow.load("saved").predict(query), expected, rtol=1e-9)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_newly_saved_model_has_the_released_keys_and_no_python_names(name):
    predictor = fit_small_predictor(name)
    save_predictor(predictor, Path("saved"))
    query = make_query(predictor)
    pd.testing.assert_frame_equal(sorbflow.load("saved").predict(query), predictor.predict(query), rtol=1e-12)

    with zipfile.ZipFile(Path("saved", STATE_FILE)) as archive:
        document = archive.read(DOCUMENT).decode()
        assert all(member == DOCUMENT or member.endswith(".npy") for member in archive.namelist())
    assert not re.findall(r'sorbflow\.|sklearn|numpy|\w_"', document)
    released_keys = collect_keys(read_archive(CURRENT_FIXTURES / name / STATE_FILE))
    assert collect_keys(read_archive(Path("saved", STATE_FILE))) == released_keys


def test_every_fixture_opens_in_a_process_that_has_imported_nothing_else():
    code = "import sys, sorbflow; print(len([sorbflow.load(path) for path in sys.argv[1:]]))"
    process = run_command("python", "-c", code, *CURRENT_FIXTURES.iterdir())
    assert int(process.stdout) == len(MODEL_NAMES)


def test_archive_round_trips_every_kind_of_value():
    values = {"kind": {"kind": "array", 3: (1, [None, True])}, "bounds": [np.inf, -np.inf], "text": "µ ²"}
    write_archive(ObjectState("example", values), Path("state.zip"))
    assert read_archive(Path("state.zip")) == ObjectState("example", values)


def test_truncated_file_is_refused():
    model = copy_fixture("rsm")
    (model / STATE_FILE).write_bytes((model / STATE_FILE).read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        sorbflow.load(model)


def test_newer_format_is_refused():
    model = copy_fixture("rsm")
    (model / METADATA_FILE).write_text(json.dumps({"format": MODEL_FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade sorbflow"):
        sorbflow.load(model)


@pytest.mark.parametrize(
    ("key", "value"), [("left_child", 10**9), ("right_child", -7), ("left_child", 0), ("feature", 999)]
)
def test_invalid_tree_index_is_refused(key, value):
    model = copy_fixture("forest")
    state = read_archive(model / STATE_FILE)
    trees = state.values["model"].values["estimator"].values["ensembles"][0]
    trees.values[key][0] = value
    write_archive(state, model / STATE_FILE)
    with pytest.raises(InputError, match=r"damaged \(a tree"):
        sorbflow.load(model)


@pytest.mark.parametrize(
    ("model_format", "state_file", "type_name"),
    [(1, "predictor.skops", b"sorbflow.models.domain"), (MODEL_FORMAT, STATE_FILE, b"training-domain")],
)
def test_loading_imports_no_module_that_the_file_names(model_format, state_file, type_name, monkeypatch):
    model = copy_fixture("rsm", model_format)
    (model / "injected.py").write_text("open('executed', 'w')\nclass Domain: pass")
    monkeypatch.syspath_prepend(model)
    rewrite_members(model / state_file, lambda content: content.replace(type_name, b"injected"))
    with pytest.raises(InputError, match="injected"):
        sorbflow.load(model)
    assert not Path("executed").exists()


def write_missing_fixtures():
    for name in MODEL_NAMES:
        if not (CURRENT_FIXTURES / name).exists():
            predictor = fit_small_predictor(name)
            save_predictor(predictor, CURRENT_FIXTURES / name)
            predictions = predictor.predict(make_query(predictor))
            predictions.to_csv(CURRENT_FIXTURES / name / "expected.csv", index=False)


if __name__ == "__main__":
    write_missing_fixtures()
