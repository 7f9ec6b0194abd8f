"""Means and ratios over runs. The run is the sample: epochs of one process are not independent."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median, stdev

from runner.analysis.model.target_values import Mean
from runner.analysis.model.values import Ratio
from runner.results.manifest import PILOT_RUNS

Samples = Iterable[float | None]


def known(values: Samples) -> list[float]:
    return [value for value in values if value is not None]


def average(values: Samples) -> float | None:
    # Not fmean, which raises on a diverged loss.
    return sum(samples) / len(samples) if (samples := known(values)) else None


def middle(values: Samples) -> float | None:
    return median(samples) if (samples := known(values)) else None


def total(values: Samples) -> float | None:
    return math.fsum(samples) if (samples := known(values)) else None


def mean_of(seconds: Samples) -> Mean | None:
    if not (samples := known(seconds)):
        return None
    return Mean(fmean(samples), stdev(samples) if len(samples) > 1 else None, len(samples))


def t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))


def ratio_of(
    baseline: Samples, target: Samples, two_stage: Sequence[bool] = (False, False)
) -> Ratio | None:
    """None if a side has no time, or one below a nanosecond, which no clock here can tell.

    `two_stage` says of each side whether its first runs decided how many it has.
    """
    sides = known(baseline), known(target)
    if not all(side and min(side) >= 1e-9 for side in sides):
        return None
    above, below = map(fmean, sides)
    ratio = above / below
    if min(map(len, sides)) < 2:
        return Ratio(ratio, None, None, above, below)
    # Banerjee's sum of each side's own margin. Welch's pooled freedom would be too generous here.
    margins = map(margin_of, sides, two_stage)
    factor = math.exp(math.hypot(*margins) if any(two_stage) else _log_margin(sides))
    return Ratio(ratio, ratio / factor, ratio * factor, above, below)


def margin_of(seconds: Samples, two_stage: bool) -> float:
    """Half the 95% interval of the log of a mean.

    Stein's method takes the pilot's spread. All the runs' own margin stands if it is wider.
    """
    samples = known(seconds)
    margins = (
        t_quantile(len(judged) - 1, 0.975) * stdev(judged) / (fmean(judged) or 1)
        for judged in (samples, samples[:PILOT_RUNS] if two_stage else samples)
    )
    return max(margins) / math.sqrt(len(samples))


def _log_margin(sides: Sequence[Sequence[float]]) -> float:
    """Welch's t on the log of the ratio. By the delta method, var(log mean) is cv^2 / n."""
    variances = [(stdev(side) / fmean(side)) ** 2 / len(side) for side in sides]
    variance = sum(variances)
    if variance == 0:
        return 0.0
    # Welch-Satterthwaite.
    freedom = 1 / sum(
        (part / variance) ** 2 / (len(side) - 1)
        for part, side in zip(variances, sides, strict=True)
    )
    return t_quantile(freedom, 0.975) * math.sqrt(variance)
