"""A cost that was timed on a sample, and how far off it may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from runner.analysis.statistics import t_quantile

# Both are judgements, and the probe uses the same. Eight groups are enough to show a spread, and
# each is long enough to be nearly independent. Paces further apart than this differ beyond noise.
GROUPS = 8
ALIKE_PACES = 1.25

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
    """Returns half the 95% interval of the pace. Laps are correlated, so it uses batch means."""
    count = min(GROUPS, len(laps))
    if count < 2:
        return 0.0
    groups = [laps[len(laps) * k // count : len(laps) * (k + 1) // count] for k in range(count)]
    pace = pace_of(laps)
    residuals = [sum(seconds - pace * units for seconds, units in group) for group in groups]
    units = fmean(sum(units for _, units in group) for group in groups)
    error = math.sqrt(sum(residual**2 for residual in residuals) / count / (count - 1)) / units
    return t_quantile(count - 1, 0.975) * error
