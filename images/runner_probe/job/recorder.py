"""Times the epochs and steps of one training. Hooks say when things happen, and read no clock."""

import itertools
import os
import threading
from array import array
from contextlib import contextmanager
from typing import Any, Dict, Iterator, Optional

from runner_probe import system
from runner_probe.job import channel
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick.stopper import QuickOptions, Stopper, report_not_stopping
from runner_probe.job.training import Plan, Training

# The median step is taken from a sample of this size, so that sorting costs under a millisecond.
_MEDIAN_SAMPLES = 1000
# If more than this share of the step time was still queued after the last step returned, the time
# between steps is that of the queue, and says nothing about the device. The share is a judgement.
_MAX_QUEUED_SHARE = 0.2
_numbers = itertools.count()


class _Current(threading.local):
    training: Optional[Training] = None


current = _Current()
"""The outermost training of this thread. One inside it is not timed, so no time counts twice."""


class Recorder:
    """Sends the events of one training, and lets `--quick` end it.

    A hook calls `begin`, then `begin_epoch` and `end_epoch` for each epoch, and then `end`. Within
    an epoch it reports whichever of the steps, the validation and the callbacks it can see.
    """

    def __init__(self, training: Training, clock: Clock, quick: Optional[QuickOptions]) -> None:
        self._training, self._clock, self._quick = training, clock, quick
        self._is_fit = training.loop is None
        self._stopper: Optional[Stopper] = None
        self._own_seconds = 0.0
        self._previous_end: Optional[float] = None
        self._started = clock.now()
        # Unique in the run even if a pid is used again. The supervisor turns it into a number.
        name = f"{os.getpid()}/{next(_numbers)}/{self._started}"
        self._names = {"fit": name} if self._is_fit else {"loop": training.loop, "loop_pass": name}

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """Leaves the time of the `with` block out of the fit's seconds."""
        entered = self._clock.now()
        yield
        self._own_seconds += self._clock.now() - entered

    def begin(self) -> None:
        plan = self._plan = attempt(self._training.plan) or Plan()
        self._epoch = _EpochTimer(self._training, self._clock)
        if self._is_fit:
            planned = {"planned_epochs": plan.epochs, "planned_steps": plan.steps}
            channel.send(
                "fit-begin", at=self._started, batch_size=plan.batch_size, **planned, **self._names
            )
        stop_plan = attempt(self._training.stop_plan) if self._quick else None
        if self._quick and stop_plan:
            self._stopper = Stopper(
                self._training, stop_plan, plan.steps, self._quick, self._clock, self._so_far
            )
        elif self._quick:
            report_not_stopping("the probe could not read the arguments of `fit`")

    def begin_epoch(self, index: int) -> None:
        with self.own_work():
            self._epoch = _EpochTimer(self._training, self._clock)
            self._epoch.begin()
            if self._stopper:
                self._stopper.begin_epoch(index)

    def ready_for_steps(self) -> None:
        """Marks the end of the script's own work at the start of an epoch."""
        self._epoch.ready = self._clock.now()

    def begin_step(self) -> None:
        epoch = self._epoch
        if not epoch.calls_begun:
            epoch.first_call = self._clock.now()
        epoch.calls_begun += 1

    def end_step(self) -> None:
        epoch = self._epoch
        epoch.call_ends.append(self._clock.now())
        if self._stopper:
            self._stopper.end_step(wait_before_steps=epoch.first_call - epoch.ready)

    def begin_validation(self) -> None:
        if self._stopper:
            self._stopper.begin_validation()
        self._epoch.validation_begun = self._clock.now()

    def end_validation_step(self) -> None:
        self._epoch.validation_calls += 1
        if self._stopper:
            self._stopper.end_validation_step()

    def end_validation_steps(self) -> None:
        """Lets `--quick` end the job before the script's callbacks see an abridged epoch."""
        if self._stopper:
            self._stopper.end_validation()

    def end_validation(self) -> None:
        self._epoch.validation_ended = self._clock.now()

    def begin_callbacks(self) -> bool:
        """Returns False if the epoch was abridged: then skip its callbacks and `end_epoch`."""
        if self._stopper and self._stopper.end_abridged_epoch():
            return False
        self._epoch.begin_callbacks(self._plan.steps)
        return True

    def epoch_seconds(self) -> float:
        """Returns how long the current epoch has run."""
        return self._clock.now() - self._epoch.begun

    def end_epoch(self, goes_on: bool = True) -> None:
        """Reports the epoch. `goes_on` is False if an exception or a `break` ended it."""
        with self.own_work():
            is_first = self._previous_end is None
            fields = attempt(self._report_epoch, self._clock.now())
            # Now rather than after the training, which a timeout may never let end.
            attempt(self._training.report_evidence, is_first)
        if self._stopper and goes_on:
            self._stopper.end_epoch(fields)

    def guard_model(self) -> None:
        """Ends the job if an epoch was abridged, so that the script never gets that model."""
        if self._stopper:
            self._stopper.end_if_abridged()

    def end(self) -> None:
        ended, so_far = self._clock.now(), self._so_far()
        self.guard_model()
        if self._is_fit:
            key = attempt(self._training.report_evidence, False)
            channel.send("fit-end", model=key, at=ended, **so_far)

    def _so_far(self) -> Dict[str, Any]:
        """Returns the event fields that name this training, and for a fit its seconds so far."""
        seconds = max(0.0, self._clock.now() - self._started - self._own_seconds)
        return dict(self._names, seconds=seconds if self._is_fit else None)

    def _report_epoch(self, ended: float) -> Dict[str, Any]:
        fields = self._epoch.fields(ended)
        if not self._is_fit:
            fields["planned_epochs"] = self._training.plan().epochs
        elif self._previous_end is not None:
            fields["gap_seconds"] = max(0.0, self._epoch.begun - self._previous_end)
        self._previous_end = self._clock.now()
        channel.send("epoch", at=ended, **fields, **self._names)
        return fields


class _EpochTimer:
    """Holds the clock readings of one epoch, and works out the fields of its event from them.

    A "call" is one call of the framework's step function, which may run several steps.
    """

    def __init__(self, training: Training, clock: Clock) -> None:
        self._training, self._clock = training, clock
        self._steps: Optional[int] = None
        self.calls_begun = self.validation_calls = 0
        self.call_ends = array("d")
        # Each reading is 0 until its moment has come.
        self.begun = self.ready = self.first_call = 0.0
        self.validation_begun = self.validation_ended = self._callbacks_begun = 0.0

    def begin(self) -> None:
        self._traces_before = attempt(self._training.count_traces)
        self._updates_before = attempt(self._training.count_updates)
        self._cpu_before = self._clock.cpu()
        self.begun = self.ready = self._clock.now()

    def begin_callbacks(self, planned_steps: Optional[int]) -> None:
        self._callbacks_begun = self._clock.now()
        # Counted now, since a callback may train the model further.
        self._steps = attempt(self._count_steps, planned_steps)

    def fields(self, ended: float) -> Dict[str, Any]:
        cpu_seconds = self._clock.cpu() - self._cpu_before
        result = self._training.epoch_result()
        # With no step there is no loss, though a framework may repeat the last one or give 0.
        is_empty = self._callbacks_begun and (not self.calls_begun or self._steps == 0)
        metrics = {} if is_empty else dict(result.metrics)
        traces, before = attempt(self._training.count_traces), self._traces_before
        fields = {
            "seconds": ended - self.begun,
            "steps": self._steps if result.steps is None else result.steps,
            "loss": metrics.pop("loss", None),
            "metrics": metrics,
            "callback_seconds": ended - self._callbacks_begun if self._callbacks_begun else None,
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
            fields["validation_seconds"] = self._callbacks_begun - self.call_ends[-1]
        return fields

    def _count_steps(self, planned_steps: Optional[int]) -> Optional[int]:
        per_call, calls = self._training.steps_per_call, len(self.call_ends)
        if per_call == 1:
            return calls
        # The last call may run fewer steps than the others.
        updates, before = self._training.count_updates(), self._updates_before
        counted = planned_steps if updates is None or before is None else updates - before
        if counted is not None and (calls - 1) * per_call < counted <= self.calls_begun * per_call:
            return counted
        return None

    def _step_fields(self) -> Dict[str, Optional[float]]:
        ends = self.call_ends
        finished = ends[-1]
        if self._training.queues_steps:
            # The steps are done once the framework has read their metrics, before what comes next.
            finished = max(finished, self.validation_begun or self._callbacks_begun)
        step_seconds = finished - self.first_call
        stride = len(ends) // _MEDIAN_SAMPLES + 1
        gaps = sorted(ends[i] - ends[i - 1] for i in range(1, len(ends), stride))
        median = None
        if gaps and finished - ends[-1] <= _MAX_QUEUED_SHARE * step_seconds:
            median = gaps[(len(gaps) - 1) // 2] / self._training.steps_per_call
        # A stall comes before the first step, or on either side of the validation.
        wait_seconds = self.first_call - self.ready
        if self.validation_ended:
            wait_seconds += self.validation_begun - finished
            wait_seconds += self._callbacks_begun - self.validation_ended
        return {
            "wait_seconds": max(0.0, wait_seconds),
            "step_seconds": step_seconds,
            "first_step_seconds": ends[0] - self.first_call,
            "median_step_seconds": median,
        }
