"""Works out the `epoch` event of a training whose hook reports its epochs."""

import os
from array import array
from typing import Any, Dict, Optional

from runner_probe import system
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.training import Training
from runner_probe.job.windows import StepWindows, median_step_seconds, total

# The median step is taken from a sample of this size, so that sorting costs under a millisecond.
_MEDIAN_SAMPLES = 1000


class EpochTimer:
    """Holds the clock readings of one epoch, and works out the fields of its event from them.

    A "call" is one call of the framework's step function, which may run several steps.
    """

    def __init__(self, training: Training, clock: Clock, windows: StepWindows) -> None:
        self._training, self._clock = training, clock
        self._windows = windows.closed = []
        self.steps: Optional[int] = None
        self.are_steps_counted = False
        self.calls_begun = self.validation_calls = self.steps_in_windows = 0
        self.call_ends = array("d")
        # Each reading is 0 until its moment has come.
        self.begun = self.ready = self.first_call = self.steps_done = 0.0
        self.validation_begun = self.validation_ended = self.callbacks_begun = 0.0

    def begin(self) -> None:
        self._traces_before = attempt(self._training.count_traces)
        self._updates_before = attempt(self._training.count_updates)
        self._cpu_before = self._clock.cpu()
        self.begun = self.ready = self._clock.now()

    def fields(self, ended: float) -> Dict[str, Any]:
        cpu_seconds = self._clock.cpu() - self._cpu_before
        result = self._training.epoch_result()
        # With no step there is no loss, though a framework may repeat the last one or give 0.
        is_empty = self.callbacks_begun and (not self.calls_begun or self.steps == 0)
        metrics = {} if is_empty else dict(result.metrics)
        traces, before = attempt(self._training.count_traces), self._traces_before
        fields = {
            "seconds": ended - self.begun,
            "steps": self.steps if result.steps is None else result.steps,
            "samples": total([window.samples for window in self._windows] or [None]),
            "loss": metrics.pop("loss", None),
            "metrics": metrics,
            "callback_seconds": ended - self.callbacks_begun if self.callbacks_begun else None,
            "cpu_seconds": cpu_seconds,
            "rss_bytes": system.resident_bytes(os.getpid()),
            "traces": None if traces is None or before is None else max(0, traces - before),
        }
        if self.call_ends:
            fields.update(self._step_fields())
        if self.validation_ended:
            fields["validation_seconds"] = max(0.0, self.validation_ended - self.validation_begun)
            if self._training.steps_per_call == 1:
                fields["validation_steps"] = self.validation_calls
        elif result.validated and self.call_ends:
            fields["validation_seconds"] = self.callbacks_begun - self._finished()
        return fields

    def steps_so_far(self, planned_steps: Optional[int]) -> int:
        """Returns the steps of the calls that have returned, without asking the device."""
        per_call, planned = self._training.steps_per_call, planned_steps or 0
        steps = len(self.call_ends) * per_call
        return planned if steps - per_call < planned < steps else steps

    def count_steps(self, planned_steps: Optional[int]) -> Optional[int]:
        """Returns the steps of the whole epoch, or None if they are not known."""
        per_call, calls = self._training.steps_per_call, len(self.call_ends)
        if per_call == 1:
            return calls
        # The last call may run fewer steps than the others.
        updates, before = self._training.count_updates(), self._updates_before
        counted = planned_steps if updates is None or before is None else updates - before
        if counted is not None and (calls - 1) * per_call < counted <= self.calls_begun * per_call:
            return counted
        return None

    def _finished(self) -> float:
        """Returns when the device had done the last step."""
        return max(self.call_ends[-1], self.steps_done if self._training.queues_steps else 0.0)

    def _step_fields(self) -> Dict[str, Optional[float]]:
        ends, finished, per_call = self.call_ends, self._finished(), self._training.steps_per_call
        first: Optional[float] = ends[0] - self.first_call
        if self._training.queues_steps:
            # The time between two calls is that of the queue, so only the windows can be trusted.
            is_alone = bool(self._windows) and self._windows[0].steps <= per_call
            first = self._windows[0].seconds if is_alone else None
            median = median_step_seconds(self._windows[1:] if is_alone else self._windows)
        else:
            stride = len(ends) // _MEDIAN_SAMPLES + 1
            gaps = sorted(ends[i] - ends[i - 1] for i in range(1, len(ends), stride))
            median = gaps[(len(gaps) - 1) // 2] / per_call if gaps else None
        # A stall comes before the first step, or on either side of the validation.
        wait_seconds = self.first_call - self.ready
        if self.validation_ended:
            wait_seconds += self.validation_begun - finished
            wait_seconds += self.callbacks_begun - self.validation_ended
        return {
            "wait_seconds": max(0.0, wait_seconds),
            "step_seconds": finished - self.first_call,
            "first_step_seconds": first,
            "median_step_seconds": median,
        }
