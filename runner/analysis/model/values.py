"""The Report and its parts, which every format renders. A field's name is its JSON key."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from runner.analysis.model.target_values import INTERNAL, TargetReport
from runner.analysis.model.tuning_values import Tuning

REPORT_VERSION = 1

Measure = Literal["wall", "train", "steady"]
Unit = Literal["epoch", "step", "sample"]
Contest = Literal["fastest", "cheapest"]
Outcome = Literal["passed", "failed", "undecided"]
FixedBatch = Literal["per-gpu", "total", "neither"]
Severity = Literal["invalid", "warning", "advice"]

# Both are judgements. With no interval, a ratio under the first may be noise, so it gets no advice.
# Two targets that differ by more than the second are not called level, however wide the interval.
MIN_RATIO_WITHOUT_INTERVAL = 1.05
MAX_LEVEL_RATIO = 1.1


@dataclass(frozen=True)
class Sampling:
    """What the spread between runs adds to a ratio's interval, on a log scale."""

    error: float
    """The standard error."""
    margin: float
    """Half the width of the 95% interval."""
    runs: tuple[int, ...]
    freedom: int
    """The degrees of freedom of the target that has fewer."""


@dataclass(frozen=True)
class Ratio:
    """The baseline's mean time divided by the target's, with its 95% interval."""

    ratio: float
    low: float | None
    high: float | None
    baseline_seconds: float
    target_seconds: float
    projected: bool = False
    bounds: tuple[float, float] | None = field(default=None, metadata=INTERNAL)
    """If there is no interval, the range that rounding, a projection or start-up allows."""
    rounding: tuple[float, float] | None = field(default=None, metadata=INTERNAL)
    """The range that the rounding of typed or printed times alone allows."""
    sampling: Sampling | None = field(default=None, metadata=INTERNAL)
    chance_factor: float = field(default=1.0, metadata=INTERNAL)
    """How far beyond the interval a value must lie, because the report compares many times."""

    def may_be(self, value: float) -> bool:
        """True if the true ratio may be `value`, given all the comparisons of the report."""
        return self.holds(value, self.chance_factor)

    def holds(self, value: float, widened_by: float = 1.0) -> bool:
        """True if `value` is in the interval. With no interval, values within 0.5% count too."""
        low, high = self.bounds or (self.ratio, self.ratio)
        if self.low is not None and self.high is not None:
            low, high = self.low, self.high
        elif abs(self.ratio - value) < 0.005 * value:
            return True
        # Allow for floating-point error where `value` is exactly at an end.
        return low / widened_by * (1 - 1e-12) <= value <= high * widened_by * (1 + 1e-12)

    def rules_out(self, value: float) -> bool:
        """True if the ratio differs from `value` surely enough to base advice on it."""
        factor = MIN_RATIO_WITHOUT_INTERVAL
        slight = self.low is None and value / factor < self.ratio < value * factor
        return not slight and not self.may_be(value)


@dataclass(frozen=True)
class FitSpeedup:
    train: Ratio | None
    steady: Ratio | None


@dataclass(frozen=True)
class Speedup:
    headline: Measure
    basis: Measure = field(metadata=INTERNAL)
    """The measure for costs. It is the headline, or under `--quick` the whole job if comparable."""
    wall: Ratio | None
    train: Ratio | None
    steady: Ratio | None
    steady_per: Unit
    step: Ratio | None
    """The ratio of the steady steps, even if a step has more samples on one target."""
    cost_ratio: float | None
    break_even_epochs: int | None
    break_even_steps: int | None
    phases: Mapping[str, Ratio | None]
    fits: tuple[FitSpeedup, ...]
    scaling_efficiency: float | None = None
    """The speedup over the ratio of the GPU counts, where the two differ only in that count."""

    def on(self, measure: Measure) -> Ratio | None:
        return {"wall": self.wall, "train": self.train, "steady": self.steady}[measure]

    @property
    def main(self) -> Ratio | None:
        return self.on(self.headline)

    @property
    def overall(self) -> Ratio | None:
        return self.on(self.basis)


@dataclass(frozen=True)
class Scaling:
    """Compares a target with the `reference`, which does the same job on fewer such GPUs."""

    target: str
    reference: str
    gpus: int
    reference_gpus: int
    fixed_batch: FixedBatch | None
    """The batch that is the same on both: that of one GPU, or that of all together."""
    samples_per_step: float | None
    reference_samples_per_step: float | None
    same_work: bool | None
    """True if whole runs can be compared. None if a step may be any amount of work."""
    speedup: Ratio | None
    """The headline speedup if the work is the same, and else `steady`."""
    efficiency: float | None
    steady: Ratio | None
    steady_per: Unit
    steady_efficiency: float | None
    cost_ratio: float | None
    """The target's cost over the reference's, for the same amount of work."""


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    target: str | None = field(default=None, kw_only=True)
    evidence: Mapping[str, object]
    message: str
    remedy: str
    """The next thing to try."""


@dataclass(frozen=True)
class Winner:
    target: str
    runner_up: str
    clear: bool
    """True only if the runs show a clear difference from every other target."""
    measure: Measure
    rival: str = field(metadata=INTERNAL)
    """The best target that the winner is not clearly ahead of, or else the runner-up."""
    advantage: float = field(metadata=INTERNAL)
    """The rival's time or cost divided by the winner's."""
    apart: tuple[str, ...] = field(metadata=INTERNAL)
    """The targets that are left out of the ranking, because they did a different amount of work."""
    by_sample: bool = field(default=False, metadata=INTERNAL)
    """True if the ranking is by the time or cost for each sample."""

    @property
    def close(self) -> bool:
        return self.advantage <= MAX_LEVEL_RATIO


@dataclass(frozen=True)
class Note:
    """A remark for the reader. Unlike a finding, it has no public code and no evidence."""

    topic: str = field(metadata=INTERNAL)
    target: str | None
    text: str


@dataclass(frozen=True)
class Answer:
    """What every format opens with. Text in backticks is a flag, a key or a command."""

    headline: str
    support: tuple[str, ...] = ()
    """The sentences that follow the headline. A short report leaves out the last ones."""
    cautions: tuple[str, ...] = ()
    """What could make the answer wrong, apart from the findings."""
    next_step: str | None = None
    told: frozenset[str] = frozenset()
    """The codes of the findings whose news these sentences already give."""

    @property
    def sentences(self) -> tuple[str, ...]:
        return (self.headline, *self.support, *self.cautions)


@dataclass(frozen=True)
class CaseReport:
    params: Mapping[str, str | int | float | bool]
    sweep: Mapping[str, str]
    verdict: tuple[str, ...]
    fastest: Winner | None
    cheapest: Winner | None
    targets: Mapping[str, TargetReport]
    speedups: Mapping[str, Speedup]
    scaling: tuple[Scaling, ...]
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    revisions: Mapping[str, tuple[str, Speedup | None]] = field(
        default_factory=dict, metadata=INTERNAL
    )
    """For each target at a later `--ref`: its name at the baseline's, and its speedup over that."""

    @property
    def projected(self) -> bool:
        return any(target.projected for target in self.targets.values())

    def clear_winner(self, contest: Contest) -> str | None:
        winner = self.fastest if contest == "fastest" else self.cheapest
        return winner.target if winner and winner.clear else None


@dataclass(frozen=True)
class Crossover:
    """Two points along one param of a sweep, between which the winner changes."""

    of: Contest
    param: str
    before: str
    after: str
    winner_before: str
    winner_after: str
    fixed: Mapping[str, str]
    """The values of the sweep's other params, which are the same at both points."""


@dataclass(frozen=True)
class RankedCase:
    sweep: Mapping[str, str]
    samples_per_second: float | None
    """It is set only if the cases are ranked by it."""


@dataclass(frozen=True)
class Gate:
    """A limit that was set by a flag, and how the comparison stands against it."""

    flag: str
    limit: float
    outcome: Outcome
    reasons: tuple[str, ...]

    @property
    def heading(self) -> str:
        return f"{self.flag} {self.limit:g}: {self.outcome}"


@dataclass(frozen=True)
class Source:
    """Describes one results folder that the report was made from."""

    created: str
    runner_version: str
    imported: bool
    invocation: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a comparison. Only `to_dict` is public."""

    job: str
    baseline: str
    results_dirs: tuple[Path, ...]
    sources: tuple[Source, ...]
    verdict: tuple[str, ...]
    """The answer, in sentences. With prices, the first says which target to rent."""
    answer: Answer = field(metadata=INTERNAL)
    """The same sentences, sorted by what they are for."""
    currency: str | None
    crossovers: tuple[Crossover, ...]
    cases: tuple[CaseReport, ...]
    notes: tuple[Note, ...]
    """The notes about the whole comparison. Each case also has its own."""
    gates: tuple[Gate, ...] = ()
    tuning: Tuning | None = field(default=None, metadata=INTERNAL)
    """The JSON report has this key only after `runner tune`."""
    flags: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    """The flags that `runner report` needs beside the folders, to give the same report again."""
    ranked_cases: tuple[RankedCase, ...] = field(default=(), metadata=INTERNAL)
    """The cases of a sweep on the target that wins most often. The fastest comes first."""

    def to_dict(self) -> dict[str, Any]:
        """Returns the JSON report, as docs/json-report.md describes it."""
        tuning = {"tuning": _json_data(self.tuning)} if self.tuning else {}
        return {"format_version": REPORT_VERSION, **_json_data(self), **tuning}

    @property
    def targets(self) -> list[TargetReport]:
        """Every target in every case."""
        return [target for case in self.cases for target in case.targets.values()]

    @property
    def all_ok(self) -> bool:
        if self.tuning and not self.tuning.is_complete:
            return False
        return all(target.status == "ok" for target in self.targets)

    @property
    def priced(self) -> bool:
        return any(case.cheapest for case in self.cases)

    def __repr__(self) -> str:
        return f"<Report of {self.job}: {self.verdict[0]}>"


def _json_data(value: object) -> Any:
    """Converts a report's values to strict JSON data, which has no NaN or infinity."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [_json_data(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _json_data(item) for key, item in value.items()}
    if is_dataclass(value):
        shown = (each.name for each in fields(value) if each.metadata != INTERNAL)
        return {name: _json_data(getattr(value, name)) for name in shown}
    return str(value) if isinstance(value, Path) else value
