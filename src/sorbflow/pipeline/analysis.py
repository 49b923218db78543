"""The analysis stage: computes everything that the report shows, from the stored selection."""

from dataclasses import replace

from sorbflow.datasets.dataset import Dataset
from sorbflow.datasets.materials import find_material_inputs
from sorbflow.inference.predictor import Predictor
from sorbflow.inference.serialization import load_predictor
from sorbflow.inspection.row_tables import tabulate_held_out_predictions, tabulate_row_shap_values
from sorbflow.inspection.shap_values import ShapValues
from sorbflow.inspection.slices import compute_prediction_curves, compute_prediction_surfaces, rank_factors
from sorbflow.model_selection.comparison import (
    compare_candidates,
    compute_score_difference,
    compute_search_progress,
)
from sorbflow.model_selection.headline import compute_headline
from sorbflow.model_selection.results import CandidateResult, rank_results
from sorbflow.model_selection.scoring import (
    build_leaderboard,
    compute_fold_scores,
    compute_pooled_scores,
    compute_stability,
    describe_protocol,
)
from sorbflow.pipeline.artifacts import load_shap_figures, make_prediction_pairs, read_family_analysis
from sorbflow.pipeline.experiment import PendingExperiment
from sorbflow.pipeline.job import Job
from sorbflow.pipeline.optima import load_optima
from sorbflow.pipeline.selection import MODEL_DIRECTORY, Selection
from sorbflow.planning.optimization import OptimizationResult
from sorbflow.reporting.study_results import BestConditions, ModelComparison, ResidualAnalysis, StudyResults


def analyze_study(job: Job, pending_experiment: PendingExperiment) -> StudyResults:
    """Return the results of the selection that the promote stage wrote to the workspace of `job`."""
    dataset = job.dataset
    selection_directory = job.workspace.selection
    candidates = Selection.load(selection_directory).candidates
    ranking = rank_results(candidates)
    champion = ranking[0]
    champion_directory = selection_directory / champion.name
    predictor = load_predictor(selection_directory / MODEL_DIRECTORY)

    family_analyses = {}
    shap_values = {}
    for candidate in ranking:
        candidate_directory = selection_directory / candidate.name
        family_analyses[candidate.name] = read_family_analysis(candidate_directory)
        if candidate_shap_values := ShapValues.load(candidate_directory):
            shap_values[candidate.name] = candidate_shap_values
    importances = {name: values.compute_importance() for name, values in shap_values.items()}

    factors = rank_factors(predictor, list(importances[champion.name]["input"].unique()), dataset.table)
    axes_first = sorted(factors, key=lambda name: name not in predictor.schema.axis_names)
    surfaces, reference_conditions = compute_prediction_surfaces(predictor, factors, dataset.table)

    optima, optimization_error = load_optima(champion_directory, predictor, job.settings.seed)
    (experiment,) = pending_experiment

    return StudyResults(
        dataset=dataset,
        profile=job.settings.profile,
        seed=job.settings.seed,
        candidates=candidates,
        headline=compute_headline(dataset, champion, candidates),
        leaderboard=build_leaderboard(dataset, candidates),
        comparison=_compare_models(dataset, ranking),
        residuals=_analyze_residuals(dataset, champion),
        shap_table=shap_values[champion.name].table,
        row_shap_values=tabulate_row_shap_values(dataset, shap_values[champion.name].table),
        shap_figures=load_shap_figures(champion_directory, dataset.is_simulated),
        importances=importances,
        curves=compute_prediction_curves(predictor, axes_first, dataset.table),
        surfaces=surfaces,
        reference_conditions=reference_conditions,
        experiment=experiment,
        best_conditions=_describe_optima(predictor, optima) if optima else None,
        optimization_error=optimization_error,
        family_analyses=family_analyses,
    )


def _compare_models(dataset: Dataset, ranking: list[CandidateResult]) -> ModelComparison | None:
    if len(ranking) < 2:
        return None
    champion, runner_up = ranking[:2]
    _, _, difference_high = compute_score_difference(dataset, champion, runner_up)
    return ModelComparison(
        table=compare_candidates(dataset, ranking),
        search_progress={
            candidate.name: compute_search_progress(candidate) for candidate in ranking if candidate.trials
        },
        runner_up=runner_up.name,
        is_lead_significant=difference_high < 0,
    )


def _analyze_residuals(dataset: Dataset, champion: CandidateResult) -> ResidualAnalysis:
    predictions = champion.predictions["cv"]
    predictions_by_label = {
        describe_protocol(dataset, protocol): values for protocol, values in champion.predictions.items()
    }
    moments = compute_pooled_scores(dataset, predictions).filter(like="residual_").reset_index()
    return ResidualAnalysis(
        pairs=make_prediction_pairs(dataset, predictions),
        moments=moments.rename(columns=lambda name: name.removeprefix("residual_")),
        stability=compute_stability(compute_fold_scores(dataset, predictions)),
        held_out_predictions=tabulate_held_out_predictions(dataset, predictions_by_label),
    )


def _describe_optima(predictor: Predictor, optima: OptimizationResult) -> BestConditions:
    schema = predictor.schema
    # The top of the report already states the model's caveats.
    notes = [note for note in optima.notes if note not in predictor.caveats]
    table = predictor.domain.table
    material_names = find_material_inputs(schema, table)
    label_names = [name for name in schema.categorical_names if table[name].nunique() > 1]
    numeric_names = [name for name in schema.numeric_names if table[name].nunique() > 1]
    numeric_names.sort(key=lambda name: name in material_names)
    return BestConditions(replace(optima, notes=notes), label_names, numeric_names)
