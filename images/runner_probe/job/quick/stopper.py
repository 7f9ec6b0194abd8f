"""Follows one `fit` call, and ends the job inside it.

Short epochs run whole. A long one is *abridged*: Keras is told to leave its steps, so that it goes
on to validation, or to the start of another epoch. The script's `on_epoch_end` callbacks never see
such an epoch. From then on the job is not the user's any more, so every path ends in `_stop`.
"""

import sys
import traceback
from time import monotonic
from typing import Any, Callable, Dict, List, Optional

from runner_probe.job import channel, evidence, models
from runner_probe.job.counters import Counters
from runner_probe.job.epoch import Epoch
from runner_probe.job.faults import attempt
from runner_probe.job.quick import pace, stalls
from runner_probe.job.quick.plan import Plan
from runner_probe.job.quick.stretch import Stretch
from runner_probe.job.quick.whole import ASKED_WARMUP, WholeEpochs, go_on

_LONG_EPOCH_WINDOWS = 1.25
_VALIDATION_WINDOWS = 0.25
_ALIKE_STEPS = 1.25
_NEGLIGIBLE_START = 0.1
_ENOUGH_FOR_STALLS = 16
"""Whole epochs."""


class Stopper:
    def __init__(
        self,
        model: Any,
        plan: Plan,
        counters: Counters,
        epoch: Epoch,
        steps: Optional[int],
        so_far: Callable[[], Dict[str, Any]],
    ) -> None:
        """`so_far` gives the fit's name and seconds."""
        self._model, self._plan, self._counters, self._so_far = model, plan, counters, so_far
        self._epoch, self._steps = epoch, steps
        self._stalls_before_step = models.backend(model) == "tensorflow"
        self._restarted = False
        self._whole = WholeEpochs()
        self._declined = False
        self._validations_seen = 0
        self._validation_steps: Optional[int] = None
        self._training: Optional[Stretch] = None
        self._validation: Optional[Stretch] = None
        self._stretches: List[Dict[str, Any]] = []
        self._steady_epochs = 0
        self._last_busy_seconds = 0.0
        self._abridging = self._last = False
        if plan.runs_out and plan.epochs > 1:
            self.decline("its data runs out before its last epoch")
        elif plan.why_whole or not steps:
            why = plan.why_whole or "the number of its steps is not known"
            go_on(f"an epoch must run whole, since {why}", for_now=True)

    def begin_epoch(self, index: int) -> None:
        now = monotonic()
        if not self._abridging:
            # The projection starts here.
            self._index, self._begun, self._fit = index, now, self._so_far()
        first = not self._whole.laps and not self._abridging
        if self._abridging or (self._may_abridge() and (first or self._was_long())):
            self._training = Stretch(now, self._counters.steps_per_call, first)

    def end_step(self) -> None:
        stretch = self._training
        if stretch is None:
            return
        if not stretch.steps and not stretch.first and self._stalls_before_step:
            stretch.skip(self._epoch.wait_before_steps)  # The host adds a stall of the usual size.
        if stretch.end_step():
            self._judge(stretch)

    def begin_validation(self) -> None:
        if self._abridging:
            self._leave_steps_if_over()
            first = not self._validations_seen
            self._validation = Stretch(monotonic(), self._counters.steps_per_call, first)

    def end_validation_step(self) -> None:
        stretch = self._validation
        if stretch is None or not stretch.end_step():
            return
        steps = self._validation_steps or attempt(self._plan.validation_steps)
        if steps is None:
            if stretch.is_overdue:
                self._stop(None)
        elif (
            stretch.is_overdue
            or pace.settled_steps(stretch.laps, 0, _VALIDATION_WINDOWS) is not None
        ):
            self._stop(stretch.fields(steps))

    def end_validation(self) -> None:
        if self._validation is not None:
            self._validation.end_lap()
            steps = self._validation.steps
            self._stop(self._validation.fields(steps) if steps else None)

    def skips_callbacks(self) -> bool:
        """Asked at the end of an epoch, before them."""
        if not self._abridging:
            return False
        self._leave_steps_if_over()
        if self._last:
            self._stop(None)
        self._model.stop_training, self._restarted = False, True
        return True

    def end_epoch(self, epoch: Dict[str, Any]) -> None:
        """Of a whole epoch, with the fields of its event."""
        self._training = None
        steps = epoch["steps"]
        if steps is not None and self._steps is not None and not _alike(steps, self._steps):
            self.decline("its epochs do not have the steps that were planned")
        self._steps = self._steps if steps is None else steps
        seconds = epoch["seconds"] - epoch.get("validation_seconds", 0)
        self._whole.add(seconds, epoch.get("wait_seconds") or 0.0)
        self._last_busy_seconds = epoch.get("step_seconds") or 0.0
        if "validation_seconds" in epoch:
            self._validations_seen += 1
            self._validation_steps = epoch.get("validation_steps")
        self._index, self._begun, self._fit = self._index + 1, monotonic(), self._so_far()
        if self._declined or self._awaits_cache() or self._model.stop_training:
            return
        self._steady_epochs = self._whole.steady(self._left, self._plan.unlike_epochs) or 0
        if self._steady_epochs:
            if not self._needs_validation():
                self._stop(None)
            self._abridging = True

    def end_fit(self) -> None:
        """An abridged fit that returned or raised must not hand its model to the script."""
        if self._abridging:
            if sys.exc_info()[0]:
                traceback.print_exc()
            if self._restarted and not self._last:
                self._stop(None)  # A callback needed the end of the epoch that it never saw.
            cause = "`fit` ended after --quick had cut an epoch short"
            channel.send_last("refusal", cause=cause, remedy="Run it without --quick.")

    @property
    def _left(self) -> int:
        return self._plan.epochs - self._index

    def decline(self, reason: str) -> None:
        if not self._declined:
            self._declined = True
            go_on(reason)

    def _awaits_cache(self) -> bool:
        waits = self._plan.caches_validation and not self._validations_seen
        return waits and self._plan.validations_from(self._index) > 1

    def _needs_validation(self) -> bool:
        """The first one traces, so it does not count."""
        return self._validations_seen < 2 and self._plan.validations_from(self._index) > 0

    def _may_abridge(self) -> bool:
        whole = max(self._plan.unlike_epochs, ASKED_WARMUP)
        ready = len(self._whole.laps) >= whole and not self._awaits_cache()
        return ready and bool(self._steps) and not self._declined

    def _was_long(self) -> bool:
        return self._last_busy_seconds >= _LONG_EPOCH_WINDOWS * pace.WINDOW_SECONDS

    def _judge(self, stretch: Stretch) -> None:
        if self._steady_epochs:  # This epoch was begun only to reach validation.
            self._abridge(last=True)
            return
        steps = self._steps or 0
        restarts = self._plan.can_restart and not self._counters.legacy and self._left > 1
        restarts = restarts and stretch.first
        left = self._left * steps - stretch.steps
        lead = pace.settled_steps(stretch.laps, left, 0.5 if restarts or self._abridging else 1)
        if self._abridging:
            ready = lead is not None or stretch.is_overdue or stretch.steps >= steps
        else:
            ready = lead is not None and self._is_long(stretch, lead, restarts)
        if ready:
            self._stretches.append(stretch.fields(steps))
            self._abridge(last=not restarts)

    def _is_long(self, stretch: Stretch, lead: int, restarts: bool) -> bool:
        """Whether cutting this epoch short saves enough for what it hides."""
        step_seconds = pace.pace_of(stretch.laps[lead:])
        epoch_seconds = (self._steps or 0) * step_seconds
        least = _LONG_EPOCH_WINDOWS * pace.WINDOW_SECONDS
        if stretch.first and self._plan.has_own_callbacks:
            least = pace.longest_seconds()
        if stretch.first and not restarts and self._left > 1:
            # Only a second epoch can show whether a slow start comes again.
            least = max(least, stretch.laps[0][0] / _NEGLIGIBLE_START)
        seconds_left = self._left * epoch_seconds - stretch.steps * step_seconds
        return epoch_seconds >= least and pace.is_worth_stopping(seconds_left - pace.WINDOW_SECONDS)

    def _leave_steps_if_over(self) -> None:
        """The steps of an abridged epoch ended by themselves, between two laps."""
        stretch, self._training = self._training, None
        if stretch is not None:
            self._last = True
            if len(stretch.laps) > 1 and not self._steady_epochs:
                self._stretches.append(stretch.fields(self._steps or 0))

    def _abridge(self, last: bool) -> None:
        self._abridging, self._last, self._training = True, last, None
        if last and not self._needs_validation():
            self._stop(None)
        self._model.stop_training = True
        # Whatever `validation_freq` says. Keras's own __setattr__ would try to track it.
        vars(self._model)["_should_eval"] = lambda *_: self._last or self._training is not None

    def _stop(self, validation: Optional[Dict[str, Any]]) -> None:
        """Never returns."""
        now, caveats = monotonic(), list(self._plan.caveats)
        if self._plan.has_callbacks and not self._whole.laps:
            caveats.append("callbacks")
        channel.send_last(
            "stop",
            at=now,
            model=attempt(evidence.of_model, self._model),
            abridged_seconds=now - self._begun,
            epochs_left=self._left,
            steady_epochs=self._steady_epochs,
            stretches=self._stretches,
            validation=validation,
            validations_left=self._plan.validations_from(self._index),
            input_seconds=attempt(self._plan.time_input_hooks) if self._stretches else None,
            stalls=attempt(self._try_stalls, validation is not None),
            caveats=caveats,
            **self._fit,
        )

    def _try_stalls(self, validation_abridged: bool) -> Optional[Dict[str, int]]:
        stalling = self._plan.stalling
        if self._steady_epochs and validation_abridged:
            stalling["training"] = False  # The whole epochs showed those.
        elif self._steady_epochs >= (_ENOUGH_FOR_STALLS if self._plan.waits_are_stalls else 1):
            return None
        drops = stalls.try_drops() if any(stalling.values()) and not self._counters.legacy else None
        return drops and dict(drops, arrays=self._plan.has_arrays, **stalling)


def _alike(one: int, other: int) -> bool:
    """Buckets make a few steps more or less in each epoch."""
    return min(one, other) > 0 and max(one, other) <= _ALIKE_STEPS * min(one, other) + 1
