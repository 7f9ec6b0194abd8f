"""Times the end of a long epoch now, instead of waiting for it. The job never goes on afterwards.

In a plain loop, the loader's pass ends early, so that the script goes on to its validation and its
next epoch. A trainer is asked to validate. A long validation is cut short in the same way.
"""

import inspect
import threading
from types import FrameType
from typing import Callable, Dict, List, Optional

from runner_probe.job.faults import attempt
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass, Passes
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.quick import pace
from runner_probe.job.quick.guard import Guard
from runner_probe.job.windows import Stopwatch

# Judgements. A validation's pace is taken from this many laps, which need this many batches.
_LAPS, _MIN_BATCHES = 8, 3


class _TimedPass:
    """Times the batches of one pass over a loader, from one request to the next."""

    def __init__(self, reading: Pass, begun: float, length: Optional[int]) -> None:
        self.reading, self.begun, self.length = reading, begun, length
        self.first_batch_came = self.lap_begun = begun
        self.laps: List[pace.Lap] = []
        self.ended: Optional[float] = None

    @property
    def batches(self) -> int:
        return sum(batches for _, batches in self.laps)

    @property
    def batch_seconds(self) -> float:
        """The pace of the later laps. The first batch compiles, and the next were read ahead."""
        return pace.pace_of(self.laps[(len(self.laps) + 2) // 3 :] or self.laps)

    @property
    def skipped_seconds(self) -> float:
        left = (self.length or 0) - self.batches
        return left * self.batch_seconds if self.reading.is_cut else 0.0

    @property
    def once_seconds(self) -> float:
        """How much longer the work on the first batch took than a whole later batch."""
        if len(self.laps) < 2:
            return 0.0
        return max(0.0, self.begun + self.laps[0][0] - self.first_batch_came - self.batch_seconds)


class Rehearsal:
    """Follows the passes over loaders from the moment that the training is abandoned."""

    def __init__(
        self,
        watch: Stopwatch,
        passes: Passes,
        seconds: float,
        batches: Optional[int],
        patience: float,
        end_job: Callable[[Optional[FrameType]], None],
    ) -> None:
        """Each pass is timed for `seconds` or, where ranks must agree, for that many `batches`.

        `end_job` is called before anything is written, or after `patience` seconds.
        """
        self._watch, self._seconds, self._batches = watch, seconds, batches
        self._passes: Dict[Pass, _TimedPass] = {}
        self.lengths: Optional[List[Optional[int]]] = None
        """The batches that a trainer takes from each of its loaders for validation."""
        self.begun = self.now()
        passes.rehearsal = self
        timer = threading.Timer(patience, end_job, [None])
        timer.daemon = True
        timer.start()
        self.guard = Guard(end_job)

    def now(self) -> float:
        self._watch.clock.after_queued_work()
        return self._watch.now()

    def validate(self, trainer: Trainer) -> None:
        trainer.validate()
        # Lightning stops at a loader's length, and never asks for the batch that would end it.
        for reading in list(self._passes):
            self.end_pass(reading)
        self.guard.watch_calls(False)

    def begin_pass(self, reading: Pass) -> None:
        self.guard.watch_calls(False)
        length = reading.length
        if self.lengths is not None:
            length = self.lengths.pop(0) if self.lengths else None
        self._passes[reading] = _TimedPass(reading, self.now(), length)

    def before_batch(self, reading: Pass) -> None:
        timed = self._passes.get(reading)
        if timed is None or reading.has_trained or not reading.batches:
            return
        is_due = self._watch.now() - timed.lap_begun >= self._seconds / _LAPS
        if is_due or not timed.laps or self._batches:
            self._end_lap(timed)
            is_long = self._has_enough(timed) and reading.batches + 1 < (timed.length or 0)
            if is_long and (self.lengths is not None or attempt(_reads_to_the_end)):
                reading.is_cut = True

    def after_batch(self, reading: Pass) -> None:
        timed = self._passes.get(reading)
        if timed and reading.batches == 1:
            timed.first_batch_came = self._watch.now()

    def end_pass(self, reading: Pass) -> None:
        timed = self._passes.get(reading)
        if timed and timed.ended is None:
            self._end_lap(timed)
            timed.ended = self._watch.now()
        self.guard.watch_calls(True)

    @property
    def validations(self) -> List[_TimedPass]:
        """The passes that ended without having fed a step."""
        passes = self._passes.values()
        return [each for each in passes if each.ended is not None and not each.reading.has_trained]

    @property
    def is_inside_pass(self) -> bool:
        """True if the validation was not timed to its end."""
        begun = (each for each in self._passes.values() if each.reading.batches > 1)
        return bool(self.lengths) or any(
            x.ended is None and not x.reading.has_trained for x in begun
        )

    @property
    def skipped_seconds(self) -> float:
        """The time of the batches that were left out."""
        return sum(each.skipped_seconds for each in self.validations)

    @property
    def once_seconds(self) -> float:
        return sum(each.once_seconds for each in self.validations)

    def _end_lap(self, timed: _TimedPass) -> None:
        batches = timed.reading.batches - timed.batches
        if batches:
            now = self.now()
            timed.laps.append((now - timed.lap_begun, batches))
            timed.lap_begun = now

    def _has_enough(self, timed: _TimedPass) -> bool:
        if self._batches:
            return timed.batches >= max(self._batches, _MIN_BATCHES)
        return len(timed.laps) >= _MIN_BATCHES and pace.seconds_of(timed.laps[1:]) >= self._seconds


def _reads_to_the_end() -> bool:
    """True if the loop that asks for this batch takes all that its loader has."""
    for loop in reversed(Nest().loops):
        is_generator = loop.code.co_flags & inspect.CO_GENERATOR
        if is_generator and "-packages" in loop.code.co_filename:
            continue  # A library hands the batches on, as tqdm and Accelerate do.
        if not loop.takes_all() or not is_generator:
            return loop.takes_all()
    return False
