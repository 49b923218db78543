"""The report of `sorbflow fit --report`. It trains nothing and does not import MLflow."""

from pathlib import Path

from sorbflow.curve_fitting.analysis import ClassicalAnalysis, check_has_results
from sorbflow.datasets.dataset import Dataset
from sorbflow.pipeline.experiment import analyze_experiment
from sorbflow.reporting.experiment_sections import build_fit_page
from sorbflow.reporting.report_files import ReportPaths, write_page


def write_fit_report(
    dataset: Dataset, classical_analysis: ClassicalAnalysis, output_directory: Path
) -> ReportPaths:
    """Write the report, the manuscript, the figures and the tables of `dataset` to `output_directory`.

    Raises:
        InputError: The study has nothing to fit and nothing to plot.
    """
    results = analyze_experiment(dataset, classical_analysis)
    if not results.response_surface and not results.figures.figures:
        check_has_results(dataset, classical_analysis)
    return write_page(build_fit_page(results), output_directory)
