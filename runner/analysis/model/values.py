"""The analysed value that every format renders. A field's name is its key in the JSON report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from runner.analysis.model.serialise import INTERNAL, to_data
from runner.analysis.model.target_values import TargetReport

REPORT_VERSION = 1

Measure = Literal["wall", "train", "steady"]
Unit = Literal["epoch", "step", "sample"]
Severity = Literal["invalid", "warning", "advice"]

# With no interval, a smaller gap than this is no ground for advice.
SLIGHT = 1.05
# Beyond this, two estimates are not called level, however wide their interval.
CLOSE = 1.1


@dataclass(frozen=True)
class Ratio:
    """The baseline's mean over the target's, with its 95% interval."""

    ratio: float
    low: float | None
    high: float | None
    baseline_seconds: float
    target_seconds: float
    projected: bool = False
    rounding: tuple[float, float] | None = field(default=None, metadata=INTERNAL)
    """With no interval, the least and the most that the rounding of a log, or the error
    of a projection, allows."""

    def may_be(self, value: float) -> bool:
        """Whether the runs leave this value open. With no interval, to the digits shown."""
        low, high = self.rounding or (self.ratio, self.ratio)
        if self.low is not None and self.high is not None:
            low, high = self.low, self.high
        elif abs(self.ratio - value) < 0.005 * value:
            return True
        # An end that is the value itself may be a hair off in floating point.
        return low * (1 - 1e-12) <= value <= high * (1 + 1e-12)

    def rules_out(self, value: float) -> bool:
        """Whether the gap to this value is sure enough to give advice on."""
        slight = self.low is None and value / SLIGHT < self.ratio < value * SLIGHT
        return not slight and not self.may_be(value)


@dataclass(frozen=True)
class FitSpeedup:
    train: Ratio | None
    steady: Ratio | None


@dataclass(frozen=True)
class Speedup:
    headline: Measure
    basis: Measure = field(metadata=INTERNAL)
    """What money goes by: the headline, but under `--quick` the whole job if its work is equal."""
    wall: Ratio | None
    train: Ratio | None
    steady: Ratio | None
    steady_per: Unit
    cost_ratio: float | None
    break_even_epochs: int | None
    phases: Mapping[str, Ratio | None]
    fits: tuple[FitSpeedup, ...]

    def on(self, measure: Measure) -> Ratio | None:
        return {"wall": self.wall, "train": self.train, "steady": self.steady}[measure]

    @property
    def main(self) -> Ratio | None:
        return self.on(self.headline)

    @property
    def overall(self) -> Ratio | None:
        return self.on(self.basis)


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    target: str | None
    evidence: Mapping[str, object]
    message: str
    remedy: str
    """The next thing to try."""


@dataclass(frozen=True)
class Winner:
    target: str
    runner_up: str
    clear: bool
    """False if the runs cannot tell it from the runner-up."""
    measure: Measure
    lead: float = field(metadata=INTERNAL)
    """The runner-up's time or cost over the winner's."""
    apart: tuple[str, ...] = field(metadata=INTERNAL)
    """Targets that are not ranked, since they did other work than those that are."""

    @property
    def close(self) -> bool:
        return self.lead <= CLOSE


@dataclass(frozen=True)
class Note:
    """A remark that needs no code of its own."""

    topic: str = field(metadata=INTERNAL)
    target: str | None
    text: str


@dataclass(frozen=True)
class CaseReport:
    params: Mapping[str, str | int | float | bool]
    sweep: Mapping[str, str]
    verdict: tuple[str, ...]
    fastest: Winner | None
    cheapest: Winner | None
    targets: Mapping[str, TargetReport]
    speedups: Mapping[str, Speedup]
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]

    @property
    def projected(self) -> bool:
        return any(target.projected for target in self.targets.values())


@dataclass(frozen=True)
class Crossover:
    """Two points along one param of a sweep, between which the winner changes."""

    of: Literal["fastest", "cheapest"]
    param: str
    before: str
    after: str
    winner_before: str
    winner_after: str
    fixed: Mapping[str, str]
    """The sweep's other params."""


@dataclass(frozen=True)
class Source:
    """One results folder."""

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
    """Sentences. With prices, the first says which target to rent."""
    crossovers: tuple[Crossover, ...]
    cases: tuple[CaseReport, ...]
    notes: tuple[Note, ...]
    """About the whole comparison; each case has its own too."""

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, as docs/json-report.md describes it."""
        return {"format_version": REPORT_VERSION, **to_data(self)}

    @property
    def all_ok(self) -> bool:
        return all(t.status == "ok" for case in self.cases for t in case.targets.values())

    @property
    def priced(self) -> bool:
        return any(case.cheapest for case in self.cases)

    def __repr__(self) -> str:
        return f"<Report of {self.job}: {self.verdict[0]}>"
