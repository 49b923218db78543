"""The context that every modelling stage receives: one study with the options of one run."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from sorbflow.config.settings import Profile, Settings
from sorbflow.datasets.dataset import TABLE_FILE, Dataset
from sorbflow.datasets.levels import find_varying_names
from sorbflow.model_selection.cross_validation import CrossValidator
from sorbflow.model_selection.splitters import Splits
from sorbflow.parallel.executor import Executor
from sorbflow.pipeline.progress import Progress
from sorbflow.pipeline.workspace import Workspace
from sorbflow.tracking.datasets import DatasetInput, make_dataset_input
from sorbflow.tracking.records import make_target_tags
from sorbflow.tracking.store import Run, TrackingStore
from sorbflow.utils.hashing import compute_digest

# The time to explain a row grows with the training rows times the square of the varying inputs. Above this
# product, a profile that explains only the champion explains fewer rows.
MAX_FULL_SHAP_SIZE = 25_000
MIN_SHAP_ROW_FRACTION = 0.4


@dataclass
class Job:
    """One run of one study. Its data and splits are loaded lazily from the workspace.

    Attributes:
        workspace: The paths of the study's intermediate outputs.
        settings: params.yaml, with this run's seed and profile.
        families: The names of the families to train, in order.
        with_ensemble: Whether the families are also combined into an ensemble.
        executor: Runs the fits.
        progress: Receives progress messages.
    """

    workspace: Workspace
    settings: Settings
    families: list[str]
    with_ensemble: bool = False
    executor: Executor = field(default_factory=Executor)
    progress: Progress = field(default_factory=Progress)
    _study_run: Run | None = field(default=None, init=False, repr=False)

    @property
    def profile(self) -> Profile:
        return self.settings.active_profile

    @cached_property
    def shap_budget(self) -> tuple[int, int]:
        """The number of explained rows, which a large table lowers, and the coalitions for each input."""
        input_count = len(find_varying_names(self.dataset.table, self.dataset.schema.input_names))
        size = len(self.dataset.table) * input_count**2
        row_count = self.profile.shap_rows
        if self.profile.explain == "champion" and size > MAX_FULL_SHAP_SIZE:
            row_count = math.ceil(row_count * max(MAX_FULL_SHAP_SIZE / size, MIN_SHAP_ROW_FRACTION))
        return row_count, self.profile.shap_effort

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.load(self.workspace.tidy)

    @cached_property
    def splits(self) -> Splits:
        return Splits.load(self.workspace.splits)

    @cached_property
    def validator(self) -> CrossValidator:
        interpolated = pd.read_parquet(self.workspace.interpolated)
        return CrossValidator(self.dataset, self.settings.seed, self.executor, interpolated)

    @cached_property
    def store(self) -> TrackingStore:
        return TrackingStore()

    @cached_property
    def dataset_inputs(self) -> dict[str, DatasetInput]:
        """The MLflow records of the `raw`, `tidy` and `interpolated` tables."""
        assert self.validator.interpolated is not None
        tables = {
            "raw": (self.workspace.raw_table, self.dataset.rows_read),
            "tidy": (self.workspace.tidy / TABLE_FILE, len(self.dataset.table)),
            "interpolated": (self.workspace.interpolated, len(self.validator.interpolated)),
        }
        return {
            stage: make_dataset_input(self.dataset.name, stage, path, row_count)
            for stage, (path, row_count) in tables.items()
            if path
        }

    @property
    def digests(self) -> dict[str, str]:
        """The MD5 of each table's file, by stage."""
        return {stage: record.dataset.digest for stage, record in self.dataset_inputs.items()}

    @cached_property
    def cache_key(self) -> str:
        """A digest of the data, folds, seed and source code. Work done under the same key is resumed."""
        return compute_digest(
            self.dataset.name,
            self.dataset.content_hash,
            self.splits.assignments.tolist(),
            self.settings.seed,
            _hash_source_code(),
        )

    @contextmanager
    def open_study_run(self) -> Iterator[Run]:
        """Open the study's top-level MLflow run. The stages of one job all resume the same run."""
        if self._study_run:
            yield self._study_run
            return
        settings = self.settings
        tags = {"seed": settings.seed, "profile": settings.profile} | make_target_tags(self.dataset)
        run_key = compute_digest(
            self.cache_key, self.profile.model_dump(), settings.search, self.families, self.with_ensemble
        )
        # The workers fill the cores, where this process's BLAS and OpenMP threads would only spin.
        with threadpool_limits(1), self.store.open_study_run(self.dataset, run_key, tags) as run:
            run.log_inputs(self.dataset_inputs.values())
            self._study_run = run
            try:
                yield run
            finally:
                self._study_run = None


@cache
def _hash_source_code() -> str:
    source_paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()
