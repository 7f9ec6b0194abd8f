"""Times the epochs and steps of one training. Hooks say when things happen, and read no clock."""

import itertools
import math
import os
import threading
from typing import Any, Dict, Optional

from runner_probe.job import channel
from runner_probe.job.epoch_timer import EpochTimer
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick.stopper import QuickOptions, Stopper, report_not_stopping
from runner_probe.job.ranks import rank_fields
from runner_probe.job.training import Plan, Training
from runner_probe.job.windows import StepWindows, Stopwatch

_numbers = itertools.count()


class _Current(threading.local):
    training: Optional[Training] = None
    inner_fits = 0
    """The number of running `fit` calls inside that training."""

    def is_in_fit(self) -> bool:
        """True inside a `fit` that has a hook of its own, so that no other counts its steps."""
        return self.inner_fits > 0 or (self.training is not None and self.training.loop is None)


current = _Current()
"""The outermost training of this thread. One inside it is not timed, so no time counts twice."""


def unique_name(started: float) -> str:
    """Names a training, even if its pid is used again. The supervisor makes a number of that."""
    return f"{os.getpid()}/{next(_numbers)}/{started}"


class Recorder:
    """Sends the events of one training, and lets `--quick` end it.

    A hook calls `begin`, then `begin_epoch` and `end_epoch` for each epoch, and then `end`. Within
    an epoch it reports whichever of the steps, the validation and the callbacks it can see.
    """

    def __init__(self, training: Training, clock: Clock, quick: Optional[QuickOptions]) -> None:
        self._training, self._clock, self._quick = training, clock, quick
        self._is_fit = training.loop is None
        self._stopper: Optional[Stopper] = None
        self._watch = Stopwatch(clock)
        self.own_work = self._watch.own_work
        """Leaves the time of a `with` block out of the fit's seconds."""
        self._call_due = 0
        self._previous_end: Optional[float] = None
        self._started = clock.now()
        name = unique_name(self._started)
        self._names = {"fit": name} if self._is_fit else {"loop": training.loop, "loop_pass": name}

    def begin(self) -> None:
        plan = self._plan = attempt(self._training.plan) or Plan()
        self._ranked_names = dict(attempt(rank_fields) or {}, **self._names)
        # Closing a window is part of the epoch and the fit, so the windows have their own watch.
        self._steps_watch = Stopwatch(self._clock)
        self._windows = StepWindows(self._training, self._steps_watch, self._ranked_names)
        self.curve = self._windows.curve
        self._epoch = EpochTimer(self._training, self._clock, self._windows)
        if self._is_fit:
            channel.send(
                "fit-begin",
                at=self._started,
                planned_epochs=plan.epochs,
                planned_steps=plan.steps,
                batch_size=plan.batch_size,
                **self._ranked_names,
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
            self._close_window()  # That of an epoch that was abridged.
            self._epoch = EpochTimer(self._training, self._clock, self._windows)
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
            self._windows.resume(self._steps_watch.now())
            self._plan_window()
        epoch.calls_begun += 1

    def end_step(self) -> None:
        epoch = self._epoch
        epoch.call_ends.append(self._clock.now())
        ends_window = len(epoch.call_ends) == self._call_due
        if ends_window:
            self._close_window()
        if self._stopper:
            self._stopper.end_step(epoch.call_ends[-1], ends_window, epoch.first_call - epoch.ready)

    def begin_validation(self) -> None:
        self._end_steps()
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
            self.curve.end()
            return False
        self._end_steps()
        self._epoch.callbacks_begun = self._clock.now()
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
            self._close_window()
            channel.send("fit-end", model=key, at=ended, **dict(so_far, **self._ranked_names))

    def _close_window(self, epoch_steps: Optional[int] = None) -> None:
        """Sends the steps since the last window, and notes when the device had done them."""
        plan, epoch, own_seconds = self._plan, self._epoch, self._steps_watch.own_seconds
        before, after = epoch.steps_in_windows, epoch_steps or epoch.steps_so_far(plan.steps)
        if after > before and epoch.call_ends:
            samples = None
            if plan.samples and plan.steps:  # Each step gets its share of the epoch's samples.
                samples = plan.samples * after // plan.steps - plan.samples * before // plan.steps
            self._windows.add(after - before, epoch.call_ends[-1] - own_seconds, samples)
            self._windows.close()
            epoch.steps_in_windows = after
            epoch.steps_done = self._windows.last_step_ended + own_seconds
        self._plan_window()

    def _plan_window(self) -> None:
        """Chooses the call that ends the next window. The epoch's last call ends one too."""
        planned, per_call = self._plan.steps or 0, self._training.steps_per_call
        done = self._epoch.steps_in_windows
        due = done + self._windows.steps_due
        self._call_due = math.ceil((min(due, planned) if planned > done else due) / per_call)
        if per_call > 1 and not planned:
            self._call_due = 0  # The last call may run fewer steps, and it could be any call.

    def _end_steps(self) -> None:
        """Counts the epoch's steps once, since a callback may train the model further."""
        epoch = self._epoch
        if not epoch.are_steps_counted:
            epoch.are_steps_counted = True
            epoch.steps = attempt(epoch.count_steps, self._plan.steps)
            self._close_window(epoch.steps)

    def _so_far(self) -> Dict[str, Any]:
        """Returns the event fields that name this training, and for a fit its seconds so far."""
        seconds = max(0.0, self._watch.now() - self._started)
        return dict(self._names, seconds=seconds if self._is_fit else None)

    def _report_epoch(self, ended: float) -> Dict[str, Any]:
        fields = self._epoch.fields(ended)
        if not self._is_fit:
            fields["planned_epochs"] = self._training.plan().epochs
        elif self._previous_end is not None:
            fields["gap_seconds"] = max(0.0, self._epoch.begun - self._previous_end)
        self._previous_end = self._clock.now()
        channel.send("epoch", at=ended, **fields, **self._ranked_names)
        return fields
