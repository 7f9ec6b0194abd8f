"""Compares two sides. Unlike measures are never divided."""

import math
from collections.abc import Iterable, Sequence

from runner.analysis.figures.intervals import projected_ratio
from runner.analysis.figures.rounding import widened
from runner.analysis.model.values import FitSpeedup, Measure, Ratio, Speedup
from runner.analysis.runs import work
from runner.analysis.runs.side import Side
from runner.analysis.statistics import Samples, average, ratio_of


def speedup_over(baseline: Side, target: Side) -> Speedup:
    pair = (baseline, target)
    wall = _ratio(pair, "wall", ([run.wall for run in side.ok] for side in pair))
    trains = ([run.train for run in side.ok if run.epoch_count] for side in pair)
    as_printed = _ratio(pair, "train", trains)
    train = widened(as_printed, baseline.epochs, target.epochs)
    steady = _ratio(pair, "steady", work.steady_times(baseline, target))
    steady = widened(steady, baseline.steady_epochs, target.steady_epochs)
    has_wall = all(any(run.wall is not None for run in side.ok) for side in pair)
    basis: Measure = "wall" if has_wall else "train"
    unequal = work.unequal(*pair) and all(map(work.trained, pair))
    if unequal or not work.cover_alike(*pair):
        basis = "steady"
    elif basis == "train" and as_printed and not train and steady:
        basis = "steady"  # Often only a log's first epoch is too coarse.
    names = dict.fromkeys(name for run in target.ok for name in run.phases)
    return Speedup(
        headline="steady" if steady and steady.projected else basis,
        basis=basis,
        wall=wall,
        train=train,
        steady=steady,
        steady_per=work.steady_unit(baseline, target),
        cost_ratio=_cost_ratio(baseline, target, wall if has_wall else train),
        break_even_epochs=_break_even_epochs(baseline, target, steady, has_wall),
        phases={
            name: _ratio(
                pair, None, ([run.phase_seconds(name) for run in side.ok] for side in pair)
            )
            for name in names
        },
        fits=_fit_by_fit(baseline, target),
    )


def _ratio(pair: Sequence[Side], measure: Measure | None, times: Iterable[Samples]) -> Ratio | None:
    """`measure` is None for what is never projected."""
    above, below = times
    ratio = ratio_of(above, below, [side.two_stage for side in pair])
    return projected_ratio(ratio, pair, measure) if measure else ratio


def _cost_ratio(baseline: Side, target: Side, speedup: Ratio | None) -> float | None:
    if speedup is None or not baseline.price or target.price is None:
        return None
    return target.price / baseline.price / speedup.ratio


def _break_even_epochs(
    baseline: Side, target: Side, steady: Ratio | None, has_wall: bool
) -> int | None:
    """Takes a run as a fixed cost plus so many steady epochs, and finds where the lines cross."""
    pair = (baseline, target)
    runs = [[run for run in side.ok if run.steady is not None] for side in pair]
    if steady is None or steady.ratio <= 1 or steady.may_be(1):
        return None
    if any(len(run.fits) != 1 for side in runs for run in side):
        return None
    if work.steady_unit(*pair) != "epoch" and _epochs_differ(baseline, target):
        return None
    fixed, pace = [], []
    for side in runs:
        wholes = [(run.wall if has_wall else run.train, run) for run in side]
        fixed.append(average(w and w - r.epoch_count * (r.steady or 0) for w, r in wholes))
        pace.append(average(run.steady for run in side) or 0.0)
    if fixed[0] is None or fixed[1] is None or pace[0] <= pace[1]:
        return None
    return max(1, math.floor((fixed[1] - fixed[0]) / (pace[0] - pace[1]) + 1e-9) + 1)


def _epochs_differ(*sides: Side) -> bool:
    runs = [run for side in sides for run in side.ok]
    if any(run.projection for run in runs):
        return len({run.fits[0].epoch_steps for run in runs if run.fits}) > 1
    return len({epoch.steps for run in runs for epoch in run.epochs}) > 1


def _fit_by_fit(baseline: Side, target: Side) -> tuple[FitSpeedup, ...]:
    if not baseline.kinds_of_fit == target.kinds_of_fit > 1:
        return ()
    unit = work.steady_unit(baseline, target)
    pair = (baseline, target)
    runs = [[run for run in side.ok if run.epoch_count] for side in pair]

    def of_kind(at: int) -> FitSpeedup:
        stopped = any(fit.projection for side in runs for r in side for fit in r.kinds[at])
        measure: Measure | None = "steady" if stopped else None
        trains = ([sum(f.seconds for f in r.kinds[at]) for r in side] for side in runs)
        paces = ([work.steady_pace(r, r.kinds[at], unit) for r in side] for side in runs)
        train, pace = _ratio(pair, measure, trains), _ratio(pair, measure, paces)
        epochs = ([e for r in side for fit in r.kinds[at] for e in fit.epochs] for side in runs)
        steady = ([e for r in side for e in r.steady_epochs(r.kinds[at])] for side in runs)
        return FitSpeedup(widened(train, *epochs), widened(pace, *steady))

    return tuple(map(of_kind, range(baseline.kinds_of_fit)))
