"""The files that describe one candidate: plots, SHAP values and the family's own analysis."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

import pandas as pd

from sorbflow.datasets.dataset import Dataset
from sorbflow.figures.diagnostics import (
    PredictionPairs,
    make_diagnostic_figure,
    make_parity_panel,
    make_qq_panel,
    make_residual_panel,
)
from sorbflow.figures.searches import list_param_effects, make_param_figure
from sorbflow.inspection.labels import get_target_label
from sorbflow.inspection.shap_values import ShapValues
from sorbflow.io.writers import write_csv
from sorbflow.model_selection.cross_validation import FoldPredictions
from sorbflow.model_selection.results import CandidateResult
from sorbflow.models.base import FamilyAnalysis
from sorbflow.parallel.executor import Executor
from sorbflow.reporting.rendering import RenderedFigure, render_figure, render_preview
from sorbflow.reporting.shap_plots import SHAP_PLOTS, make_shap_figure
from sorbflow.utils.filesystem import read_json, write_json, write_text
from sorbflow.utils.text import make_unique_slugs

# The part of a candidate's directory that is logged to MLflow.
ARTIFACTS_DIRECTORY = "artifacts"
PREDICTOR_DIRECTORY = "predictor"
ANALYSIS_FILE = "analysis.json"
# What the report needs of each SHAP plot besides its PNG and its CSV, which are artifacts.
SHAP_FIGURES_DIRECTORY = "shap-figures"
DIAGNOSTIC_PLOTS = {"parity": make_parity_panel, "residuals": make_residual_panel, "qq": make_qq_panel}


def make_prediction_pairs(dataset: Dataset, predictions: FoldPredictions) -> PredictionPairs:
    """Return the measured values of `dataset` and their `predictions`, by target label."""
    measured = dataset.scored_targets[predictions.rows]
    return {
        get_target_label(target): (measured[:, index], predictions.predicted[:, index])
        for index, target in enumerate(dataset.schema.targets)
    }


@contextmanager
def draw_candidate_plots(
    directory: Path, dataset: Dataset, result: CandidateResult, executor: Executor
) -> Iterator[None]:
    """Draw the plots of `result` in the workers during the block, and write them to its `directory`."""
    pairs = make_prediction_pairs(dataset, result.predictions["cv"])
    figures = {name: make_diagnostic_figure(pairs, make) for name, make in DIAGNOSTIC_PLOTS.items()}
    if result.param_importances:
        figures = {"hyperparameters": make_param_figure(list_param_effects([result]))} | figures
    previews = executor.map(render_preview, [(figure, dataset.is_simulated) for figure in figures.values()])
    yield
    artifacts_directory = directory / ARTIFACTS_DIRECTORY
    artifacts_directory.mkdir(parents=True, exist_ok=True)
    for name, contents_by_suffix in zip(figures, previews, strict=True):
        for suffix, content in contents_by_suffix.items():
            (artifacts_directory / f"{name}.{suffix}").write_bytes(content)


def write_explanation(directory: Path, shap_values: ShapValues) -> None:
    """Write `shap_values`, and their tables, to the candidate's `directory`."""
    shap_values.save(directory)
    artifacts_directory = directory / ARTIFACTS_DIRECTORY
    write_csv(shap_values.table, artifacts_directory / "shap-values.csv")
    write_csv(shap_values.compute_importance(), artifacts_directory / "shap-importance.csv")


def write_beeswarm(directory: Path, is_simulated: bool) -> None:
    """Draw the SHAP plot that every explained candidate has, from the values in its `directory`."""
    _write_shap_figures(directory, load_shap_figures(directory, is_simulated, ["beeswarm"]).items())


@contextmanager
def draw_shap_figures(directory: Path, is_simulated: bool, executor: Executor) -> Iterator[None]:
    """Draw the SHAP plots that the candidate's `directory` lacks, in a worker during the block."""
    shap_values = ShapValues.load(directory)
    assert shap_values
    names = [name for name in SHAP_PLOTS if not _get_shap_figure_paths(directory, name)[1].exists()]
    # As one task, only one worker imports shap.
    pending = executor.map(_render_shap_plots, [(names, shap_values.labelled_table, is_simulated)])
    yield
    (figures,) = pending
    _write_shap_figures(directory, figures.items())


def _write_shap_figures(directory: Path, named_figures: Iterable[tuple[str, RenderedFigure]]) -> None:
    for name, figure in named_figures:
        png_path, json_path = _get_shap_figure_paths(directory, name)
        png_path.write_bytes(figure.png)
        png_path.with_suffix(".csv").write_bytes(figure.csv)
        fields = {
            "svg": figure.svg.decode(),
            "width_inches": figure.width_inches,
            "missing_characters": sorted(figure.missing_characters),
        }
        write_json(json_path, fields)


def load_shap_figures(
    directory: Path, is_simulated: bool, names: Iterable[str] = SHAP_PLOTS
) -> dict[str, RenderedFigure]:
    """Return the SHAP plots `names` of the candidate in `directory`. Only those that it lacks are drawn."""
    figures = {}
    for name in names:
        png_path, json_path = _get_shap_figure_paths(directory, name)
        if json_path.exists():
            fields = read_json(json_path)
            figures[name] = RenderedFigure(
                svg=fields["svg"].encode(),
                png=png_path.read_bytes(),
                csv=png_path.with_suffix(".csv").read_bytes(),
                width_inches=fields["width_inches"],
                missing_characters=set(fields["missing_characters"]),
            )
        else:
            shap_values = ShapValues.load(directory)
            assert shap_values
            figures |= _render_shap_plots([name], shap_values.labelled_table, is_simulated)
    return figures


def _render_shap_plots(
    names: list[str], shap_table: pd.DataFrame, is_simulated: bool
) -> dict[str, RenderedFigure]:
    return {name: render_figure(make_shap_figure(name, shap_table), is_simulated) for name in names}


def _get_shap_figure_paths(directory: Path, name: str) -> tuple[Path, Path]:
    png_path = directory / ARTIFACTS_DIRECTORY / f"shap-{name}.png"
    return png_path, directory / SHAP_FIGURES_DIRECTORY / f"{name}.json"


def write_family_analysis(directory: Path, analysis: FamilyAnalysis) -> None:
    """Write `analysis` to the candidate's `directory`: as `ANALYSIS_FILE`, and each part as an artifact."""
    artifacts_directory = directory / ARTIFACTS_DIRECTORY
    stored = {}
    for title, slug in make_unique_slugs(analysis).items():
        content = analysis[title]
        if isinstance(content, str):
            suffix = ".py" if title.endswith("Python") else ".txt"
            write_text(artifacts_directory / f"{slug}{suffix}", content)
            stored[title] = {"text": content}
        else:
            write_csv(content, artifacts_directory / f"{slug}.csv")
            stored[title] = {"csv": content.to_csv(index=False)}
    write_json(directory / ANALYSIS_FILE, stored)


def read_family_analysis(directory: Path) -> FamilyAnalysis:
    """Return the analysis in the candidate's `directory`, which is empty if none was written."""
    path = directory / ANALYSIS_FILE
    if not path.exists():
        return {}
    return {
        title: content["text"] if "text" in content else pd.read_csv(StringIO(content["csv"]))
        for title, content in read_json(path).items()
    }
