"""Scales with round ticks."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

# Beyond these a figure is noise or divergence, and arithmetic on it could overflow.
TINY, HUGE = 1e-12, 1e100
# The ticks within one power of ten, from the densest set to the sparsest.
_LOG_TICKS: tuple[Sequence[float], ...] = (
    (1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.5, 3, 4, 5, 6, 7, 8, 9),
    (1, 1.5, 2, 3, 5, 7),
    (1, 2, 5),
    (1, 3),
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


def duration_label(seconds: float) -> str:
    if seconds == 0:
        return "0"
    return f"{number_label(seconds * 1e3)} ms" if seconds < 0.1 else f"{number_label(seconds)} s"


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
