"""The style of every figure."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sorbflow.inspection.figure_data import get_panel_letter
from sorbflow.reporting.fonts import (
    DEFAULT_FONT,
    MISSING_GLYPH_PATTERN,
    get_font_families,
)

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
BLUE = COLORS[0]
RED = COLORS[1]
GREY = "#777777"
LINE_STYLES = ["-", "--", ":"]
PRINT_DPI = 300

# Lengths are in points.
POINTS_PER_INCH = 72
SINGLE_COLUMN_WIDTH = 90 / 25.4 * POINTS_PER_INCH
DOUBLE_COLUMN_WIDTH = 190 / 25.4 * POINTS_PER_INCH
FONT_SIZE = 8
SMALL_FONT_SIZE = 7
LINE_SPACING = 1.25
TICK_LENGTH = 3
PADDING = 3
MAX_LABEL_LINES = 3
SIMULATED_STAMP = "Simulated data"

_RC_PARAMS: Any = {
    "axes.prop_cycle": cycler(linestyle=LINE_STYLES) * cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.labelpad": PADDING,
    "axes.titlesize": FONT_SIZE,
    "xtick.labelsize": SMALL_FONT_SIZE,
    "xtick.major.size": TICK_LENGTH,
    "xtick.major.pad": PADDING,
    "ytick.labelsize": SMALL_FONT_SIZE,
    "ytick.major.size": TICK_LENGTH,
    "ytick.major.pad": PADDING,
    "font.family": [*get_font_families(), "sans-serif"],
    # An SVG's text stays editable. Where DejaVu Sans is missing, as on Windows, Verdana has similar widths.
    "font.sans-serif": [DEFAULT_FONT, "Verdana"],
    "svg.fonttype": "none",
    "font.size": FONT_SIZE,
    "legend.frameon": False,
    "legend.fontsize": SMALL_FONT_SIZE,
    "image.cmap": "viridis",
    # A header such as `$x^{` is text, not a formula.
    "text.parse_math": False,
    # Without hinting, text has the same width at every resolution, which the layout relies on.
    "text.hinting": "none",
    "svg.hashsalt": "sorbflow",
}


@contextmanager
def use_style() -> Iterator[None]:
    """Apply sorbflow's style to what is drawn or saved in the block."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # matplotlib warns for every missing character in every process. `warn_missing_font` does so once.
        warnings.filterwarnings("ignore", MISSING_GLYPH_PATTERN)
        yield


def apply_style[**Params](plot: Callable[Params, Figure]) -> Callable[Params, Figure]:
    """Decorate the function `plot`, so that it draws in sorbflow's style."""

    @wraps(plot)
    def plot_with_style(*args: Params.args, **kwargs: Params.kwargs) -> Figure:
        with use_style():
            return plot(*args, **kwargs)

    return plot_with_style


def create_panels(
    panel_count: int, max_columns: int, height: float, is_wide: bool = True
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a constrained layout and its lettered axes, for a `CustomFigure`.

    Args:
        panel_count: The number of axes, which are filled row by row.
        max_columns: The most axes in a row.
        height: The height of a row, in inches.
        is_wide: Whether the figure spans both columns of a journal's page.
    """
    width = (DOUBLE_COLUMN_WIDTH if is_wide else SINGLE_COLUMN_WIDTH) / POINTS_PER_INCH
    column_count = min(panel_count, max_columns)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure(figsize=(width, height * row_count), layout="constrained")
    axes = list(figure.subplots(row_count, column_count, squeeze=False).flat)
    for unused_ax in axes[panel_count:]:
        unused_ax.remove()
    if panel_count > 1:
        for index, ax in enumerate(axes[:panel_count]):
            ax.set_title(f"({get_panel_letter(index)})", loc="left", weight="bold")
    return figure, axes[:panel_count]


def wrap_label(text: str, width: int = 38) -> str:
    """Wrap `text` to at most three lines of `width` characters. Its end, which has the unit, is kept."""
    lines = textwrap.wrap(text, width)
    if len(lines) > MAX_LABEL_LINES:
        lines = [*lines[: MAX_LABEL_LINES - 1], f"…{text[1 - width :]}"]
    return "\n".join(lines)
