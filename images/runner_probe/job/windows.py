"""Times a training's steps in windows, on the device's clock.

A GPU, and JAX on any device, returns from a step before the step is done. Waiting after each step
would slow the job, so the probe waits only at the end of a window of steps.
"""

import os
from collections import deque
from contextlib import contextmanager
from typing import Any, Deque, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from runner_probe import system
from runner_probe.job import channel
from runner_probe.job.curve import Curve
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.training import Training

# Judgements. A window lasts half a second, or a hundredth of the training so far if that is more.
_MIN_SECONDS, _MAX_SECONDS, _SHARE_OF_TRAINING = 0.5, 30.0, 0.01
# A wait empties the device's queue, which can cost up to one step: 1% of this many.
_MIN_QUEUED_STEPS = 100
# The first step is a window of its own, and each later window may be this many times as large.
_GROWTH, _QUEUED_GROWTH = 2, 4
# A wait for an idle device returns sooner than this.
_IDLE_WAIT_SECONDS = 0.0005
# A window is exact if its end is known to within this share of its length.
_EXACT_SHARE = 0.01
LAST_LOSSES = 20


class Stopwatch:
    """A clock that stands still while the probe does its own work."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.own_seconds = clock, 0.0

    def now(self) -> float:
        return self.clock.now() - self.own_seconds

    @contextmanager
    def own_work(self) -> Iterator[None]:
        entered = self.now()
        try:
            yield
        finally:
            self.own_seconds = self.clock.now() - entered


class Window(NamedTuple):
    """The fields of a `steps` event that an epoch sums up."""

    seconds: float
    steps: int
    samples: Optional[int]
    loss: Optional[float]
    input_wait_seconds: Optional[float]
    approximate: Optional[bool]
    traces: Optional[int]


class StepWindows:
    """Puts each step of one fit into a window, and sends a `steps` event for each window."""

    def __init__(self, training: Training, watch: Stopwatch, names: Dict[str, Any]) -> None:
        """`names` holds the event fields that name the fit and its rank."""
        self._training, self._watch, self._names = training, watch, names
        self._wait = training.wait or watch.clock.after_queued_work
        self.curve = Curve(training, names)
        self.closed: List[Window] = []
        """The windows that were sent. The owner empties this list at the end of each epoch."""
        self.last_losses: Deque[float] = deque(maxlen=LAST_LOSSES)
        self.steps_due = self._size = 1
        self.last_step_ended = self.begun = 0.0
        self.pace: Optional[float] = None
        """The seconds of a step in the last exact window."""
        self.longest_seconds: Optional[float] = None
        """`--quick` sets this, since it needs many short windows."""
        self.last_wait_seconds = 0.0
        """How long the probe waited for the device at the end of the last window."""
        self._total_seconds = 0.0
        self._traces = 0
        self._exact = True
        self._start_empty()

    def _start_empty(self) -> None:
        self.steps = 0
        self._samples: Optional[int] = 0
        self._losses: List[List[Any]] = []
        self._waits: List[Tuple[Any, Any]] = []
        self._cpu_before: Optional[float] = self._watch.clock.cpu()

    def resume(self, at: float, exact: bool = True) -> None:
        """Notes that steps go on at this time, after other work. No window may be open."""
        self.begun, self._exact, self._cpu_before = at, exact, None
        if not exact:
            self.steps_due = 1

    def skip_traces(self) -> None:
        """Keeps what was compiled since the last window, as for a validation, out of the next."""
        traces = attempt(self._training.count_traces)
        self._traces = traces or 0

    def add(
        self,
        steps: int,
        ended: float,
        samples: Optional[int],
        losses: Sequence[List[Any]] = (),
        waits: Sequence[Tuple[Any, Any]] = (),
    ) -> None:
        """Adds steps, of which the last returned at `ended`. With 0 steps, it extends the last one.

        `losses` has a list for each step that had any. They are as the framework gave them, since
        reading one would wait for the device. Each of `waits` is the marks around a wait for input.
        """
        if not steps and not self.steps:
            return
        self.steps, self.last_step_ended = self.steps + steps, ended
        self._samples = total([self._samples, samples])
        self._waits += waits
        if losses and self._losses and not steps:
            self._losses[-1] += losses[0]
        else:
            self._losses += losses

    def close(self, later_work_queued: bool = False) -> None:
        """Ends the open window where its last step ended, and begins the next window there."""
        if not self.steps:
            return
        ended, exact = self._end_of_steps(later_work_queued)
        with self._watch.own_work():
            self._send(ended, exact and self._exact)
            self._start_empty()
        self.begun = self.last_step_ended = ended
        self._exact = exact
        self.steps_due = self._size if exact else 1

    def _end_of_steps(self, later_work_queued: bool) -> Tuple[float, bool]:
        """Returns when the device finished the window's steps, and whether that is exact."""
        returned = self.last_step_ended
        if not self._training.queues_steps:
            return returned, True
        asked = self._watch.now()
        attempt(self._wait)
        done = self._watch.now()
        self.last_wait_seconds = done - asked
        was_busy = done - asked > _IDLE_WAIT_SECONDS and not later_work_queued
        is_prompt = done - returned <= max(_EXACT_SHARE * (done - self.begun), _IDLE_WAIT_SECONDS)
        if was_busy or is_prompt:
            return done, True
        # The device finished at some time between those two. The pace so far is the best guide.
        pace = self.pace or (done - self.begun) / (self.steps + 1)
        return min(done, max(returned, self.begun + self.steps * pace)), False

    def _send(self, ended: float, exact: bool) -> None:
        training, seconds = self._training, max(0.0, ended - self.begun)
        losses = (attempt(training.read_losses, self._losses) if self._losses else None) or []
        self.last_losses.extend(losses)
        waited = attempt(training.read_waits, self._waits, seconds, self.steps)
        traces = attempt(training.count_traces)
        window = Window(
            seconds,
            self.steps,
            self._samples,
            loss=sum(losses) / len(losses) if losses else None,
            input_wait_seconds=None if waited is None else min(max(0.0, waited), seconds),
            approximate=None if exact else True,
            traces=None if traces is None else max(0, traces - self._traces),
        )
        self._traces = traces or 0
        cpu_before = self._cpu_before
        channel.send(
            "steps",
            at=ended + self._watch.own_seconds,
            cpu_seconds=None if cpu_before is None else self._watch.clock.cpu() - cpu_before,
            rss_bytes=system.resident_bytes(os.getpid()),
            **window._asdict(),
            **self._names,
        )
        if self.curve.is_open:
            attempt(self.curve.add_window, self.steps, self._losses)
        self.closed.append(window)
        if exact and self._total_seconds and seconds:
            self.pace = seconds / self.steps
        self._total_seconds += seconds
        self._size = self._next_size(self.pace or seconds / self.steps)

    def _next_size(self, pace: float) -> int:
        """Returns the number of steps for the next window."""
        seconds = max(_MIN_SECONDS, _SHARE_OF_TRAINING * self._total_seconds)
        growth = _GROWTH
        if self._training.queues_steps:
            seconds, growth = max(seconds, _MIN_QUEUED_STEPS * pace), _QUEUED_GROWTH
        seconds = self.longest_seconds or seconds
        largest = max(self._size, growth * self.steps)
        return max(1, min(largest, round(min(seconds, _MAX_SECONDS) / pace))) if pace else largest


def median_step_seconds(windows: List[Window]) -> Optional[float]:
    """Returns the pace of the exact window that holds the median step."""
    paces = sorted((w.seconds / w.steps, w.steps) for w in windows if not w.approximate)
    steps_to_skip = sum(steps for _, steps in paces) / 2
    for pace, steps in paces:
        steps_to_skip -= steps
        if steps_to_skip <= 0:
            return pace
    return None


def total(values: List[Optional[int]]) -> Optional[int]:
    """Returns the sum, or None if any value is unknown."""
    return None if None in values else sum(filter(None, values))
