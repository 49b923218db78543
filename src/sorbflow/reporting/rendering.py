"""A figure's files: SVG, PNG and the CSV of its values."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from sorbflow.inspection.figure_data import FigureData
from sorbflow.io.writers import BYTE_ORDER_MARK, format_csv
from sorbflow.reporting.drawing import draw_figure
from sorbflow.reporting.fonts import find_missing_characters, warn_missing_font
from sorbflow.reporting.raster import rasterize_figure
from sorbflow.reporting.style import GREY, PRINT_DPI, SIMULATED_STAMP, SMALL_FONT_SIZE, use_style
from sorbflow.reporting.typography import replace_control_characters
from sorbflow.utils.filesystem import write_atomically

# The resolution of the rasterised parts of an SVG.
SVG_DPI = 150
PREVIEW_DPI = 150
# zlib's default level takes several times as long.
PNG_COMPRESSION_LEVEL = 2


class RenderedFigure(NamedTuple):
    """The content of a figure's files, and the characters in it that no font has."""

    svg: bytes
    png: bytes
    csv: bytes
    width_inches: float
    missing_characters: set[str]


class CustomFigure(NamedTuple):
    """A figure that `FigureData` cannot describe, such as one of shap's, and the `table` that it shows.

    `draw` returns a figure with a constrained layout. It may run in another process, so it must be picklable.
    """

    draw: Callable[[], Figure]
    table: pd.DataFrame


def render_figure(data: FigureData | CustomFigure, is_simulated: bool = False) -> RenderedFigure:
    """Return the files of `data`. With `is_simulated`, each is labelled so."""
    if isinstance(data, FigureData):
        return _encode_files(draw_figure(data, is_simulated), data.to_table(), is_simulated)
    figure = data.draw()
    if is_simulated:
        with use_style():
            figure.suptitle(SIMULATED_STAMP, x=0.99, ha="right", fontsize=SMALL_FONT_SIZE, color=GREY)
    return _encode_files(figure, data.table, is_simulated)


def write_figure(figure: RenderedFigure, path: Path) -> None:
    """Write `figure` to `path` with the suffixes .svg, .png and .csv appended."""
    _write_files(path, svg=figure.svg, png=figure.png, csv=figure.csv)


def save_figure(data: FigureData, path: Path, is_simulated: bool = False) -> Path:
    """Render `data` to `path` with .svg, .png and .csv as its suffix, and return the path of the PNG."""
    figure = render_figure(data, is_simulated)
    write_figure(figure, path.with_suffix(""))
    warn_missing_font(figure.missing_characters)
    return path.with_suffix(".png")


def render_preview(data: FigureData, is_simulated: bool) -> dict[str, bytes]:
    """Return `data` as a PNG at screen resolution and as a CSV, by suffix."""
    png = _encode_png(draw_figure(data, is_simulated), PREVIEW_DPI)
    return {"png": png, "csv": _encode_csv(data.to_table(), is_simulated)}


def _write_files(path: Path, **contents_by_suffix: bytes) -> None:
    for suffix, content in contents_by_suffix.items():
        with write_atomically(path.with_name(f"{path.name}.{suffix}")) as temporary_path:
            temporary_path.write_bytes(content)


def _encode_files(figure: Figure, table: pd.DataFrame, is_simulated: bool) -> RenderedFigure:
    svg = io.BytesIO()
    with use_style():
        figure.savefig(svg, format="svg", dpi=SVG_DPI, metadata={"Date": None})
    # The first rendering fixes a constrained layout. Computing it again would double the time of the next.
    figure.set_layout_engine(None)
    csv = _encode_csv(table, is_simulated)
    return RenderedFigure(
        # A control character in a text is invalid XML.
        svg=replace_control_characters(svg.getvalue().decode()).encode(),
        png=_encode_png(figure, PRINT_DPI),
        csv=csv,
        width_inches=figure.get_figwidth(),
        # The table holds every text of the figure that comes from the user.
        missing_characters=find_missing_characters(replace_control_characters(csv.decode("utf-8-sig"))),
    )


def _encode_png(figure: Figure, dpi: int) -> bytes:
    with use_style():
        image = rasterize_figure(figure, dpi)
    png = io.BytesIO()
    image.save(png, "png", dpi=(dpi, dpi), compress_level=PNG_COMPRESSION_LEVEL)
    return png.getvalue()


def _encode_csv(table: pd.DataFrame, is_simulated: bool) -> bytes:
    if is_simulated:
        table = table.copy()
        table.insert(table.shape[1], "data", "simulated", allow_duplicates=True)
    # Without a byte order mark, Excel reads UTF-8 as the system's code page.
    return (BYTE_ORDER_MARK + format_csv(table)).encode()
