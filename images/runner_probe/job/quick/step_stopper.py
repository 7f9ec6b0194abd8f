"""Decides when to end the job inside an inferred fit: once its pace and its pauses are known.

Short epochs run whole. In a longer one the steps are timed, and then what comes at its end: by
waiting for that if it is near, and otherwise in a rehearsal. Of several ranks, rank 0 decides.
"""

import math
from typing import TYPE_CHECKING, List, Optional

from runner_probe.job.faults import attempt
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Passes
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.quick import guard, leaving, length, pace
from runner_probe.job.quick.ending import Ending
from runner_probe.job.quick.laps import WholeEpochs
from runner_probe.job.quick.progress import Planned, Progress
from runner_probe.job.quick.stopper import QuickOptions, report_not_stopping
from runner_probe.job.quick.together import Order, Ranks
from runner_probe.job.windows import Stopwatch

if TYPE_CHECKING:
    from runner_probe.job.inferred.fit import Fit

# The next four are judgements, in windows of --quick. With a window of 2 s they keep a run with
# regular steps within 4 s of its warm-up.
_SHORT_EPOCH = 0.35  # Such epochs give the pace as a whole.
_NEAR = 0.25  # A pause that is this near is waited for.
_VALIDATION = 0.25  # A rehearsal times a validation for this long.
_PATIENCE = 6  # A pause that cannot be rehearsed is waited for this long,
_PATIENCE_SHARE = 0.03  # if that is at most this share of the job.
# As for Keras's steps. A wait for the device disturbs queued steps, so those get longer laps.
_LAPS_IN_WINDOW, _QUEUED_LAPS_IN_WINDOW = 16, 8
_NEGLIGIBLE = 0.01  # A wait of under this share of a lap is not corrected for.
# A loader that reads ahead, as Accelerate's does, feeds this many steps after its pass has ended.
_STEPS_AFTER_CUT = 2


class StepStopper:
    """It is made in the fit's first step. `nest` is None if there is a trainer."""

    def __init__(
        self,
        fit: "Fit",
        trainer: Optional[Trainer],
        nest: Optional[Nest],
        passes: Passes,
        watch: Stopwatch,
        quick: QuickOptions,
    ) -> None:
        self._fit, self._trainer, self._nest = fit, trainer, nest
        self._passes, self._watch, self._window = passes, watch, quick.window
        self._warmup_epochs, self._ranks = quick.warmup, Ranks(fit.names)
        self._whole = WholeEpochs(watch.clock, quick.window, quick.warmup)
        progress = self._progress = Progress(self._read_plan(quick.total_steps), fit.begun)
        if trainer:
            self._read_intervals(trainer)
        progress.validation.compiles = fit.updater.uses_jit
        if nest and nest.epoch_loop:
            progress.has_work_between_epochs = nest.epoch_loop.has_other_work()
        self._ending = Ending(fit, trainer, nest, passes, watch, progress, self._ranks.rank)
        self._order: Optional[Order] = None
        self._has_news, self._settled_at, self._epoch_begun = False, 0.0, fit.begun
        laps = _QUEUED_LAPS_IN_WINDOW if fit.updater.queues_steps else _LAPS_IN_WINDOW
        fit.windows.longest_seconds = self._lap_seconds = quick.window / laps

    def end_window(self) -> None:
        windows, progress = self._fit.windows, self._progress
        if self._ending.rehearsal:
            return
        window = windows.closed[-1]
        holds_wait = windows.last_wait_seconds > _NEGLIGIBLE * window.seconds
        if window.seconds > self._window * window.steps / 2:  # Such steps are too slow to spare.
            holds_wait &= (window.input_wait_seconds or 0) > _NEGLIGIBLE * window.seconds
        progress.add_window(
            window, windows.last_step_ended, self._fit.validation_seconds, holds_wait
        )
        self._ending.measured_at = windows.last_step_ended + self._watch.own_seconds
        self._has_news = True
        # Laps grow longer, so that a long wait for a steady pace stays cheap to judge.
        windows.longest_seconds = self._lap_seconds * (1 + len(progress.laps) // 100)
        if progress.held:
            windows.steps_due = 1
        elif holds_wait and len(progress.laps) > 1:
            windows.steps_due = max(3, windows.steps_due)
        if self._ranks.rank and not self._order:
            self._order = self._ranks.take(progress.steps)

    def note_saving(self) -> None:
        """Notes that the time before the next window holds the saving of a checkpoint."""
        self._progress.has_saved = True
        with self._watch.own_work():
            self._ending.lookout.note_pause(self._progress.saving)

    def begin_validation(self) -> None:
        with self._watch.own_work():
            self._ending.lookout.note_pause(self._progress.validation)

    def note_validation(self, seconds: float) -> None:
        """Takes one part of a validation, which is usually one call of the model."""
        series = self._progress.validation
        if not series.seen and not self._passes.training:
            series.first_calls.append(seconds)

    def end_epoch(self, is_whole: bool) -> None:
        """Is called at the end of the next epoch's first step."""
        if self._ending.rehearsal:
            self._ending.end_job(has_restarted=True)
        self._progress.end_epoch(is_whole)
        if is_whole:
            ended = self._fit.last_work_ended()
            self._whole.add(ended - self._epoch_begun, 0.0)
            self._epoch_begun = ended

    def end_fit(self) -> None:
        if self._ending.rehearsal:
            self._ending.end_job()

    def end_step(self) -> bool:
        """May end the job. Returns True if it must be called after the very next step too."""
        ending, steps = self._ending, self._progress.steps + self._fit.windows.steps
        if ending.rehearsal:
            if ending.steps_rehearsed > _STEPS_AFTER_CUT:
                ending.end_job()
        elif self._order:
            if steps >= self._order.step:
                self._follow(self._order)
        elif self._has_news and not self._ranks.rank:
            self._has_news = False
            with self._watch.own_work():
                if self._trainer and attempt(self._trainer.revise_plan, steps):
                    self._revise_plan(self._trainer)
                is_settled = self._find_pace()
            if is_settled:
                self._stop_or_wait()
        return bool(ending.rehearsal or self._order)

    def _read_plan(self, given: Optional[int]) -> Planned:
        fit, reading = self._fit, self._passes.training
        planned = Planned()
        if self._trainer:
            caveats = attempt(self._trainer.caveats) or ()
            plan = fit.plan
            planned = Planned(plan.total_steps, plan.epochs, plan.steps, "the trainer", caveats)
        elif self._nest:
            found, each = attempt(length.planned_length, self._nest, reading), fit.updater
            if found:
                counts = found.steps, found.steps_per_epoch
                steps, in_epoch = (count and count * each.steps_per_call for count in counts)
                planned = Planned(steps, found.epochs, in_epoch, found.source, found.caveats)
            if not self._nest.epoch_loop:  # Then each pass over the loader is an epoch.
                batches = reading and reading.length and reading.length / max(1, reading.batches)
                planned = planned._replace(epoch_steps=math.ceil(batches) if batches else None)
        if given:
            return planned._replace(steps=given, source="--total-steps", is_given=True)
        return planned

    def _read_intervals(self, trainer: Trainer) -> None:
        self._progress.validation.stated = attempt(trainer.validation_interval)
        self._progress.saving.stated = attempt(trainer.saving_interval)

    def _revise_plan(self, trainer: Trainer) -> None:
        plan = self._fit.plan = attempt(trainer.plan) or self._fit.plan
        self._progress.revise(plan)
        self._read_intervals(trainer)

    def _find_pace(self) -> bool:
        """Sets the steady laps, and returns True, if the pace is known."""
        progress, window = self._progress, self._window
        epochs, total = progress.epochs, progress.total_steps
        if len(epochs) < self._warmup_epochs:
            return False
        if epochs and (epochs[-1][0] < _SHORT_EPOCH * window or not progress.has_later_laps):
            # Without a plan, the rule is told of enough epochs for it not to wait for the end.
            left = progress.epochs_left if total else math.ceil(_PATIENCE * window / epochs[-1][0])
            progress.steady_epochs = self._whole.steady_count(left) or 0
            progress.steady = epochs[len(epochs) - progress.steady_epochs :]
            keeps_changing = self._whole.keeps_changing
        else:
            laps = progress.laps_like_the_rest()
            if progress.steady and not progress.steady_epochs and self._still_holds(laps):
                return True
            left = (total or progress.steps) - progress.steps
            share = progress.share_in_laps
            warmup = pace.settled_steps(laps, left, window, share) if len(laps) > 1 else None
            progress.steady_epochs, progress.steady = 0, [] if warmup is None else laps[warmup:]
            timed = pace.seconds_of(laps[1:])
            keeps_changing = len(laps) > pace.GROUPS and timed > 2 * pace.MAX_WINDOWS * window
        if keeps_changing and not progress.steady:
            report_not_stopping("its pace keeps changing")
        self._settled_at = self._settled_at or (self._watch.now() if progress.steady else 0.0)
        return bool(progress.steady)

    def _still_holds(self, laps: List[pace.Lap]) -> bool:
        """True if the pace that was found before a wait for a pause is still the loop's pace."""
        steady = self._progress.steady
        if steady[-1] not in laps:
            return False
        steady[:] = laps[laps.index(steady[0]) :] if steady[0] in laps else steady
        ratio = pace.pace_of(laps[-pace.GROUPS :]) / pace.pace_of(steady)
        return 1 / pace.CLEARLY_SLOW <= ratio <= pace.CLEARLY_SLOW

    def _stop_or_wait(self) -> None:
        progress, window, step = self._progress, self._window, self._progress.step_seconds
        total = progress.total_steps
        seconds_left = (total - progress.steps) * step if total else math.inf
        if seconds_left <= window:  # A measured end is better than a projected one.
            return
        wait = min(progress.steps_to_unknown_pauses(), default=-1) * step
        is_near = 0 <= wait <= max(_NEAR * window, step) or progress.awaits_length
        if is_near and self._has_time_for(0, math.inf):
            return
        rehearses = wait >= 0 and self._can_rehearse()
        can_wait = wait >= 0 and self._has_time_for(wait, seconds_left)
        if (can_wait and not rehearses) or self._waits_for_cache():
            return
        if rehearses:
            self._begin_rehearsal()
        else:
            self._ending.end_job()

    def _waits_for_cache(self) -> bool:
        reading, windows = self._passes.training, self._fit.windows.closed
        with self._watch.own_work():
            waits = attempt(self._ending.lookout.waits_for_cache, reading, windows, self._window)
        if waits:
            report_not_stopping("an epoch must run whole, since its dataset caches", for_now=True)
            self._warmup_epochs, self._settled_at = 1, 0.0
            self._whole = WholeEpochs(self._watch.clock, self._window, 1)
        return bool(waits)

    def _has_time_for(self, wait: float, seconds_left: float) -> bool:
        waited = self._watch.now() - self._settled_at
        patience = max(_PATIENCE * self._window, 2 * self._progress.step_seconds)
        return waited + wait <= min(patience, _PATIENCE_SHARE * seconds_left)

    def _can_rehearse(self) -> bool:
        progress = self._progress
        if self._trainer:
            return True
        # The validation that is in doubt must be the one that follows an epoch.
        every = progress.validation.every_steps(progress.steps)
        if not guard.IS_POSSIBLE or (progress.validation.seen and every != progress.epoch_steps):
            return False
        return self._ending.is_epoch_one_pass() or leaving.step_loop(self._nest) is not None

    def _begin_rehearsal(self) -> None:
        progress = self._progress
        if self._trainer and (progress.is_known(progress.validation) or not guard.IS_POSSIBLE):
            self._ending.end_job()
        if self._ranks.count == 1:
            self._ending.rehearse(self._window, _VALIDATION * self._window, None)
            return
        # The other ranks look for the order at the end of each of their own windows.
        lap_steps = math.ceil((self._fit.windows.longest_seconds or 0) / progress.step_seconds)
        batches = math.ceil(2 * _VALIDATION * self._window / progress.step_seconds)
        self._order = Order(progress.steps + 2 * lap_steps + 2, batches)
        self._ranks.give(self._order)

    def _follow(self, order: Order) -> None:
        if not self._ranks.rank and not self._ranks.have_all_accepted():
            self._ending.end_job()
        self._ending.rehearse(self._window, _VALIDATION * self._window, order.batches)
