"""`repeats: auto`: the first stage of Stein's method, which fixes the number of runs.

Each target goes by its own pilot, so that no rented machine waits for another's. The number is
fixed once, so that nothing stops on significance. A pilot with a failed run is not extended.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from runner.analysis.runs import work
from runner.analysis.runs.merge import merge
from runner.analysis.runs.target_case import TargetCase, targets_by_case
from runner.analysis.statistics import known, t_quantile
from runner.results.manifest import PILOT_RUNS
from runner.results.model import Results

# Both are choices: aim for an interval of 5% either way, but limit what a noisy job can cost.
MARGIN = math.log(1.05)
MAX_RUNS = 30


def runs_for_pilot(pilot: Sequence[float]) -> int:
    """Returns the number of runs at which this target adds at most half of MARGIN squared."""
    if len(pilot) < PILOT_RUNS or not fmean(pilot):
        return PILOT_RUNS
    needed = 2 * (t_quantile(PILOT_RUNS - 1, 0.975) * stdev(pilot) / fmean(pilot) / MARGIN) ** 2
    return max(PILOT_RUNS, min(MAX_RUNS, math.ceil(needed)))


def runs_needed(results: Results) -> dict[tuple[int, str], int]:
    """Returns the number of runs for each case and target whose pilot has succeeded."""
    needed = {}
    for case, targets in enumerate(targets_by_case(merge([results]), {})):
        for target in targets:
            if len(target.ok) >= PILOT_RUNS:
                pilot = _headline_times(target, targets)[:PILOT_RUNS]
                needed[case, target.name] = runs_for_pilot(pilot)
    return needed


def _headline_times(target: TargetCase, targets: Sequence[TargetCase]) -> list[float]:
    """Returns each run's steady time if any pair is compared by pace, and else its wall time."""
    for other in (target, *targets):
        if other.valid and work.compared_by_pace(other, target):
            return known(work.steady_times(other, target)[1])
    return known(run.wall_or_train for run in target.ok)
