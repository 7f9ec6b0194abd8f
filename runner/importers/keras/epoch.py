"""Picks an epoch's result from the bars under its `Epoch i/N` header, and works out its time.

`evaluate`, `predict` and downloads draw the same bar, in callbacks and after the last epoch.
Keras prints a rounded rate, and whole seconds, which are within 0.5 s of the true time.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from runner.importers.keras.lines import Drawing, Header, Rate

_MAX_FINISHED_BARS = 100  # A judgement: it bounds memory if a callback evaluates at each step.


class Time(NamedTuple):
    seconds: float
    resolution_seconds: float
    lacks_first_step: bool = False
    """True if it is from a rate that may leave out the first step, which the log does not show."""


@dataclass
class EpochBars:
    header: Header
    line: int
    previous: Drawing | None
    """The last result of the same fit. A fit's bars all count to the same total."""
    opening: Drawing | None = None
    """The first drawing under the header."""
    ran_out_of_data: bool = False
    guessed: bool = False
    """True if several bars could be the result, and the longest was taken."""
    _finished: list[Drawing] = field(default_factory=list)
    _steps_reached: int = 0
    _evaluation: Drawing | None = None
    """The last drawing of a second bar with the same total: `evaluate` on the training data."""

    def add(self, drawing: Drawing) -> None:
        if not drawing.has_metrics:
            return
        self.opening = self.opening or drawing
        if drawing.total == self.opening.total and not drawing.has_validation:
            other = self._evaluation
            in_evaluation = other is not None and (not other.full or other.line == drawing.line)
            if in_evaluation or ((drawing.done or 0) < self._steps_reached and not drawing.full):
                self._evaluation = drawing
                return
            self._steps_reached = drawing.done or 0
        if drawing.full and not drawing.eta and len(self._finished) < _MAX_FINISHED_BARS:
            self._finished.append(drawing)

    def result(self, fit_goes_on: bool) -> Drawing | None:
        """Returns the finished training bar. `fit_goes_on` is true if another epoch follows."""
        total = self._training_total(fit_goes_on)
        bars = [bar for bar in self._finished if bar.total == total and not _shows_time_left(bar)]
        validated = [bar for bar in bars if bar.has_validation]
        if validated and (fit_goes_on or not self.previous or self.previous.has_validation):
            return validated[0]
        if len(bars) > 1 and self._is_redrawn(bars[0], bars[1], fit_goes_on):
            return bars[1]
        return bars[0] if bars else None

    def epoch_without_header(self, result: Drawing | None) -> Drawing | None:
        """Returns a bar other than `result` with `val_` metrics, which only `fit` prints."""
        return next((bar for bar in self._finished if bar.has_validation and bar != result), None)

    def _training_total(self, fit_goes_on: bool) -> int | None:
        """Returns the total that the training bar counts to, as against other bars."""
        known = self.previous or next((b for b in self._finished if b.has_validation), None)
        if known or not self.opening:
            return known.total if known else None
        totals = [bar.total or 0 for bar in self._finished]
        if self.opening.total is None and self.opening.done:
            return next((total for total in totals if total >= self._steps_reached), None)
        styles = {bar.style for bar in self._finished}
        if fit_goes_on and len(set(totals)) > 1 and (self.opening.full or len(styles) > 1):
            self.guessed = True
            return max(totals)
        return self.opening.total

    def _is_redrawn(self, first: Drawing, second: Drawing, fit_goes_on: bool) -> bool:
        """True if `second` replaces `first`. Keras 3 draws a full bar before its callbacks too."""
        if first.style != "keras3" or first.seconds:
            return False
        # With every drawing kept, a later `evaluate` shows itself by counting from the start.
        every_drawing = self.opening is not None and not self.opening.full
        return fit_goes_on or every_drawing or second.has_validation or second.line == first.line


def epoch_time(
    result: Drawing, first_step: Drawing | None, in_samples: bool, warm: bool
) -> Time | None:
    """Returns the most exact time, or None for a bare `0s`. `warm` is false in a first epoch."""
    printed = result.seconds or 0.0
    estimates = (_time_from(result, rate, first_step, in_samples, warm) for rate in result.rates)
    usable = [time for time in estimates if time.seconds > 0]
    finest = min(usable, key=lambda time: time.resolution_seconds, default=None)
    if finest and not printed:
        return finest._replace(seconds=min(finest.seconds, 0.5))
    if finest and finest.resolution_seconds < 1 and abs(finest.seconds - printed) <= 0.5:
        return finest
    return Time(printed, 1.0) if printed else None


def _shows_time_left(drawing: Drawing) -> bool:
    """True for Keras 3's full bar before validation: it says `0s`, but its rate implies more."""
    if drawing.style != "keras3" or drawing.seconds or not drawing.rate:
        return False
    shortest_step = drawing.rate.seconds - drawing.rate.resolution_seconds / 2
    return max((drawing.total or 1) - 1, 1) * shortest_step > 0.5


def _time_from(
    result: Drawing, rate: Rate, first_step: Drawing | None, in_samples: bool, warm: bool
) -> Time:
    """Returns count x rate. `in_samples` is true if the bar counts samples, not steps."""
    count = 1 if rate.per == "epoch" else result.done or 0
    seconds, resolution = count * rate.seconds, count * rate.resolution_seconds
    if in_samples or count <= 1 or result.style == "verbose2":
        return Time(seconds, resolution)
    # In a bar, the rate covers all that follows the first step, validation included.
    first = _first_step_time(first_step, count) if first_step else None
    if first and result.style == "keras3":
        return Time(
            seconds - rate.seconds + first.seconds,
            resolution - rate.resolution_seconds + first.resolution_seconds,
        )
    # Some versions of Keras 2 count the first step and some do not, so it only adds uncertainty.
    margin = rate.seconds if warm else 1.0
    if first:
        margin = max(rate.seconds, first.seconds + first.resolution_seconds)
    return Time(seconds, min(resolution + margin, 1.0), lacks_first_step=True)


def _first_step_time(drawing: Drawing, steps: int) -> Time | None:
    """Returns the first step's time, from the rate or the time left in the first drawing."""
    times = [Time(drawing.rate.seconds, drawing.rate.resolution_seconds)] if drawing.rate else []
    if drawing.total == steps and drawing.seconds is not None:
        times.append(Time((drawing.seconds + 0.5) / (steps - 1), 1 / (steps - 1)))
    return min(times, key=lambda time: time.resolution_seconds, default=None)
