"""Means and ratios over runs. Each run is one sample, since its epochs are not independent."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median, stdev

from runner.analysis.model.target_values import Mean
from runner.analysis.model.values import Ratio, Sampling
from runner.results.manifest import PILOT_RUNS

Samples = Iterable[float | None]
"""The functions here skip each None, and return None if no value is left."""


def known(values: Samples) -> list[float]:
    return [value for value in values if value is not None]


def average(values: Samples) -> float | None:
    # Not fmean, which raises on a diverged loss.
    return sum(samples) / len(samples) if (samples := known(values)) else None


def median_or_none(values: Samples) -> float | None:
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
    """Returns the baseline's mean time over the target's, with its 95% interval.

    Returns None if either has no time, or one below a nanosecond, which no clock here can tell.
    `two_stage` is true for each of the two whose number of runs was decided by a pilot.
    """
    pair = known(baseline), known(target)
    if not all(times and min(times) >= 1e-9 for times in pair):
        return None
    baseline_mean, target_mean = map(fmean, pair)
    ratio = baseline_mean / target_mean
    if min(map(len, pair)) < 2:
        return Ratio(ratio, None, None, baseline_mean, target_mean)
    # After a pilot, add the two margins (Banerjee). Welch's degrees of freedom would be too many.
    margins = map(margin_of, pair, two_stage)
    margin = math.hypot(*margins) if any(two_stage) else _welch_margin(pair)
    runs = tuple(map(len, pair))
    if any(two_stage):
        freedom = min(PILOT_RUNS, *runs) - 1
        error = margin / t_quantile(freedom, 0.975)
    else:
        freedom, error = min(runs) - 1, math.sqrt(sum(map(_log_variance, pair)))
    factor, sampling = math.exp(margin), Sampling(error, margin, runs, freedom)
    low, high = ratio / factor, ratio * factor
    return Ratio(ratio, low, high, baseline_mean, target_mean, sampling=sampling)


def margin_of(seconds: Samples, two_stage: bool) -> float:
    """Returns half the width of the 95% interval of the log of the mean.

    With `two_stage`, it uses the pilot's spread (Stein's method), unless all runs spread wider.
    """
    samples = known(seconds)
    margins = (
        t_quantile(len(judged) - 1, 0.975) * stdev(judged) / (fmean(judged) or 1)
        for judged in (samples, samples[:PILOT_RUNS] if two_stage else samples)
    )
    return max(margins) / math.sqrt(len(samples))


def _log_variance(times: Sequence[float]) -> float:
    """Returns the variance of the log of the mean, which by the delta method is cv^2 / n."""
    return (stdev(times) / fmean(times)) ** 2 / len(times)


def _welch_margin(pair: Sequence[Sequence[float]]) -> float:
    """Returns half the width of the 95% interval of the log of a ratio, by Welch's t."""
    variances = list(map(_log_variance, pair))
    variance = sum(variances)
    if variance == 0:
        return 0.0
    shares = zip((part / variance for part in variances), pair, strict=True)
    freedom = 1 / sum(share**2 / (len(times) - 1) for share, times in shares)  # Satterthwaite.
    return t_quantile(freedom, 0.975) * math.sqrt(variance)
