"""What every engine does: put the probe beside a job, and hand back what it says."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from runner.devices.inventory import Gpu
from runner.devices.support import compiles_kernels
from runner.engines.probe_spec import ProbeSpec, RunOptions
from runner.hosts.base import Answer

Question = Literal["facts", "check"]
# A first GPU check may have to compile kernels for a new card.
ANSWER_SECONDS = 1800


@dataclass(frozen=True)
class Placement:
    """What a job runs in, and what it may use."""

    python: str
    image: str | None = None
    gpu: Gpu | None = None
    cores: tuple[int, ...] | None = None
    memory_bytes: int | None = None
    network: bool = True
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def environment(self) -> dict[str, str]:
        """The job's variables, then ours: `device` decides what it sees, whatever they say."""
        if self.gpu:
            uuid = self.gpu.uuid
            return {**self.env, "CUDA_VISIBLE_DEVICES": uuid, "NVIDIA_VISIBLE_DEVICES": uuid}
        # `void` keeps the cards out even where nvidia is Docker's default runtime.
        hidden = {"CUDA_VISIBLE_DEVICES": "-1", "NVIDIA_VISIBLE_DEVICES": "void"}
        return {**self.env, **hidden, "JAX_PLATFORMS": "cpu"}


@dataclass(frozen=True)
class RunRequest:
    placement: Placement
    command: Sequence[str]
    code: Path
    """A tar of the job's folder."""
    data: Mapping[str, Path] = field(default_factory=dict)
    """Paths on the engine's own machine."""
    uploads: Mapping[str, str] = field(default_factory=dict)
    """Data that was sent to another machine, by the name of its volume."""
    options: RunOptions = field(default_factory=RunOptions)

    def spec(self, workdir: str, scratch: str) -> ProbeSpec:
        """Returns the probe's spec, without the keys that only one engine sets."""
        program, *arguments = self.command
        if program in ("python", "python3"):
            program = self.placement.python
        gpu = self.placement.gpu
        return ProbeSpec(
            **vars(self.options),
            command=[program, *arguments],
            workdir=workdir,
            scratch=scratch,
            cpus=self.placement.cores,
            gpu_uuid=gpu.uuid if gpu else None,
            cache_kernels=gpu is not None and compiles_kernels(gpu),
        )


@dataclass(frozen=True)
class Ending:
    """What the engine saw that the probe could not."""

    probe_errors: str = ""
    out_of_memory: bool = False
    """The kernel killed one of the job's processes."""


class Running(Protocol):
    def lines(self) -> Iterator[bytes]:
        """The probe's stream, until it exits. Lines may come again; stop at the last one."""

    def ending(self) -> Ending: ...

    def fetch_outputs(self, destination: Path) -> None: ...


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def ask(self, placement: Placement, question: Question) -> Answer: ...

    def start(self, request: RunRequest) -> AbstractContextManager[Running]:
        """Leaving the context ends the job and removes every trace of it."""
