"""What a report holds about `runner tune`. A field's name is its JSON key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis.model.target_values import INTERNAL
from runner.results.manifest import SettingValue
from runner.results.tuning import TrialOutcome

if TYPE_CHECKING:
    from runner.analysis.model.values import Ratio


@dataclass(frozen=True)
class TrialReport:
    target: str
    setting: str
    settings: Mapping[str, SettingValue]
    """All that the trial added to the job: `setting`, and those that were kept before it."""
    outcome: TrialOutcome
    speedup: float | None
    """Over the same without `setting`. It is rough, and flatters a trial that was kept."""
    reason: str | None


@dataclass(frozen=True)
class EditReport:
    setting: str
    where: str
    code: str


@dataclass(frozen=True)
class Best:
    """The settings that a search ended with, and what they give."""

    target: str
    settings: Mapping[str, SettingValue]
    speedup: "Ratio"
    """It has an interval only if it is `confirmed`."""
    confirmed: bool
    """True if `speedup` is from fresh runs, and false if it is from the search itself."""
    whole_job: bool
    """False if the job's length is unknown, so that `speedup` is that of a step."""
    saved_seconds: float | None
    saved_cost: float | None
    break_even_steps: int | None
    """If the length is unknown: the steps after which a slower start has paid."""
    gains: Mapping[str, float]
    """Each setting's part of `speedup`, in proportion to what it gave in its trial."""
    changes_arithmetic: tuple[str, ...]
    lines: tuple[EditReport, ...]
    compared_steps: int = 0
    """The number of first steps in which the loss agreed with the original's."""
    not_compared: str | None = None
    """Why the loss could not be compared."""


@dataclass(frozen=True)
class SweptCase:
    sweep: Mapping[str, str]
    samples_per_second: float | None
    fault: TrialOutcome | None


@dataclass(frozen=True)
class TunedTarget:
    best: Best | None
    rejected: str | None
    """Why the search's winner did not stand in the fresh runs."""
    job_file: Path | None
    sweep: Mapping[str, str]
    """The case that was tuned."""
    batch_sizes: tuple[SweptCase, ...]
    """The cases of a sweep that differ in their batch size, the fastest first."""
    ran: bool
    """False if the job itself did not run to a result on this target."""
    currency: str = field(metadata=INTERNAL)
    has_steps: bool = field(metadata=INTERNAL)
    is_undecided: bool = field(metadata=INTERNAL)
    """True if the rejected winner may still be much faster."""


@dataclass(frozen=True)
class Tuning:
    best: Best | None
    job_file: Path | None
    """With several targets, these two are those of the one that is fastest when tuned."""
    trials: tuple[TrialReport, ...]
    skipped: tuple[TrialReport, ...]
    """The settings that did not apply, or for which there was no time. They are no trials."""
    targets: Mapping[str, TunedTarget]
    """The one that is fastest when tuned comes first."""
    budget_seconds: float
    finished: bool
    comparison: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    """The verdict on the tuned targets, if there are several."""

    @property
    def is_complete(self) -> bool:
        return self.finished and all(target.ran for target in self.targets.values())
