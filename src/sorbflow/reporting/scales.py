"""The limits and the ticks of an axis, computed before drawing so that the margins can be."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from sorbflow.reporting.style import SMALL_FONT_SIZE
from sorbflow.reporting.text_layout import measure_width, wrap_text

# The space beyond the data at each end of an axis, as a fraction of their range.
MARGIN = 0.05
MAX_TICK_INTERVALS = 8
MIN_TICK_GAP = 7
TICK_STEPS = (1, 2, 5, 10)
# The ticks within each decade of a short logarithmic axis.
LOG_TICK_MULTIPLES = (range(1, 10), (1, 2, 5), (1, 3))
# Values that differ by less than this fraction are equal except for rounding.
MIN_RELATIVE_RANGE = 1e-9
# A tick label with more digits than this is written with an exponent.
MAX_PLAIN_DIGITS = 6
MAX_CATEGORY_LINES = 3


@dataclass
class Scale:
    """An axis. If it has `categories`, their positions are 0, 1, 2 and so on."""

    limits: tuple[float, float]
    ticks: np.ndarray
    labels: list[str]
    is_log: bool = False
    categories: list[str] = field(default_factory=list)

    @property
    def label_width(self) -> float:
        """The width of the widest tick label, in points."""
        return max((measure_width(label, SMALL_FONT_SIZE) for label in self.labels), default=0)

    @property
    def tick_fractions(self) -> np.ndarray:
        """The position of each tick, from 0 at the first limit to 1 at the second."""
        values = np.concatenate([self.limits, self.ticks])
        coordinates = np.log(values) if self.is_log else values
        start, end = coordinates[:2]
        return (coordinates[2:] - start) / (end - start)

    def locate_values(self, values: ArrayLike) -> np.ndarray:
        """Return the coordinates of `values` on this axis."""
        if not self.categories:
            return np.asarray(values, dtype=float)
        return np.array([self.categories.index(str(value)) for value in np.asarray(values)], dtype=float)


def make_category_scale(values: ArrayLike, label_width: float) -> Scale:
    """Return an axis of the distinct `values`, whose labels are wrapped to `label_width` points."""
    categories = list(dict.fromkeys(map(str, np.asarray(values))))
    labels = [wrap_text(name, label_width, SMALL_FONT_SIZE, MAX_CATEGORY_LINES) for name in categories]
    return Scale((-0.5, len(categories) - 0.5), np.arange(len(categories)), labels, categories=categories)


def make_numeric_scale(
    values: ArrayLike,
    is_log: bool = False,
    margin: float = MARGIN,
    length: float = math.inf,
    is_vertical: bool = False,
) -> Scale:
    """Return an axis that covers the finite `values`.

    Args:
        values: The plotted values.
        is_log: Whether the axis is logarithmic.
        margin: The space beyond `values` at each end, as a fraction of their range.
        length: The length of the axis in points, along which the labels must not overlap.
        is_vertical: Whether the labels are above one another.
    """
    numbers = np.asarray(values, dtype=float)
    coordinates = np.log10(numbers[numbers > 0]) if is_log else numbers
    low, high = _find_limits(coordinates[np.isfinite(coordinates)], margin)
    if is_log:
        return _make_log_scale(low, high, length, is_vertical)
    is_integer = bool(np.all(numbers == np.round(numbers)))
    for interval_count in range(MAX_TICK_INTERVALS, 0, -1):
        locator = MaxNLocator(interval_count, steps=TICK_STEPS, integer=is_integer)
        ticks = np.asarray(locator.tick_values(low, high))
        step = ticks[1] - ticks[0]
        tolerance = MIN_RELATIVE_RANGE * step
        ticks = ticks[(ticks >= low - tolerance) & (ticks <= high + tolerance)]
        scale = Scale((low, high), ticks, _format_ticks(ticks, step))
        if _measure_tick_spacing(scale, is_vertical) <= length * step / (high - low):
            return scale
    # Even the locator's fewest ticks are too close, so only the outer ones stay; of two, only the first.
    stride = max(len(ticks) - 1, 2)
    return replace(scale, ticks=scale.ticks[::stride], labels=scale.labels[::stride])


def _make_log_scale(low: float, high: float, length: float, is_vertical: bool) -> Scale:
    """Return a logarithmic axis from 10^`low` to 10^`high`, with the most ticks that fit in `length`."""
    exponents = np.arange(math.floor(low), math.ceil(high) + 1, dtype=float)
    candidates = [np.add.outer(exponents, np.log10(multiples)).ravel() for multiples in LOG_TICK_MULTIPLES]
    candidates += [exponents[::stride] for stride in range(1, len(exponents) + 1)]
    for candidate in candidates:
        ticks = candidate[(candidate >= low - MIN_RELATIVE_RANGE) & (candidate <= high + MIN_RELATIVE_RANGE)]
        labels = [f"{10**tick:g}".replace("-", "−") for tick in ticks]
        scale = Scale((10**low, 10**high), 10**ticks, labels, is_log=True)
        spacing = length * np.diff(ticks).min(initial=math.inf) / (high - low)
        if len(ticks) <= MAX_TICK_INTERVALS + 1 and _measure_tick_spacing(scale, is_vertical) <= spacing:
            break
    return scale


def _measure_tick_spacing(scale: Scale, is_vertical: bool) -> float:
    """Return the distance that the ticks of `scale` need, in points."""
    return MIN_TICK_GAP + (SMALL_FONT_SIZE if is_vertical else scale.label_width)


def _format_ticks(ticks: np.ndarray, step: float) -> list[str]:
    """Format `ticks` with the digits that tell values `step` apart."""
    step_exponent = math.floor(math.log10(step) + MIN_RELATIVE_RANGE)
    rounded = np.round(ticks, -step_exponent) + 0.0
    largest_exponent = math.floor(math.log10(np.abs(rounded).max(initial=step)))
    is_plain = step_exponent > -MAX_PLAIN_DIGITS and largest_exponent < MAX_PLAIN_DIGITS
    if is_plain:
        format_spec = f".{max(-step_exponent, 0)}f"
    else:
        format_spec = f".{max(largest_exponent - step_exponent, 0) + 1}g"
    return [format(tick, format_spec).replace("-", "−") for tick in rounded]


def _find_limits(coordinates: np.ndarray, margin: float) -> tuple[float, float]:
    if not len(coordinates):
        return 0, 1
    low = float(coordinates.min())
    high = float(coordinates.max())
    is_constant = high - low <= MIN_RELATIVE_RANGE * abs(high)
    padding = (MARGIN * abs(high) or 1) if is_constant else margin * (high - low)
    return low - padding, high + padding
