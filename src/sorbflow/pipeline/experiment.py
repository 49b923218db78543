"""The results of a study that need no trained model. This module does not import MLflow."""

from collections.abc import Iterator
from pathlib import Path

from sorbflow.curve_fitting.analysis import ClassicalAnalysis, fit_classical_models
from sorbflow.datasets.dataset import Dataset
from sorbflow.figures.study import list_study_figures
from sorbflow.inspection.row_tables import tabulate_variables
from sorbflow.models.response_surface.analysis import analyze_response_surface
from sorbflow.parallel.executor import Executor
from sorbflow.reporting.experiment_results import ExperimentResults
from sorbflow.reporting.rendering import render_figure

# Yields one result, and waits for it if a worker has not finished.
type PendingExperiment = Iterator[ExperimentResults]


def analyze_experiment(dataset: Dataset, classical_analysis: ClassicalAnalysis) -> ExperimentResults:
    """Return `classical_analysis` with the other results of `dataset` that need no trained model."""
    return ExperimentResults(
        dataset=dataset,
        variables=tabulate_variables(dataset),
        classical_analysis=classical_analysis,
        response_surface=analyze_response_surface(dataset) if dataset.is_designed_experiment else None,
        figures=list_study_figures(dataset, classical_analysis),
    )


def start_experiment_analysis(tidy_directory: Path, executor: Executor) -> PendingExperiment:
    """Have `executor` analyse the dataset in `tidy_directory`, and render its figures."""
    return executor.map(_analyze_and_render, [(Dataset.load(tidy_directory),)])


def _analyze_and_render(dataset: Dataset) -> ExperimentResults:
    results = analyze_experiment(dataset, fit_classical_models(dataset))
    for figure in results.figures.figures:
        results.rendered_figures[figure.title] = render_figure(figure.data, dataset.is_simulated)
    return results
