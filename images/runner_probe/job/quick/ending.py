"""Ends the job inside an inferred fit. It first times the pauses that the run has not reached."""

import functools
import math
import threading
from types import FrameType
from typing import TYPE_CHECKING, Any, Dict, List, Optional

from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Passes
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.quick import leaving
from runner_probe.job.quick.lookout import Lookout
from runner_probe.job.quick.pauses import Timed
from runner_probe.job.quick.progress import Progress
from runner_probe.job.quick.rehearsal import Rehearsal
from runner_probe.job.training import Interval
from runner_probe.job.windows import Stopwatch

if TYPE_CHECKING:
    from runner_probe.job.inferred.fit import Fit

# Judgements: a rehearsal is given up after this many windows, or the time of this many steps.
_MAX_WINDOWS, _MAX_STEPS = 10, 10


class Ending:
    def __init__(
        self,
        fit: "Fit",
        trainer: Optional[Trainer],
        nest: Optional[Nest],
        passes: Passes,
        watch: Stopwatch,
        progress: Progress,
        rank: int,
    ) -> None:
        self._fit, self._trainer, self._nest, self._passes = fit, trainer, nest, passes
        self._watch, self._progress, self._rank = watch, progress, rank
        self._reading = passes.training
        self.rehearsal: Optional[Rehearsal] = None
        self.lookout = Lookout(nest, passes.training, progress)
        self.measured_at = 0.0
        """The clock's time at the end of the last window. All after it is projected."""
        self._caveats = list(progress.planned.caveats)
        self._unseen: List[Dict[str, Any]] = []
        self._steps_before, self._validated_before = 0, 0.0
        self._thread, self._is_ending = threading.get_ident(), threading.Lock()

    @property
    def steps_rehearsed(self) -> int:
        return self._fit.steps - self._steps_before

    def is_epoch_one_pass(self) -> bool:
        """True if cutting the loader's pass short would end the epoch."""
        progress, reading = self._progress, self._passes.training
        if not reading or reading.is_whole or not reading.can_be_cut:
            return False
        if not progress.epoch_steps or not reading.length:
            # The pass may outlast the epoch, as with `repeat()`. Leaving the loop is surer.
            return not leaving.step_loop(self._nest)
        done = (progress.steps - progress.steps_before_epoch) / progress.epoch_steps
        return done * reading.length <= 1.25 * reading.batches <= 1.6 * done * reading.length + 2

    def rehearse(self, window: float, seconds: float, batches: Optional[int]) -> None:
        """Abandons the training, to time a validation for these `seconds` or `batches`."""
        fit, trainer, reading = self._fit, self._trainer, self._passes.training
        self._steps_before, self._validated_before = fit.steps, fit.validation_seconds
        self._reading = reading
        fit.windows.curve.end()
        cuts_pass, loop = self.is_epoch_one_pass(), leaving.step_loop(self._nest)
        lengths = (attempt(trainer.validation_batches) or []) if trainer else None
        # Only rank 0 knows the pace, and only it ends the job.
        step = self._progress.step_seconds if self._progress.steady else 0
        patience = max(_MAX_WINDOWS * window, _MAX_STEPS * step)
        self.rehearsal = Rehearsal(
            self._watch, self._passes, seconds, batches, patience, self.end_job
        )
        self.rehearsal.lengths = lengths
        if trainer:
            try:
                attempt(self.rehearsal.validate, trainer)
            finally:
                self.end_job()
        elif reading and cuts_pass:
            reading.is_cut = True
        elif loop:
            leaving.leave(loop, functools.partial(self.rehearsal.guard.watch_calls, True))

    def end_job(self, writer: Optional[FrameType] = None, has_restarted: bool = False) -> None:
        """Sends the `stop` event, and never returns. `writer` was about to write something."""
        if self.rehearsal:
            self.rehearsal.guard.lift()
        # A second thread only waits, and so does each rank but the first.
        if not self._is_ending.acquire(blocking=False) or self._rank:
            channel.wait_to_be_killed()
        fit, progress = self._fit, self._progress
        fit.stopper = self._passes.rehearsal = None
        attempt(self._time_pauses, writer, has_restarted)
        self._unseen += attempt(self.lookout.unseen, has_restarted) or []
        fields, now = attempt(self._fields) or {}, self._watch.clock.now()
        channel.send_last(
            "stop",
            at=now,
            fit=fit.names["fit"],
            seconds=progress.measured_until - fit.begun,
            abridged_seconds=now - self.measured_at,
            epochs_left=progress.epochs_left,
            **fields,
        )

    def _time_pauses(self, writer: Optional[FrameType], has_restarted: bool) -> None:
        """Takes what the rehearsal timed, and times a checkpoint and an epoch's start by itself."""
        progress, rehearsal = self._progress, self.rehearsal
        between = self._take_validation(rehearsal, has_restarted) if rehearsal else 0.0
        is_free = not self._is_stuck()
        if self._trainer and is_free and not progress.is_known(progress.saving):
            seconds = attempt(self._trainer.time_saving)
            progress.saving.timed = None if seconds is None else Timed(seconds, is_rough=True)
        if progress.epochs or not (progress.has_more_epochs or progress.has_work_between_epochs):
            return
        if has_restarted:
            progress.new_epoch.timed = Timed(between)
            return
        saving = attempt(self._fit.updater.time_saving, writer) if writer and is_free else None
        is_timed = is_free and (progress.validation.timed or saving is not None)
        if progress.has_work_between_epochs and not is_timed:
            place = self._nest and self._nest.epoch_loop and self._nest.epoch_loop.place
            self._add_unseen("between-epochs", place or "", progress.epochs_left)
        elif saving is None and writer:
            self._caveats.append("writing")
        restart = is_free and self._reading and self._reading.time_restart
        start = max(0.0, (attempt(restart) or 0.0) - progress.step_seconds) if restart else 0.0
        if saving is not None and progress.saving.stated:  # It does not come in each epoch.
            progress.saving.timed, saving = Timed(saving, is_rough=True), 0.0
        progress.new_epoch.timed = Timed(between + (saving or 0.0) + start, is_rough=True)

    def _take_validation(self, rehearsal: Rehearsal, has_restarted: bool) -> float:
        """Keeps the rehearsal's validation. Returns the seconds of all else that is no step."""
        progress, series, passes = self._progress, self._progress.validation, rehearsal.validations
        if rehearsal.is_inside_pass or (self._is_stuck() and not passes):
            return 0.0
        seconds = elapsed = sum((each.ended or 0.0) - each.begun for each in passes)
        if not self._is_stuck():
            steps = self.steps_rehearsed + has_restarted
            elapsed = rehearsal.now() - rehearsal.begun - steps * progress.step_seconds
        if passes:
            seconds, once = elapsed if self._trainer else seconds, rehearsal.once_seconds
            is_rough = not series.seen and all(each.batches < 2 for each in passes)
            series.timed = Timed(seconds - once + rehearsal.skipped_seconds, once, is_rough)
        elif not self._trainer and self._fit.validation_seconds > self._validated_before:
            seconds = self._fit.validation_seconds - self._validated_before
            series.timed = Timed(seconds) if series.seen else series.from_first(seconds)
        if series.timed:
            every = progress.epoch_steps or math.inf
            series.stated = series.stated or Interval(every, "each epoch")
        return 0.0 if self._trainer else max(0.0, elapsed - seconds)

    def _is_stuck(self) -> bool:
        """True if another thread ends the job, while the training's thread still runs."""
        return threading.get_ident() != self._thread

    def _add_unseen(self, kind: str, place: str, times: Optional[int]) -> None:
        self._unseen.append({"kind": kind, "place": place, "times": times or None})

    def _fields(self) -> Dict[str, Any]:
        progress, total = self._progress, self._progress.total_steps
        for kind, series in (("evaluation", progress.validation), ("saving", progress.saving)):
            if series.stated and not series.seen and not progress.is_known(series):
                is_counted = total and series.every_steps(progress.steps)
                times = series.times_left(progress.steps, total or 0) if is_counted else None
                self._add_unseen(kind, series.stated.setting, times)
        has_seen_callbacks = bool(progress.epochs) or not progress.has_more_epochs
        return {
            "model": attempt(evidence.report_model, self._fit.model, True),
            "steady_epochs": progress.steady_epochs,
            "caveats": [x for x in self._caveats if x != "callbacks" or not has_seen_callbacks],
            "unseen": self._unseen or None,
            "by_steps": {
                "laps": progress.steady,
                "steps_done": progress.steps,
                "planned_steps": total,
                "epoch_steps": progress.epoch_steps,
                "source": progress.planned.source if total else None,
                "pauses": progress.pauses(),
                "validation_seconds": sum(x.seconds for x in progress.validation.seen) or None,
            },
        }
