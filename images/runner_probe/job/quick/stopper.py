"""Follows one training, and ends the job inside it once its pace is known.

Short epochs run whole. A long one is abridged: the loop is told to leave its steps, so that it goes
on to validation, or to the start of another epoch. The script's callbacks never see such an epoch.
From then on the model is not the one that the script expects, so every path ends the job.
"""

import sys
import traceback
from enum import Enum
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Set

from runner_probe import variables
from runner_probe.job import channel
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick import caches, pace
from runner_probe.job.quick.laps import StepTimer, WholeEpochs
from runner_probe.job.startup import options
from runner_probe.job.training import StopPlan, Training

# An epoch is abridged if it is this many windows long, 1.2 s. Three shorter ones take under 4 s.
_LONG_EPOCH_WINDOWS = 0.6
# Under 10 s, a checkpoint is a large part of an epoch, and one whole epoch is soon timed.
_COSTLY_END_WINDOWS = 5
# It takes six whole epochs or more to see how often TensorFlow stalls. That is soon only under 2 s.
_STALLING_EPOCH_WINDOWS = 1
# Validation is timed for 0.5 s or more. That is enough, as it is usually a small part of the job.
_VALIDATION_WINDOWS = 0.25
# A first step that takes under this share of an epoch matters little, even if it comes again.
_NEGLIGIBLE_START = 0.1
# Under this share, it hardly widens the interval, so slow steps are not timed in a second epoch.
_TINY_START = 0.03
# Bucketing by length gives each epoch a few steps more or less. The host allows folds the same.
ALIKE_STEPS = 1.25
# A judgement: rounding `total_steps` to whole epochs may cost as much as the pace's own error.
_MAX_ROUNDING = 0.02
_reported: Set[str] = set()


class QuickOptions(NamedTuple):
    window: float
    """The least time over which a pace is measured, in seconds."""
    warmup: int = 0
    """How many epochs the job file wants to run whole before any pace is measured."""
    total_steps: Optional[int] = None


def quick_options() -> Optional[QuickOptions]:
    """Returns None unless this run was started with `--quick`."""
    window = float(options.get(variables.QUICK, 0))
    warmup, steps = (int(options.get(x, 0)) for x in (variables.WARMUP, variables.TOTAL_STEPS))
    return QuickOptions(window, warmup, steps or None) if window else None


def report_not_stopping(reason: str, for_now: bool = False) -> None:
    """Tells the user why the job is not stopped, while there is still time to interrupt it."""
    if reason not in _reported:
        _reported.add(reason)
        channel.send("unstopped", reason=reason, for_now=for_now)


class _Stage(Enum):
    WHOLE = "Every epoch so far has run whole."
    ABRIDGING = "This epoch or the next is cut short, and the job may need one more."
    RESTARTED = "An epoch was cut short, and another has been started to time its first steps."
    LAST = "The job ends in this epoch, once its validation is timed."


class Stopper:
    def __init__(
        self,
        training: Training,
        plan: StopPlan,
        planned_steps: Optional[int],
        quick: QuickOptions,
        clock: Clock,
        so_far: Callable[[], Dict[str, Any]],
    ) -> None:
        """`so_far` returns the fields of the `stop` event that name the training and time it."""
        self._training, self._plan, self._epoch_steps = training, plan, planned_steps
        self._window, self._clock, self._so_far = quick.window, clock, so_far
        self._warmup_epochs = max(plan.warmup_epochs, quick.warmup)
        self._whole = WholeEpochs(clock, quick.window, self._warmup_epochs, bool(plan.may_stall))
        self._stage, self._declined = _Stage.WHOLE, False
        self._steady_epochs = self._validations_seen = 0
        self._last_step_seconds = 0.0
        self._validation_steps: Optional[int] = None
        self._step_timer: Optional[StepTimer] = None
        self._validation_timer: Optional[StepTimer] = None
        self._stretches: List[Dict[str, Any]] = []
        self._given_steps = quick.total_steps
        self._unseen: List[Dict[str, Any]] = []
        if plan.why_not_projected and not (plan.lacks_only_length and self._given_steps):
            self._decline(plan.why_not_projected)
        elif plan.can_abridge and (plan.why_epoch_runs_whole or not planned_steps):
            why = plan.why_epoch_runs_whole or "the number of its steps is not known"
            report_not_stopping(f"an epoch must run whole, since {why}", for_now=True)

    def begin_epoch(self, index: int) -> None:
        if self._stage is not _Stage.WHOLE:
            self._step_timer = self._new_timer(is_first=False)
            return
        if self._given_steps and self._epoch_steps:
            self._take_given_length(self._epoch_steps, index)
        self._project_from(index)
        is_first = not self._whole.laps
        was_long = self._last_step_seconds >= _LONG_EPOCH_WINDOWS * self._window
        if self._may_abridge() and (is_first or was_long):
            self._step_timer = self._new_timer(is_first)

    def end_step(self, returned: float, waited: bool, wait_before_steps: float) -> None:
        """Takes the arguments of `StepTimer.end_step`, and the wait at the epoch's start."""
        timer = self._step_timer
        if timer is None:
            return
        if not timer.steps and not timer.is_first and self._plan.stalls_before_steps:
            timer.leave_out(wait_before_steps)  # A whole epoch's stall has another length.
        if timer.end_step(returned, waited):
            self._abridge_if_ready(timer)

    def begin_validation(self) -> None:
        if self._stage is not _Stage.WHOLE:
            self._keep_unfinished_laps()
            self._validation_timer = self._new_timer(is_first=not self._validations_seen)

    def end_validation_step(self) -> None:
        timer = self._validation_timer
        if timer is None or not timer.end_step(self._clock.now()):
            return
        steps = self._validation_steps or attempt(self._plan.validation_steps)
        left = (steps or 0) * self._plan.validations_from(self._next_epoch)
        warmup = pace.settled_steps(timer.laps, left, self._window, _VALIDATION_WINDOWS)
        if timer.is_overdue or (steps and warmup is not None):
            self._stop(timer.stretch(steps) if steps else None)

    def end_validation(self) -> None:
        timer = self._validation_timer
        if timer is not None:
            timer.end_lap()
            self._stop(timer.stretch(timer.steps) if timer.steps else None)

    def end_abridged_epoch(self) -> bool:
        """Returns False if the epoch ran whole. Otherwise ends the job, or starts another epoch."""
        if self._stage is _Stage.WHOLE:
            return False
        self._keep_unfinished_laps()
        if self._stage is _Stage.LAST:
            self._stop()
        self._stage = _Stage.RESTARTED
        self._plan.resume_steps()
        return True

    def end_epoch(self, epoch: Optional[Dict[str, Any]]) -> None:
        """Takes the event of a whole epoch, and ends the job if the pace is now known."""
        if epoch is None:
            self._decline("the probe could not time one of its epochs")
            return
        self._step_timer = None
        steps = epoch["steps"]
        if steps is not None and self._plan.can_abridge:
            if self._epoch_steps is not None and not steps_are_alike(steps, self._epoch_steps):
                self._decline("its epochs do not have the steps that were planned")
            self._epoch_steps = steps
        if self._given_steps:
            self._take_given_length(steps, self._next_epoch)
        seconds = epoch["seconds"] - epoch.get("validation_seconds", 0)
        self._whole.add(seconds, epoch.get("wait_seconds") or 0.0)
        self._last_step_seconds = epoch.get("step_seconds") or 0.0
        if "validation_seconds" in epoch:
            self._validations_seen += 1
            self._validation_steps = epoch.get("validation_steps")
        self._project_from(self._next_epoch + 1)
        if self._declined or self._awaits_validation_cache() or self._plan.is_ending():
            return
        self._steady_epochs = self._whole.steady_count(self._epochs_left) or 0
        if self._steady_epochs:
            if not self._needs_validation():
                self._stop()
            self._stage = _Stage.ABRIDGING
        elif self._whole.keeps_changing:
            report_not_stopping("its pace keeps changing")

    def end_if_abridged(self) -> None:
        """Ends the job if its training returned or raised after an epoch was cut short."""
        if self._stage is _Stage.WHOLE:
            return
        if sys.exc_info()[0]:
            traceback.print_exc()
        if self._stage is _Stage.RESTARTED:
            self._stop()  # A callback needed the end of the epoch that it never saw.
        cause = "`fit` ended after --quick had cut an epoch short"
        channel.send_last("refusal", cause=cause, remedy="Run it without --quick.")

    def _take_given_length(self, epoch_steps: Optional[int], index: int) -> None:
        """Replaces the planned epochs by those that `total_steps` stands for, once."""
        total, self._given_steps = self._given_steps or 0, None
        if not epoch_steps:
            self._decline("`total_steps` needs the steps of an epoch: log them as `steps`")
            return
        epochs = round(total / epoch_steps)
        if abs(epochs * epoch_steps - total) > _MAX_ROUNDING * total:
            self._decline(f"`total_steps` is no whole number of its epochs of {epoch_steps} steps")
        self._plan.epochs = index + epochs

    def _waits_for_cache(self, timer: StepTimer, warmup: int) -> bool:
        """Looks for a cache before the first epoch is cut short. True if it should run whole."""
        data = attempt(self._plan.cached_data) if timer.is_first else None
        step_seconds = pace.pace_of(timer.laps[warmup:])
        cache = data and attempt(
            caches.find_cache, *data, step_seconds, self._window, self._clock.now
        )
        if not cache:
            return False
        wait = ((self._epoch_steps or 0) - timer.steps) * step_seconds
        can_wait = wait <= caches.PATIENCE_WINDOWS * self._window and self._plan.reads_all_data
        if not can_wait or not cache.is_harmless:
            self._unseen.append(cache.unseen())
            return False
        report_not_stopping("an epoch must run whole, since its dataset caches", for_now=True)
        self._warmup_epochs, self._step_timer = 1, None
        self._whole = WholeEpochs(self._clock, self._window, 1, bool(self._plan.may_stall))
        return True

    def _project_from(self, epoch: int) -> None:
        """Notes that all before this epoch, which counts from 0, is measured and not projected."""
        self._next_epoch, self._epochs_left = epoch, self._plan.epochs - epoch
        self._measured_until, self._measured_fields = self._clock.now(), self._so_far()

    def _new_timer(self, is_first: bool) -> StepTimer:
        per_call, queues = self._training.steps_per_call, self._training.queues_steps
        return StepTimer(self._clock, self._window, per_call, is_first, queues)

    def _decline(self, reason: str) -> None:
        if not self._declined:
            self._declined = True
            report_not_stopping(reason)

    def _awaits_validation_cache(self) -> bool:
        is_empty = self._plan.caches_validation and not self._validations_seen
        return is_empty and self._plan.validations_from(self._next_epoch) > 1

    def _needs_validation(self) -> bool:
        """True if a validation is still to be timed. The first one traces, so it does not count."""
        return self._validations_seen < 2 and self._plan.validations_from(self._next_epoch) > 0

    def _may_abridge(self) -> bool:
        warm = len(self._whole.laps) >= self._warmup_epochs and not self._awaits_validation_cache()
        return self._plan.can_abridge and warm and bool(self._epoch_steps) and not self._declined

    def _abridge_if_ready(self, timer: StepTimer) -> None:
        if self._steady_epochs:  # This epoch was begun only to reach validation.
            self._abridge(_Stage.LAST)
            return
        steps, is_whole = self._epoch_steps or 0, self._stage is _Stage.WHOLE
        restarts = self._plan.can_restart and self._epochs_left > 1 and timer.is_first
        restarts = restarts and not self._can_skip_restart(timer, steps)
        steps_left = max(1, self._epochs_left * steps - timer.steps)
        # Where the starts of two epochs are timed, each gets half a window.
        share = 1 if is_whole and not restarts else 0.5
        warmup = pace.settled_steps(timer.laps, steps_left, self._window, share)
        if is_whole:
            ready = warmup is not None and self._is_worth_abridging(timer, warmup, restarts)
            ready = ready and not self._waits_for_cache(timer, warmup or 0)
        else:
            ready = warmup is not None or timer.is_overdue or timer.steps >= steps
            if not ready and self._stretches:
                earlier = self._stretches[0]["laps"]
                ready = pace.confirms(timer.laps, earlier, steps_left, self._window)
        if ready:
            self._stretches.append(timer.stretch(steps))
            self._abridge(_Stage.ABRIDGING if restarts else _Stage.LAST)

    def _can_skip_restart(self, timer: StepTimer, steps: int) -> bool:
        """True if each step takes a window or more, and the first was hardly slower than that."""
        step_seconds = pace.pace_of(timer.laps[-1:])
        excess = timer.laps[0][0] - timer.laps[0][1] * step_seconds
        return step_seconds >= self._window and excess < _TINY_START * steps * step_seconds

    def _is_worth_abridging(self, timer: StepTimer, warmup: int, restarts: bool) -> bool:
        """True if cutting this epoch short saves enough time for what it hides."""
        step_seconds = pace.pace_of(timer.laps[warmup:])
        epoch_seconds = (self._epoch_steps or 0) * step_seconds
        shortest = _LONG_EPOCH_WINDOWS * self._window
        if self._plan.may_stall:
            shortest = _STALLING_EPOCH_WINDOWS * self._window
        if timer.is_first and self._plan.has_callbacks:
            shortest = _COSTLY_END_WINDOWS * self._window
        if timer.is_first and self._plan.has_own_callbacks:
            shortest = pace.MAX_WINDOWS * self._window
        if timer.is_first and not restarts and self._epochs_left > 1:
            # Only a second epoch can show whether a slow start comes again.
            shortest = max(shortest, timer.laps[0][0] / _NEGLIGIBLE_START)
        seconds_left = self._epochs_left * epoch_seconds - timer.steps * step_seconds
        # Stopping takes up to a window more, and should save at least one.
        return epoch_seconds >= shortest and seconds_left > 2 * self._window

    def _keep_unfinished_laps(self) -> None:
        """Keeps the laps of an abridged epoch whose steps ran out before its pace was known."""
        timer, self._step_timer = self._step_timer, None
        if timer is not None:
            self._stage = _Stage.LAST
            if len(timer.laps) > 1 and not self._steady_epochs:
                self._stretches.append(timer.stretch(self._epoch_steps or 0))

    def _abridge(self, stage: _Stage) -> None:
        self._stage, self._step_timer = stage, None
        if stage is _Stage.LAST and not self._needs_validation():
            self._stop()
        self._plan.leave_steps(lambda: self._stage is _Stage.LAST or self._step_timer is not None)

    def _stop(self, validation: Optional[Dict[str, Any]] = None) -> None:
        """Sends the `stop` event, which ends the job. `validation` holds its laps, if abridged."""
        now, plan = self._clock.now(), self._plan
        unseen = ["callbacks"] if plan.has_callbacks and not self._whole.laps else []
        done = len(self._whole.laps)
        rare = attempt(plan.unseen, done, done - (self._steady_epochs or 1))
        channel.send_last(
            "stop",
            at=now,
            model=attempt(self._training.report_evidence, True),
            abridged_seconds=now - self._measured_until,
            epochs_left=self._epochs_left,
            steady_epochs=self._steady_epochs,
            stretches=self._stretches,
            validation=validation,
            validations_left=plan.validations_from(self._next_epoch),
            input_seconds=attempt(self._time_between_epochs),
            may_stall=plan.may_stall,
            caveats=[*plan.caveats, *unseen],
            unseen=[*self._unseen, *(rare or ())] or None,
            **self._measured_fields,
        )

    def _time_between_epochs(self) -> Optional[float]:
        if not self._stretches or self._plan.between_epochs is None:
            return None
        begun = self._clock.now()
        self._plan.between_epochs()
        return self._clock.now() - begun


def steps_are_alike(one: int, other: int) -> bool:
    return min(one, other) > 0 and max(one, other) <= ALIKE_STEPS * min(one, other) + 1
