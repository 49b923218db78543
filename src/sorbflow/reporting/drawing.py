"""Draws a `FigureData` with matplotlib."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator
from matplotlib.transforms import Affine2D, Transform

from sorbflow.inspection.figure_data import FigureData, Grid, Mark, Series, get_panel_letter
from sorbflow.reporting.axis_drawing import draw_bottom_axis, draw_vertical_axis
from sorbflow.reporting.layout import (
    COLORBAR_GAP,
    COLORBAR_WIDTH,
    LETTER_WIDTH,
    Z_AXIS_POSITION_3D,
    AxisLayout,
    PanelLayout,
    arrange_figure,
    find_contour_levels,
    is_3d,
)
from sorbflow.reporting.legends import draw_legend, get_line_style
from sorbflow.reporting.style import (
    FONT_SIZE,
    GREY,
    LINE_SPACING,
    PADDING,
    POINTS_PER_INCH,
    SIMULATED_STAMP,
    SMALL_FONT_SIZE,
    apply_style,
)
from sorbflow.reporting.text_drawing import RIGHT, draw_text

STAMP_HEIGHT = 10
# Above these numbers of points, markers are smaller and more transparent, and then rasterised.
DENSE_POINT_COUNT = 150
RASTERIZED_POINT_COUNT = 3000
DENSE_STYLE = {"markersize": 2.5, "markeredgewidth": 0, "alpha": 0.45}
# Points on contours have an outline.
OVERLAY_STYLE = {"markeredgecolor": "white", "markeredgewidth": 0.5, "markersize": 5}
DENSE_OVERLAY_POINT_COUNT = 20
DENSE_OVERLAY_STYLE = {"markeredgecolor": "white", "markeredgewidth": 0.3, "markersize": 2.8}
BAND_OPACITY = 0.16
UNSUPPORTED_COLOR = "#dddddd"
UNSUPPORTED_OPACITY = 0.72
# The fraction of a category's row that its series share.
CATEGORY_FILL = 0.76
# The height of a rug, as a fraction of the axes.
RUG_HEIGHT = 1.0
VIEW_3D = {"elev": 24, "azim": -128}
ZOOM_3D = 0.86
# matplotlib leaves the top of a 3-D box empty, so the box extends upwards by this fraction of the panel.
OVERHANG_3D = 0.2
Z_TICK_PAD_3D = -4
# The centre of the vertical axis, as a fraction of the panel's height from its top.
Z_LABEL_DEPTH_3D = 0.36


@apply_style
def draw_figure(data: FigureData, is_simulated: bool = False) -> Figure:
    """Return the matplotlib figure of `data`. With `is_simulated`, it is stamped so."""
    layout = arrange_figure(data, top=STAMP_HEIGHT if is_simulated else 0)
    figure = Figure(figsize=(layout.width / POINTS_PER_INCH, layout.height / POINTS_PER_INCH))
    # Maps points from the top left corner to fractions of the figure.
    to_fraction = Affine2D().scale(1 / layout.width, -1 / layout.height).translate(0, 1)
    to_canvas = to_fraction + figure.transFigure
    for index, panel_layout in enumerate(layout.panels):
        letter = f"({get_panel_letter(index)})" if len(layout.panels) > 1 else ""
        _draw_heading(figure, panel_layout, letter, to_canvas)
        draw_panel = _draw_3d_panel if is_3d(panel_layout.panel) else _draw_panel
        draw_panel(figure, panel_layout, to_fraction)
    for legend, left, top in layout.legends:
        draw_legend(figure, legend, left, top, to_canvas)
    if is_simulated:
        right = layout.width - PADDING
        draw_text(figure, SIMULATED_STAMP, right, PADDING, to_canvas, SMALL_FONT_SIZE, RIGHT, color=GREY)
    return figure


def _draw_heading(figure: Figure, layout: PanelLayout, letter: str, transform: Transform) -> None:
    left = layout.cell_left
    if letter:
        draw_text(figure, letter, left, layout.cell_top, transform, FONT_SIZE, weight="bold")
        left += LETTER_WIDTH
    draw_text(figure, layout.title, left, layout.cell_top, transform, FONT_SIZE)


def _add_axes(
    figure: Figure, layout: PanelLayout, left: float, width: float, to_fraction: Transform, **options: Any
) -> Any:
    corners = to_fraction.transform([(left, layout.top + layout.height), (left + width, layout.top)])
    return figure.add_axes((*corners[0], *(corners[1] - corners[0])), **options)


def _add_2d_axes(
    figure: Figure, layout: PanelLayout, y_axis: AxisLayout, left: float, width: float, to_fraction: Transform
) -> Axes:
    """Return axes without ticks, which have the x scale of `layout` and the y scale of `y_axis`."""
    ax = _add_axes(figure, layout, left, width, to_fraction)
    for name, scale in {"x": layout.x_axis.scale, "y": y_axis.scale}.items():
        if scale.is_log:
            getattr(ax, f"set_{name}scale")("log")
        getattr(ax, f"set_{name}lim")(scale.limits)
        getattr(ax, f"{name}axis").set_visible(False)
    return ax


def _draw_panel(figure: Figure, layout: PanelLayout, to_fraction: Transform) -> None:
    panel = layout.panel
    to_canvas = to_fraction + figure.transFigure
    ax = _add_2d_axes(figure, layout, layout.y_axis, layout.left, layout.width, to_fraction)
    draw_bottom_axis(figure, layout, to_canvas)
    draw_vertical_axis(figure, layout, layout.y_axis, layout.left, to_canvas)
    secondary_ax = ax
    if layout.third_axis:
        left, width = layout.left, layout.width
        if panel.grid:
            left, width = left + width + COLORBAR_GAP, COLORBAR_WIDTH
        third_ax = _add_2d_axes(figure, layout, layout.third_axis, left, width, to_fraction)
        third_ax.patch.set_visible(False)
        third_ax.spines[["left", "bottom"]].set_visible(False)
        third_ax.spines["right"].set_visible(True)
        draw_vertical_axis(figure, layout, layout.third_axis, left + width, to_canvas)
        if panel.grid:
            _draw_contours(ax, third_ax, panel.grid)
        else:
            secondary_ax = third_ax

    row_height = CATEGORY_FILL / max(len(panel.series), 1)
    for index, series in enumerate(panel.series):
        x = layout.x_axis.scale.locate_values(series.x)
        y = layout.y_axis.scale.locate_values(series.y)
        if series.is_horizontal:
            offset = row_height * (index - (len(panel.series) - 1) / 2)
            _draw_horizontal_series(ax, series, x, y + offset, row_height)
        else:
            _draw_series(secondary_ax if series.is_secondary else ax, series, x, y, panel.grid is not None)


def _draw_series(ax: Axes, series: Series, x: np.ndarray, y: np.ndarray, is_on_grid: bool) -> None:
    style = get_line_style(series)
    if series.mark is Mark.RUG:
        ax.plot(x, np.full(len(x), RUG_HEIGHT), transform=ax.get_xaxis_transform(), clip_on=False, **style)
        return
    if series.mark is Mark.POINTS and is_on_grid:
        style |= OVERLAY_STYLE if len(x) <= DENSE_OVERLAY_POINT_COUNT else DENSE_OVERLAY_STYLE
    elif series.mark is Mark.POINTS and len(x) > DENSE_POINT_COUNT:
        style |= DENSE_STYLE | {"rasterized": len(x) > RASTERIZED_POINT_COUNT}
    ax.plot(x, y, clip_on=not is_on_grid, **style)
    if series.mark is Mark.BAND and series.interval:
        ax.fill_between(x, *series.interval, color=style["color"], alpha=BAND_OPACITY, linewidth=0)
    elif series.interval:
        _draw_error_bars(ax, x, *series.interval, style["color"])
    if series.sd is not None:
        _draw_error_bars(ax, x, y - np.asarray(series.sd), y + np.asarray(series.sd), style["color"])


def _draw_error_bars(ax: Axes, x: np.ndarray, low: Any, high: Any, color: str) -> None:
    # One line, which NaN interrupts, is much faster than `Axes.errorbar`.
    ends = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    ax.plot(np.repeat(x, 3), ends, color=color, linestyle="-", linewidth=0.7, marker="_", markersize=4)


def _draw_horizontal_series(ax: Axes, series: Series, x: np.ndarray, y: np.ndarray, height: float) -> None:
    style = get_line_style(series)
    if series.mark is Mark.BARS:
        ax.barh(y, x, height, color=style["color"])
        ax.axvline(0, color=GREY, linewidth=0.7)
    else:
        ax.plot(x, y, **style)
    if series.interval:
        ax.hlines(y, *series.interval, color=style["color"], linewidth=style["linewidth"])


def _draw_contours(ax: Axes, colorbar_ax: Axes, grid: Grid) -> None:
    levels = find_contour_levels(grid)
    ax.contourf(grid.x, grid.y, grid.values, levels)
    if grid.unsupported is not None and grid.unsupported.any():
        mask = grid.unsupported.astype(float)
        ax.contourf(
            grid.x, grid.y, mask, levels=[0.5, 1.5], colors=[UNSUPPORTED_COLOR], alpha=UNSUPPORTED_OPACITY
        )
    midpoints = (levels[:-1] + levels[1:]) / 2
    colorbar_ax.pcolormesh(
        colorbar_ax.get_xlim(), levels, midpoints[:, None], vmin=levels[0], vmax=levels[-1]
    )


def _draw_3d_panel(figure: Figure, layout: PanelLayout, to_fraction: Transform) -> None:
    grid = layout.panel.grid
    assert grid
    assert layout.third_axis
    # Without a computed order the points are drawn over the surface, which would hide those below it.
    options = {"projection": "3d", "computed_zorder": False, "facecolor": "none", **VIEW_3D}
    overhang = OVERHANG_3D * layout.height
    box = replace(layout, top=layout.top - overhang, height=layout.height + overhang)
    ax = _add_axes(figure, box, layout.left, layout.width, to_fraction, **options)
    ax.set_box_aspect(None, zoom=ZOOM_3D)
    x, y = np.meshgrid(grid.x, grid.y)
    ax.plot_surface(x, y, grid.values, cmap="viridis", linewidth=0.15, edgecolor="white", clip_on=False)
    for series in layout.panel.series:
        if series.z is not None:
            ax.plot(series.x, series.y, series.z, clip_on=False, **get_line_style(series) | OVERLAY_STYLE)
    for name, axis_layout in {"x": layout.x_axis, "y": layout.y_axis, "z": layout.third_axis}.items():
        getattr(ax, f"set_{name}lim")(axis_layout.scale.limits)
        axis = getattr(ax, f"{name}axis")
        axis.set_major_locator(FixedLocator(axis_layout.scale.ticks.tolist()))
        axis.set_major_formatter(FixedFormatter(axis_layout.scale.labels))
        axis.set_label_text(axis_layout.label, linespacing=LINE_SPACING)
    ax.tick_params(pad=0)
    for axis, axis_layout in ((ax.xaxis, layout.x_axis), (ax.yaxis, layout.y_axis)):
        axis.set_rotate_label(True)
        axis.labelpad = PADDING + axis_layout.oblique_label_offset

    # matplotlib centres the z tick labels and ignores their width when it positions the axis label.
    ax.tick_params("z", pad=Z_TICK_PAD_3D)
    for label in ax.get_zticklabels():
        label.set_horizontalalignment("right")
    ax.set_zlabel("")
    left = layout.left + Z_AXIS_POSITION_3D * layout.width - layout.third_axis.width
    position = to_fraction.transform((left, layout.top + Z_LABEL_DEPTH_3D * layout.height))
    label_options = {"rotation": 90, "va": "center", "ma": "center", "linespacing": LINE_SPACING}
    figure.text(position[0], position[1], layout.third_axis.label, label_options)
