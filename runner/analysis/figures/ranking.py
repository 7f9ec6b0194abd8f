"""Finds the fastest and the cheapest target, and where along a sweep they change."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise

from runner.analysis.figures.chance import Chance
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.values import (
    CaseReport,
    Contest,
    Crossover,
    Measure,
    Ratio,
    Speedup,
    Winner,
)
from runner.analysis.runs import work
from runner.analysis.runs.target_case import TargetCase

_NARROWEST_FIRST: tuple[Measure, ...] = ("steady", "train", "wall")


def winners(
    targets: Mapping[str, TargetCase],
    baseline: str,
    speedups: Mapping[str, Speedup],
    chance: Chance,
) -> tuple[Winner | None, Winner | None]:
    """Returns the fastest and the cheapest target. Both are judged on the same measure."""
    compared = [targets[name] for name, speedup in speedups.items() if speedup.main]
    if not compared:
        return None, None
    everyone = [targets[baseline], *compared]
    # The price of a target that fell back, or was superseded, is for a machine it did not run on.
    prices = {
        target.name: target.price
        for target in everyone
        if target.price is not None
        and not target.facts.fell_back
        and not successor(target, everyone)
    }
    ranked = _largest_equal_work_group(everyone)
    if len(ranked) < 2 or sum(target.name in prices for target in ranked) < 2 <= len(prices):
        ranked = everyone
    first, *others = ranked
    if first.name != baseline:
        speedups = {target.name: speedup_over(first, target) for target in others}
    headlines = {speedups[target.name].basis for target in others}
    if work.samples_differ(*ranked):
        headlines = {"steady"}
    measure = next(m for m in _NARROWEST_FIRST if m in headlines)
    by_sample = measure == "steady" and any(speedups[t.name].steady_per == "sample" for t in others)
    times = {first.name: 1.0}
    times |= {s.name: 1 / r.ratio for s in others if (r := speedups[s.name].on(measure))}
    apart = tuple(target.name for target in everyone if all(target is not each for each in ranked))

    @cache
    def lead(name: str, over: str) -> Ratio | None:
        return chance.allowed_for(speedup_over(targets[over], targets[name])).on(measure)

    def lowest(weights: Mapping[str, float]) -> Winner | None:
        """Returns the target with the lowest time multiplied by its weight."""
        scores = {name: weights[name] * time for name, time in times.items() if name in weights}
        if len(scores) < 2:
            return None
        best, *rest = sorted(scores, key=scores.__getitem__)

        def is_beaten(name: str) -> bool:
            if not weights[best]:
                return weights[name] > 0
            ratio = lead(best, over=name)
            return ratio is not None and ratio.rules_out(weights[best] / weights[name])

        unbeaten = next((name for name in rest if not is_beaten(name)), None)
        clear, rival = unbeaten is None, rest[0] if unbeaten is None else unbeaten
        advantage = scores[rival] / scores[best] if scores[best] else math.inf if clear else 1.0
        return Winner(best, rest[0], clear, measure, rival, advantage, apart, by_sample)

    is_doubtful = any(target.unseen for target in ranked if target.name in prices)
    return lowest(dict.fromkeys(times, 1.0)), None if is_doubtful else lowest(prices)


def _largest_equal_work_group(targets: Sequence[TargetCase]) -> list[TargetCase]:
    """Groups targets by work done, so that one that stopped early cannot affect the others."""
    groups: list[list[TargetCase]] = []
    for target in targets:
        fitting = [g for g in groups if not any(_ended_apart(target, other) for other in g)]
        for group in fitting:
            group.append(target)
        if not fitting:
            groups.append([target])
    return max(groups, key=len)


def _ended_apart(one: TargetCase, other: TargetCase) -> bool:
    """True if the work is unequal, and neither the job's params nor a batch size explain that."""
    if work.repeats_differ(one) or work.repeats_differ(other):
        return True
    explained = not one.same_job(other) or work.step_sizes_differ(one.trained + other.trained)
    return not explained and work.targets_differ(one, other)


def pricier_target_on_machine(
    target: TargetCase, targets: Sequence[TargetCase]
) -> TargetCase | None:
    """Returns the most expensive target that shared a machine with this cheaper one.

    Returns None if this target also ran on a machine without a more expensive one.
    """
    if target.price is None or not target.valid:
        return None
    # A target that fell back to the CPU here does not count, if it really ran somewhere else.
    measured = {t.merged.given_name for t in targets if t.ok and not t.facts.fell_back}
    pricier = [
        other
        for other in targets
        if other.ok
        and (other.price or 0) > target.price
        and other.merged.machines & target.merged.machines
        and not (other.facts.fell_back and other.merged.given_name in measured)
    ]
    if target.merged.machines.difference(*(other.merged.machines for other in pricier)):
        return None
    return max(pricier, key=lambda other: other.price or 0, default=None)


def measured_elsewhere(target: TargetCase, targets: Sequence[TargetCase]) -> list[TargetCase]:
    """If the target's price is assumed, returns those of its name that had their own machine."""
    if not pricier_target_on_machine(target, targets):
        return []
    return [
        other
        for other in targets
        if other.merged.given_name == target.merged.given_name
        and other.valid
        and other.same_job(target)
        and not other.facts.fell_back
        and not other.merged.machines & target.merged.machines
        and not pricier_target_on_machine(other, targets)
    ]


def successor(target: TargetCase, targets: Sequence[TargetCase]) -> str | None:
    """Returns the name of the target that replaces this one in the ranking by cost."""
    return next((t.name for t in measured_elsewhere(target, targets) if t.price is not None), None)


def find_crossovers(cases: Sequence[CaseReport]) -> Iterator[Crossover]:
    """Yields each change of winner. It skips cases with no clear winner, so noise makes none."""
    contests: tuple[Contest, ...] = ("cheapest", "fastest")
    for contest in contests:
        for param in dict.fromkeys(param for case in cases for param in case.sweep):
            lines = defaultdict(list)
            for case in cases:
                if param in case.sweep and (winner := case.clear_winner(contest)):
                    fixed = tuple(item for item in case.sweep.items() if item[0] != param)
                    lines[fixed].append((case.sweep[param], winner))
            for fixed, points in lines.items():
                with suppress(ValueError):
                    points.sort(key=lambda point: float(point[0]))
                for (before, lost), (after, won) in pairwise(points):
                    if lost != won:
                        yield Crossover(contest, param, before, after, lost, won, dict(fixed))
