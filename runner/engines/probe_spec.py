"""What the host asks of the probe for one run. docs/probe-protocol.md describes each key."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The keys that come from the job, and are the same on every engine."""

    timeout_seconds: float | None = None
    epoch_pattern: str | None = None
    precision: str | None = None
    xla: bool | None = None
    seed: int | None = None
    outputs: Sequence[str] = ()
    diagnose: bool = False
    quick_seconds: float | None = None
    warmup: int | None = None


@dataclass(frozen=True, kw_only=True)
class ProbeSpec(RunOptions):
    """All keys of the file that the probe's `run` command reads."""

    command: Sequence[str]
    workdir: str
    scratch: str
    cpus: Sequence[int] | None = None
    gpu_uuid: str | None = None
    cache_kernels: bool = False
    cache_folder: str | None = None
    memory_bytes: int | None = None
    isolate_network: bool = False
    protect_user_files: bool = False
    parent_pid: int | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))
