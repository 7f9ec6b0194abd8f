"""Counts steps that are just like the last one, with as few calls as can be.

Between two operations of a framework the processor's caches are cold, and each Python call costs
about a microsecond. The step recorder makes dozens. So it sees only the last step of each window,
and any step in which something else happens. A hook gives the others to a Routine.
"""

import sys
from typing import Any, Callable, List, NamedTuple, Optional, Tuple

from runner_probe.job.inferred.loops import Nest, has_copied_locals
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.inferred.sources import Updater


class Shape(NamedTuple):
    """What one step consists of."""

    batches: int
    losses: int
    reading: Optional[Pass]
    """The pass that its batches come from. Without one, a batch is a call of the model."""
    has_samples: bool = True
    """False if the step's samples could not be counted."""


class Routine:
    """For each batch, a hook appends to `samples` and `waits`, and for each loss to `losses`.

    It then calls `end_step`. If that returns False, or anything else happens, the hook turns to
    `step_recorder()`, which first takes over all that is here.
    """

    def __init__(
        self,
        updater: Updater,
        shape: Shape,
        max_steps: int,
        nest: Optional[Nest],
        epoch: List[Any],
        now: Callable[[], float],
    ) -> None:
        self.updater, self.shape, self.reading = updater, shape, shape.reading
        self.mark = updater.mark or now
        self.samples: List[Optional[int]] = []
        self.waits: List[Tuple[Any, Any]] = []
        self.losses: List[Any] = []
        self.idle_since = None if shape.reading else self.mark()
        """Without a loader, the mark at which the wait for the next batch began."""
        self.steps, self.last_step_ended = 0, 0.0
        self._batches, self._losses = shape.batches, shape.losses
        self._max_steps, self._now = max_steps, now
        self.max_batches, self.max_losses = max_steps * shape.batches, max_steps * shape.losses
        """A hook appends no more than these."""
        self._loop = nest and (nest.epoch_loop or nest.loops[-1])
        self._depth, self._instruction = 0, -1
        self._code: Any = None
        has_epochs = nest is not None and nest.epoch_loop is not None
        self._call = epoch[0] if has_epochs else None
        self._counters = list(zip(nest.counters, epoch[1:])) if nest and has_epochs else []
        self._must_clear = False

    def end_step(self, updater: Optional[Updater]) -> bool:
        """Counts a step, unless it is unlike the others, in another epoch, or the last allowed."""
        steps = self.steps + 1
        if (
            updater is not self.updater
            or steps > self._max_steps
            or len(self.samples) != steps * self._batches
            or len(self.losses) != steps * self._losses
        ):
            return False
        if self._loop:
            try:
                frame = sys._getframe(self._depth or self._find_loop())
            except ValueError:
                return False
            if frame.f_code is not self._code or frame.f_lasti != self._instruction:
                return False
            if self._counters:
                variables, is_same = frame.f_locals, self._call in (None, frame.f_trace)
                for name, value in self._counters:
                    is_same &= variables.get(name) is value
                if self._must_clear:
                    variables.clear()
                if not is_same:
                    return False
        self.steps, self.last_step_ended = steps, self._now()
        if not self.reading:
            self.idle_since = self.mark()
        return True

    def _find_loop(self) -> int:
        """Notes where the script is in its loop, and returns how far that is above `end_step`."""
        found, frame, depth = self._loop and self._loop.frame(), sys._getframe(1), 0
        if not found:
            return 0
        while frame is not found and frame.f_back:
            frame, depth = frame.f_back, depth + 1
        self._depth, self._code, self._instruction = depth, frame.f_code, frame.f_lasti
        self._must_clear = has_copied_locals(frame.f_code) and sys.gettrace() is None
        return depth
