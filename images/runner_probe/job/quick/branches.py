"""Names the work that a loop does only now and then, if `--quick` ended the job before it came."""

from typing import Any, Dict, List, Optional

from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.quick.length import copy_loops
from runner_probe.job.quick.source.forecast import MAX_TURNS, Forecast

# A judgement: where the end is unknown, a branch that is further off than this may never run.
_MAX_TURNS_WITHOUT_END = 200_000
_GUESSED_EPOCH_STEPS = 1000


class Branches:
    """It is made during a fit's first step, or in the head of a loop whose turns are the steps."""

    def __init__(self, nest: Nest, reading: Optional[Pass] = None) -> None:
        self._skeleton = copy_loops(nest, reading)

    def unseen(
        self, steps_done: float, steady_from: int = 0, epoch_steps: Optional[float] = None
    ) -> List[Dict[str, Any]]:
        """Returns the `unseen` of the `stop` event.

        Those are the branches on a counter that are still to run, and have not run between step
        `steady_from` and now. `epoch_steps` stands for the length of an iterator that has none.
        """
        skeleton = self._skeleton
        if skeleton is None or not skeleton.branches:
            return []
        turns = MAX_TURNS if skeleton.can_end else _MAX_TURNS_WITHOUT_END
        guess = round(epoch_steps or _GUESSED_EPOCH_STEPS)
        forecast = Forecast(skeleton, guess, turns, needs_certainty=False)
        is_counted = forecast.is_certain and (epoch_steps or not forecast.has_guessed)
        found: Dict[str, int] = {}
        for index, runs in sorted(forecast.runs.items()):
            # A turn is counted when it begins, and a step when it ends.
            runs = [steps - skeleton.counts_turns for steps in runs]
            later, place = sum(steps >= steps_done for steps in runs), skeleton.branches[index]
            if later and not any(steady_from <= steps < steps_done for steps in runs):
                found[place] = max(later, found.get(place, 0))
        return [
            {"kind": "branch", "place": place, "times": times if is_counted else None}
            for place, times in found.items()
        ]
