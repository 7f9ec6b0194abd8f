"""Allows for chance in a report with several speedups, of which one may stand out by luck.

Each 95% interval misleads once in 20 times, so twelve of them do in almost every other report.
The intervals stay as they are, but a claim needs a wider margin (Bonferroni's correction).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, stdev
from typing import get_args

from runner.analysis.model.values import Measure, Ratio, Speedup
from runner.analysis.runs.target_case import TargetCase
from runner.analysis.statistics import known, t_quantile

FALSE_CLAIM_SHARE = 0.05
# A judgement: in a sweep, a single run is taken to be as noisy as one on a shared machine.
ASSUMED_NOISE = 0.05


@dataclass(frozen=True)
class _Noise:
    """The largest coefficient of variation of any target, and the freedom of all of them."""

    worst: float
    freedom: int


@dataclass(frozen=True)
class Chance:
    comparisons: int
    is_sweep: bool
    noise: Mapping[Measure, _Noise]

    @classmethod
    def among(
        cls, by_case: Sequence[Sequence[TargetCase]], speedups: Sequence[Mapping[str, Speedup]]
    ) -> "Chance":
        """Counts the speedups. That covers the winners, which must each beat the baseline too."""
        counts = [sum(bool(speedup.main) for speedup in own.values()) for own in speedups]
        targets = [target for own in by_case for target in own if target.valid]
        noise = {measure: _noise_of(targets, measure) for measure in get_args(Measure)}
        return cls(sum(counts), sum(map(bool, counts)) > 1, noise)

    def allowed_for(self, speedup: Speedup) -> Speedup:
        """Returns the speedup with the margins that claims about it need."""
        if self.comparisons < 2:
            return speedup
        steady = self.with_margin(speedup.steady, "steady")
        speedup = replace(
            speedup,
            wall=self.with_margin(speedup.wall, "wall"),
            train=self.with_margin(speedup.train, "train"),
            steady=steady,
        )
        if steady and steady.may_be(1):
            return replace(speedup, break_even_epochs=None, break_even_steps=None)
        return speedup

    def with_margin(self, ratio: Ratio | None, measure: Measure) -> Ratio | None:
        if ratio is None:
            return None
        # There are two tails, and the verdict may fall back on a second measure, such as train.
        probability = 1 - FALSE_CLAIM_SHARE / 4 / self.comparisons
        if (sampling := ratio.sampling) is None:
            assumed = NormalDist().inv_cdf(probability) * ASSUMED_NOISE * math.sqrt(2)
            return replace(ratio, chance_factor=math.exp(assumed)) if self.is_sweep else ratio
        # So far out, Welch's freedom is too high for unequal noise. Hsu's is safe, but with few
        # runs it would hide even a tenfold gap. The noisiest target gives a second safe bound.
        own = t_quantile(sampling.freedom, probability) * sampling.error
        noise = self.noise[measure]
        if noise.freedom:
            worst = max(sampling.error, noise.worst * math.sqrt(sum(1 / n for n in sampling.runs)))
            own = min(own, t_quantile(noise.freedom, probability) * worst)
        return replace(ratio, chance_factor=math.exp(min(max(0.0, own - sampling.margin), 100)))


def _noise_of(targets: Sequence[TargetCase], measure: Measure) -> _Noise:
    def times(target: TargetCase) -> list[float]:
        found = known(getattr(run, measure) for run in target.ok)
        return found if found or measure != "steady" else known(r.steady_step for r in target.ok)

    repeated = [own for own in map(times, targets) if len(own) > 1 and fmean(own)]
    worst = max((stdev(own) / fmean(own) for own in repeated), default=0.0)
    return _Noise(worst, sum(len(own) - 1 for own in repeated))
