"""Gathers laps, of steps or of whole epochs, for the rules in `pace` to judge."""

from typing import Any, Dict, List, Optional

from runner_probe.job.frameworks import Clock
from runner_probe.job.quick import pace

# Three laps for each of the 8 groups that a trend is judged on.
_LAPS_IN_WINDOW = 24
# A wait for the device disturbs steps that are queued, so those get one lap for each group.
_QUEUED_LAPS_IN_WINDOW = pace.GROUPS
# A lap may have this many times the steps of the one before, whose pace may have been too fast.
_GROWTH = 4
# Judging costs time, so very short epochs are judged only this often.
_CHECKS_IN_WINDOW = 16


class StepTimer:
    """Times steps from the start of an epoch, or of its validation.

    It waits for the device only at the end of a lap, so that steps still overlap. A queued step
    returns at once, so the clock alone would let a lap grow to minutes of work. A lap therefore
    also ends after as many steps as should fill it.
    """

    def __init__(
        self, clock: Clock, window: float, steps_per_call: int, is_first: bool, queues: bool = False
    ) -> None:
        """`queues` is True if a step may return before the device has done it."""
        self.is_first = is_first
        """True for the training's first steps of this kind, which pay for tracing and compiling."""
        self.laps: List[pace.Lap] = []
        self.steps = 0
        self._clock, self._window, self._per_call = clock, window, steps_per_call
        self._queues = queues
        self._lap_seconds = window / (_QUEUED_LAPS_IN_WINDOW if queues else _LAPS_IN_WINDOW)
        self._lap_begun, self._steps_before_lap = clock.now(), 0
        self._time_due = self._steps_due = 0.0
        self._first_returned = self._last_returned = 0.0

    def leave_out(self, seconds: float) -> None:
        self._lap_begun += seconds

    def end_step(self, returned: float, waited: bool = False) -> bool:
        """Returns True if this step ended a lap. The first step is a lap of its own.

        `returned` is when the step's call returned. `waited` is True if the probe has waited for
        the device since then.
        """
        if self.steps == self._steps_before_lap:
            self._first_returned = returned
        self._last_returned = returned
        self.steps += self._per_call
        is_due = self._queues and (waited or self.steps >= self._steps_due)
        if returned < self._time_due and not is_due:
            return False
        self.end_lap()
        return True

    def end_lap(self) -> None:
        steps = self.steps - self._steps_before_lap
        if not steps:
            return
        now = self._clock.after_queued_work()
        seconds = now - self._lap_begun
        if self._queues and self.laps:
            # With an empty queue, the device idled while the lap's first step was prepared, and
            # the host idled while its last one ran. Without our waits the two would overlap.
            seconds -= min(self._first_returned - self._lap_begun, now - self._last_returned)
        self.laps.append((seconds, steps))
        self._lap_begun, self._steps_before_lap = now, self.steps
        # Laps grow longer, so that a long wait for a steady pace stays cheap to judge.
        length = self._lap_seconds * (1 + len(self.laps) // 100)
        self._time_due = now + length
        self._steps_due = self.steps + steps * length / max(seconds, length / _GROWTH)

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

    def __init__(self, clock: Clock, window: float, warmup: int, may_stall: bool = False) -> None:
        self._may_stall = may_stall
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
        warmup = pace.settled_epochs(
            self.laps, self._busy, epochs_left, self._warmup, window, self._may_stall
        )
        if warmup is None:
            self.keeps_changing |= len(later) > 5 and timed > 2 * pace.MAX_WINDOWS * window
            return None
        return len(self.laps) - warmup
