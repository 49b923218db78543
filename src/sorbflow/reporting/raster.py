"""Rasterises a figure. FreeType loads each glyph of a text anew, which is half of the time of `savefig`."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D
from PIL import Image

from sorbflow.reporting.style import POINTS_PER_INCH
from sorbflow.reporting.text_layout import measure_width

# The right-to-left scripts start here. A text with such characters must be shaped as a whole.
FIRST_UNSPLIT_CHARACTER = "\u0590"
MAX_CACHED_WORDS = 4096


class _WordCachingRenderer(RendererAgg):
    """Draws text from the outlines of its words, which repeat within and between figures."""

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        to_pixels = Affine2D().scale(self.dpi / POINTS_PER_INCH).rotate_deg(angle)
        to_pixels.translate(x, self.height - y)
        gc.set_linewidth(0)
        gc.set_snap(False)
        # `prop` is mutable, so the cache gets a copy.
        font = prop.copy()
        offset = 0.0
        for word in s.split(" ") if max(s, default="") < FIRST_UNSPLIT_CHARACTER else [s]:
            if word:
                transform = Affine2D().translate(offset, 0) + to_pixels
                self.draw_path(gc, _make_outline(word, font), transform, gc.get_rgb())
            offset += measure_width(f"{word} ", font.get_size_in_points())


def rasterize_figure(figure: Figure, dpi: int) -> Image.Image:
    """Return `figure` at the resolution `dpi`, without an alpha channel, which some journals reject."""
    figure.set_dpi(dpi)
    renderer = _WordCachingRenderer(int(figure.bbox.width), int(figure.bbox.height), dpi)
    figure.draw(renderer)
    return Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")


@lru_cache(MAX_CACHED_WORDS)
def _make_outline(word: str, font: FontProperties) -> TextPath:
    return TextPath((0, 0), word, prop=font)
