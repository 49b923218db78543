"""Draws the ticks and labels of 2-D axes. matplotlib's `Axis` makes five artists a tick, and is slower."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT, TICKRIGHT
from matplotlib.transforms import Transform

from sorbflow.reporting.layout import TICK_SPACE, AxisLayout, PanelLayout
from sorbflow.reporting.style import FONT_SIZE, SMALL_FONT_SIZE, TICK_LENGTH
from sorbflow.reporting.text_drawing import CENTER, LEFT, RIGHT, draw_text
from sorbflow.reporting.text_layout import measure_height

TICK_WIDTH = 0.8


def draw_bottom_axis(figure: Figure, panel: PanelLayout, transform: Transform) -> None:
    """Draw the x axis of `panel`. `transform` maps points from the top left corner to the canvas."""
    axis = panel.x_axis
    bottom = panel.top + panel.height
    positions = panel.left + panel.width * axis.scale.tick_fractions
    _draw_ticks(figure, positions, bottom, TICKDOWN, transform)
    for x, label in zip(positions, axis.scale.labels, strict=True):
        draw_text(figure, label, x, bottom + TICK_SPACE, transform, SMALL_FONT_SIZE, CENTER)
    label_top = bottom + axis.height - axis.label_height
    draw_text(figure, axis.label, panel.left + panel.width / 2, label_top, transform, FONT_SIZE, CENTER)


def draw_vertical_axis(
    figure: Figure, panel: PanelLayout, axis: AxisLayout, x: float, transform: Transform
) -> None:
    """Draw `axis` along the height of `panel` at `x`. Its y axis faces left, and its third axis right."""
    if axis is panel.y_axis:
        marker, alignment = TICKLEFT, RIGHT
        tick_label_x = x - TICK_SPACE
        label_left = x - axis.width
    else:
        marker, alignment = TICKRIGHT, LEFT
        tick_label_x = x + TICK_SPACE
        label_left = x + axis.width - axis.label_height
    positions = panel.top + panel.height * (1 - axis.scale.tick_fractions)
    _draw_ticks(figure, x, positions, marker, transform)
    for y, label in zip(positions, axis.scale.labels, strict=True):
        top = y - measure_height(label, SMALL_FONT_SIZE) / 2
        draw_text(figure, label, tick_label_x, top, transform, SMALL_FONT_SIZE, alignment)
    middle = panel.top + panel.height / 2
    draw_text(figure, axis.label, label_left, middle, transform, FONT_SIZE, CENTER, is_vertical=True)


def _draw_ticks(
    figure: Figure, x: float | np.ndarray, y: float | np.ndarray, marker: int, transform: Transform
) -> None:
    ticks = Line2D(*np.broadcast_arrays(x, y), linestyle="none", color="black", transform=transform)
    ticks.set(marker=marker, markersize=TICK_LENGTH, markeredgewidth=TICK_WIDTH)
    figure.add_artist(ticks)
