"""journal.jsonl: what the runner itself saw, appended as it happened."""

from typing import Annotated, Literal

from pydantic import Field

from runner.results.record import Amount, Count, Record

Status = Literal["ok", "failed", "timeout", "out-of-memory", "wrong-device", "interrupted"]
Purpose = Literal["timed", "diagnose"]


class GpuFacts(Record):
    uuid: str
    name: str | None = None
    index: Count | None = None
    memory_bytes: Count | None = None
    compute_capability: str | None = None
    driver_version: str | None = None


class TargetFacts(Record):
    type: Literal["target"] = "target"
    target: str
    engine: str | None = None
    machine_id: str | None = None
    """An opaque id that targets on one machine share. It changes after a reboot."""
    machine_type: str | None = None
    cpu_model: str | None = None
    cores: Count | None = None
    """The number of cores that the job could use."""
    machine_cores: Count | None = None
    machine_memory_bytes: Count | None = None
    gpu: GpuFacts | None = None
    """The GPU that the target was given, or the first of several."""
    gpus: tuple[GpuFacts, ...] | None = None
    """All its GPUs if it has several, in the order in which the job sees them."""
    machine_gpus: Count | None = None
    fell_back: bool = False
    """True if `auto` found no NVIDIA GPU, so the job ran on the CPU."""
    image: str | None = None
    image_id: str | None = None
    environment: str | None = None
    """The project's file that the environment was built from."""
    interpreter: str | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    """The installed versions of Python and of the training libraries."""
    price_per_hour: Amount | None = None
    """The price that the machine's provider asked, if the job names none."""


class RunStarted(Record):
    type: Literal["run-started"] = "run-started"
    run: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,200}$")
    """The name of the run's folder under runs/."""
    case: Count
    target: str
    repeat: Count
    purpose: Purpose = "timed"
    at: str | None = None
    source: str | None = None
    """The file that an imported run was read from."""


class RunEnded(Record):
    type: Literal["run-ended"] = "run-ended"
    run: str
    status: Status
    set_aside: str | None = None
    """Why this run is left out of every figure. Another takes its place."""
    cause: str | None = None
    remedy: str | None = None
    last_lines: tuple[str, ...] = ()
    event_count: Count | None = None
    times_checksum: Count | None = None
    """These two show whether events.jsonl is still whole. The first release stored neither."""


class RepeatsFixed(Record):
    """The number of runs, pilot included, that `repeats: auto` gives one target in one case."""

    type: Literal["repeats"] = "repeats"
    case: Count
    target: str
    repeats: Count


Entry = Annotated[TargetFacts | RunStarted | RunEnded | RepeatsFixed, Field(discriminator="type")]
