"""Turns what a hook sees of an unedited loop into steps, and finds the fit and epoch of each."""

from typing import Any, Dict, List, Optional, Tuple

from runner_probe.job import channel
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.inferred.epochs import Epochs
from runner_probe.job.inferred.fit import Fit
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Passes
from runner_probe.job.inferred.routine import Routine, Shape
from runner_probe.job.inferred.sources import Trainer, Updater
from runner_probe.job.quick.stopper import quick_options
from runner_probe.job.recorder import current
from runner_probe.job.windows import Stopwatch, total

HOST_CODE = "host code"
"""The kind of input of a loop without a loader: whatever the script does between two steps."""
# Both are judgements. One or two gradients are a check, and no step accumulates thousands: the
# limit keeps the probe's memory bounded in a script that never calls an optimizer.
_MIN_GRADIENTS_OF_A_TRAINING, _MAX_GRADIENTS_OF_A_STEP = 3, 10_000


class StepRecorder:
    """Follows the steps of one thread.

    A hook must call `end_update`. All else adds detail: `begin_work` and `end_work` around each
    forward and backward pass, the methods for validation, and those of `passes` for loaders.
    """

    def __init__(self, clock: Clock) -> None:
        self.watch, self.passes = Stopwatch(clock), Passes(self)
        self.fit: Optional[Fit] = None
        self.trainer: Optional[Trainer] = None
        self.steps = 0
        """The number of steps in all fits so far."""
        self.is_working = self.is_validating = self.has_compiled_gradient = False
        self.routine: Optional[Routine] = None
        """A hook may report to this. `end_routine` must come before any other call."""
        self._epochs: Any = None
        self._mark = clock.now
        self._gradients, self._has_given_up = 0, False
        self._updates = self._usual_updates = 1
        self._last_evaluation_step, self._evaluates_each_step = -2, False
        self._validation_begun = self._work_begun = self._work_ended = 0.0
        self.idle_since: Any = None
        # After an interruption: when the next step began, and the seconds that it had before.
        self._is_interrupted, self._is_begin_exact, self._carried = True, False, 0.0
        self._begun: Optional[float] = None
        self._start_step()

    def _start_step(self) -> None:
        self._samples: Optional[int] = 0
        self._waits: List[Tuple[Any, Any]] = []
        self._losses: List[Any] = []
        self._used_waits = self._batches = 0
        self.has_worked = self._has_batch = self._has_gradients = False

    def interrupt(self) -> None:
        """Notes that something begins that is no part of a step, such as a validation."""
        if self.fit:
            self.fit.close_window(later_work_queued=self.has_worked)
        if self.has_worked:  # Gradients are accumulated across the interruption.
            begun = self._begun if self._is_interrupted or not self.fit else self.fit.windows.begun
            self._carried += 0.0 if begun is None else max(0.0, self._work_ended - begun)
        self._is_interrupted, self.is_working = True, False
        self._begun = self.idle_since = None
        del self._waits[self._used_waits :]
        self.passes.drop_other_batches()

    def begin_saving(self) -> None:
        self.interrupt()
        if self.fit and self.fit.stopper:
            self.fit.stopper.note_saving()

    def begin_input(self) -> Any:
        """Notes that the script waits for input. Returns a mark to give to `end_input`."""
        if self.has_worked and not self._has_batch and not self._has_gradients:
            # That forward pass trained nothing. It drew some pictures, or checked a shape.
            self.is_working, self.has_worked, self._samples, self._batches = False, False, 0, 0
        if self._is_interrupted and self._begun is None:
            self._begun, self._is_begin_exact = self.watch.now(), True
        return self._mark()

    def end_input(self, mark: Any) -> None:
        if len(self._waits) < _MAX_GRADIENTS_OF_A_STEP:
            self._waits.append((mark, self._mark()))

    def look_for_new_epoch(self) -> None:
        """Ends the last epoch's window before a step is queued behind it."""
        is_between_steps = self.fit and not self._is_interrupted and not self.has_worked
        if is_between_steps and not self._epochs.is_current(self._epochs.read()):
            self.interrupt()

    def begin_work(
        self, samples: Optional[int] = None, is_start: bool = True, at: Optional[float] = None
    ) -> None:
        """Notes that a step works on a batch, from now or from the time `at` on the stopwatch.

        `is_start` is False if its start was not seen.
        """
        self.is_working, self.is_validating = True, False
        if not self.has_worked:
            self._work_begun = at or self.watch.now()
        if is_start and self._is_interrupted and self._begun is None:
            self._begun, self._is_begin_exact = at or self.watch.now(), False
        if self.passes.unused:
            self._batches += sum(reading.unused for reading in self.passes.unused)
            samples, self._has_batch = self.passes.use_for_step(), True
        elif self._has_batch or self.is_within_turn():
            samples = 0  # It is the same batch again, as in a GAN.
        elif self.passes.training and self.passes.training.spare_steps > 0:
            self.passes.training.spare_steps -= 1
            samples, self._has_batch = 0, True
            self._waits.append((0.0, 0.0))
        elif is_start:
            self._batches += 1
            self.end_idling(at and at + self.watch.own_seconds)
        self._samples = total([self._samples, samples])
        self.has_worked, self._used_waits = True, len(self._waits)

    def forget_work(self) -> None:
        """Notes that the gradients since the last step were no part of a step."""
        if self.has_worked:
            self._start_step()
            self.is_working, self.idle_since, self._carried = False, None, 0.0
            self._begun = self._begun if self.passes.unused else None

    def repeat_work(self) -> None:
        """Notes another forward pass before the backward pass, which may be on other samples."""
        if not self._has_batch or any(reading.unused > 1 for reading in self.passes.unused):
            self._samples = None

    def end_work(self, loss: Any = None) -> None:
        """Notes the end of a backward pass. The losses of one step are added up."""
        if not self.is_working:
            self.begin_work(is_start=False)
        if loss is not None:
            self._losses.append(loss)
        self._gradients, self._has_gradients = self._gradients + 1, True
        if len(self._losses) > _MAX_GRADIENTS_OF_A_STEP:
            self._losses, self._waits = [], []
        self.is_working, self._work_ended = False, self.watch.now()
        self.idle_since = None if self._has_batch else self._mark()

    def end_update(self, updater: Updater) -> None:
        """Notes an update of weights. One turn of several updaters is one step."""
        if not self.has_worked:
            self.begin_work(is_start=False)
        if self.fit is not None and updater.fit is self.fit:
            shares_step = updater.last_step != self.steps and not self._is_interrupted
        else:
            shares_step = self._meet(updater)
        if shares_step:
            self._updates += 1
        else:
            self._place_step(updater)
        fit: Any = self.fit
        updater.fit, updater.last_step, windows = fit, self.steps, fit.windows
        if shares_step and fit.steps == 1:  # Its window was closed before this update was known.
            windows.resume(self.watch.now(), exact=not updater.queues_steps)
        samples = 0 if shares_step and not self._has_batch else self._samples
        losses = [self._losses] if self._losses else []
        steps = 0 if shares_step else updater.steps_per_call
        windows.add(steps, self.watch.now(), samples, losses, self._waits)
        is_due = windows.steps >= windows.steps_due or fit.epoch_steps == fit.expected_epoch_steps
        if is_due and self._updates >= self._usual_updates:
            fit.close_window()
        reading = self.passes.last if self._has_batch else None
        shape = Shape(self._batches, len(self._losses), reading, samples is not None)
        self._start_step()
        self.is_working, self.idle_since = False, None if shape.reading else self._mark()
        if fit.stopper and self._updates >= self._usual_updates and fit.stopper.end_step():
            return
        if updater.has_routine and not shares_step:
            self._begin_routine(updater, shape)

    def end_routine(self) -> None:
        """Takes over the routine's steps, and what it has of a step that has not ended."""
        routine: Any = self.routine
        fit: Any = self.fit
        self.routine, steps, shape = None, routine.steps, routine.shape
        batches, losses = steps * shape.batches, steps * shape.losses
        if steps:
            each = zip(*[iter(routine.losses[:losses])] * shape.losses)
            ended = routine.last_step_ended - self.watch.own_seconds
            samples = total(routine.samples[:batches] or [None]) if shape.has_samples else None
            fit.windows.add(steps, ended, samples, list(map(list, each)), routine.waits[:batches])
            self._count(steps)
            routine.updater.last_step = self.steps
        self._waits, self.idle_since = routine.waits[batches:], routine.idle_since
        if shape.reading:
            shape.reading.batches += batches
            for samples in routine.samples[batches:]:
                self.passes.add_batch(shape.reading, samples)
        elif routine.samples[batches:]:
            self.idle_since = None
            self.begin_work(total(routine.samples[batches:]))
            self._batches = len(routine.samples) - batches
        for loss in routine.losses[losses:]:
            self.end_work(loss)
        if not shape.reading and len(routine.samples) == len(routine.losses) > losses:
            self.idle_since = routine.idle_since  # The wait began at the last gradient, not now.

    def expect_last_step(self) -> None:
        """Ends the window now, and again after one more step, if a loader had read ahead."""
        fit = self.fit
        # A last step is often a short one, so it gets no window of its own where that is known.
        if fit and not self.has_worked and fit.epoch_steps + 1 != fit.expected_epoch_steps:
            fit.close_window()
            fit.windows.steps_due = 1

    def may_be_validation(self, is_in_evaluation_mode: bool = False) -> bool:
        """Judges a use of the model that trains nothing. One in every step is part of the step."""
        if self.steps != self._last_evaluation_step:
            self._evaluates_each_step = self.steps == self._last_evaluation_step + 1
            self._last_evaluation_step = self.steps
        if self.trainer or self.is_working:
            return False
        if self.fit is None or self.passes.holds_training_batch():
            return is_in_evaluation_mode and not self._evaluates_each_step
        if self._evaluates_each_step and not self.is_validating:
            self.end_idling()
            return False
        return True

    def begin_validation(self, begun: Optional[float] = None) -> None:
        """Notes that a validation begins, or goes on. `end_validation` may come many times."""
        if not self.is_validating:
            begun = begun or self._begun
            self.interrupt()
            self.is_validating, self._validation_begun = True, begun or self.watch.now()
            if self.fit and self.fit.stopper:
                self.fit.stopper.begin_validation()

    def end_validation(self, metrics: Optional[Dict[str, float]] = None) -> None:
        # A test after the loop is no part of the training.
        if self.fit and self.is_in_loop():
            self.fit.add_validation(self._validation_begun, self.watch.now())
            self.fit.metrics.update(metrics or {})
        self.interrupt()

    def is_in_loop(self) -> bool:
        """False once the script is known to have left the loop of the current fit."""
        return self.fit is None or bool(self._epochs.is_in_loop())

    def has_restarted_epochs(self) -> bool:
        """True if the fit's loop over epochs has begun anew since the last step."""
        return self.fit is not None and bool(self._epochs.has_restarted())

    def end_fit(self, later_work_queued: bool = False) -> None:
        if self.routine:
            self.end_routine()
        fit, self.fit = self.fit, None
        if fit is not None:
            fit.close_window(later_work_queued)
            fit.end(self._epochs.is_whole(fit, is_last=True))
            self._mark, self._epochs = self.watch.clock.now, None

    def end_process(self) -> None:
        self.end_fit()
        if not self.steps and self._gradients >= _MIN_GRADIENTS_OF_A_TRAINING:
            self.give_up("it computes gradients, but the probe saw no optimizer apply them")
        elif not self.steps and self.has_compiled_gradient:
            self.give_up("it compiles a gradient, but the probe saw no call that updates weights")

    def give_up(self, reason: str) -> None:
        """Says that the job trains in a way whose steps cannot be seen."""
        fit, self.fit = self.fit, None
        if fit:
            fit.disown(reason)
        elif not self._has_given_up:
            channel.send("untimed", reason=reason)
        self._has_given_up = True

    def begin_idling(self) -> None:
        """Notes that the last step's own code has run until now."""
        holder: Any = self.routine or self
        if holder.idle_since is not None:
            holder.idle_since = self._mark()

    def end_idling(self, at: Optional[float] = None) -> None:
        """Without a loader, the wait for input lasts from a step's end to the model's next call."""
        if self.idle_since is not None:
            self._waits.append((self.idle_since, at or self._mark()))
            self.idle_since = None

    def is_within_turn(self) -> bool:
        """True if a step of several updaters has begun, and its last update is still to come."""
        return self._usual_updates > 1 and (self.has_worked or self._updates < self._usual_updates)

    def _meet(self, updater: Updater) -> bool:
        """Adds a new updater to the fit, or ends the fit. Returns True if it shares a step."""
        fit = self.fit
        if fit is None:
            return False
        was_ready = updater.made_before_step < self.steps
        if self.trainer:
            belongs, shares_step = True, was_ready
        else:
            known, nest = self._epochs.nest, Nest()
            mine, theirs = nest.loops[-1:], known.loops[-1:]
            is_beside = set(mine) <= set(known.loops) or set(theirs) <= set(nest.loops)
            # A later updater that the same lines call is that of the next fold or model.
            is_other_call = fit.steps == 1 or nest.calls != known.calls
            shares_step = was_ready and is_beside and is_other_call and bool(mine) == bool(theirs)
            same_epoch = was_ready and known.epoch_loop and self._epochs.is_current(known.epoch())
            same_weights = any(key in fit.model.trained for key in updater.weights())
            belongs = shares_step or same_epoch or same_weights
        if belongs:
            fit.model.add(updater)
        else:
            self.end_fit(later_work_queued=True)
        return shares_step and not self._is_interrupted

    def _place_step(self, updater: Updater) -> None:
        """Counts a new step, in the fit and the epoch that it belongs to."""
        epoch = self._epochs.read() if self.fit else None
        if epoch is None:
            self.end_fit(later_work_queued=True)
            self._begin_fit(updater)
        fit: Any = self.fit
        if epoch is not None and not self._epochs.is_current(epoch):
            fit.close_window(later_work_queued=True)
            fit.end_epoch(self._epochs.is_whole(fit, is_last=False))
            self._epochs.current = epoch
            if not self._is_interrupted:
                self._is_interrupted, self._waits = True, []
        if self._is_interrupted:
            self._resume(fit)
        self._epochs.note_step(self._has_batch)
        if fit.steps:
            fewest = self._usual_updates if fit.steps > 1 else self._updates
            self._usual_updates, self._updates = min(fewest, self._updates), 1
        self._count(1)
        self.steps += updater.steps_per_call - 1
        fit.epoch_steps += updater.steps_per_call - 1

    def _count(self, steps: int) -> None:
        fit: Any = self.fit
        self.steps += steps
        fit.steps += steps
        fit.epoch_steps += steps

    def _begin_routine(self, updater: Updater, shape: Shape) -> None:
        """Lets the hook count the next steps itself, up to the last of the window or the epoch."""
        fit: Any = self.fit
        nest, reading = self._epochs.nest, shape.reading
        steps = fit.windows.steps_due - fit.windows.steps
        if fit.epoch_steps <= (fit.expected_epoch_steps or 0):
            steps = min(steps, fit.expected_epoch_steps - fit.epoch_steps)
        if reading and reading.length and shape.batches:
            steps = min(steps, (reading.length - reading.batches) // shape.batches)
        # Something must show the end of an epoch: the loop, a new pass, or the plan.
        is_followed = bool(nest.loops if nest else reading or fit.plan.steps)
        is_simple = self._usual_updates == 1 and self._last_evaluation_step < self.steps - 1
        is_countable = reading or shape.batches in (0, shape.losses)
        if steps > 2 and is_followed and is_simple and is_countable:
            now = self.watch.clock.now
            self.routine = Routine(updater, shape, steps - 1, nest, self._epochs.current, now)

    def _resume(self, fit: Fit) -> None:
        """Starts a window at the start of the step that has just returned."""
        if self._begun is None:  # That was not seen, so the step counts as a usual one.
            usual = self.watch.now() - (fit.windows.pace or float("inf"))
            fit.windows.resume(max(fit.last_work_ended(), usual), exact=False)
        else:
            fit.windows.resume(self._begun - self._carried, self._is_begin_exact)
        self._is_interrupted, self._begun, self._carried = False, None, 0.0

    def _begin_fit(self, updater: Updater) -> None:
        if self._begun is None:
            self._is_interrupted, self._is_begin_exact = True, False
            self._begun, self._waits = self._work_begun, []
        if updater.queues_steps:  # Or the device would work while the stopwatch stands still.
            (updater.wait or self.watch.clock.after_queued_work)()
        self.passes.begin_fit()
        reading = self.passes.training if self._has_batch else None
        with self.watch.own_work():
            kind = reading.kind if reading else HOST_CODE
            self.fit = Fit(updater, self.trainer, self.watch, self._begun - self._carried, kind)
            self.fit.model.input = reading.settings if reading else None
            self._epochs = Epochs(self.trainer, self.passes, updater.steps_per_call > 1)
            self._mark = updater.mark or self.watch.clock.now
            self._updates = self._usual_updates = 1
            quick = quick_options()
            # A loop that the script marks has a stopper of its own.
            if quick and current.training is None and not self._has_given_up:
                from runner_probe.job.quick.step_stopper import StepStopper

                parts = self.trainer, self._epochs.nest, self.passes, self.watch
                self.fit.stopper = attempt(StepStopper, self.fit, *parts, quick)
