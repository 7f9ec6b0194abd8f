"""A cost that was timed on a sample, and how far off it may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, variance

from runner.analysis.statistics import t_quantile

# Both are judgements, and the probe uses the same. Eight groups are enough to show a spread, and
# each is long enough to be nearly independent. Paces further apart than this differ beyond noise.
GROUPS = 8
ALIKE_PACES = 1.25
# Two deviations make a 95% interval, but some seconds show only part of how far a pace wanders.
# This was chosen on benchmarks/recordings/busy-1.json. The other recordings check it.
_WANDER_DEVIATIONS = 4

Laps = Sequence[tuple[float, int]]
"""Each lap is its seconds, and the number of steps or epochs done in them."""


@dataclass(frozen=True)
class Uncertainty:
    """How far off a figure may be. `down` and `up` are the same in every run."""

    down: float = 0.0
    up: float = 0.0
    sampling: float = 0.0
    """The error from timing only a sample. The spread between several runs already includes it."""

    def times(self, factor: float) -> "Uncertainty":
        return Uncertainty(self.down * factor, self.up * factor, self.sampling * factor)

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        """Combines two independent errors, which add as squares."""
        pairs = (self.down, other.down), (self.up, other.up), (self.sampling, other.sampling)
        return Uncertainty(*(math.hypot(*pair) for pair in pairs))


@dataclass(frozen=True)
class RecurringCost:
    """The time of something that repeats. `uncertainty` is that of `seconds_each`."""

    seconds_each: float = 0.0
    first_extra_seconds: float = 0.0
    """How much longer the first time takes, if that is still to come."""
    uncertainty: Uncertainty = field(default_factory=Uncertainty)

    def times(self, factor: float) -> "RecurringCost":
        each, extra = self.seconds_each * factor, self.first_extra_seconds * factor
        return RecurringCost(each, extra, self.uncertainty.times(factor))

    def __add__(self, other: "RecurringCost") -> "RecurringCost":
        each = self.seconds_each + other.seconds_each
        extra = self.first_extra_seconds + other.first_extra_seconds
        return RecurringCost(each, extra, self.uncertainty + other.uncertainty)


def mean_cost(seconds: Sequence[float]) -> RecurringCost:
    if not (laps := [(each, 1) for each in seconds]):
        return RecurringCost()
    return RecurringCost(pace_of(laps), uncertainty=Uncertainty(sampling=sampling_error(laps)))


def pace_of(laps: Laps) -> float:
    return sum(seconds for seconds, _ in laps) / sum(units for _, units in laps)


def sampling_error(laps: Laps) -> float:
    """Returns half the 95% interval of the pace that the rest of the job will have.

    Neighbouring laps are correlated, so the error of their mean comes from a few long groups
    (batch means). If the groups differ by more than the noise from one lap to the next explains,
    the pace wanders, as on a shared machine. Averaging does not remove that part, so it is added.
    """
    groups = _group_paces(laps, GROUPS)
    if (count := len(groups)) < 2:
        return 0.0
    spread = variance(groups)
    parts = _group_paces(laps, GROUPS * GROUPS)
    # Half the mean squared difference of neighbours is the variance without any slow change.
    noise = fmean((one - other) ** 2 for one, other in pairwise(parts)) / 2 * count / len(parts)
    of_mean = t_quantile(count - 1, 0.975) * math.sqrt(spread / count)
    return math.hypot(of_mean, _WANDER_DEVIATIONS * math.sqrt(max(0.0, spread - noise)))


def _group_paces(laps: Laps, most: int) -> list[float]:
    count = min(most, len(laps))
    edges = [len(laps) * k // count for k in range(count + 1)] if laps else []
    return [pace_of(laps[start:end]) for start, end in pairwise(edges)]
