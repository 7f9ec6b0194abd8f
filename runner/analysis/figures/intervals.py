"""Adds the projection's own error to the intervals of a side's figures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from runner.analysis.model.target_values import Mean
from runner.analysis.model.values import Measure, Ratio
from runner.analysis.quick.estimate import Error
from runner.analysis.runs.side import Side
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import average, margin_of

# However large an error, some time is left.
_MIN_SHARE = 0.01


def error_of(runs: Sequence[TimedRun], measure: Measure) -> Error:
    """As shares of the measure. One run's chance counts as an error of its own."""
    errors = [_share(run, measure) for run in runs]
    down, up = (fmean(getattr(e, side) for e in errors) for side in ("down", "up"))
    chance = errors[0].chance if len(errors) == 1 else 0.0
    return Error(math.hypot(down, chance), math.hypot(up, chance))


def _share(run: TimedRun, measure: Measure) -> Error:
    if run.projection is None:
        return Error()
    whole = {"wall": run.wall, "train": run.train, "steady": run.projection.train_left}[measure]
    return run.projection.error.times(1 / whole) if whole else Error()


def bounds(value: float, error: Error) -> tuple[float, float]:
    return value * max(_MIN_SHARE, 1 - error.down), value * (1 + error.up)


def projected_mean(mean: Mean | None, side: Side, measure: Measure) -> Mean | None:
    if mean is None or not side.projected:
        return mean
    if mean.runs < 2 or not mean.seconds:
        return replace(mean, projected=True)
    margin = margin_of([getattr(run, measure) for run in side.ok], side.two_stage)
    own = error_of(side.ok, measure)
    spread = Error(1 - math.exp(-margin), math.exp(margin) - 1)
    low, high = bounds(mean.seconds, own + spread)
    return replace(mean, projected=True, low=low, high=high)


def projected_ratio(ratio: Ratio | None, pair: Sequence[Side], measure: Measure) -> Ratio | None:
    """`pair` is the baseline and the target. Independent errors add as squares, on a log scale."""
    if ratio is None or not any(side.projected for side in pair):
        return ratio
    errors = [error_of(side.ok, measure) for side in pair]
    if measure == "wall":
        unseen = Error(up=_unseen_share(pair))
        errors = [e + unseen if s.projected else e for e, s in zip(errors, pair, strict=True)]
    (low_above, high_above), (low_below, high_below) = (
        map(math.log, bounds(1.0, error)) for error in errors
    )
    spread = math.log(ratio.high / ratio.ratio) if ratio.high else 0.0
    low = ratio.ratio / math.exp(math.hypot(spread, low_above, high_below))
    high = ratio.ratio * math.exp(math.hypot(spread, high_above, low_below))
    if ratio.high is None:
        return replace(ratio, projected=True, rounding=(low, high))
    return replace(ratio, projected=True, low=low, high=high)


def _unseen_share(pair: Sequence[Side]) -> float:
    """What may follow a stopped run's training, going by the runs that were not stopped."""
    ends = ((r.trained_until, r.wall) for side in pair for r in side.ok if not r.projected)
    return average(max(0.0, wall / until - 1) for until, wall in ends if until and wall) or 0.0
