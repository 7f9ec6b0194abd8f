"""Follows a running job: relays what it says, and ends it when it must."""

import os
import re
import select
import signal
import time
from typing import Iterable, Optional, Tuple

from runner_probe import system
from runner_probe.supervisor.output import EpochPattern, JobOutput
from runner_probe.supervisor.spec import Spec
from runner_probe.supervisor.stream import Event, Inbox, Stream
from runner_probe.supervisor.telemetry import Telemetry
from runner_probe.supervisor.tree import ProcessTree, UsageMeter, holds_more_than, is_alive

# Judgements: waking this seldom takes next to no CPU from the job, and still looks prompt.
_TICK_SECONDS = 0.1
_SAMPLE_SECONDS = 0.5
_GRACE_SECONDS = 2.0  # A judgement: the time between SIGTERM and SIGKILL.
_FLOOD_BYTES = 32 << 10  # A judgement: a job that prints more in a tick might fill its pipe.
_NEVER = float("inf")
_CANNOT_DIAGNOSE = {"type": "diagnosis", "declined": "the probe saw too few steps to time"}


class Alarm:
    """Wakes the supervisor when the job exits or a signal arrives."""

    def __init__(self) -> None:
        self.interrupted = False
        self.reader, self._writer = os.pipe()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def ring(self) -> None:
        os.write(self._writer, b"!")

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        self.ring()


class Watch:
    def __init__(self, spec: Spec, stream: Stream, alarm: Alarm, gpus: Telemetry) -> None:
        """Starts the job."""
        self._spec, self._stream, self._alarm, self._gpus = spec, stream, alarm, gpus
        self.cut_short = False
        """True if `--quick` ended the job."""
        self._has_steps = False
        self._stop_reason: Optional[str] = None
        self._forced_code: Optional[int] = None
        self._kill_at, self._sample_at = _NEVER, 0.0
        self._memory_kills = system.memory_kills()
        self._inbox = Inbox(spec)
        self._output = JobOutput(terminal=bool(spec.epoch_pattern))
        pattern = re.compile(spec.epoch_pattern) if spec.epoch_pattern else None
        self._usage = UsageMeter(spec.cpus or system.allowed_cores())
        self._tree = ProcessTree(spec, self._output.writer, alarm.ring)
        os.close(self._output.writer)
        started = stream.started = self._tree.started
        self._deadline = started + (spec.timeout_seconds or _NEVER)
        self._pattern = EpochPattern(pattern, started) if pattern else None

    def until_exit(self) -> Tuple[Event, Event]:
        """Relays the job's events and output until it ends. Returns `usage` and `exit`."""
        try:
            self._follow()
        finally:
            self._tree.kill()
        ended = self._tree.ended or time.monotonic()
        wall_seconds = ended - self._tree.started
        usage = self._usage.event(self._tree)
        while self._relay_output():
            pass
        self._send(self._pattern.close() if self._pattern else [])
        self._send(self._inbox.take_rest())
        if self._spec.diagnose and self._tree.code == 0:
            self._send([_CANNOT_DIAGNOSE])
        usage.update(self._gpus.finish(wall_seconds))
        code = self._tree.code if self._forced_code is None else self._forced_code
        memory_kills = system.memory_kills() - self._memory_kills
        # 137 is how a shell around the job passes the kill on.
        if code in (-signal.SIGKILL, 137) and memory_kills:
            self._stop_reason = self._stop_reason or "out-of-memory"
        ending = {"wall_seconds": wall_seconds, "code": code, "stopped": self._stop_reason}
        return usage, dict(ending, type="exit", memory_kills=memory_kills)

    def _follow(self) -> None:
        spare_cores = set(system.allowed_cores()) - set(self._spec.cpus)
        if self._spec.cpus and spare_cores:
            os.sched_setaffinity(0, spare_cores)
        self._gpus.start()
        while self._tree.ended is None and time.monotonic() < self._kill_at:
            flooding = self._relay_output() >= _FLOOD_BYTES
            self._send(self._inbox.take())
            self._stream.flush()
            self._check_limits()
            self._sleep(until_output=flooding or self._pattern is not None)

    def _sleep(self, until_output: bool) -> None:
        """Sleeps for a tick. Waking for each line of output would take a core from the job."""
        sources = [self._alarm.reader]
        if until_output and self._output.is_open:
            sources.append(self._output.reader)
        left = (
            min(self._kill_at, _NEVER if self._stop_reason else self._deadline) - time.monotonic()
        )
        ready, _, _ = select.select(sources, [], [], max(0, min(_TICK_SECONDS, left)))
        if self._alarm.reader in ready:
            os.read(self._alarm.reader, 1024)

    def _relay_output(self) -> int:
        data = self._output.read()
        now = time.monotonic()
        self._stream.output(data)
        if self._pattern and data:
            self._send(self._pattern.feed(data, now))
        return len(data)

    def _send(self, events: Iterable[Event]) -> None:
        """Passes events on to the host, and acts on those that end the job or an epoch."""
        for event in events:
            kind = event["type"]
            if kind in ("diagnosis", "refusal", "stop"):
                if self._forced_code is not None:
                    continue
                # The process that sent it is waiting to be killed, so nothing unwinds.
                self._forced_code, self._kill_at = int(kind == "refusal"), 0.0
                self.cut_short = kind == "stop"
            self._stream.send(event)
            self._has_steps |= kind == "steps"
            if kind in ("epoch", "steps"):
                self._gpus.add_training(event["at"], event["seconds"])
            if kind == "stop" and event.get("stretches"):
                self._gpus.add_training(event["at"], event["abridged_seconds"])
            if kind == "epoch" and self._spec.diagnose and not self._has_steps:
                self._send([_CANNOT_DIAGNOSE])

    def _check_limits(self) -> None:
        spec, now = self._spec, time.monotonic()
        if self._alarm.interrupted or (spec.parent_pid and not is_alive(spec.parent_pid)):
            self._stop("interrupted", _GRACE_SECONDS)
        elif now >= self._deadline:
            self._stop("timeout", _GRACE_SECONDS)
        if now >= self._sample_at:
            self._sample_at = now + (_TICK_SECONDS if spec.memory_bytes else _SAMPLE_SECONDS)
            pids = self._tree.pids()
            self._usage.sample_memory(pids)
            if spec.memory_bytes and holds_more_than(spec.memory_bytes, pids):
                self._stop("out-of-memory", 0.0)

    def _stop(self, reason: str, grace_seconds: float) -> None:
        if self._stop_reason is None and self._forced_code is None and self._tree.ended is None:
            self._stop_reason, self._kill_at = reason, time.monotonic() + grace_seconds
            self._tree.send_signal(signal.SIGTERM if grace_seconds else signal.SIGKILL)
