"""Promotion, in two steps: select the champion in the workspace, then make it the registry's champion."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from sorbflow.exceptions import SorbflowError
from sorbflow.inference.serialization import load_predictor
from sorbflow.inspection.shap_values import SHAP_FILE
from sorbflow.model_selection.cross_validation import FitError, FoldPredictions, check_fits
from sorbflow.model_selection.ensemble import EnsembleSpec, Spec
from sorbflow.model_selection.results import CandidateResult, rank_results
from sorbflow.model_selection.splitters import (
    make_random_row_folds,
    make_series_folds,
    make_sorbent_folds,
    make_source_folds,
)
from sorbflow.model_selection.stacking import blend_families
from sorbflow.models.base import Model
from sorbflow.pipeline.artifacts import PREDICTOR_DIRECTORY, draw_shap_figures
from sorbflow.pipeline.candidates import build_candidate, refit_candidate, save_explanation
from sorbflow.pipeline.families import get_model_names
from sorbflow.pipeline.job import Job
from sorbflow.pipeline.optima import compute_optima
from sorbflow.pipeline.publishing import find_or_register_version, log_selection
from sorbflow.pipeline.selection import (
    CHALLENGER_MODEL_DIRECTORY,
    MODEL_DIRECTORY,
    Selection,
    read_selection_key,
)
from sorbflow.tracking.flavor import save_mlflow_model
from sorbflow.tracking.registry import ModelRegistry
from sorbflow.tracking.store import Run
from sorbflow.utils.filesystem import write_atomically
from sorbflow.utils.hashing import compute_digest


def promote_champion(job: Job, study_run: Run) -> None:
    """Write the selection to the workspace of `job`, unless it is there, and log it under `study_run`.

    The registry is only read. `activate_selection` changes it.

    Raises:
        SorbflowError: No candidate has a score.
    """
    results = _load_candidates(job)
    key = compute_digest([(result.key, result.score) for result in results], job.shap_budget)
    if read_selection_key(job.workspace.selection) != key:
        previous_spec = ModelRegistry(job.store).get_previous_champion(
            job.dataset.name, key, job.dataset.content_hash
        )
        with write_atomically(job.workspace.selection) as directory:
            _write_selection(job, study_run, Selection(directory, results, key, previous_spec, job.digests))
    log_selection(job, study_run, Selection.load(job.workspace.selection))


def activate_selection(job: Job) -> int:
    """Point the registry's aliases at the selection in the workspace, and return the champion's version.

    A model that the registry lacks is registered. A repeated call changes nothing.
    """
    study_name = job.dataset.name
    selection = Selection.load(job.workspace.selection)
    # The champion is registered last, so that it is also the latest version.
    challenger_version = None
    if selection.challenger:
        challenger_version = find_or_register_version(
            job, selection, selection.challenger, CHALLENGER_MODEL_DIRECTORY
        )
    version = find_or_register_version(job, selection, selection.champion, MODEL_DIRECTORY)
    if version is None:
        raise SorbflowError(f"{selection.directory} has no model. Delete it, and run the study again.")

    registry = ModelRegistry(job.store)
    if selection.key:
        registry.record_selection(study_name, version, selection.key, selection.previous_spec)
    registry.set_champion_alias(study_name, version, challenger_version)
    job.progress.log_message(
        f"{study_name}: {selection.champion.name} is the champion, registered as version {version}"
    )
    return int(version)


def _load_candidates(job: Job) -> list[CandidateResult]:
    """Load the results of the job's families and ensemble, of which at least one must have a score."""
    directories = [job.workspace.get_candidate_directory(name) for name in job.families]
    if job.with_ensemble:
        directories.append(job.workspace.ensemble)
    results = [CandidateResult.load(directory) for directory in directories]
    if not rank_results(results):
        reasons = "".join(f"\n  {result.name}: {result.reason}." for result in results)
        raise SorbflowError(f"No model could be trained:{reasons}")
    return results


def _write_selection(job: Job, study_run: Run, selection: Selection) -> None:
    """Add the previous champion to the new candidates in `selection`, and write its directory."""
    results = selection.candidates
    directories = {result.name: job.workspace.get_candidate_directory(result.name) for result in results}
    best_new_result = selection.champion
    previous_spec = _unwrap_single_member(selection.previous_spec)
    with TemporaryDirectory() as temporary_directory:
        if previous_spec and not any(_has_same_models(previous_spec, result.spec) for result in results):
            previous_directory = Path(temporary_directory, "previous")
            previous_result = _evaluate_previous_champion(job, study_run, previous_spec, previous_directory)
            results.append(previous_result)
            directories[previous_result.name] = previous_directory
        ignore = shutil.ignore_patterns(PREDICTOR_DIRECTORY)
        for name, directory in directories.items():
            shutil.copytree(directory, selection.directory / name, ignore=ignore)

        champion = selection.champion
        champion_directory = selection.directory / champion.name
        predictor = load_predictor(directories[champion.name] / PREDICTOR_DIRECTORY)
        if not (champion_directory / SHAP_FILE).exists():
            save_explanation(job, predictor, champion_directory)
        finalists = [champion] if champion is best_new_result else [champion, best_new_result]
        # The workers optimise, draw and fit while this process packages.
        with (
            compute_optima(champion_directory, predictor, job.settings.seed, job.executor),
            draw_shap_figures(champion_directory, job.dataset.is_simulated, job.executor),
            _score_other_protocols(job, finalists),
        ):
            _package_models(job, selection, directories)
    selection.save()


def _package_models(job: Job, selection: Selection, directories: dict[str, Path]) -> None:
    """Write the MLflow models of the champion and the challenger, from their `directories` by name."""
    results = {MODEL_DIRECTORY: selection.champion, CHALLENGER_MODEL_DIRECTORY: selection.challenger}
    for directory_name, result in results.items():
        if result:
            predictor_directory = directories[result.name] / PREDICTOR_DIRECTORY
            save_mlflow_model(predictor_directory, job.dataset, selection.directory / directory_name)


def _unwrap_single_member(spec: Spec | None) -> Spec | None:
    """Return `spec`, or its member if it is an ensemble of one, which a registry may hold."""
    if isinstance(spec, EnsembleSpec) and len(spec.members) == 1:
        return spec.members[0][0]
    return spec


def _has_same_models(spec: Spec, other: Spec | None) -> bool:
    """Return whether `spec` equals `other`, or is a blend of members that the blend `other` has too."""
    if isinstance(spec, EnsembleSpec) and isinstance(other, EnsembleSpec):
        other_members = [member for member, _ in other.members]
        return all(member in other_members for member, _ in spec.members)
    return spec == other


def _evaluate_previous_champion(job: Job, study_run: Run, spec: Spec, directory: Path) -> CandidateResult:
    """Cross-validate and refit `spec` on the current data and folds, and save it in `directory`."""

    def fit_model(run: Run, result: CandidateResult, _: Path) -> Model | None:
        if spec.family not in get_model_names():
            result.reason = "it cannot be refitted, because this release has no such family"
            return None
        if incompatibility := spec.find_incompatibility(job.dataset):
            result.reason = f"it does not apply, because {incompatibility}"
            return None
        if isinstance(spec, EnsembleSpec):
            return _refit_ensemble(job, spec, result)
        _cross_validate(job, spec, result)
        return refit_candidate(job, result)

    return build_candidate(job, study_run, f"previous {spec.family}", spec.to_dict(), fit_model, directory)


def _cross_validate(job: Job, spec: Spec, result: CandidateResult) -> None:
    """Record `spec` in `result`, with its predictions and its score on the folds of `job`."""
    result.spec = spec
    result.predictions["cv"] = job.validator.predict_out_of_fold(spec, job.splits.cv)
    result.score = job.validator.compute_score(result.predictions["cv"])


def _refit_ensemble(job: Job, spec: EnsembleSpec, result: CandidateResult) -> Model | None:
    """Blend the members of `spec` anew, and record the blend in `result`.

    The stored weights were fitted to rows that the folds hold out, and would give too good a score.
    """
    member_results = []
    models = {}
    for member, _ in spec.members:
        member_result = CandidateResult(member.family)
        _cross_validate(job, member, member_result)
        models[member.family] = refit_candidate(job, member_result)
        member_results.append(member_result)
    blend_families(job.validator, member_results, result)
    if not isinstance(result.spec, EnsembleSpec):
        return None
    return result.spec.combine_models([models[member.family] for member, _ in result.spec.members])


@contextmanager
def _score_other_protocols(job: Job, results: list[CandidateResult]) -> Iterator[None]:
    """Fit the protocols that select nothing during the block, and add their predictions to `results`."""
    dataset = job.dataset
    seed = job.settings.seed
    folds_by_protocol = {
        "random-rows": make_random_row_folds(len(dataset.table), seed),
        "source": make_source_folds(dataset, seed),
        "series": make_series_folds(dataset, seed),
        "sorbent": make_sorbent_folds(dataset, seed),
        "apart": job.splits.apart,
    }
    if dataset.group_count == len(dataset.table):
        # Each group is one row, so cross-validation has held out random rows already.
        del folds_by_protocol["random-rows"]
        for result in results:
            result.predictions["random-rows"] = result.predictions["cv"]
    scorings = [
        (result, protocol, folds)
        for result in results
        for protocol, folds in folds_by_protocol.items()
        if folds
    ]
    tasks = [(result.spec, fold) for result, _, folds in scorings for fold in folds if result.spec]
    pending_fits = job.validator.run_fits(tasks)
    yield
    fits = iter(list(job.progress.track(pending_fits, "other protocols", len(tasks))))
    for result, protocol, folds in scorings:
        try:
            protocol_fits = check_fits(list(islice(fits, len(folds))))
        except FitError as error:
            result.reason += f"no {protocol} score ({error}). "
        else:
            result.predictions[protocol] = FoldPredictions.from_results(folds, protocol_fits)
