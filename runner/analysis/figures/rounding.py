"""What a log's rounding leaves open. It is the same in every run, so it does not average out."""

from collections.abc import Sequence
from dataclasses import replace

from runner.analysis.model.values import Ratio
from runner.analysis.statistics import known
from runner.results.events import Epoch


def resolution(epochs: Sequence[Epoch]) -> float | None:
    return max(known(epoch.resolution_seconds for epoch in epochs), default=None)


def coarseness(epochs: Sequence[Epoch]) -> float:
    """The mean rounding step of the epochs, as a share of their mean time."""
    rounded = sum(epoch.resolution_seconds or 0 for epoch in epochs)
    return rounded / max(sum(epoch.seconds for epoch in epochs), 1e-9)


def widened(
    ratio: Ratio | None, baseline: Sequence[Epoch], target: Sequence[Epoch]
) -> Ratio | None:
    """Each side may be off by half a step. Epochs shorter than a step say nothing about speed."""
    above, below = coarseness(baseline) / 2, coarseness(target) / 2
    if ratio is None or max(above, below) > 0.5:
        return None
    if not above and not below:
        return ratio
    down, up = (1 - above) / (1 + below), (1 + above) / (1 - below)
    if ratio.low is None or ratio.high is None:
        return replace(ratio, rounding=(ratio.ratio * down, ratio.ratio * up))
    return replace(ratio, low=ratio.low * down, high=ratio.high * up)
