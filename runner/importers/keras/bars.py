"""Which of the bars under an `Epoch i/N` header is the epoch's result.

`evaluate`, `predict` and downloads draw the same bar, in callbacks and after the last epoch.
"""

from dataclasses import dataclass, field

from runner.importers.keras.lines import Draw, Header
from runner.importers.keras.time import shows_time_left

_MAX_KEPT = 100


@dataclass
class EpochBars:
    header: Header
    line: int
    previous: Draw | None
    """The last result of the same fit. A fit's bars all count to the same total."""
    opening: Draw | None = None
    """The first drawing under the header."""
    ran_out: bool = False
    guessed: bool = False
    """Several bars could be the result, and the longest was taken."""
    _finished: list[Draw] = field(default_factory=list)
    _reached: int = 0
    _other: Draw | None = None
    """The last drawing of a second bar with the same total: `evaluate` on the training data."""

    def add(self, draw: Draw) -> None:
        if not draw.has_metrics:
            return
        self.opening = self.opening or draw
        if draw.total == self.opening.total and not draw.validated:
            other = self._other
            in_other = other is not None and (not other.full or other.line == draw.line)
            if in_other or ((draw.done or 0) < self._reached and not draw.full):
                self._other = draw
                return
            self._reached = draw.done or 0
        if draw.full and not draw.eta and len(self._finished) < _MAX_KEPT:
            self._finished.append(draw)

    def result(self, fit_goes_on: bool) -> Draw | None:
        total = self._total(fit_goes_on)
        bars = [bar for bar in self._finished if bar.total == total and not shows_time_left(bar)]
        if not bars:
            return None
        validated = [bar for bar in bars if bar.validated]
        if validated and (fit_goes_on or not self.previous or self.previous.validated):
            return validated[0]
        if len(bars) > 1 and self._redrawn(bars[0], bars[1], fit_goes_on):
            return bars[1]
        return bars[0]

    def other_epoch(self, result: Draw | None) -> Draw | None:
        """Only `fit` prints `val_` metrics, so such a bar is an epoch that has no header."""
        return next((bar for bar in self._finished if bar.validated and bar != result), None)

    def _total(self, fit_goes_on: bool) -> int | None:
        known = self.previous or next((bar for bar in self._finished if bar.validated), None)
        if known or not self.opening:
            return known.total if known else None
        totals = [bar.total or 0 for bar in self._finished]
        if self.opening.total is None and self.opening.done:
            return next((total for total in totals if total >= self._reached), None)
        styles = {bar.style for bar in self._finished}
        if fit_goes_on and len(set(totals)) > 1 and (self.opening.full or len(styles) > 1):
            self.guessed = True
            return max(totals)
        return self.opening.total

    def _redrawn(self, first: Draw, second: Draw, fit_goes_on: bool) -> bool:
        """Keras 3 draws a full bar with `0s` left, runs the callbacks, and draws the result."""
        if first.style != "keras3" or first.seconds:
            return False
        # With every drawing kept, a later `evaluate` shows itself by counting from the start.
        every_drawing = self.opening is not None and not self.opening.full
        return fit_goes_on or every_drawing or second.validated or second.line == first.line
