"""The protocol of an engine, which starts the probe beside a job and returns what it reports."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from runner.devices.inventory import Gpu
from runner.devices.support import compiles_kernels
from runner.hosts.base import Answer

Question = Literal["facts", "check"]
# A generous guess, since the first check of a new GPU may have to compile kernels for it.
ANSWER_SECONDS = 1800
_RUN_NOTEBOOK = ("-m", "runner_probe.notebook")
_MAX_LINE_BYTES = 16 * 2**20  # A judgement: far above any line of the probe's, and cheap to hold.


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The keys that come from the job, and are the same on every engine."""

    timeout_seconds: float | None = None
    epoch_pattern: str | None = None
    precision: str | None = None
    xla: bool | None = None
    settings: Mapping[str, bool | int | str] = field(default_factory=dict)
    seed: int | None = None
    """The seed of this run."""
    outputs: Sequence[str] = ()
    """Globs. The probe puts the matching files in `scratch/outputs/` after the job ends."""
    diagnose: bool = False
    """Measure the wait for input, report `diagnosis`, and end the job early."""
    record_curve: bool = False
    """Report the first steps as `curve` events."""
    quick_seconds: float | None = None
    patience_seconds: float | None = None
    """The most time that `--quick` spends on making a pace precise, if less than usual."""
    total_steps: int | None = None
    """The planned length that `--quick` takes in place of the script's own."""
    warmup: int | None = None
    all_output: bool = False
    """Relay all output as it comes, for `--verbose`. The host then cuts the log."""
    compile_afresh: bool = False
    """The caches of compilers start empty, and are not kept."""
    python_path: Sequence[str] = ()
    """Folders for PYTHONPATH, as paths from `workdir`."""
    original_project: str | None = None
    """The root of the user's project. With `protect_user_files`, its imports go to the copy."""
    copied_project: str = "."
    """That root in the run's copy, as a path from `workdir`."""


@dataclass(frozen=True, kw_only=True)
class ProbeSpec(RunOptions):
    """All keys of the file that the probe's `run` command reads."""

    command: Sequence[str]
    root: str
    """The run's copy. `workdir` is the job's folder in it."""
    workdir: str
    scratch: str
    """A folder for the probe's own files."""
    cpus: Sequence[int] | None = None
    """The numbers of the cores to pin the job to."""
    gpu_uuid: str | None = None
    """The GPU to sample. `gpu_uuids` lists all of them if there are several."""
    gpu_uuids: Sequence[str] = ()
    cache_kernels: bool = False
    """Also keep the kernels that the CUDA driver compiles, and report their growth."""
    cache_folder: str | None = None
    """A folder that outlives the container, for what frameworks download."""
    compiled_in: str | None = None
    """A folder that outlives the run, for the caches of `torch.compile`, Triton and JAX."""
    memory_bytes: int | None = None
    """End the job when its processes hold more than this."""
    isolate_network: bool = False
    """Give the job a network namespace with only loopback."""
    protect_user_files: bool = False
    """Refuse a framework's callbacks that write outside `root`."""
    parent_pid: int | None = None
    """End the job if this process dies."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Placement:
    """The Python and image that a job runs in, and the hardware that it may use."""

    python: str
    image: str | None = None
    gpus: tuple[Gpu, ...] = ()
    cores: tuple[int, ...] | None = None
    memory_bytes: int | None = None
    network: bool = True
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    launcher: tuple[str, ...] = field(default=(), repr=False)
    """A command that sets the environment up and then runs its arguments, the probe's command."""

    def environment(self) -> dict[str, str]:
        """Returns the job's variables. Those that choose its GPUs override any in `env`."""
        if uuids := ",".join(gpu.uuid for gpu in self.gpus):
            return {**self.env, "CUDA_VISIBLE_DEVICES": uuids, "NVIDIA_VISIBLE_DEVICES": uuids}
        # `void` hides the GPUs even where nvidia is Docker's default runtime.
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "NVIDIA_VISIBLE_DEVICES": "void"}
        return {**self.env, **hidden, "JAX_PLATFORMS": "cpu"}


@dataclass(frozen=True)
class RunRequest:
    placement: Placement
    command: Sequence[str]
    code: Path
    """A tar of the job's folder, and of what it needs from above."""
    data: Mapping[str, Path] = field(default_factory=dict)
    """Paths on the engine's own machine."""
    uploads: Mapping[str, str] = field(default_factory=dict)
    """For data that was sent to another machine: its name in the job's folder, and its volume."""
    options: RunOptions = field(default_factory=RunOptions)
    working_folder: str = "."
    """The path of the job's folder in the tar."""
    before_start: Callable[[], None] = lambda: None
    """Is called when all is set up. The job starts once it has returned."""

    def path_of(self, name: str, root: str) -> str:
        """Returns where a path from the job's folder is, if the tar's folder is at `root`."""
        return posixpath.normpath(f"{root}/{self.working_folder}/{name}")

    def spec(self, root: str, scratch: str) -> ProbeSpec:
        """Returns the probe's spec, without the keys that only one engine sets."""
        program, *arguments = self.command
        if program in ("python", "python3"):
            program = self.placement.python
        elif program.lower().endswith(".ipynb"):
            program, arguments = self.placement.python, [*_RUN_NOTEBOOK, *self.command]
        gpus = self.placement.gpus
        return ProbeSpec(
            **vars(self.options),
            command=[program, *arguments],
            root=root,
            workdir=self.path_of(".", root),
            scratch=scratch,
            cpus=self.placement.cores,
            gpu_uuid=gpus[0].uuid if gpus else None,
            gpu_uuids=[gpu.uuid for gpu in gpus] if len(gpus) > 1 else (),
            cache_kernels=any(map(compiles_kernels, gpus)),
        )


@dataclass(frozen=True)
class Ending:
    """What the engine knows about the end of a run, and the probe cannot report."""

    probe_errors: str = ""
    out_of_memory: bool = False
    """True if the kernel killed one of the job's processes for memory."""


class Running(Protocol):
    def lines(self) -> Iterator[bytes]:
        """Yields the probe's lines. They may repeat, so the caller stops at the `exit` event."""

    def ending(self) -> Ending: ...

    def fetch_outputs(self, destination: Path) -> None: ...


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def ask(self, placement: Placement, question: Question) -> Answer: ...

    def start(self, request: RunRequest) -> AbstractContextManager[Running]:
        """Starts a run. Leaving the context ends the job and removes its files."""


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Splits chunks into lines. An unfinished line is cut off or not ours, so it is dropped."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
        if len(rest) > _MAX_LINE_BYTES:
            rest = b""
