"""How often `runner tune` claims a gain where there is none, in simulated searches.

The search, its budget and its test of a gain are the real ones. Only the runs' times are made up.
"""

import math
import random
from collections.abc import Callable, Mapping

from benchmarks.bench import Bench
from benchmarks.goals import Outcome, Row
from runner.analysis.statistics import ratio_of
from runner.tuning.budget import Budget
from runner.tuning.candidates import Diagnosis
from runner.tuning.result import is_clear_gain
from runner.tuning.search import Choice, Measured, Search

SEARCHES = 1000
DEVIATIONS = (0.01, 0.04, 0.1)
_BUDGET_SECONDS, _RUN_SECONDS, _JOB_SECONDS = 300, 12, 600
_SWITCHES = ("autocast", "tf32", "channels_last", "cudnn_benchmark", "fused_optimizer", "compile")
TORCH: Choice = {
    **dict.fromkeys((*_SWITCHES, "pin_memory"), False),
    "loader_workers": 0,
    "threads": 8,
}


def measure(bench: Bench) -> Outcome:
    claims = {deviation: false_claims(deviation, SEARCHES) for deviation in DEVIATIONS}
    rows = [
        Row(
            f"`tune` claims a gain on a tuned job (simulated, {deviation:.0%} noise)",
            f"{count} of {SEARCHES:,} searches",
            "1 of 20 at most",
            count <= SEARCHES / 20,
        )
        for deviation, count in claims.items()
    ]
    return Outcome(rows, {str(deviation): count for deviation, count in claims.items()})


def false_claims(deviation: float, searches: int) -> int:
    return sum(bool(simulate(seed, deviation, {})) for seed in range(searches))


def simulate(seed: int, deviation: float, speedups: Mapping[str, float]) -> Choice:
    """Returns the settings that a search would claim to be faster, given their true speedups."""
    now = 0.0
    slowdown = shared_machine(seed, lambda: now, deviation)
    search = Search(lambda originals, trials, settings: None)
    budget = Budget(search, _BUDGET_SECONDS, lambda: now)

    def run(settings: Choice) -> Measured:
        nonlocal now
        now += _RUN_SECONDS
        seconds = _JOB_SECONDS * slowdown() / math.prod(speedups.get(name, 1) for name in settings)
        seen = Diagnosis({**TORCH, **settings}, on_gpu=True, cores=8, step_seconds=0.05)
        return Measured(_RUN_SECONDS, seconds, diagnosis=seen)

    for proposal, _ in budget.runs():
        search.read(run(proposal.settings))
    before: list[float] = []
    after: list[float] = []
    turns: list[tuple[list[float], Choice]] = [(before, {}), (after, search.best)]
    for repeat in range(budget.repeats_to_confirm()):
        for times, settings in turns[:: -1 if repeat % 2 else 1]:
            times.append(run(settings).seconds)
    # A search that ended without fresh runs would escape the count.
    assert now <= _BUDGET_SECONDS
    assert bool(before) == bool(search.best)
    ratio = ratio_of(before, after)
    return search.best if ratio and is_clear_gain(ratio) else {}


def shared_machine(seed: int, clock: Callable[[], float], deviation: float) -> Callable[[], float]:
    """Returns a source of slowdowns: a neighbour's load that lasts minutes, chance and stalls."""
    draw = random.Random(seed)
    load, last = draw.gauss(0, deviation), clock()

    def slowdown() -> float:
        nonlocal load, last
        kept, last = math.exp((last - clock()) / 60), clock()
        load = kept * load + math.sqrt(1 - kept**2) * draw.gauss(0, deviation)
        stall = draw.uniform(0, 0.3) if draw.random() < 0.05 else 0
        return math.exp(load + draw.gauss(0, deviation / 2) + stall)

    return slowdown
