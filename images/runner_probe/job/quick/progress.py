"""Follows how far an inferred fit has come: its laps, its pauses, and what is left of its plan."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

from runner_probe.job.quick import pace
from runner_probe.job.quick.pauses import NEW_EPOCH, SAVING, VALIDATION, Pause, Series
from runner_probe.job.quick.stopper import steps_are_alike
from runner_probe.job.training import Interval, Plan
from runner_probe.job.windows import Window

# A judgement: with this share of its steps missing, the last epoch still counts as one.
_USUAL_VARIATION = 0.1
# A judgement: epochs whose paces differ by less than this share are timed together.
_ALIKE_EPOCHS = 0.03
_NEGLIGIBLE = 0.01  # A pause that takes under this share of the time need not be timed again.


class Planned(NamedTuple):
    steps: Optional[int] = None
    epochs: Optional[int] = None
    epoch_steps: Optional[int] = None
    source: Optional[str] = None
    caveats: Sequence[str] = ()
    is_given: bool = False
    """True if the user gave `steps`, so that nothing that is measured may change them."""


class Progress:
    def __init__(self, planned: Planned, begun: float) -> None:
        self.planned = planned
        self.steps, self.measured_until = 0, begun
        self.laps: List[pace.Lap] = []
        """The windows of steps, but for the first of each later epoch, which starts its loader."""
        self.held: Optional[pace.Lap] = None
        self.share_in_laps = 1.0
        """The share of the timed steps that is left in laps that are differences."""
        self.epochs: List[pace.Lap] = []
        """The seconds of the steps in each whole epoch, and their number."""
        self.steady: List[pace.Lap] = []
        """The laps that give the pace, once it is known. They are epochs if `steady_epochs`."""
        self.steady_epochs, self.has_work_between_epochs = 0, False
        self.first_epoch_laps = self.steps_before_epoch = 0
        self.is_epoch_new = self.has_saved = False
        self.validation, self.saving = Series(VALIDATION), Series(SAVING)
        self.new_epoch = Series(NEW_EPOCH)
        self._validated = self._epoch_step_seconds = 0.0

    def add_window(self, window: Window, ended: float, validated: float, holds_wait: bool) -> None:
        """`validated` is the time in all of the fit's validations so far.

        `holds_wait` is True if the probe's wait for the device may have made the window longer.
        """
        validation, self._validated = validated - self._validated, validated
        other = max(0.0, ended - window.seconds - self.measured_until - validation)
        if self.has_saved:
            self.saving.seen.append(Pause(self.steps, other))
            other, self.has_saved = 0.0, False
        elif validation > 0 and not self.is_epoch_new:
            validation, other = validation + other, 0.0
        if validation > 0:
            self.validation.seen.append(Pause(self.steps, validation))
        if self.is_epoch_new:
            self.new_epoch.seen.append(Pause(self.steps, other, window.seconds, window.steps))
            other = 0.0
        else:
            self._add_lap(window.seconds + other, window.steps, holds_wait and not validation)
        self.steps, self.measured_until = self.steps + window.steps, ended
        self._epoch_step_seconds += window.seconds + other
        self.is_epoch_new = False

    def _add_lap(self, seconds: float, steps: int, holds_wait: bool) -> None:
        """A wait keeps the host and the device from overlapping, once in a window of any size.

        So such a window is held, and the lap is its difference from the single step after it.
        """
        held, self.held = self.held, None
        if held and steps == 1:
            self.laps.append((max(0.0, held[0] - seconds), held[1] - 1))
            self.share_in_laps = max(0.5, (held[1] - 1) / (held[1] + 1))
        elif holds_wait and steps > 1:
            self.held = seconds, steps
        else:
            self.laps.append((seconds, steps))

    def laps_like_the_rest(self) -> List[pace.Lap]:
        """Returns the laps, without the first epoch's if they differ, as when it fills a cache."""
        first, later = self.laps[: self.first_epoch_laps], self.laps[self.first_epoch_laps :]
        if not first or not later:
            return later
        ratio = pace.pace_of(first[pace.warmup_laps(first) :] or first) / pace.pace_of(later)
        return self.laps if abs(ratio - 1) <= _ALIKE_EPOCHS else later

    def end_epoch(self, is_whole: bool) -> None:
        if is_whole:
            self.epochs.append((self._epoch_step_seconds, self.steps - self.steps_before_epoch))
            self.first_epoch_laps = self.first_epoch_laps or len(self.laps)
            self._correct_plan()
        self.is_epoch_new, self.steps_before_epoch = is_whole, self.steps
        self._epoch_step_seconds, self.held = 0.0, None

    @property
    def epoch_steps(self) -> Optional[float]:
        if self.epochs:
            return sum(steps for _, steps in self.epochs) / len(self.epochs)
        planned = self.planned.epoch_steps
        return planned if planned and self.steps <= planned else None

    @property
    def total_steps(self) -> Optional[int]:
        """The planned steps. It is None if they are unknown, or the fit has outrun them."""
        planned = self.planned.steps
        return planned if planned and planned >= self.steps else None

    @property
    def steps_left_in_epoch(self) -> Optional[float]:
        steps = self.epoch_steps
        return steps and max(0.0, self.steps_before_epoch + steps - self.steps)

    @property
    def epochs_left(self) -> int:
        """The planned epochs that have not run whole."""
        total, steps = self.total_steps, self.epoch_steps
        if not total or not steps:
            return 0
        return math.floor((total - self.steps_before_epoch) / steps + _USUAL_VARIATION)

    @property
    def has_more_epochs(self) -> bool:
        """True if the current epoch is known or likely to end before the fit does."""
        total, steps = self.total_steps, self.epoch_steps
        if total and steps:
            return total > self.steps_before_epoch + steps
        return bool(steps) or (self.planned.epochs or 0) > len(self.epochs) + 1

    @property
    def has_later_laps(self) -> bool:
        """False if each epoch is too few steps to hold a lap beside its start."""
        return len(self.epochs) < 2 or len(self.laps) > self.first_epoch_laps

    @property
    def step_seconds(self) -> float:
        return pace.pace_of(self.steady)

    @property
    def awaits_length(self) -> bool:
        """True if one whole epoch would tell the length of the fit."""
        return bool(self.planned.epochs) and not self.total_steps and not self.epochs

    def is_known(self, series: Series) -> bool:
        """True if no further pause of this kind need be timed."""
        total = self.total_steps
        if series.stated and series.stated.steps == math.inf:
            return bool(series.seen)
        is_over = bool(total) and not series.times_left(self.steps, total or 0)
        return is_over or series.is_known(self.steps, self.step_seconds, _NEGLIGIBLE)

    def steps_to_unknown_pauses(self) -> List[float]:
        """Returns how far off each pause is that should still be timed. That may be infinite."""
        every = (self.validation, self.saving)
        found = [x.steps_to_next(self.steps) for x in every if not self.is_known(x)]
        is_needed = self.has_more_epochs or self.has_work_between_epochs or self.awaits_length
        if is_needed and not self.epochs:
            left = self.steps_left_in_epoch
            found.append(math.inf if left is None else left)
        return found

    def pauses(self) -> List[Dict[str, Any]]:
        """Returns the `pauses` of the `stop` event."""
        step_seconds = None if self.steady_epochs else self.step_seconds
        if self.epoch_steps:
            self.new_epoch.stated = Interval(self.epoch_steps, "each epoch")
        every = (self.validation, self.saving, self.new_epoch)
        found = (series.fields(self.steps, self.total_steps, step_seconds) for series in every)
        return [fields for fields in found if fields]

    def revise(self, plan: Plan) -> None:
        """Takes a trainer's new plan."""
        steps = self.planned.steps if self.planned.is_given else plan.total_steps
        self.planned = self.planned._replace(
            steps=steps, epochs=plan.epochs, epoch_steps=plan.steps
        )
        if self.epochs:
            self._correct_plan()

    def _correct_plan(self) -> None:
        """Takes the length of an epoch from those that ran, if the plan has none or a wrong one."""
        planned, steps = self.planned, round(self.epoch_steps or 0)
        if planned.is_given or (planned.steps and not planned.epoch_steps):
            return
        if planned.epoch_steps and steps_are_alike(planned.epoch_steps, steps):
            return
        total = planned.epochs and round(planned.epochs * (self.epoch_steps or 0))
        self.planned = planned._replace(steps=total, epoch_steps=None if total is None else steps)
