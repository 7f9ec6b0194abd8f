"""Tells which epoch a step is in: from its trainer, its loop's variable or its loader's pass."""

import operator
from typing import Any, List, Optional

from runner_probe.job.inferred.fit import Fit
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass, Passes
from runner_probe.job.inferred.sources import Trainer

# A judgement. Epochs differ by up to this share of their steps if batches are packed or sampled.
_USUAL_VARIATION = 0.1


class Epochs:
    """Follows the epochs of one fit. It is made in the fit's first step."""

    def __init__(self, trainer: Optional[Trainer], passes: Passes, is_call_a_loop: bool) -> None:
        self._trainer, self._passes = trainer, passes
        self.nest = None if trainer else Nest(is_call_a_loop)
        self.current: List[Any] = []
        """Objects that stay the same for as long as the epoch lasts."""
        self._last_pass: Optional[Pass] = None
        self.current = self.read() or []

    def read(self) -> Optional[List[Any]]:
        """Returns what `current` should be now, or None if the fit's loop has ended."""
        if self._trainer:
            number = self._trainer.epoch()
            return self.current if self.current == [number] else [number]
        nest: Any = self.nest
        if nest.epoch_loop:
            values: Optional[List[Any]] = nest.epoch()
            return values
        if not nest.loops or nest.loops[-1].frame() is None:
            moved = Nest()
            if moved.main_loop is not nest.main_loop:
                return None
            self.nest = moved
        return [self._passes.training]

    def is_current(self, values: Optional[List[Any]]) -> bool:
        # Not `==`, which could run the script's own code.
        return values is not None and all(map(operator.is_, values, self.current))

    def has_restarted(self) -> bool:
        """True in another turn of a loop around the epochs, or another call of their function."""
        values = self.nest.epoch() if self.nest else None
        return values is not None and not self.is_current(values[:-1])

    def is_in_loop(self) -> bool:
        """False once the script is known to have left the fit's loop."""
        loop = self.nest and self.nest.main_loop
        return not loop or loop.frame() is not None

    def note_step(self, has_batch: bool) -> None:
        """Notes the pass that fed a step. Steps after its end, as in a cycle, have none."""
        reading = self._passes.training
        self._last_pass = reading if has_batch or not reading or not reading.is_whole else None

    def is_whole(self, fit: Fit, is_last: bool) -> bool:
        """True if the steps since the last change were an epoch."""
        is_pass_whole = self._last_pass is not None and self._last_pass.is_whole
        if self.nest and not self.nest.epoch_loop:
            return is_pass_whole
        if not is_last:
            return True
        # A limit on the steps may have ended the last epoch early.
        if fit.plan.steps:
            return fit.epoch_steps >= fit.plan.steps
        if fit.fewest_epoch_steps:
            missing = fit.fewest_epoch_steps - fit.epoch_steps
            is_usual = missing <= max(1, _USUAL_VARIATION * fit.fewest_epoch_steps)
            return is_pass_whole or missing <= 0 or (is_usual and not self._may_be_cut_short())
        return is_pass_whole or self._last_pass is None

    def _may_be_cut_short(self) -> bool:
        nest = self.nest
        if self._last_pass or not nest or not nest.epoch_loop:
            return True
        return any(loop.can_end_early for loop in nest.loops[nest.loops.index(nest.epoch_loop) :])
