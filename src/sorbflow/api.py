"""The public functions, one for each command. Imports are lazy, so that short commands start quickly."""

# Without this, `inspect.signature` and a notebook's `?` fail on the types that are not imported.
from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sorbflow.config.base import validate_section
from sorbflow.config.settings import Settings, load_settings
from sorbflow.config.study import Layout, Study, parse_study
from sorbflow.datasets.sources import fetch_table
from sorbflow.exceptions import InputError
from sorbflow.pipeline.progress import Progress
from sorbflow.pipeline.workspace import RESULTS_DIRECTORY, STATE_DIRECTORY, Workspace, lock_workspace
from sorbflow.tracking.location import get_database_path, get_registry_uri
from sorbflow.utils.filesystem import write_text
from sorbflow.utils.text import suggest_name

if TYPE_CHECKING:
    import pandas as pd

    from sorbflow.curve_fitting.analysis import ClassicalAnalysis
    from sorbflow.datasets.dataset import Dataset
    from sorbflow.inference.estimator import StudyRegressor
    from sorbflow.inference.predictor import Predictor
    from sorbflow.io.tables import RawTable, TableSource
    from sorbflow.model_selection.study_splitter import StudyGroupKFold
    from sorbflow.parallel.executor import Executor
    from sorbflow.pipeline.report import RunOutputs
    from sorbflow.pipeline.reproduce import ReproductionOutputs
    from sorbflow.planning.comparison import ComparisonResult
    from sorbflow.planning.optimization import OptimizationResult
    from sorbflow.planning.run_sheet import RunSheet
    from sorbflow.planning.sizing import SizingResult
    from sorbflow.planning.suggestion import SuggestionResult
    from sorbflow.tracking.registry import ModelRegistry

# A name in params.yaml, the path of a study file, or the keys of a study file.
StudyLike = str | Path | dict[str, Any]


def init(data: str | Path, output: str | Path | None = None, **layout: Any) -> str:
    """Draft a study file from a table's headers, and return its YAML text.

    Args:
        data: The path of the table.
        output: The file to write, which must not exist. By default nothing is written.
        **layout: The study keys `sheet`, `range`, `decimal` and `encoding`.
    """
    from sorbflow.datasets.drafting import draft_study_file

    table_layout = validate_section(Layout, layout, "the options")
    if output and Path(output).exists():
        raise InputError(f"{output} exists, and a draft would replace it. Delete it, or choose another name.")
    draft = draft_study_file(Path(data), Path(output) if output else None, table_layout)
    if output:
        write_text(Path(output), draft.text)
    return draft.text


def new(directory: str | Path, *, data: str | Path | None = None, **layout: Any) -> None:
    """Create a project for `dvc repro` and `mlflow run`. No existing file is replaced.

    Args:
        directory: The project's directory.
        data: A table to copy into the project, put under DVC and draft a study for.
        **layout: The study keys that locate the table in its file, as in `init`.
    """
    from sorbflow.pipeline.project import create_project

    table_layout = validate_section(Layout, layout, "the options")
    create_project(Path(directory), Path(data) if data else None, table_layout)


def check(study: StudyLike, *, data: pd.DataFrame | None = None) -> Dataset:
    """Read and audit a study's table.

    Args:
        study: A name in params.yaml, the path of a study file, or a dictionary of its keys.
        data: A table that replaces the study's file.

    Returns:
        The dataset, with its tidy `table`, the audit's `findings` and a one-line `summary`.
    """
    from sorbflow.audit.runner import load_audited_dataset

    return load_audited_dataset(*_resolve_study(study, data, load_settings()))


def run(
    study: StudyLike,
    *,
    data: pd.DataFrame | None = None,
    profile: str | None = None,
    models: list[str] | str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> RunOutputs:
    """Train, compare and register the models of a study, and write its report.

    Args:
        study: A name in params.yaml, the path of a study file, or a dictionary of its keys.
        data: A table that replaces the study's file.
        profile: `quick`, `standard` or `full`. By default, the profile in params.yaml.
        models: Families that replace the profile's, as a list or as "forest,gp".
        seed: The seed of the folds and the searches. By default, the seed in params.yaml.
        jobs: The number of worker processes. By default one for each core, up to 8.
        scheduler: The address of a Dask scheduler to fit on.
        out: The output directory. By default, results/<study>.
        progress: The receiver of progress messages. By default they are discarded.
    """
    from sorbflow.pipeline.workers import import_worker_modules

    progress = progress or Progress()
    settings = load_settings(profile=profile, seed=seed)
    parsed_study, source = _resolve_study(study, data, settings)
    output_directory = Path(out or RESULTS_DIRECTORY / parsed_study.name)
    _check_output_directory(output_directory, source, study)
    workspace = Workspace(STATE_DIRECTORY / parsed_study.name)
    executor = _make_executor(jobs, scheduler)
    with executor.start_workers(import_worker_modules):
        from sorbflow.pipeline import prepare
        from sorbflow.pipeline.families import resolve_families

        families, with_ensemble = resolve_families(settings, parsed_study.also, models)
        with lock_workspace(progress.log_message):
            dataset = prepare.prepare_dataset(workspace, parsed_study, source, progress)
            prepare.write_splits(workspace, dataset, settings)
            prepare.write_interpolated_table(workspace, dataset)

            # An invalid table is reported before matplotlib loads, and a worker is busy while MLflow does.
            from sorbflow.pipeline.experiment import start_experiment_analysis

            pending_experiment = start_experiment_analysis(workspace.tidy, executor)

            from sorbflow.pipeline.job import Job
            from sorbflow.pipeline.runner import run_job

            job = Job(workspace, settings, families, with_ensemble, executor, progress)
            return run_job(job, pending_experiment, output_directory)


def load(model: str | Path) -> Predictor:
    """Load a predictor. `model` is a model directory, a `models:/` URI, or a study's name (its champion)."""
    from sorbflow.inference.serialization import is_model_directory, load_predictor

    path = Path(model)
    # A directory that only shares a study's name, such as its output directory, does not hide the champion.
    if is_model_directory(path) or (path.exists() and len(path.parts) > 1):
        return load_predictor(path)
    with _open_registry(str(model)).download_model(str(model)) as model_directory:
        return load_predictor(model_directory)


def predict(
    model: str | Path | Predictor,
    data: str | Path | pd.DataFrame,
    *,
    given: str | Path | pd.DataFrame | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Add predictions and 90% intervals to a table of conditions.

    Args:
        model: A predictor, or a reference that `load` accepts.
        data: A file or a DataFrame with the model's inputs. Other units are converted.
        given: A file or a DataFrame of inputs and measured targets to condition the model on.
        sheet: The sheet to read, if `data` is a workbook with several.
        decimal: The decimal mark of the files, if it is ambiguous.
        encoding: The code page of text files that are not Unicode.

    Returns:
        The rows and columns of `data`, then `<target>_pred`, `<target>_low` and `<target>_high` for each
        target, and `outside_domain`.
    """
    import pandas as pd

    from sorbflow.datasets.queries import conform_table, parse_given_rows
    from sorbflow.inference.predictor import append_predictions

    layout = validate_section(
        Layout, {"sheet": sheet, "decimal": decimal, "encoding": encoding}, "the options"
    )
    predictor = _resolve_predictor(model)
    if given is not None:
        given_table = _read_model_inputs(predictor, given, Layout(decimal=decimal, encoding=encoding))
        predictor = predictor.condition_on(*parse_given_rows(predictor.schema, given_table))
    if isinstance(data, pd.DataFrame):
        return predictor.predict(data)
    raw_table = _read_model_inputs(predictor, data, layout)
    predictions = predictor.predict_columns(conform_table(predictor.schema, raw_table))
    return append_predictions(raw_table.to_frame(), predictions)


def fit(
    study: StudyLike,
    *,
    data: pd.DataFrame | None = None,
    equations: str | list[str] | None = None,
    report: str | Path | None = None,
    figures: str | Path | None = None,
    progress: Progress | None = None,
) -> ClassicalAnalysis:
    """Fit the classical equations to each curve. `study` and `data` are as in `check`.

    Args:
        equations: The names of the equations to fit. By default, all that apply.
        report: A directory for the HTML report, the manuscript, the figures and the tables.
        figures: A directory for only the figures, with their CSV files and captions.
        progress: The receiver of the paths that were written. By default they are discarded.

    Returns:
        The fitted parameters as `table`, with the `tables` of a paper, `thermodynamics` and `notes`.

    Raises:
        InputError: The audit found an error, or the study has nothing to fit and nothing to report.
    """
    from sorbflow.audit.runner import load_audited_dataset
    from sorbflow.curve_fitting.analysis import check_has_results, fit_classical_models

    parsed_study, source = _resolve_study(study, data, load_settings())
    if report is not None:
        _check_output_directory(Path(report), source, study, has_model=False)
    dataset = load_audited_dataset(parsed_study, source)
    analysis = fit_classical_models(dataset, equations)
    if report is None:
        check_has_results(dataset, analysis)
    if figures is not None:
        _write_figures(dataset, analysis, Path(figures), progress or Progress())
    if report is None:
        return analysis

    from sorbflow.pipeline.fit_report import write_fit_report

    paths = write_fit_report(dataset, analysis, Path(report))
    (progress or Progress()).log_message(f"Manuscript: {paths.manuscript}\nReport: {paths.report}")
    return analysis


def optimize(
    model: str | Path | Predictor,
    *,
    goal: str | None = None,
    fix: dict[str, Any] | None = None,
    bound: dict[str, tuple[Any, Any]] | None = None,
    limit: str | float | None = None,
    target: str | None = None,
    anywhere: bool = False,
    seed: int = 0,
) -> OptimizationResult:
    """Find the best operating conditions for each metal and sorbent.

    Args:
        model: A predictor, or a reference that `load` accepts.
        goal: `q`, `E` or `pareto`; with a `limit`, `dose` or `time`.
        fix: The value of each input to hold constant, by header or role.
        bound: The range (low, high) of each input to restrict, by header or role.
        limit: A discharge limit, such as "0.1 mg/L".
        target: The target to optimise, if the model has several.
        anywhere: Whether to search outside the training domain too.
        seed: The seed of the search.

    Returns:
        The optima as `table`, with warnings and assumptions as `notes`.
    """
    from sorbflow.planning.optimization import optimize_conditions

    predictor = _resolve_predictor(model)
    fixed_values = _parse_input_values(predictor, fix)
    bounds = _parse_input_values(predictor, bound)
    return optimize_conditions(predictor, goal, fixed_values, bounds, limit, target, anywhere, seed)


def suggest(
    model: str | Path | Predictor,
    n: int = 6,
    *,
    goal: str | None = None,
    fix: dict[str, Any] | None = None,
    bound: dict[str, tuple[Any, Any]] | None = None,
    limit: str | float | None = None,
    target: str | None = None,
    anywhere: bool = False,
    seed: int = 0,
) -> SuggestionResult:
    """Choose the next flasks of a study, as one batch.

    Args:
        model: A predictor, or a reference that `load` accepts.
        n: The number of flasks.
        goal: `model`, `q`, `E` or `limit`. By default `limit` if one is given, and otherwise `model`.
        fix: The value of each input to hold constant, by header or role.
        bound: The range (low, high) of each input to restrict, by header or role.
        limit: A discharge limit to meet with the least dose, such as "0.1 mg/L".
        target: The target, if the model has several.
        anywhere: Whether `bound` may exceed the tested ranges, and a material may leave its own.
        seed: The seed of the choice.

    Returns:
        The flasks as `table`, under the study's headers, with warnings and assumptions as `notes`.
    """
    from sorbflow.planning.suggestion import suggest_flasks

    predictor = _resolve_predictor(model)
    return suggest_flasks(
        predictor,
        n,
        goal_name=goal,
        fix=_parse_input_values(predictor, fix),
        bounds=_parse_input_values(predictor, bound),
        limit=limit,
        target=target,
        anywhere=anywhere,
        seed=seed,
    )


def compare(
    model: str | Path | Predictor,
    *,
    by: str | None = None,
    fix: dict[str, Any] | None = None,
    target: str | None = None,
    seed: int = 0,
) -> ComparisonResult:
    """Compare sorbents, or metals, at equal conditions.

    Args:
        model: A predictor, or a reference that `load` accepts.
        by: `sorbent` or `metal`. By default the sorbents, if there are several.
        fix: The value of each input to hold, by header or role. The others are those of a tested flask.
        target: A target's header, or `q` or `E`. By default the first target.
        seed: The seed of the draws that give the intervals.

    Returns:
        Each pair's difference and its 90% interval as `table`, with the conditions and warnings as `notes`.
    """
    from sorbflow.planning.comparison import compare_materials

    predictor = _resolve_predictor(model)
    return compare_materials(predictor, by, _parse_input_values(predictor, fix), target, seed)


def design(
    factor: dict[str, Any],
    *,
    kind: str = "box-behnken",
    fix: dict[str, Any] | None = None,
    response: list[str] | str | None = None,
    runs: int | None = None,
    center_runs: int | None = None,
    seed: int = 0,
    output: str | Path | None = None,
) -> RunSheet:
    """Plan the runs of a new study.

    Args:
        factor: The range of each factor, as "0.5:3 g/L" or (low, high). A third value is the finest step.
        kind: `box-behnken`, `central-composite`, `factorial` or `space-filling`.
        fix: The value of each condition that is the same in every run, as "50 mg/L".
        response: The headers of the result columns. By default Ce, or the removal if c0 is unknown.
        runs: The number of runs of a space-filling design.
        center_runs: The number of replicates of the centre point.
        seed: The seed of the order of the runs, and of a space-filling design.
        output: The .xlsx or .csv file to write, with the study file beside it. Neither may exist.

    Returns:
        The run sheet as `table`, with its `study`, `study_path` and `notes`.
    """
    from sorbflow.planning.run_sheet import make_run_sheet, write_run_sheet

    responses = [response] if isinstance(response, str) else response or []
    sheet = make_run_sheet(factor, kind, fix or {}, responses, runs, center_runs, seed)
    if output:
        write_run_sheet(sheet, Path(output))
    return sheet


def size(
    study: StudyLike,
    *,
    volume: str,
    c0: str,
    limit: str,
    stages: int = 3,
    fix: dict[str, Any] | None = None,
    target: str | None = None,
    equations: list[str] | str | None = None,
    data: pd.DataFrame | None = None,
) -> SizingResult:
    """Compute the mass of sorbent for a treatment, from an isotherm. `study` and `data` are as in `check`.

    Args:
        volume: The volume to treat, such as "10 m3".
        c0: The inlet concentration, such as "50 mg/L".
        limit: The concentration to reach.
        stages: The largest number of stages.
        fix: The values of the inputs that select the isotherm, or its number under the key `isotherm`.
        target: The uptake target, if the study has several species.
        equations: The isotherm equations to consider, as a list or as "langmuir,sips". By default, all.

    Returns:
        A row for each number of stages and arrangement as `table`, with assumptions and warnings as `notes`.
    """
    from sorbflow.planning.sizing import parse_treatment, size_treatment

    treatment = parse_treatment(volume, c0, limit, stages)
    return size_treatment(check(study, data=data), treatment, fix, target, equations)


def sensitivity(
    model: str | Path | Predictor, at: dict[str, Any] | None = None, percent: float = 10.0
) -> pd.DataFrame:
    """Tabulate how each prediction changes when each numeric input changes by ±`percent`.

    Args:
        model: A predictor, or a reference that `load` accepts.
        at: The scenarios: a value or a list of values for some inputs. The other inputs are held at their
            training medians.
        percent: The relative change of each input, in %.
    """
    from sorbflow.inspection.sensitivity import compute_sensitivity

    predictor = _resolve_predictor(model)
    scenarios = _parse_input_values(predictor, at)
    return compute_sensitivity(
        predictor.model.predict, predictor.schema, predictor.domain.table, scenarios, percent
    )


def reproduce_paper(
    paper: str,
    study: StudyLike,
    *,
    data: pd.DataFrame | None = None,
    profile: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> ReproductionOutputs:
    """Run the protocol of `paper` (`lstm`, `hsade` or `dt-mnlr`) on a study, and write its report.

    The other parameters are as in `run`, except that `out` defaults to results/<study>-<paper>.
    """
    from sorbflow.audit.runner import load_audited_dataset
    from sorbflow.pipeline.reproduce import PAPERS, run_reproduction
    from sorbflow.reproduction.context import ReproductionContext

    if paper not in PAPERS:
        raise InputError(f"There is no paper {paper!r}. {suggest_name(paper, PAPERS)}")
    progress = progress or Progress()
    settings = load_settings(profile=profile, seed=seed)
    parsed_study, source = _resolve_study(study, data, settings)
    output_directory = Path(out or RESULTS_DIRECTORY / f"{parsed_study.name}-{paper}")
    _check_output_directory(output_directory, source, study)
    context = ReproductionContext(
        dataset=load_audited_dataset(parsed_study, source),
        budget=settings.active_profile.reproduce,
        seed=settings.seed,
        executor=_make_executor(jobs, scheduler),
        track=progress.track,
    )
    with lock_workspace(progress.log_message):
        return run_reproduction(paper, context, settings.profile, output_directory)


def promote(study: str | Path, version: int) -> None:
    """Make the registered `version` the champion of `study` (a name or a file), for instance to roll back."""
    name = load_settings().load_study(study).name if Path(study).is_file() else str(study)
    _open_registry(name).promote_version(name, version)


def make_estimator(study: StudyLike, family: str, **params: Any) -> StudyRegressor:
    """Return an unfitted scikit-learn regressor with the study's physical constraints.

    Args:
        study: A name in params.yaml, the path of a study file, or a dictionary of its keys.
        family: The name of a model family.
        **params: The family's hyperparameters, `response` and `random_state`.
    """
    from sorbflow.inference.estimator import StudyRegressor

    return StudyRegressor(_parse_study(study, load_settings()), family).set_params(**params)


def make_splitter(study: StudyLike, n_splits: int = 5, *, random_state: int = 0) -> StudyGroupKFold:
    """Return a scikit-learn splitter that holds out the study's groups whole.

    Args:
        study: A name in params.yaml, the path of a study file, or a dictionary of its keys.
        n_splits: The number of folds.
        random_state: The seed of the assignment of groups to folds.
    """
    from sorbflow.model_selection.study_splitter import StudyGroupKFold

    return StudyGroupKFold(_parse_study(study, load_settings()), n_splits, random_state)


def _parse_study(study: StudyLike, settings: Settings) -> Study:
    if isinstance(study, dict):
        return parse_study(study, "study", Path.cwd(), "the study")
    return settings.load_study(study)


def _resolve_study(
    study: StudyLike, data: pd.DataFrame | None, settings: Settings
) -> tuple[Study, TableSource]:
    """Return the parsed study and its table: `data` if it is given, else the study's file."""
    parsed_study = _parse_study(study, settings)
    if data is not None:
        return parsed_study, data
    workspace = Workspace(STATE_DIRECTORY / parsed_study.name)
    return parsed_study, fetch_table(parsed_study, workspace.raw, settings.mirror)


def _write_figures(
    dataset: Dataset, analysis: ClassicalAnalysis, directory: Path, progress: Progress
) -> None:
    from sorbflow.figures.study import list_study_figures
    from sorbflow.reporting.figure_directory import write_figure_directory

    result = list_study_figures(dataset, analysis)
    write_figure_directory(result.figures, directory, dataset.is_simulated)
    progress.log_message("\n".join([*result.notes, f"Figures: {directory}"]))


def _check_output_directory(output_directory: Path, *inputs: object, has_model: bool = True) -> None:
    """Raise InputError if writing the outputs would replace a user's file, such as one of `inputs`."""
    from sorbflow.reporting.output_directory import check_output_directory

    input_paths = [Path(source) for source in inputs if isinstance(source, str | Path)]
    input_files = [path for path in input_paths if path.is_file()]
    check_output_directory(output_directory, *input_files, has_model=has_model)


def _make_executor(jobs: int | None, scheduler: str | None) -> Executor:
    from sorbflow.parallel.executor import Executor

    # Omitting `scheduler` selects its default, which is read from SORBFLOW_SCHEDULER.
    return Executor(jobs, scheduler) if scheduler else Executor(jobs)


def _resolve_predictor(model: str | Path | Predictor) -> Predictor:
    return load(model) if isinstance(model, str | Path) else model


def _read_model_inputs(predictor: Predictor, data: str | Path | pd.DataFrame, layout: Layout) -> RawTable:
    """Read `data`, using the predictor's input names to find the sheet and the header row."""
    from sorbflow.io.tables import read_table

    source = Path(data) if isinstance(data, str) else data
    return read_table(source, layout, predictor.schema.input_names)


def _parse_input_values(predictor: Predictor, values: dict[str, Any] | None) -> dict[str, list[Any]]:
    """Return `values` under the predictor's headers and in its units."""
    from sorbflow.datasets.assignments import parse_assignments

    return parse_assignments(predictor.schema, predictor.domain.imputer_.labels_, values)


def _open_registry(reference: str) -> ModelRegistry:
    """Open the registry to look up `reference`, without creating an MLflow store as a side effect."""
    database_path = get_database_path(get_registry_uri())
    if database_path and not database_path.exists():
        raise InputError(
            f"{reference!r} is not a model directory, and there is no MLflow store at {database_path}. "
            "Run the study in this directory first."
        )

    from sorbflow.tracking.registry import open_registry

    return open_registry()
