"""Work that runs off the event loop, with results that tabs and steps share."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from threading import Lock

from anyio import to_thread

from sorbflow.audit.runner import load_audited_dataset
from sorbflow.config.settings import load_settings
from sorbflow.config.study import PinnedSource, Study
from sorbflow.curve_fitting.analysis import check_has_results, fit_classical_models
from sorbflow.datasets.dataset import Dataset
from sorbflow.datasets.sources import fetch_table
from sorbflow.exceptions import InputError
from sorbflow.pipeline.experiment import analyze_experiment
from sorbflow.pipeline.workspace import STATE_DIRECTORY, Workspace
from sorbflow.reporting.experiment_sections import build_fit_page
from sorbflow.reporting.page import Page

MAX_CACHED_RESULTS = 8

_tasks_by_key: OrderedDict[Hashable, asyncio.Task] = OrderedDict()
_fetch_lock = Lock()


async def run_in_thread[**Arguments, Result](
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `function` in a thread that does not delay the app's exit."""
    return await to_thread.run_sync(partial(function, *args, **kwargs), abandon_on_cancel=True)


async def audit_study(study: Study, table_path: Path) -> Dataset:
    """Return the audited dataset of `study`, whose table is at `table_path`."""
    key = ("audit", study.model_dump_json(), _get_file_version(study, table_path))
    return await _run_once(key, partial(load_audited_dataset, study, table_path))


async def load_dataset(study: Study) -> Dataset:
    """Return the audited dataset of `study`."""
    return await audit_study(study, await run_in_thread(locate_table, study))


async def fit_study(study: Study) -> Page:
    """Return the content of the report of `sorbflow fit` for `study`."""
    table_path = await run_in_thread(locate_table, study)
    dataset = await audit_study(study, table_path)
    key = ("fit", study.model_dump_json(), _get_file_version(study, table_path))
    return await _run_once(key, partial(_build_fit_page, dataset))


def locate_table(study: Study) -> Path:
    """Return the path of the table of `study`. Raise InputError if that would need a download."""
    directory = Workspace(STATE_DIRECTORY / study.name).raw
    mirror = load_settings().mirror
    source = study.data
    if isinstance(source, PinnedSource) and not (mirror / source.file).is_file():
        if not (directory / source.file).is_file():
            raise InputError(
                f"The table of {study.name} is at {source.url}, and the app downloads nothing. "
                f"Put the file in {mirror} as {source.file}, or run `sorbflow check` on the study once."
            )
        return directory / source.file
    with _fetch_lock:
        return fetch_table(study, directory, mirror)


def _build_fit_page(dataset: Dataset) -> Page:
    analysis = fit_classical_models(dataset)
    results = analyze_experiment(dataset, analysis)
    if not results.response_surface and not results.figures.figures:
        check_has_results(dataset, analysis)
    return build_fit_page(results)


def _get_file_version(study: Study, table_path: Path) -> tuple[int, int] | None:
    """Return a value that changes when the user's file does. Other sources are fixed by `study`."""
    if not isinstance(study.data, Path) or not table_path.is_file():
        return None
    status = table_path.stat()
    return status.st_mtime_ns, status.st_size


async def _run_once[Result](key: Hashable, function: Callable[[], Result]) -> Result:
    """Return the result of `function`, which runs only if no running or successful call has `key`."""
    task = _tasks_by_key.pop(key, None)
    if task is None or (task.done() and task.exception()):
        task = asyncio.create_task(run_in_thread(function))
    _tasks_by_key[key] = task
    if len(_tasks_by_key) > MAX_CACHED_RESULTS:
        _tasks_by_key.popitem(last=False)
    return await asyncio.shield(task)
