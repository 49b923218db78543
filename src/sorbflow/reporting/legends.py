"""The appearance of each series, and legends that flow below the axes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Transform

from sorbflow.inspection.figure_data import Mark, Panel, Series
from sorbflow.reporting.style import COLORS, GREY, LINE_SPACING, PADDING, SMALL_FONT_SIZE
from sorbflow.reporting.text_drawing import draw_text
from sorbflow.reporting.text_layout import measure_height, measure_width, wrap_text

# Black is for series without a colour index.
SERIES_COLORS = COLORS[:-1]
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DASHES = ("-", "--", ":", "-.", (0, (7, 1.5)), (0, (4, 1, 1, 1, 1, 1)), (0, (1, 2.5)))
MARKER_SIZE = 4
LINE_WIDTH = 1.0
BAR_HANDLE_WIDTH = 5
HANDLE_LENGTH = 16
ENTRY_GAP = 9
MAX_ENTRY_LINES = 3


class LegendEntry(NamedTuple):
    """A `label`, and the properties of its handle; None for the legend's title."""

    label: str
    style: dict[str, Any] | None

    @property
    def handle_length(self) -> float:
        """The length of the handle, in points."""
        if self.style is None:
            return 0
        return MARKER_SIZE if self.style["linestyle"] == "none" else HANDLE_LENGTH


@dataclass
class Legend:
    """Entries with the offsets of their top left corners, rightwards and downwards, in points."""

    entries: list[tuple[LegendEntry, float, float]]
    height: float


def get_line_style(series: Series) -> dict[str, Any]:
    """Return the properties of the `Line2D` that draws `series`."""
    if series.mark is Mark.REFERENCE:
        return {"color": GREY, "linestyle": "-", "linewidth": 0.7, "zorder": 1.5}
    index = series.color_index
    style: dict[str, Any] = {
        "color": "black" if index is None else SERIES_COLORS[index % len(SERIES_COLORS)],
        "linestyle": DASHES[series.dash_index % len(DASHES)],
        "linewidth": LINE_WIDTH,
    }
    markers = {"marker": MARKERS[(index or 0) % len(MARKERS)], "markersize": MARKER_SIZE, "zorder": 3}
    if series.is_secondary:
        markers["markerfacecolor"] = "none"
    match series.mark:
        case Mark.POINTS:
            return style | markers | {"linestyle": "none"}
        case Mark.CROSSES | Mark.RUG:
            return style | markers | {"linestyle": "none", "marker": "x"}
        case Mark.CONNECTED_POINTS:
            return style | markers
        case Mark.STEPS:
            return style | {"drawstyle": "steps-post", "marker": ".", "markersize": MARKER_SIZE}
        case Mark.BARS:
            return style | {"linewidth": BAR_HANDLE_WIDTH, "solid_capstyle": "butt"}
    return style


def list_legend_entries(panel: Panel) -> list[LegendEntry]:
    """Return an entry for each distinct legend label of `panel`. One that has several colours is black."""
    styles: dict[str, dict[str, Any]] = {}
    for series in panel.series:
        label = series.label if series.legend_label is None else series.legend_label
        if not label or series.mark is Mark.REFERENCE:
            continue
        style = get_line_style(series)
        if styles.setdefault(label, style)["color"] != style["color"]:
            styles[label] = get_line_style(replace(series, color_index=None))
    entries = [LegendEntry(label, style) for label, style in styles.items()]
    return [LegendEntry(f"{panel.legend_title}:", None), *entries] if panel.legend_title else entries


def arrange_legend(entries: list[LegendEntry], width: float) -> Legend:
    """Arrange `entries` in rows of at most `width` points."""
    positioned = []
    x = y = bottom = 0.0
    # The levels that a title introduces end before the first line.
    has_title = bool(entries) and entries[0].style is None
    first_line = next((entry for entry in entries if entry.handle_length == HANDLE_LENGTH), None)
    for entry in entries:
        text_offset = entry.handle_length + PADDING
        label = wrap_text(entry.label, width - text_offset, SMALL_FONT_SIZE, MAX_ENTRY_LINES)
        entry_width = text_offset + measure_width(label, SMALL_FONT_SIZE)
        if x + entry_width > width or (has_title and entry is first_line):
            x = 0
            y = bottom
        positioned.append((entry._replace(label=label), x, y))
        x += entry_width + ENTRY_GAP
        bottom = max(bottom, y + measure_height(label, SMALL_FONT_SIZE) + 1)
    return Legend(positioned, bottom)


def draw_legend(figure: Figure, legend: Legend, left: float, top: float, transform: Transform) -> None:
    """Draw `legend` with its top left corner at `left` and `top`, which `transform` maps to the canvas."""
    for entry, x_offset, y_offset in legend.entries:
        x = left + x_offset
        y = top + y_offset
        if entry.style is not None:
            handle_x = [x, x + entry.handle_length / 2, x + entry.handle_length]
            handle_y = [y + SMALL_FONT_SIZE * LINE_SPACING / 2] * len(handle_x)
            style: dict[str, Any] = entry.style | {"drawstyle": "default"}
            figure.add_artist(Line2D(handle_x, handle_y, markevery=[1], transform=transform, **style))
            x += entry.handle_length + PADDING
        draw_text(figure, entry.label, x, y, transform, SMALL_FONT_SIZE)
