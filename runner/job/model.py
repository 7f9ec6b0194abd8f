"""A job with every default, override and variable resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from runner.devices.choice import DeviceOption
from runner.results.manifest import SettingValue

EngineName = Literal["auto", "docker", "process"]
Precision = Literal["float", "double", "mixed"]
GPUS_REFERENCE = "${gpus}"


@dataclass(frozen=True)
class Cloud:
    """A VM to rent. Targets whose `cloud` is equal share one."""

    resources: Mapping[str, object]
    """SkyPilot's own `resources`, as plain JSON values."""
    max_hours: float


@dataclass(frozen=True)
class Target:
    name: str
    device: DeviceOption
    engine: EngineName = "auto"
    host: str | None = None
    """`ssh://...` or the name of a Docker context."""
    cloud: Cloud | None = None
    image: str | None = None
    python_version: str | None = None
    python_path: Path | None = None
    """An absolute path. Links are kept, since following one would leave a virtual environment."""
    requirements: tuple[str, ...] = ()
    """Lines of a pip requirements file."""
    environment: str | None = None
    """`auto`, `none`, or a file's path from the job's folder. None if the job does not say."""
    ref: str | None = None
    """A git revision as it was typed. Without one, the target runs the files as they are now."""
    commit: str | None = None
    cpus: int | None = None
    memory_bytes: int | None = None
    network: bool = True
    precision: Precision | None = None
    xla: bool | None = None
    total_steps: int | None = None
    settings: Mapping[str, SettingValue] = field(default_factory=dict)
    """The job key `settings`, but for those that params decide: see `Job.settings_of`."""
    price_per_hour: float | None = None

    @property
    def is_remote(self) -> bool:
        return self.host is not None or self.cloud is not None


@dataclass(frozen=True)
class Launch:
    """How one target starts one case."""

    command: tuple[str, ...]
    params: Mapping[str, str]
    env: Mapping[str, str] = field(repr=False)
    """Environment variables. The values often hold tokens: never store or show them."""
    awaits_gpus: bool = False
    """True if `${gpus}` is still to be filled in, since the number depends on the machine."""
    settings: Mapping[str, SettingValue] = field(default_factory=dict)
    """The settings that were written with `${name}`, and so may differ between cases."""

    def with_gpus(self, count: int) -> "Launch":
        """Returns the launch for a target that was given this many GPUs."""
        if not self.awaits_gpus:
            return self
        command = tuple(word.replace(GPUS_REFERENCE, str(count)) for word in self.command)
        env = {name: text.replace(GPUS_REFERENCE, str(count)) for name, text in self.env.items()}
        return Launch(command, self.params, env, settings=self.settings)


@dataclass(frozen=True)
class Case:
    sweep: Mapping[str, str]
    """This point of the sweep; empty without one."""
    params: Mapping[str, str]
    """The job's params at this point, before any target's own."""
    launches: Mapping[str, Launch]  # by target name


@dataclass(frozen=True)
class Job:
    name: str
    source: Path
    """The YAML file, script or notebook, absolute. For a typed command, the job's folder."""
    targets: tuple[Target, ...]
    cases: tuple[Case, ...]
    baseline: str
    repeats: int = 3
    auto_repeats: bool = False
    """True for `repeats: auto`. `repeats` is then the number of runs in the pilot."""
    quick: bool = False
    warmup: int | None = None  # None means `auto`.
    seed: int | None = 0
    timeout_seconds: float | None = None
    epoch_pattern: str | None = None
    data: Mapping[str, Path] = field(default_factory=dict)
    """Maps a relative name in the job's folder to an absolute path on this machine."""
    host_data: Mapping[str, str] = field(default_factory=dict)
    """Maps a relative name in the job's folder to an absolute path on each target's machine."""
    outputs: tuple[str, ...] = ()
    """Glob patterns, relative to the job's folder."""
    is_typed: bool = False
    """True if the command was typed after `--`, so that there is no job file."""
    is_project: bool = False
    """True if the job is run as part of a project, with the project's packages and data."""
    depth: int = 0
    """How many levels the job's folder is below the project's root."""
    copied: tuple[str, ...] = ()
    """Paths from the job's folder that are copied even if they are ignored or above the root."""
    notes: tuple[str, ...] = ()
    """What was decided for the user, who should be told."""
    checkouts: Mapping[str, Path] = field(default_factory=dict)
    """For each target that runs a git revision, the job's folder in a copy of that revision."""
    named_folder: Path | None = None
    """The job's folder, if the key `folder` says that it is not the one that holds the file."""
    is_trial: bool = False
    """True for a round of `runner tune`. Its runs record their loss and compile from scratch."""
    window_seconds: float | None = None
    """The least time for which `--quick` measures a pace, if `runner tune` needs it longer."""
    patience_seconds: float | None = None
    """The most time that the budget of `runner tune` allows for making a pace precise."""

    @property
    def folder(self) -> Path:
        return self.named_folder or (self.source if self.is_typed else self.source.parent)

    @property
    def commands(self) -> set[tuple[str, ...]]:
        """The commands of all cases and targets."""
        return {launch.command for case in self.cases for launch in case.launches.values()}

    @property
    def has_job_file(self) -> bool:
        return not self.is_typed and self.source.suffix.lower() not in (".py", ".ipynb")

    @property
    def root(self) -> Path:
        return (self.folder, *self.folder.parents)[self.depth]

    def settings_of(self, target: Target, case: Case) -> dict[str, SettingValue]:
        return {**target.settings, **case.launches[target.name].settings}

    def folder_of(self, target: Target) -> Path:
        """Returns the folder from whose copy the target's command runs."""
        return self.checkouts.get(target.name, self.folder)

    def root_of(self, target: Target) -> Path:
        """Returns the folder that is copied for the target: its `folder_of`, or one above."""
        folder = self.folder_of(target)
        return (folder, *folder.parents)[self.depth]


@dataclass(frozen=True)
class Overrides:
    """What the command line, or `runner.compare`'s arguments, change in a job."""

    command: tuple[str, ...] = ()
    """What was typed after `--`."""
    refs: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    params: Mapping[str, str] = field(default_factory=dict)
    repeats: int | str | None = None
    quick: bool = False
    total_steps: int | str | None = None
    engine: str | None = None
    host: str | None = None
    baseline: str | None = None
    prices: Mapping[str, float] = field(default_factory=dict)
