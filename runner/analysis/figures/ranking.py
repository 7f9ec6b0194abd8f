"""Which target is the fastest, and which the cheapest."""

import math
from collections.abc import Mapping, Sequence

from runner.analysis.figures.prices import successor
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.values import Measure, Speedup, Winner
from runner.analysis.runs import work
from runner.analysis.runs.side import Side

_NARROWEST_FIRST: tuple[Measure, ...] = ("steady", "train", "wall")


def winners(
    sides: Mapping[str, Side], baseline: str, speedups: Mapping[str, Speedup]
) -> tuple[Winner | None, Winner | None]:
    """The fastest and the cheapest, both judged on one measure."""
    compared = [sides[name] for name, speedup in speedups.items() if speedup.main]
    if not compared:
        return None, None
    everyone = [sides[baseline], *compared]
    # The price of a target that fell back, or was superseded, is for a machine it did not run on.
    prices = {
        side.name: side.price
        for side in everyone
        if side.price is not None and not side.facts.fell_back and not successor(side, everyone)
    }
    ranked = _most_with_equal_work(everyone)
    if len(ranked) < 2 or sum(side.name in prices for side in ranked) < 2 <= len(prices):
        ranked = everyone
    first, *others = ranked
    if first.name != baseline:
        speedups = {side.name: speedup_over(first, side) for side in others}
    headlines = {speedups[side.name].basis for side in others}
    measure = next(m for m in _NARROWEST_FIRST if m in headlines)
    times = {first.name: 1.0}
    times |= {s.name: 1 / r.ratio for s in others if (r := speedups[s.name].on(measure))}
    apart = tuple(side.name for side in everyone if all(side is not each for each in ranked))

    def least(weights: Mapping[str, float]) -> Winner | None:
        scores = {name: weights[name] * time for name, time in times.items() if name in weights}
        if len(scores) < 2:
            return None
        best, second, *_ = sorted(scores, key=scores.__getitem__)
        if not weights[best]:
            clear = weights[second] > 0
            return Winner(best, second, clear, measure, math.inf if clear else 1.0, apart)
        lead = speedup_over(sides[second], sides[best]).on(measure)
        clear = lead is not None and lead.rules_out(weights[best] / weights[second])
        return Winner(best, second, clear, measure, scores[second] / scores[best], apart)

    return least(dict.fromkeys(times, 1.0)), least(prices)


def _most_with_equal_work(sides: Sequence[Side]) -> list[Side]:
    """One target that stopped early must not change how the others are judged."""
    groups: list[list[Side]] = []
    for side in sides:
        fitting = [g for g in groups if not any(work.unequal(side, other) for other in g)]
        for group in fitting:
            group.append(side)
        if not fitting:
            groups.append([side])
    return max(groups, key=len)
