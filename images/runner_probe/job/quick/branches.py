"""Names the work that a loop does only now and then, if `--quick` ended the job before it came."""

import ast
import sys
from types import FrameType
from typing import Any, Dict, List, Optional

from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.quick.length import copy_loops
from runner_probe.job.quick.source import stack
from runner_probe.job.quick.source.counters import Counters
from runner_probe.job.quick.source.forecast import MAX_TURNS, Forecast
from runner_probe.job.quick.source.skeleton import Skeleton
from runner_probe.job.quick.source.values import Unknown
from runner_probe.job.training import Interval

# A judgement: where the end is unknown, a branch that is further off than this may never run.
_MAX_TURNS_WITHOUT_END = 200_000
_GUESSED_EPOCH_STEPS = 1000


class Branches:
    """The branches on a counter that do more than print or log.

    The methods' `epoch_steps` stands for the length of an iterator that shows none.
    """

    def __init__(self, skeleton: Optional[Skeleton]) -> None:
        self._skeleton = skeleton if skeleton and skeleton.branches else None
        self._forecasts: Dict[Optional[float], Forecast] = {}

    @classmethod
    def around_step(cls, nest: Nest, reading: Optional[Pass]) -> "Branches":
        """Reads the loops around a fit's first step, which must be running."""
        return cls(copy_loops(nest, reading))

    @classmethod
    def of_next_loop(cls) -> "Branches":
        """Reads the `for` that is asking for its first item. Its turns count as steps."""
        calls = [call for call in stack.running_calls() if not call.is_in_library][-1:]
        is_loop = calls and isinstance(calls[0].path[-1], ast.For)
        return cls(_copy_turns(calls[0]) if is_loop else None)

    @classmethod
    def of_callback(cls, function: Any, epochs: range) -> "Branches":
        """Reads a function that is called with each of these epochs. The calls count as steps."""
        try:
            return cls(_copy_turns(stack.Call.for_each(function, epochs)))
        except Unknown:
            return cls(None)

    def interval_here(self, epoch_steps: Optional[float] = None) -> Optional[Interval]:
        """Returns how often the rarest of the branches that are running comes, if one is."""
        skeleton = self._skeleton
        if skeleton is None:
            return None
        here: List[int] = []
        frame: Optional[FrameType] = sys._getframe(1)
        while frame is not None:
            branches = enumerate(skeleton.branches)
            here += [n for n, x in branches if x.code == frame.f_code and frame.f_lineno in x.lines]
            frame = frame.f_back
        if not here:
            return None
        forecast = self._forecast(skeleton, epoch_steps)
        index = min(here, key=lambda n: len(forecast.runs.get(n, ())))
        if not forecast.runs.get(index) or (forecast.has_guessed and not epoch_steps):
            return None
        # A branch that does not come again has an interval that outlasts the training.
        steps = _usual_gap(forecast.runs[index]) or forecast.steps + 1
        return Interval(steps, skeleton.branches[index].place)

    def unseen(
        self, steps_done: float, steady_from: int = 0, epoch_steps: Optional[float] = None
    ) -> List[Dict[str, Any]]:
        """Returns the branches that are still to run, if the steady steps do not stand for them.

        They do if the branch ran in them, and they are as many as those between two of its runs.
        """
        skeleton = self._skeleton
        if skeleton is None:
            return []
        forecast = self._forecast(skeleton, epoch_steps)
        is_counted = forecast.is_certain and (epoch_steps or not forecast.has_guessed)
        found: Dict[str, int] = {}
        for index, runs in sorted(forecast.runs.items()):
            # A turn is counted when it begins, and a step when it ends.
            runs = [steps - skeleton.counts_turns for steps in runs]
            later, gap = sum(steps >= steps_done for steps in runs), _usual_gap(runs)
            is_in_each_epoch = gap and gap <= (epoch_steps or 0) and runs[0] < steps_done
            has_run = any(steady_from <= steps < steps_done for steps in runs)
            if later and not is_in_each_epoch and not (has_run and gap <= steps_done - steady_from):
                place = skeleton.branches[index].place
                found[place] = max(later, found.get(place, 0))
        return [
            {"kind": "branch", "place": place, "times": times if is_counted else None}
            for place, times in found.items()
        ]

    def _forecast(self, skeleton: Skeleton, epoch_steps: Optional[float]) -> Forecast:
        if epoch_steps not in self._forecasts:
            turns = MAX_TURNS if skeleton.can_end else _MAX_TURNS_WITHOUT_END
            guess = round(epoch_steps or _GUESSED_EPOCH_STEPS)
            self._forecasts[epoch_steps] = Forecast(skeleton, guess, turns, needs_certainty=False)
        return self._forecasts[epoch_steps]


def _usual_gap(runs: List[int]) -> int:
    gaps = sorted(later - earlier for earlier, later in zip(runs, runs[1:]) if later > earlier)
    return gaps[len(gaps) // 2] if gaps else 0


def _copy_turns(call: stack.Call) -> Optional[Skeleton]:
    try:
        return Skeleton([call], call.path[-1], None, Counters({}))
    except Unknown:
        return None
