"""Writes a `Page` to an output directory: the HTML report, the manuscript, the figures and the tables."""

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sorbflow.io.writers import encode_workbook, write_csv
from sorbflow.reporting.fonts import warn_missing_font
from sorbflow.reporting.html_writer import render_html
from sorbflow.reporting.output_directory import (
    FIGURES_DIRECTORY,
    REPORT_FILE,
    TABLES_DIRECTORY,
    write_manuscript,
    write_owned_directory,
)
from sorbflow.reporting.page import Page, Plot, Table
from sorbflow.reporting.rendering import RenderedFigure, render_figure, write_figure
from sorbflow.reporting.word_writer import render_manuscript
from sorbflow.utils.filesystem import write_text

WORKBOOK_FILE = "tables.xlsx"
# A larger table takes seconds to write as a sheet, and may exceed Excel's limit of rows.
MAX_SHEET_CELLS = 50_000

# Calls a function with each tuple of arguments and yields the results in order, as `Executor.map` does.
type MapFunction = Callable[[Callable, Iterable[tuple]], Iterator]


class ReportPaths(NamedTuple):
    """The paths of the HTML report and of the manuscript, if there is one."""

    report: Path
    manuscript: Path | None


def write_page(page: Page, output_directory: Path, map_function: MapFunction = starmap) -> ReportPaths:
    """Write `page` to `output_directory`, with a manuscript if `page` has methods.

    `map_function` renders the figures and the workbook, possibly in parallel.
    """
    plots = page.get_blocks(Plot)
    figures = {plot.title: plot.data for plot in plots if isinstance(plot.data, RenderedFigure)}
    tasks = {plot.title: (plot.data, page.is_simulated) for plot in plots if plot.title not in figures}
    pending_figures = map_function(render_figure, tasks.values())
    tables = _collect_tables(page)
    pending_workbook = map_function(encode_workbook, [(_replace_large_tables(tables),)])
    with (
        write_owned_directory(output_directory / FIGURES_DIRECTORY) as figures_directory,
        write_owned_directory(output_directory / TABLES_DIRECTORY) as tables_directory,
    ):
        for stem, table in tables.items():
            write_csv(table, tables_directory / f"{stem}.csv")
        figures |= zip(tasks, pending_figures, strict=True)
        for title, stem in page.make_figure_stems().items():
            write_figure(figures[title], figures_directory / stem)
        warn_missing_font(set().union(*(figure.missing_characters for figure in figures.values())))
        html = render_html(page, figures)
        manuscript = render_manuscript(page, figures) if page.methods else None
        (tables_directory / WORKBOOK_FILE).write_bytes(next(pending_workbook))
    report_path = output_directory / REPORT_FILE
    write_text(report_path, html)
    return ReportPaths(report_path, write_manuscript(output_directory, manuscript) if manuscript else None)


def _collect_tables(page: Page) -> dict[str, pd.DataFrame]:
    """Return the tables of `page` by the stem of their file."""
    stems = page.make_table_stems()
    tables = {stems[table.title]: table.data for table in page.get_blocks(Table)}
    if page.is_simulated:
        return {stem: table.assign(data="simulated") for stem, table in tables.items()}
    return tables


def _replace_large_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return `tables`, with a note in place of each one that has more than `MAX_SHEET_CELLS`."""
    notes = {
        stem: pd.DataFrame({"Note": [f"This table has {len(table):,} rows: open {stem}.csv."]})
        for stem, table in tables.items()
        if table.size > MAX_SHEET_CELLS
    }
    return tables | notes
