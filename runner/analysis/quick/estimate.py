"""A cost that was timed on a sample, and how far off it may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from runner.analysis.statistics import t_quantile

GROUPS = 8

Laps = Sequence[tuple[float, int]]
"""Seconds, and the steps or epochs done in them."""


@dataclass(frozen=True)
class Error:
    """In seconds, or as shares."""

    down: float = 0.0
    up: float = 0.0
    """Both are the same in every run, so they do not average out."""
    chance: float = 0.0
    """Of timing only a sample. Between several runs, their spread already holds it."""

    def times(self, factor: float) -> "Error":
        return Error(self.down * factor, self.up * factor, self.chance * factor)

    def __add__(self, other: "Error") -> "Error":
        """Of independent causes."""
        pairs = (self.down, other.down), (self.up, other.up), (self.chance, other.chance)
        return Error(*(math.hypot(*pair) for pair in pairs))


@dataclass(frozen=True)
class Part:
    """A cost that comes again and again."""

    each: float = 0.0
    once: float = 0.0
    """What the first time takes beyond the others, if that is still to be paid."""
    error: Error = field(default_factory=Error)
    """Of `each`."""

    def times(self, factor: float) -> "Part":
        return Part(self.each * factor, self.once * factor, self.error.times(factor))

    def __add__(self, other: "Part") -> "Part":
        return Part(self.each + other.each, self.once + other.once, self.error + other.error)


def sampled(seconds: Sequence[float]) -> Part:
    laps = [(each, 1) for each in seconds]
    return Part(pace_of(laps), error=Error(chance=chance_of(laps))) if laps else Part()


def pace_of(laps: Laps) -> float:
    return sum(seconds for seconds, _ in laps) / sum(units for _, units in laps)


def chance_of(laps: Laps) -> float:
    """Half the 95% interval of the pace, by batch means: neighbouring laps share their luck."""
    count = min(GROUPS, len(laps))
    if count < 2:
        return 0.0
    groups = [laps[len(laps) * k // count : len(laps) * (k + 1) // count] for k in range(count)]
    pace = pace_of(laps)
    misses = [sum(seconds - pace * units for seconds, units in group) for group in groups]
    units = fmean(sum(units for _, units in group) for group in groups)
    error = math.sqrt(sum(miss**2 for miss in misses) / count / (count - 1)) / units
    return t_quantile(count - 1, 0.975) * error
