"""`repeats: auto`: the first stage of Stein's method, which fixes the number of runs.

Each target goes by its own pilot, so that no rented machine waits for another's.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from runner.analysis.runs import work
from runner.analysis.runs.merge import merge
from runner.analysis.runs.side import Side, sides_of
from runner.analysis.statistics import known, t_quantile
from runner.results.manifest import PILOT_RUNS
from runner.results.model import Results

MAX_RUNS = 30
MARGIN = math.log(1.05)


def runs_for_pilot(pilot: Sequence[float]) -> int:
    """So many that this side adds at most half of the square of a ratio's margin."""
    if len(pilot) < PILOT_RUNS or not fmean(pilot):
        return PILOT_RUNS
    needed = 2 * (t_quantile(PILOT_RUNS - 1, 0.975) * stdev(pilot) / fmean(pilot) / MARGIN) ** 2
    return max(PILOT_RUNS, min(MAX_RUNS, math.ceil(needed)))


def runs_needed(results: Results) -> dict[tuple[int, str], int]:
    """By case and target, for those whose pilot has succeeded."""
    needed = {}
    for case, sides in enumerate(sides_of(merge([results]), {})):
        for side in sides:
            if len(side.ok) >= PILOT_RUNS:
                needed[case, side.name] = runs_for_pilot(_headline(side, sides)[:PILOT_RUNS])
    return needed


def _headline(side: Side, sides: Sequence[Side]) -> list[float]:
    """Of the other targets, only those that have run by now can show unequal work."""
    for other in (side, *sides):
        if other.valid and work.goes_by_pace(other, side):
            return known(work.steady_times(other, side)[1])
    return known(run.whole for run in side.ok)
