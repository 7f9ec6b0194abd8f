"""Keeps what a loop does between its steps, and works out how often each will come again."""

import math
import statistics
from typing import Any, Dict, List, NamedTuple, Optional

from runner_probe.job.training import Interval

VALIDATION, SAVING, NEW_EPOCH = "validation", "saving", "new-epoch"

_MIN_CALLS = 3  # The first call compiles, and two more show what is usual.


class Pause(NamedTuple):
    """One time that the loop did something else than steps."""

    after_step: int
    seconds: float
    next_seconds: float = 0.0
    next_steps: int = 0
    """The window that followed, if it holds the start of a loader and is therefore no lap."""


class Timed(NamedTuple):
    """A pause that the probe brought about in order to time it."""

    seconds: float
    once_seconds: float = 0.0
    """How much longer the first such pause takes."""
    is_rough: bool = False


class Series:
    """The pauses of one kind. `stated` is their interval, if a trainer or the source gives it."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.seen: List[Pause] = []
        self.stated: Optional[Interval] = None
        self.timed: Optional[Timed] = None
        self.first_calls: List[float] = []
        """The seconds of each call of the model in the first validation, if it has no loader."""
        self.compiles = False

    def from_first(self, seconds: float) -> Timed:
        """Takes the compiling out of the first validation, which took these seconds."""
        calls = self.first_calls
        if len(calls) >= _MIN_CALLS:
            once = min(seconds, max(0.0, calls[0] - statistics.median(calls[1:])))
            return Timed(seconds - once, once)
        return Timed(0.0, seconds) if self.compiles else Timed(seconds, is_rough=True)

    def every_steps(self, steps_done: int) -> Optional[float]:
        """Returns the steps from one pause to the next, or None if the pauses show no interval."""
        if self.stated and self.stated.steps < math.inf:
            return self.stated.steps
        if not self.seen:
            return None
        first, last, count = self.seen[0].after_step, self.seen[-1].after_step, len(self.seen)
        every = (last - first) / (count - 1) if count > 1 else first
        return every if steps_done - last <= (2 if count > 1 else 1) * every else None

    def steps_to_next(self, steps_done: int) -> float:
        every = self.every_steps(steps_done)
        return max(0.0, self._last_step + every - steps_done) if every else math.inf

    def is_known(self, steps_done: int, step_seconds: float, negligible_share: float) -> bool:
        """True if no further pause need be timed. A first validation may compile, so it is not."""
        if self.timed or len(self.seen) > 1 or not (self.seen or self.stated):
            return True
        if not self.seen:
            return False
        if len(self.first_calls) >= _MIN_CALLS and self.every_steps(steps_done):
            return True
        between = (self.every_steps(steps_done) or steps_done) * step_seconds
        return self.kind != VALIDATION or self.seen[0].seconds <= negligible_share * between

    def times_left(self, steps_done: int, planned_steps: int) -> int:
        every, last = self.every_steps(steps_done), self._last_step
        if every is None:  # This is the most that the steps since the last one allow.
            return int((planned_steps - steps_done) / max(1, steps_done - last))
        count = round((planned_steps - last) / every, 6)
        if self.kind == NEW_EPOCH:
            return max(0, math.ceil(count) - 1)
        # Pauses that were due but did not come, such as a delayed evaluation, are over.
        count -= max(0, steps_done - 1 - last) // every if self.stated else 0
        return math.ceil(count) if self.stated and self.stated.at_end else math.floor(count)

    def fields(
        self, steps_done: int, planned_steps: Optional[int], step_seconds: Optional[float]
    ) -> Optional[Dict[str, Any]]:
        """Returns a Pause of the `stop` event, or None if no pause of this kind was timed.

        `step_seconds` is None if the pace is that of whole epochs, which include their starts.
        """
        once = 0.0
        timed = self.timed
        if not timed and len(self.seen) == 1 and self.kind == VALIDATION:
            timed = self.from_first(self.seen[0].seconds)
        if timed:
            seconds, is_rough, once = [timed.seconds], timed.is_rough, timed.once_seconds
        elif self.seen:
            later = self.seen[(len(self.seen) + 3) // 4 :] or self.seen
            seconds, is_rough = [pause.seconds for pause in later], len(self.seen) == 1
            if step_seconds is not None:
                seconds = [x.seconds + x.next_seconds - x.next_steps * step_seconds for x in later]
        else:
            return None
        return {
            "kind": self.kind,
            "seconds": [max(0.0, each) for each in seconds],
            "once_seconds": max(0.0, once),
            "has_begun": bool(self.seen),
            "every_steps": self.every_steps(steps_done),
            "times_left": self.times_left(steps_done, planned_steps) if planned_steps else 0,
            "rough": is_rough,
        }

    @property
    def _last_step(self) -> int:
        return self.seen[-1].after_step if self.seen else 0
