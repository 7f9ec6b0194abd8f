"""Decides a run's status from what was seen of it."""

import re
import signal
from dataclasses import dataclass, field

from runner.devices.choice import same_gpu
from runner.engines.base import Ending
from runner.errors import NotReadyError
from runner.execution.remedies import Advisor, remedy_for_unused_gpu
from runner.hosts.base import EngineLost
from runner.lifetime.threads import OutOfTime
from runner.machines.prepare import ReadyTarget
from runner.results.events import (
    Device,
    Epoch,
    Event,
    Exit,
    FitBegin,
    Refusal,
    Settings,
    Steps,
    Stop,
    Usage,
)
from runner.results.journal import RunEnded, Status
from runner.text import without_controls

# A judgement: a run that ends sooner, and before its first epoch, failed while it was starting.
STARTUP_SECONDS = 60
# A judgement for jobs without epochs: the first steps still compile and allocate memory.
_STARTUP_STEPS = 10
# Judgements: enough output to hold a traceback, and enough lines to show its end.
_TAIL_BYTES = 16_384
_LAST_LINES = 12
_CANNOT_ALLOCATE = re.compile(
    r"ResourceExhaustedError|CUDA out of memory|RESOURCE_EXHAUSTED: Out of"
    r"|DefaultCPUAllocator: can't allocate|MemoryError[^\n]*\Z"
)
# After a rank's own error, torchrun stops the other ranks and prints 40 lines that do not show it.
_TORCHRUN_SUMMARY = re.compile(
    r"(?:^.*Sending process \d+ closing signal.*\n)*"
    r"^.* failed \(exitcode: (?P<code>-?\d+)\) local_rank: (?s:.*)ChildFailedError(?s:.*)",
    re.MULTILINE,
)
# Native libraries print notes and warnings while Python exits, which would hide its error.
_LIBRARY_LOG = re.compile(
    r"^(?:[IW]\d{4} \S+ +\d+ \S+\] .*"  # TensorFlow and JAX
    r"|\d{4}-\S+ \S+: [IW] \S+\] .*"  # Older TensorFlow
    r"|(?:\[rank\d+\]:)?\[[IW]\d* [^\]\n]*:\d+\] .*"  # PyTorch
    r"|\s+\[\[\{\{node .*"
    r"|=== Source Location Trace.*(?:\n\S+:\d+$)*)\n?",
    re.MULTILINE,
)
_GPU_LOST_REMEDY = (
    "Check the card with nvidia-smi. A container also loses its GPU when systemd is reloaded: "
    "use Docker 28.2 or later with CDI, or pause automatic updates."
)

Outcome = tuple[Status, str | None, str | None]
"""A status, its cause and its remedy."""


@dataclass
class Evidence:
    """What is needed to decide a run's status. Its size does not grow with the run."""

    has_epoch: bool = False
    plans_epochs: bool = False
    steps: int = 0
    settings: Settings = field(default_factory=Settings)
    has_device: bool = False
    gpus: dict[str | None, int | None] = field(default_factory=dict)
    """The UUID of each GPU that was trained on, with the first rank that was seen on it."""
    refusal: Refusal | None = None
    stop: Stop | None = None
    gpu_lost: str | None = None
    exit: Exit | None = None
    ending: Ending = field(default_factory=Ending)
    engine_fault: NotReadyError | None = None
    outputs_fault: NotReadyError | None = None
    tail: bytes = b""

    def add(self, event: Event) -> None:
        if isinstance(event, Epoch):
            self.has_epoch = True
        elif isinstance(event, FitBegin):
            self.plans_epochs = bool(event.planned_epochs)
        elif isinstance(event, Steps) and not event.rank:
            self.steps += event.steps
        elif isinstance(event, Settings):
            self.settings = event
        elif isinstance(event, Device):
            self.has_device = True
            self.gpus = {gpu.uuid: event.rank for gpu in event.used_gpus} | self.gpus
        elif isinstance(event, Refusal):
            self.refusal = event
        elif isinstance(event, Stop):
            self.stop = event
        elif isinstance(event, Usage):
            losses = (gpu.lost for gpu in event.gpus or [event.gpu] if gpu)
            self.gpu_lost = next(filter(None, losses), None)
        elif isinstance(event, Exit):
            self.exit = event

    def add_output(self, data: bytes) -> None:
        self.tail = (self.tail + data)[-_TAIL_BYTES:]

    @property
    def got_going(self) -> bool:
        """True after the first epoch, or after the first steps of a job that plans no epochs."""
        return self.has_epoch or (self.steps > _STARTUP_STEPS and not self.plans_epochs)

    @property
    def ended_cleanly(self) -> bool:
        """True if the probe saw the job succeed, so that the engine can have nothing to add."""
        return self.exit is not None and self.exit.code == 0 and self.exit.memory_kills == 0

    @property
    def cache_grew(self) -> bool:
        return self.exit is not None and self.exit.cache_grew

    @property
    def exit_code(self) -> int | None:
        """The job's exit code or, if torchrun failed, that of the first rank to fail."""
        code = self.exit.code if self.exit else None
        summary = _TORCHRUN_SUMMARY.search(self._output) if code else None
        return int(summary["code"]) if summary else code

    @property
    def text(self) -> str:
        """The end of the job's own output, without torchrun's summary of a failure."""
        return _TORCHRUN_SUMMARY.sub("", self._output).rstrip()

    @property
    def _output(self) -> str:
        """The end of the output as a terminal would have left it."""
        lines = (self.tail.decode(errors="replace") + self.ending.probe_errors).split("\n")
        shown = (without_controls(line.rstrip("\r").rpartition("\r")[2]) for line in lines)
        return "\n".join(line.rstrip() for line in shown if line.strip())


def judge(run: str, seen: Evidence, ready: ReadyTarget, advisor: Advisor) -> RunEnded:
    fault = _stopped_from_outside(seen, ready) or _crashed(seen, ready, advisor)
    status, cause, remedy = fault or _wrong_device(seen, ready) or ("ok", None, None)
    last_lines = () if status == "ok" else _last_lines(seen.text)
    return RunEnded(run=run, status=status, cause=cause, remedy=remedy, last_lines=last_lines)


def _last_lines(text: str) -> tuple[str, ...]:
    if "Traceback (most recent call last):" in text:
        text = _LIBRARY_LOG.sub("", text)
    return tuple(line[:400] for line in text.splitlines()[-_LAST_LINES:])


def is_interruption(fault: Exception) -> bool:
    """True if neither the job nor the machine is at fault, so that a later try may work."""
    return isinstance(fault, EngineLost | OutOfTime)


def would_fail_again(ended: RunEnded, seen: Evidence) -> bool:
    if ended.status == "wrong-device":
        return True
    seconds = seen.exit.wall_seconds if seen.exit else None
    in_startup = not seen.got_going and (seconds or 0) < STARTUP_SECONDS
    return in_startup and ended.status in ("failed", "out-of-memory")


def _stopped_from_outside(seen: Evidence, ready: ReadyTarget) -> Outcome | None:
    stopped = seen.exit.stopped if seen.exit else None
    if fault := seen.engine_fault:
        started = seen.has_epoch or seen.steps or seen.tail
        status: Status = "interrupted" if started or is_interruption(fault) else "failed"
        return status, fault.cause, fault.remedy
    if seen.refusal:
        return "failed", seen.refusal.cause, seen.refusal.remedy
    if stopped == "timeout":
        return "timeout", "it was still running at the timeout", "Raise `timeout`."
    if stopped == "out-of-memory" or seen.ending.out_of_memory:
        limit = ready.placement.memory_bytes
        if limit:
            return "out-of-memory", f"it passed its {limit / 2**20:.0f} MiB", "Raise `memory`."
        return "out-of-memory", "the machine ran out of memory", "Load less data at a time."
    if stopped == "interrupted":
        return "interrupted", "it was stopped from outside", None
    if seen.gpu_lost:
        return "failed", f"the GPU was lost during the run: {seen.gpu_lost}", _GPU_LOST_REMEDY
    if seen.exit is None and seen.ending.probe_errors:
        return "failed", "the probe crashed", None
    if seen.exit is None:
        return "interrupted", "it was killed from outside", None
    return None


def _crashed(seen: Evidence, ready: ReadyTarget, advisor: Advisor) -> Outcome | None:
    exit_code = seen.exit_code
    if exit_code == 0:
        return None
    text = seen.text
    if _CANNOT_ALLOCATE.search(text):
        return "out-of-memory", "the job could not allocate memory", "Try a smaller batch."
    if ready.placement.gpus and "Failed to initialize NVML" in text:
        return "failed", "the GPU was lost during the run", _GPU_LOST_REMEDY
    if exit_code and -exit_code in set(signal.Signals):
        cause = f"it was killed by {signal.Signals(-exit_code).name}"
    else:
        cause = f"it exited with code {exit_code}"
    return "failed", cause, advisor.remedy_for(text, ready)


def _wrong_device(seen: Evidence, ready: ReadyTarget) -> Outcome | None:
    gpus = ready.placement.gpus
    given = " and ".join(map(str, gpus))
    used = seen.gpus
    remedy = "Do not set CUDA_VISIBLE_DEVICES in the script: the target's `device` chooses."
    if not gpus:
        return ("wrong-device", "it was given no GPU, yet trained on one", remedy) if used else None
    named = sorted(filter(None, used))
    if others := [uuid for uuid in named if not any(same_gpu(gpu, uuid) for gpu in gpus)]:
        who = "" if used[others[0]] is None else f"rank {used[others[0]]} "
        return "wrong-device", f"it was given {given}, yet {who}trained on {others[0]}", remedy
    if seen.has_device and not used:
        cause = f"it was given {given}, yet trained on the CPU"
        return "wrong-device", cause, remedy_for_unused_gpu(seen.settings)
    return None
