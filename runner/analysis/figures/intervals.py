"""Widens intervals by a projection's error and a log's rounding, which repeats do not reduce."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from runner.analysis.model.target_values import Mean
from runner.analysis.model.values import Measure, Ratio
from runner.analysis.quick.estimate import Uncertainty
from runner.analysis.runs.target_case import Pair, TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import average, margin_of

# The low end of a range stays above 0, so that it has a logarithm. Any small share would do.
_MIN_SHARE = 0.01


def uncertainty_of(runs: Sequence[TimedRun], measure: Measure) -> Uncertainty:
    """Returns the projections' uncertainty, as a share of the measure.

    The sampling error counts only for a single run. The spread of several runs already includes it.
    """
    errors = [_relative_uncertainty(run, measure) for run in runs]
    down, up = fmean(error.down for error in errors), fmean(error.up for error in errors)
    sampling = errors[0].sampling if len(errors) == 1 else 0.0
    # It is a factor either way, as the spread of runs is: twice as long, or half as long.
    return Uncertainty(math.hypot(down, sampling / (1 + sampling)), math.hypot(up, sampling))


def _relative_uncertainty(run: TimedRun, measure: Measure) -> Uncertainty:
    if run.projection is None:
        return Uncertainty()
    whole = {"wall": run.wall, "train": run.train, "steady": run.projection.train_left}[measure]
    cached = max((each.saves_share for each in run.projection.stop.unseen), default=0.0)
    error = run.projection.uncertainty + Uncertainty(down=cached * run.projection.train_left)
    return error.times(1 / whole) if whole else Uncertainty()


def range_around(value: float, error: Uncertainty) -> tuple[float, float]:
    return value * max(_MIN_SHARE, 1 - error.down), value * (1 + error.up)


def projected_mean(mean: Mean | None, target: TargetCase, measure: Measure) -> Mean | None:
    if mean is None or not target.projected:
        return mean
    if mean.runs < 2 or not mean.seconds:
        return replace(mean, projected=True)
    margin = margin_of([getattr(run, measure) for run in target.ok], target.case_runs.two_stage)
    own = uncertainty_of(target.ok, measure)
    spread = Uncertainty(1 - math.exp(-margin), math.exp(margin) - 1)
    low, high = range_around(mean.seconds, own + spread)
    return replace(mean, projected=True, low=low, high=high)


def projected_ratio(ratio: Ratio | None, pair: Pair, measure: Measure) -> Ratio | None:
    """Widens the ratio of the pair by the errors of their projections."""
    if ratio is None or not any(target.projected for target in pair):
        return ratio
    errors = [uncertainty_of(target.ok, measure) for target in pair]
    if measure == "wall":
        unseen = Uncertainty(up=_share_after_training(pair))
        errors = [e + unseen if t.projected else e for e, t in zip(errors, pair, strict=True)]
    (low_above, high_above), (low_below, high_below) = (
        map(math.log, range_around(1.0, error)) for error in errors
    )
    # Independent errors add as squares, on a log scale.
    spread = math.log(ratio.high / ratio.ratio) if ratio.high else 0.0
    low = ratio.ratio / math.exp(math.hypot(spread, low_above, high_below))
    high = ratio.ratio * math.exp(math.hypot(spread, high_above, low_below))
    if ratio.high is None:
        return replace(ratio, projected=True, bounds=(low, high))
    return replace(ratio, projected=True, low=low, high=high)


def _share_after_training(pair: Pair) -> float:
    """Returns the time after training, as a share of the time before, in runs that ran whole."""
    ends = ((r.trained_until, r.wall) for target in pair for r in target.ok if not r.projected)
    return average(max(0.0, wall / until - 1) for until, wall in ends if until and wall) or 0.0


def with_rounding(ratio: Ratio | None, shares: Iterable[float]) -> Ratio | None:
    """Widens a ratio by half a rounding step. Returns None if a time is shorter than its step.

    `shares` are the step of the baseline and that of the target, each as a share of its time.
    """
    above, below = (share / 2 for share in shares)
    if ratio is None or max(above, below) > 0.5 + 1e-9:
        return None
    if not above and not below:
        return ratio
    down, up = (1 - above) / (1 + below), (1 + above) / (1 - below)
    ratio = replace(ratio, rounding=(ratio.ratio * down, ratio.ratio * up))
    if ratio.low is None or ratio.high is None:
        low, high = ratio.bounds or (ratio.ratio, ratio.ratio)
        return replace(ratio, bounds=(low * down, high * up))
    return replace(ratio, low=ratio.low * down, high=ratio.high * up)
