"""Scales with round ticks."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

# Beyond these a figure is noise or divergence, and arithmetic on it could overflow.
TINY, HUGE = 1e-12, 1e100
# The ticks within one power of ten, from the densest set to the sparsest.
_LOG_TICKS: tuple[Sequence[float], ...] = (
    (1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.5, 3, 4, 5, 6, 7, 8, 9),
    (1, 1.5, 2, 3, 5, 7),
    (1, 2, 5),
    (1, 3),
)
_DAY = 24 * 3600
_CLOCK_STEPS = (
    *(unit * count for unit in (1, 60) for count in (1, 2, 5, 10, 20, 30)),
    *(3600 * count for count in (1, 2, 3, 6, 12)),
    *(_DAY * count for count in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)),
)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    log: bool = False

    def at(self, value: float) -> float:
        """Returns the position of `value`, in percent of the way from `low` to `high`."""
        if self.log:
            return 100 * math.log(value / self.low) / math.log(self.high / self.low)
        return 100 * (value - self.low) / (self.high - self.low)


def number_label(value: float) -> str:
    return f"{value:,.10g}" if abs(value) < 1e7 and not 0 < abs(value) < 1e-5 else f"{value:.3g}"


def ratio_label(value: float) -> str:
    return f"{number_label(value)}x"


def duration_label(seconds: float) -> str:
    """Writes a tick exactly and without needless zeros: `50 ms`, `1 min 30 s`, `2 days`."""
    if seconds < 60:
        unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
        return f"{number_label(seconds / size)} {unit}" if seconds else "0"
    parts, left = [], seconds
    for unit, size in (("days", _DAY), ("h", 3600), ("min", 60), ("s", 1)):
        if unit != "days" or seconds >= 2 * _DAY:
            count, left = divmod(left, size)
            parts += [f"{number_label(count)} {unit}"] if count else []
    return " ".join(parts[:2])


def duration_axis(values: Collection[float], max_linear_ratio: float = 30) -> Axis:
    """As `value_axis`, with ticks that are round in minutes and hours."""
    axis = value_axis(values, duration_label, max_linear_ratio)
    if axis.high < 60 or axis.high > _CLOCK_STEPS[-1]:
        return axis
    if axis.log:
        small = [m * 10.0**p for p in range(math.floor(math.log10(axis.low)), 0) for m in (1, 2, 5)]
        ticks: list[float] = []
        gap = (axis.high / axis.low) ** (1 / 6)
        for tick in (*small, *_CLOCK_STEPS):
            if axis.low <= tick <= axis.high and (not ticks or tick > ticks[-1] * gap):
                ticks.append(tick)
    else:
        step = next(step for step in _CLOCK_STEPS if step >= axis.high / 6)
        ticks = [n * step for n in range(int(axis.high / step) + 1)]
    return replace(axis, ticks=[(tick, duration_label(tick)) for tick in ticks])


def value_axis(
    values: Collection[float],
    tick_text: Callable[[float], str] = number_label,
    max_linear_ratio: float = 30,
) -> Axis:
    """Returns a linear axis from 0, or a log axis for values over `max_linear_ratio` apart."""
    low, high = min(values), max(values)
    if low > TINY and high > max_linear_ratio * low:
        return log_axis(low / 1.2, high * 1.2, tick_text)
    low, high = min(0.0, low), max(0.0, high)
    step = _round_step((high - low) / 5 if high - low > TINY else 1)
    first = math.floor(low / step)
    top = max(high + 0.08 * (high - low), (first + 1) * step)
    ticks = [(n * step, tick_text(n * step)) for n in range(first, int(top / step + 1e-9) + 1)]
    return Axis(first * step, top, ticks)


def log_axis(low: float, high: float, tick_text: Callable[[float], str] = number_label) -> Axis:
    """Returns an axis with up to 6 round ticks, which fit a phone. 1 is one, if in range."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    stride = math.ceil(len(powers) / 6)
    choices = [[m * 10.0**p for p in powers for m in ms] for ms in _LOG_TICKS]
    choices.append([10.0**p for p in powers if p % stride == 0])
    within = ([value for value in ticks if low <= value <= high] for ticks in choices)
    ticks = next(ticks for ticks in within if len(ticks) <= 6)
    return Axis(low, high, [(value, tick_text(value)) for value in ticks], log=True)


def count_axis(last: int) -> Axis:
    """Returns an axis for epochs or steps, from 1 to `last`."""
    step = 1 if last <= 8 else int(_round_step(last / 5))
    ticks = range(1, last + 1, step) if step <= 2 else [1, *range(step, last + 1, step)]
    margin = max(0.5, last / 100)
    return Axis(1 - margin, last + margin, [(tick, f"{tick:,}") for tick in ticks])


def _round_step(minimum: float) -> float:
    power = 10.0 ** math.floor(math.log10(minimum))
    return next(m * power for m in (1, 2, 5, 10) if m * power >= minimum * 0.999)
