"""Runs all modelling stages in one process, as `sorbflow run` does."""

from pathlib import Path

from sorbflow.pipeline.analysis import analyze_study
from sorbflow.pipeline.ensemble import build_ensemble
from sorbflow.pipeline.experiment import PendingExperiment
from sorbflow.pipeline.job import Job
from sorbflow.pipeline.promote import activate_selection, promote_champion
from sorbflow.pipeline.report import RunOutputs, write_report
from sorbflow.pipeline.train import get_search_space, train_family
from sorbflow.tracking.store import Run


def run_job(job: Job, pending_experiment: PendingExperiment, output_directory: Path) -> RunOutputs:
    """Train, promote and analyse on the prepared workspace of `job`, and report to `output_directory`."""
    with job.open_study_run() as study_run:
        train_candidates(job, study_run)
        version = activate_selection(job)
        study_run.log(tags={"registered_version": version})
        return write_report(job, study_run, analyze_study(job, pending_experiment), output_directory, version)


def train_candidates(job: Job, study_run: Run) -> None:
    """Train the families and the ensemble of `job` under `study_run`, and write the selection."""
    # Validate every search space now, so that an error in the last does not wait for the first search.
    for family_name in job.families:
        get_search_space(job, family_name)
    for family_name in job.families:
        train_family(job, study_run, family_name)
    if job.with_ensemble:
        build_ensemble(job, study_run)
    promote_champion(job, study_run)
