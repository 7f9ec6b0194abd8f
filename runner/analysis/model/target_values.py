"""What a report holds about one target. A field's name is its key in docs/json-report.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from runner.results.events import Epoch
from runner.results.journal import Status

INTERNAL = {"internal": True}
"""Marks a field that report formats may use, but that is left out of the JSON report."""


@dataclass(frozen=True)
class Mean:
    """A mean time over a target's `ok` runs. Only a projected mean has `low` and `high` (95%)."""

    seconds: float
    deviation: float | None
    runs: int
    projected: bool = False
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Split:
    """Where a run's seconds went. They add up to `wall`, or to `train` if there is no `wall`."""

    startup: float | None
    warmup: float | None
    steps: float | None
    waiting: float | None
    validation: float | None
    rest: float | None


@dataclass(frozen=True)
class Telemetry:
    busy_cores: float | None
    peak_memory_bytes: float | None
    disk_read_bytes: float | None
    gpu_utilisation_percent: float | None
    gpu_peak_memory_bytes: float | None
    gpu_power_watts: float | None
    gpu_energy_joules: float | None


@dataclass(frozen=True)
class GpuReport:
    """One of a target's several GPUs. The figures are means over the `ok` runs."""

    index: int | None
    uuid: str
    name: str | None
    trained: bool | None
    """False if it was idle in any run, and None if the evidence does not say."""
    utilisation_percent: float | None
    peak_memory_bytes: float | None
    power_watts: float | None
    energy_joules: float | None


@dataclass(frozen=True)
class ProjectionReport:
    stopped_after_seconds: float | None
    epochs: int
    wall_low: float | None
    wall_high: float | None
    caveats: tuple[str, ...]
    length_source: str | None = None
    """Where an inferred fit's planned steps came from."""
    seconds_per_1000_steps: float | None = None
    """Given in place of the totals, if the planned length is unknown."""


@dataclass(frozen=True)
class WindowReport:
    """Consecutive steps that were timed together, for charts. A window is not an epoch."""

    last_step: int
    """The number of steps that the run had made when the window ended."""
    steps: int
    seconds: float
    loss: float | None
    warmup: bool
    approximate: bool
    """True if `seconds` says nothing about the pace, so that it should not be drawn."""

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps


@dataclass(frozen=True)
class RunReport:
    status: Status
    projected: bool
    projection: ProjectionReport | None
    wall_seconds: float | None
    train_seconds: float | None
    steady_epoch_seconds: float | None
    steps: int | None
    samples: int | None
    steady_step_seconds: float | None
    samples_per_second: float | None
    input_wait_share: float | None
    ranks: int | None
    epoch_seconds: tuple[float, ...]
    warmup_epochs: tuple[int, ...]
    """The positions of the warm-up epochs in `epoch_seconds`."""
    loss: tuple[float | None, ...]
    final_loss: float | None
    final_metrics: Mapping[str, float]
    phase_seconds: Mapping[str, float]
    split: Split | None
    telemetry: Telemetry | None
    log: Path | None
    outputs: Path | None
    source: str | None
    cause: str | None
    remedy: str | None
    last_lines: tuple[str, ...]
    epochs: tuple[Epoch, ...] = field(metadata=INTERNAL)
    windows: tuple[WindowReport, ...] = field(metadata=INTERNAL)
    gpu_timelines: tuple[tuple[tuple[float, float], ...], ...] = field(metadata=INTERNAL)
    """For each GPU, pairs of the seconds since the job's start and the utilisation in percent."""
    distrusted: bool = field(metadata=INTERNAL)
    """True if the times of its epochs and windows are impossible, so that none is to be drawn."""

    @property
    def epoch_count(self) -> int:
        return self.projection.epochs if self.projection else len(self.epochs)


@dataclass(frozen=True)
class DeviceReport:
    requested: str | None
    used: Literal["cpu", "gpu"] | None
    name: str | None
    fell_back: bool


@dataclass(frozen=True)
class Setup:
    command: tuple[str, ...]
    params: Mapping[str, str]
    env: tuple[str, ...]
    code_hash: str | None
    ref: str | None
    commit: str | None
    seed: int | None
    machine_type: str | None
    cpu_model: str | None
    cores: int | None
    machine_cores: int | None
    threads: int | None
    memory_limit_bytes: int | None
    machine_gpus: int | None
    gpu_count: int | None
    gpu_uuid: str | None
    driver_version: str | None
    image: str | None
    image_id: str | None
    interpreter: str | None
    framework: str | None
    backend: str | None
    xla: bool | None
    tf32: bool | None
    dtype_policy: str | None
    settings: Mapping[str, bool | int | str]
    """What the job asked for under `settings`."""
    in_effect: Mapping[str, bool | int | str]
    """What the probe saw in the training for each of those names, asked for or not."""
    versions: Mapping[str, str]


@dataclass(frozen=True)
class PhaseReport:
    time: Mean
    disk_read_bytes: float | None


@dataclass(frozen=True)
class FitReport:
    """The figures for all `fit` calls of one kind, such as pretraining, or all the folds."""

    calls: float
    epochs: float
    train: Mean
    steady: Mean | None
    steps: float | None
    steady_step: Mean | None


@dataclass(frozen=True)
class TargetReport:
    status: Status
    engine: str | None
    price_per_hour: float | None
    cost: float | None
    device: DeviceReport
    wall: Mean | None
    train: Mean | None
    first_epoch: Mean | None
    steady: Mean | None
    """The steady epoch. It is None for a job that has no epoch after warm-up."""
    steps: float | None
    steady_step: Mean | None
    samples_per_second: float | None
    input_wait_share: float | None
    ranks: int | None
    resolution_seconds: float | None
    steady_resolution_seconds: float | None
    fits: tuple[FitReport, ...]
    phases: Mapping[str, PhaseReport]
    split: Split | None
    telemetry: Telemetry | None
    gpus: tuple[GpuReport, ...]
    """Empty unless the target has several."""
    setup: Setup
    runs: tuple[RunReport, ...]
    currency: str = field(metadata=INTERNAL)
    """The sign of all the report's prices, or "" if none was typed."""
    label: str = field(metadata=INTERNAL)
    """The name to show. It says so if the target fell back to the CPU."""
    imported: bool = field(metadata=INTERNAL)
    untrained: bool = field(metadata=INTERNAL)
    superseded_by: str | None = field(metadata=INTERNAL)
    """A target of the same name that really ran on the machine which this one's price is for."""
    planned_runs: int = field(metadata=INTERNAL)
    unfinished: tuple[Path, ...] = field(metadata=INTERNAL)
    """The results folders that were stopped before they had all runs of this target."""

    @property
    def for_rent(self) -> bool:
        """True if the target's times are valid for the machine that its price is for."""
        return not self.device.fell_back and self.superseded_by is None

    @property
    def epoch_counts(self) -> set[int]:
        return {run.epoch_count for run in self.ok_runs if run.epoch_count}

    @property
    def step_counts(self) -> set[int]:
        return {run.steps for run in self.ok_runs if run.steps}

    @property
    def sample_counts(self) -> set[int]:
        return {run.samples for run in self.ok_runs if run.samples}

    @property
    def projected(self) -> bool:
        return any(run.projected for run in self.ok_runs)

    @property
    def seconds_per_1000_steps(self) -> float | None:
        """What `--quick` gives in place of the totals, if the planned length is unknown."""
        stopped = (run.projection for run in self.ok_runs if run.projection)
        seconds = [s for each in stopped if (s := each.seconds_per_1000_steps)]
        return sum(seconds) / len(seconds) if seconds else None

    @property
    def cost_per_1000_steps(self) -> float | None:
        seconds, price = self.seconds_per_1000_steps, self.price_per_hour
        return seconds / 3600 * price if seconds and price is not None else None

    @property
    def ok_runs(self) -> list[RunReport]:
        return [run for run in self.runs if run.status == "ok"]
