"""tuning.json: what the search of `runner tune` has decided so far. Each round replaces it.

The runs themselves are in ordinary results folders, one for each round.
"""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from runner.errors import ResultsError
from runner.results import files, layout
from runner.results.manifest import FORMAT_VERSION, SettingValue
from runner.results.record import Amount, Record, Seconds

TrialOutcome = Literal[
    "kept",
    "unclear",  # It may be a gain, and has not been repeated yet.
    "no-gain",
    "replaced",  # It was kept until another value of the same setting did better.
    "needless",  # It was kept until later settings made it add nothing.
    "trains-differently",
    "unchecked",  # It changes the arithmetic, and the loss could not be compared.
    "ignored",
    "failed",
    "out-of-memory",
    "timeout",
    "not-tried",  # The budget had no time for it.
]


class StoredTrial(Record):
    name: str
    value: SettingValue
    on_top_of: dict[str, SettingValue]
    outcome: TrialOutcome
    speedup: Amount | None = None
    reason: str | None = None


class StoredSweepCase(Record):
    sweep: dict[str, str]
    samples_per_second: Amount | None = None
    fault: TrialOutcome | None = None


class StoredEdit(Record):
    setting: str
    where: str
    code: str


class StoredSearch(Record):
    original: str
    tuned: str
    """These two are the target's names in the rounds, without and with added settings."""
    original_rounds: tuple[str, ...] = ()
    best_rounds: tuple[str, ...] = ()
    confirming_round: str | None = None
    """It is named only once it has ended."""
    ran_out_of_time: bool = False
    """True if the end of the budget cut that round short."""
    best: dict[str, SettingValue] = Field(default_factory=dict)
    edits: tuple[StoredEdit, ...] = ()
    trials: tuple[StoredTrial, ...] = ()
    sweep: dict[str, str] = Field(default_factory=dict)
    """The case that was tuned."""
    batch_sizes: tuple[StoredSweepCase, ...] = ()
    job_file: str | None = None


class StoredTuning(Record):
    format_version: int = FORMAT_VERSION
    baseline: str
    budget_seconds: Seconds
    finished: bool = False
    searches: dict[str, StoredSearch] = Field(min_length=1)
    """By the name of the job's target."""


def is_tuning(folder: Path) -> bool:
    return (folder / layout.TUNING).is_file()


def write_tuning(folder: Path, tuning: StoredTuning) -> None:
    files.replace(folder / layout.TUNING, tuning.model_dump_json(indent=2).encode() + b"\n")


def read_tuning(folder: Path) -> StoredTuning:
    path = folder / layout.TUNING
    try:
        tuning = StoredTuning.model_validate_json(path.read_bytes())
    except OSError as error:
        raise ResultsError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise ResultsError(
            f"{path} is damaged: {error.errors()[0]['msg']}",
            f"Each folder in {folder / layout.ROUNDS} can still be reported.",
        ) from error
    if tuning.format_version > FORMAT_VERSION:
        raise ResultsError(f"{folder} is from a later release", "Upgrade device-runner to open it.")
    return tuning
