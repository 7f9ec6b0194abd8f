"""Gathers laps, of steps or of whole epochs, for the rules in `pace` to judge."""

from typing import Any, Dict, List, Optional

from runner_probe.job.frameworks import Clock
from runner_probe.job.quick import pace

# Three laps for each of the 8 groups that a trend is judged on.
_LAPS_IN_WINDOW = 24
# Judging costs time, so very short epochs are judged only this often: every half second at first.
_CHECKS_IN_WINDOW = 16


class StepTimer:
    """Times steps from the start of an epoch, or of its validation.

    It waits for the device only at the end of a lap, so that steps still overlap.
    """

    def __init__(self, clock: Clock, window: float, steps_per_call: int, is_first: bool) -> None:
        self.is_first = is_first
        """True for the training's first steps of this kind, which pay for tracing and compiling."""
        self.laps: List[pace.Lap] = []
        self.steps = 0
        self._clock, self._window, self._per_call = clock, window, steps_per_call
        self._lap_begun, self._steps_before_lap, self._lap_due = clock.now(), 0, 0.0

    def leave_out(self, seconds: float) -> None:
        self._lap_begun += seconds

    def end_step(self) -> bool:
        """Returns True if this step ended a lap. The first step is a lap of its own."""
        self.steps += self._per_call
        if self._clock.now() < self._lap_due:
            return False
        self.end_lap()
        return True

    def end_lap(self) -> None:
        if self.steps > self._steps_before_lap:
            now = self._clock.after_queued_work()
            self.laps.append((now - self._lap_begun, self.steps - self._steps_before_lap))
            self._lap_begun, self._steps_before_lap = now, self.steps
            # Laps grow longer, so that a long wait for a steady pace stays cheap to judge.
            self._lap_due = now + self._window / _LAPS_IN_WINDOW * (1 + len(self.laps) // 100)

    @property
    def is_overdue(self) -> bool:
        """True once the steps have been timed for as long as a pace ever is."""
        timed = pace.seconds_of(self.laps[1:])
        return len(self.laps) > 2 and timed > pace.MAX_WINDOWS * self._window

    def stretch(self, planned_steps: int) -> Dict[str, Any]:
        """Returns the laps as the `stop` event stores them."""
        warmup = pace.warmup_laps(self.laps)
        return {"laps": self.laps, "lead": warmup, "steps": planned_steps, "first": self.is_first}


class WholeEpochs:
    """Holds the times of the epochs that ran whole. The first `warmup` are never steady."""

    def __init__(self, clock: Clock, window: float, warmup: int) -> None:
        self.laps: List[pace.Lap] = []
        self.keeps_changing = False
        """True once the epochs have been timed for twice the usual limit without settling."""
        self._clock, self._window, self._warmup = clock, window, max(1, warmup)
        self._busy: List[pace.Lap] = []
        self._next_check = 0.0

    def add(self, seconds: float, wait_seconds: float) -> None:
        self.laps.append((seconds, 1))
        self._busy.append((max(0.0, seconds - wait_seconds), 1))

    def steady_count(self, epochs_left: int) -> Optional[int]:
        """Returns how many of the last epochs are steady if it is time to stop, else None."""
        if len(self.laps) <= self._warmup or self._clock.now() < self._next_check:
            return None
        later, window = self.laps[self._warmup :], self._window
        timed = pace.seconds_of(later)
        self._next_check = self._clock.now() + max(window, timed) / _CHECKS_IN_WINDOW
        # A measured end is better than a projected one, if it is near.
        if epochs_left * pace.pace_of(later) <= window:
            return None
        warmup = pace.settled_epochs(self.laps, self._busy, epochs_left, self._warmup, window)
        if warmup is None:
            self.keeps_changing |= len(later) > 5 and timed > 2 * pace.MAX_WINDOWS * window
            return None
        return len(self.laps) - warmup
