"""Draws text at the positions that the layout has computed, in points from the figure's top left corner."""

from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Transform

from sorbflow.reporting.style import LINE_SPACING
from sorbflow.reporting.text_layout import measure_width

# The distance from the top of a line of text to its baseline, in font sizes.
BASELINE_DEPTH = 0.95
# The fraction of a line's width that precedes its anchor.
LEFT, CENTER, RIGHT = 0.0, 0.5, 1.0


class BaselineText(Text):
    """One line that starts at its position. `Text.draw` would measure it, which takes as long as drawing."""

    def draw(self, renderer: RendererBase) -> None:
        x, y = self.get_transform().transform(self.get_position())
        if renderer.flipy():
            y = renderer.get_canvas_width_height()[1] - y
        context = renderer.new_gc()
        context.set_foreground(self.get_color())
        renderer.draw_text(context, x, y, self.get_text(), self.get_fontproperties(), self.get_rotation())
        context.restore()


def draw_text(
    figure: Figure,
    text: str,
    x: float,
    y: float,
    transform: Transform,
    font_size: float,
    alignment: float = LEFT,
    is_vertical: bool = False,
    **options: Any,
) -> None:
    """Draw `text` line by line, so that its baselines do not depend on its characters.

    Args:
        figure: Receives the text.
        text: One or more lines.
        x: The anchor of each line; for vertical text, the left edge of the first line.
        y: The top edge of the first line; for vertical text, the anchor of each line.
        transform: Maps `x` and `y` to the canvas.
        font_size: The size in points.
        alignment: `LEFT`, `CENTER` or `RIGHT`.
        is_vertical: Whether the text reads upwards.
        **options: Other properties of `Text`.
    """
    options |= {"fontsize": font_size, "transform": transform}
    if is_vertical:
        options |= {"rotation": 90, "rotation_mode": "anchor"}
    for index, line in enumerate(text.splitlines()):
        depth = font_size * (BASELINE_DEPTH + index * LINE_SPACING)
        shift = alignment * measure_width(line, font_size)
        position = (x + depth, y + shift) if is_vertical else (x - shift, y + depth)
        figure.add_artist(BaselineText(*position, line, **options))
