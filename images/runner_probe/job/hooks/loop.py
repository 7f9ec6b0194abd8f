"""The hook for a loop that the script marks with `runner_probe.epochs` and `runner_probe.log`."""

import os
import sys
from contextlib import suppress
from typing import Any, Dict, Iterable, Iterator, List, Optional, Sized, TypeVar

from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick.stopper import quick_options
from runner_probe.job.recorder import Recorder, current
from runner_probe.job.training import EpochResult, Plan, StopPlan, Training

Item = TypeVar("Item")


def epochs(iterable: Iterable[Item]) -> Iterable[Item]:
    if not channel.ACTIVE:
        return iterable
    caller = sys._getframe(2)
    place = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
    return (_SizedLoop if isinstance(iterable, Sized) else _Loop)(iterable, place)


def log(values: Dict[str, object]) -> None:
    if isinstance(current.training, _Loop):
        # Kept as they are until the epoch ends: reading a tensor now would wait for the device.
        current.training.logged.update(values)


class _Loop(Training):
    """An iterable, not a generator, so that `break` ends the pass even if a variable holds it."""

    def __init__(self, iterable: Any, place: str) -> None:
        self._iterable, self.loop = iterable, place
        self.logged: Dict[str, object] = {}
        self._last_epoch_seconds = 0.0

    def __iter__(self) -> Iterator[Any]:
        if current.training is not None:
            yield from self._iterable
            return
        current.training, clock = self, Clock()
        recorder = Recorder(self, clock, quick_options())
        try:
            recorder.begin()
            for index, item in enumerate(self._iterable):
                self.logged, goes_on = {}, False
                clock.after_queued_work()
                recorder.begin_epoch(index)
                try:
                    yield item
                    goes_on = True
                finally:
                    clock.after_queued_work()
                    # A `break` after the work ends an epoch, and one before it does not.
                    seconds = recorder.epoch_seconds()
                    if goes_on or self.logged or seconds >= self._last_epoch_seconds / 2:
                        self._last_epoch_seconds = seconds
                        recorder.end_epoch(goes_on)
        finally:
            if current.training is self:
                current.training = None

    def plan(self) -> Plan:
        # A progress bar around a generator has `__len__`, and it raises.
        with suppress(TypeError, OverflowError):
            return Plan(epochs=len(self._iterable))
        return Plan()

    def stop_plan(self) -> StopPlan:
        plan = _LoopStopPlan(self.plan().epochs or 0)
        if self.plan().epochs is None:
            plan.why_not_projected = "`runner_probe.epochs` was given something without a length"
            plan.lacks_only_length = True
        return plan

    def epoch_result(self) -> EpochResult:
        metrics = channel.numbers(self.logged)
        steps = metrics.pop("steps", -1)
        return EpochResult(metrics, int(steps) if 0 <= steps < channel.MAX_COUNT else None)

    def report_evidence(self, urgent: bool) -> Optional[str]:
        evidence.report_process(urgent)
        return None


class _LoopStopPlan(StopPlan):
    def __init__(self, epochs: int) -> None:
        from runner_probe.job.quick.branches import Branches  # Only --quick pays for this import.

        super().__init__(epochs)
        self._branches = attempt(Branches.of_next_loop)

    def unseen(self, epochs_done: int, steady_from: int) -> List[Dict[str, Any]]:
        return self._branches.unseen(epochs_done, steady_from) if self._branches else []


class _SizedLoop(_Loop):
    def __len__(self) -> int:
        return len(self._iterable)
