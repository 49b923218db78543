"""Predictors on disk. The format holds data only, so opening a model runs no code from it."""

import zipfile
import zlib
from pathlib import Path

import sorbflow.model_selection.ensemble  # noqa: F401  (registers the stored type of the blend)
from sorbflow import __version__
from sorbflow.exceptions import InputError
from sorbflow.inference.archive import read_archive, write_archive
from sorbflow.inference.migrations import migrate_format_2, read_format_1
from sorbflow.inference.predictor import Predictor
from sorbflow.inference.state import extract_state, restore_object
from sorbflow.utils.filesystem import read_json, write_json

MODEL_FORMAT = 3
METADATA_FILE = "predictor.json"
STATE_FILE = "predictor.zip"
# The subdirectory of an MLflow model that holds the two files.
MLFLOW_DATA_DIRECTORY = Path("data/predictor")
# What reading, or predicting from, an inconsistent file can raise.
CORRUPTION_ERRORS = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    zipfile.BadZipFile,
    zlib.error,
)


def save_predictor(predictor: Predictor, directory: Path) -> None:
    """Write `predictor` to `directory` in the current format."""
    directory.mkdir(parents=True, exist_ok=True)
    write_archive(extract_state(predictor), directory / STATE_FILE)
    write_json(
        directory / METADATA_FILE, {"format": MODEL_FORMAT, "sorbflow": __version__} | predictor.metadata
    )


def is_model_directory(directory: Path) -> bool:
    """Return whether `directory` holds a saved predictor, or an MLflow model with one."""
    return _find_predictor_directory(directory) is not None


def load_predictor(directory: Path) -> Predictor:
    """Read the predictor in `directory`, in any released format.

    Raises:
        InputError: The directory holds no model, a model of a newer format, or a damaged one.
    """
    predictor_directory = _find_predictor_directory(directory)
    if predictor_directory is None:
        raise InputError(
            f"{directory} is not a model directory. A run writes one as `model` beside its report."
        )
    try:
        return _read_predictor(predictor_directory)
    except InputError:
        raise
    except CORRUPTION_ERRORS as error:
        raise InputError(
            f"{directory} is damaged ({error}). Copy it again, or run the study again."
        ) from None


def _find_predictor_directory(directory: Path) -> Path | None:
    candidates = (directory, directory / MLFLOW_DATA_DIRECTORY)
    return next((candidate for candidate in candidates if (candidate / METADATA_FILE).is_file()), None)


def _read_predictor(directory: Path) -> Predictor:
    model_format = read_json(directory / METADATA_FILE)["format"]
    if model_format > MODEL_FORMAT:
        raise InputError(
            f"{directory} has model format {model_format}, and this release reads up to {MODEL_FORMAT}. "
            "Upgrade sorbflow."
        )
    state = read_format_1(directory) if model_format == 1 else read_archive(directory / STATE_FILE)
    if model_format <= 2:
        state = migrate_format_2(state)
    predictor = restore_object(state)
    if not isinstance(predictor, Predictor):
        raise ValueError("it holds no predictor")
    # One prediction finds arrays whose shapes do not match, which would otherwise fail in a later call.
    predictor.model.predict(predictor.domain.table.head(1))
    return predictor
