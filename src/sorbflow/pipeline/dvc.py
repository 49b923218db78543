"""The stages as dvc.yaml runs them: one process each, reading params.yaml and earlier stages' outputs.

DVC cannot see a download or the registry, so `prepare` and `register` each write a marker file: an output
that is in neither git nor DVC's cache. A marker that differs from dvc.lock makes DVC rerun its stage. DVC
records a stage as complete when it exits, so it is a later stage that invalidates an incomplete one's marker.

DVC requires every declared output to exist, so a study whose table is unavailable gets placeholders.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sorbflow.config.settings import load_settings
from sorbflow.datasets.sources import fetch_table
from sorbflow.exceptions import DataUnavailableError, InputError
from sorbflow.pipeline.progress import Progress
from sorbflow.pipeline.workers import import_worker_modules
from sorbflow.pipeline.workspace import RESULTS_DIRECTORY, Workspace, lock_workspace
from sorbflow.tracking.location import ARTIFACT_DIRECTORY, get_tracking_uri
from sorbflow.utils.filesystem import write_json, write_text

if TYPE_CHECKING:
    from sorbflow.pipeline.job import Job

DATA_DIRECTORY = Path("data")
METRICS_DIRECTORY = Path("metrics")
# The user's tables. The prepare stage depends on this directory.
TABLES_DIRECTORY = Path("tables")
# It is beside the store's artifacts, so that deleting them makes DVC rerun the register stage.
REGISTER_MARKER_DIRECTORY = Path(ARTIFACT_DIRECTORY, ".registered")
# Replaces the table of a study whose data is unavailable, and holds the reason.
SKIPPED_FILE = "skipped.txt"

# The contents of a marker file.
COMPLETE = "complete\n"
INCOMPLETE = "incomplete\n"
INVALIDATED = "invalidated\n"


def is_experiment() -> bool:
    """Return whether `dvc exp run` started this process."""
    return "DVC_EXP_NAME" in os.environ


class StudyStages:
    """The DVC stages of the study that is called `study_name` in params.yaml."""

    workspace_class = Workspace

    def __init__(self, study_name: str, progress: Progress) -> None:
        self.progress = progress
        self.settings = load_settings()
        self.study = self.settings.load_study(study_name)
        if self.study.name != study_name:
            raise InputError(
                f"params.yaml, studies.{study_name}: the key names the study. "
                f"Remove `name: {self.study.name}`."
            )
        self.workspace = self.workspace_class(DATA_DIRECTORY / study_name)
        self.output_directory = RESULTS_DIRECTORY / study_name
        self.skipped_path = self.workspace.raw / SKIPPED_FILE
        self.prepare_marker = self.workspace.root / "prepared"
        self.register_marker = REGISTER_MARKER_DIRECTORY / study_name

    @property
    def is_skipped(self) -> bool:
        """Whether the table was unavailable. Existing outputs are then kept."""
        return self.skipped_path.exists()

    def run_prepare_stage(self) -> None:
        """Fetch the table, and write the raw, tidy and interpolated tables and the splits."""
        table_path = self._fetch_table()
        if table_path is None:
            self._write_placeholders(
                self.workspace.tidy / SKIPPED_FILE, self.workspace.splits, self.workspace.interpolated
            )
            write_text(self.prepare_marker, INCOMPLETE)
            return
        from sorbflow.pipeline import prepare

        dataset = prepare.prepare_dataset(self.workspace, self.study, table_path, self.progress)
        prepare.write_splits(self.workspace, dataset, self.settings)
        prepare.write_interpolated_table(self.workspace, dataset)
        source = self.study.data
        if isinstance(source, Path) and not source.is_relative_to(TABLES_DIRECTORY.resolve()):
            self.progress.log_message(
                f"DVC does not track {source}, so every `dvc repro` reads it again. To version it, move it "
                f"to {TABLES_DIRECTORY}/, change `data` in params.yaml, and run `dvc add` on it."
            )
            write_text(self.prepare_marker, INCOMPLETE)
        else:
            write_text(self.prepare_marker, COMPLETE)

    def run_train_stage(self) -> None:
        """Train the families and the ensemble, and select the champion. No alias moves."""
        if self.is_skipped:
            self._write_placeholders(
                self.workspace.families / SKIPPED_FILE, self.workspace.selection / SKIPPED_FILE
            )
            return
        from sorbflow.parallel.executor import Executor

        with Executor().start_workers(import_worker_modules):
            from sorbflow.pipeline.runner import train_candidates

            with self._open_job() as job, job.open_study_run() as study_run:
                train_candidates(job, study_run)
                self._remove_unselected_families(job.families)

    def run_register_stage(self) -> None:
        """Make the selection the champion in the registry, except in an experiment."""
        _invalidate_if_incomplete(self.prepare_marker)
        if self.is_skipped:
            write_text(self.register_marker, self.skipped_path.read_text("utf-8"))
        elif is_experiment():
            self.progress.log_message(
                f"{self.study.name}: an experiment moves no alias. To keep its model, run `dvc repro`."
            )
            write_text(self.register_marker, INCOMPLETE)
        else:
            from sorbflow.pipeline.selection import Selection

            version = self.activate_selection()
            selection_key = Selection.load(self.workspace.selection).key
            write_text(self.register_marker, f"version {version} of selection {selection_key}\n")

    def run_report_stage(self) -> None:
        """Analyse the selection, then write the report and the files for `dvc metrics` and `dvc plots`."""
        _invalidate_if_incomplete(self.register_marker)
        metrics_path = METRICS_DIRECTORY / f"{self.study.name}.json"
        ranking_path = METRICS_DIRECTORY / f"{self.study.name}.csv"
        parity_path = self.workspace.root / "parity.csv"
        if self.is_skipped:
            self._write_placeholders(self.output_directory / SKIPPED_FILE)
            _create_if_missing(metrics_path, "{}\n")
            _create_if_missing(ranking_path, "model,rmse_over_sd\n")
            _create_if_missing(parity_path, "measured,predicted\n")
            return
        from sorbflow.pipeline import summaries
        from sorbflow.pipeline.analysis import analyze_study
        from sorbflow.pipeline.experiment import start_experiment_analysis
        from sorbflow.pipeline.promote import activate_selection
        from sorbflow.pipeline.report import write_report

        with self._open_job() as job, job.open_study_run() as study_run:
            pending_experiment = start_experiment_analysis(job.workspace.tidy, job.executor)
            version = None if is_experiment() else activate_selection(job)
            results = analyze_study(job, pending_experiment)
            outputs = write_report(job, study_run, results, self.output_directory, version)
        (self.output_directory / SKIPPED_FILE).unlink(missing_ok=True)
        write_json(metrics_path, summaries.summarize_champion(outputs))
        write_text(ranking_path, summaries.format_ranking_csv(outputs))
        write_text(parity_path, summaries.format_parity_csv(job))

    def activate_selection(self) -> int:
        """Point the aliases at the selection, registering it if needed. Return the champion's version."""
        from sorbflow.pipeline.promote import activate_selection

        with self._open_job() as job:
            return activate_selection(job)

    def format_status(self) -> str:
        """Return the path of the study's report, or the reason why the study was skipped."""
        if self.is_skipped:
            return f"{self.study.name}: SKIPPED. {self.skipped_path.read_text('utf-8')}"
        return f"{self.study.name}: {self.output_directory / 'report.html'}"

    def _fetch_table(self) -> Path | None:
        """Return the path of the table. If it is unavailable, write the reason and return None."""
        raw_directory = self.workspace.raw
        source = self.study.data
        if isinstance(source, Path) and source.is_relative_to(raw_directory.resolve()):
            raise InputError(
                f"{source} is in {raw_directory}, which the pipeline replaces. Move it to "
                f"{TABLES_DIRECTORY}/, and change `data` of studies.{self.study.name} in params.yaml."
            )
        try:
            table_path = fetch_table(self.study, raw_directory, self.settings.mirror)
        except DataUnavailableError as error:
            self.progress.log_message(f"Skipping {self.study.name}: {error}")
            shutil.rmtree(raw_directory, ignore_errors=True)
            write_text(self.skipped_path, str(error))
            return None
        if not table_path.is_file():
            raise InputError(
                f"{table_path} is not a file. Run `dvc pull` if it is under DVC, "
                f"or correct `data` of studies.{self.study.name} in params.yaml."
            )
        return table_path

    def _write_placeholders(self, *paths: Path) -> None:
        for path in paths:
            _create_if_missing(path, self.skipped_path.read_text("utf-8"))

    def _remove_unselected_families(self, family_names: list[str]) -> None:
        (self.workspace.families / SKIPPED_FILE).unlink(missing_ok=True)
        for path in self.workspace.families.iterdir():
            if path.is_dir() and path.name not in family_names:
                shutil.rmtree(path)

    @contextmanager
    def _open_job(self) -> Iterator[Job]:
        """Lock the working directory, and yield the study's job."""
        from sorbflow.pipeline.families import resolve_families
        from sorbflow.pipeline.job import Job

        if is_experiment():
            # `dvc exp run --temp` works in a copy that it then deletes. DVC_ROOT is the original project.
            with chdir(os.environ["DVC_ROOT"]):
                os.environ["MLFLOW_TRACKING_URI"] = get_tracking_uri()
        families, with_ensemble = resolve_families(self.settings, self.study.also)
        with lock_workspace(self.progress.log_message):
            yield Job(self.workspace, self.settings, families, with_ensemble, progress=self.progress)


def _invalidate_if_incomplete(marker_path: Path) -> None:
    """Make the next `dvc repro` rerun the earlier stage that wrote `marker_path`, if it is incomplete."""
    if marker_path.exists() and marker_path.read_text("utf-8") == INCOMPLETE:
        write_text(marker_path, INVALIDATED)


def _create_if_missing(path: Path, text: str) -> None:
    if not path.exists():
        write_text(path, text)
