"""The champion's optima for the report. They are computed beside the promote stage's fits, and stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from sorbflow.inference.predictor import Predictor
from sorbflow.parallel.executor import Executor
from sorbflow.planning.optimization import OptimizationResult, try_default_optimization
from sorbflow.utils.filesystem import read_json, write_json

OPTIMA_FILE = "optima.json"
TABLE_FILE = "optima.parquet"


@contextmanager
def compute_optima(directory: Path, predictor: Predictor, seed: int, executor: Executor) -> Iterator[None]:
    """Optimise `predictor` in a worker during the block, and write the result to its `directory`."""
    pending_optima = executor.map(try_default_optimization, [(predictor, seed)])
    yield
    ((optima, error),) = pending_optima
    stored = None
    if optima:
        optima.table.to_parquet(directory / TABLE_FILE)
        stored = {"labels": optima.case_labels.tolist(), "axes": optima.plot_axes, "notes": optima.notes}
    write_json(directory / OPTIMA_FILE, {"optima": stored, "error": error})


def load_optima(directory: Path, predictor: Predictor, seed: int) -> tuple[OptimizationResult | None, str]:
    """Return the `try_default_optimization` in `directory`. A selection of release 0.1 has none stored."""
    if not (directory / OPTIMA_FILE).exists():
        return try_default_optimization(predictor, seed)
    content = read_json(directory / OPTIMA_FILE)
    stored = content["optima"]
    if stored is None:
        return None, content["error"]
    table = pd.read_parquet(directory / TABLE_FILE)
    return OptimizationResult(table, pd.Series(stored["labels"]), tuple(stored["axes"]), stored["notes"]), ""
