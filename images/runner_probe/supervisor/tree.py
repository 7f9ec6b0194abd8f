"""Starts, finds and ends the job's processes, and measures what they use."""

import ctypes
import os
import platform
import resource
import signal
import subprocess
import threading
import time
from contextlib import suppress
from typing import Callable, Dict, List, Optional

from runner_probe import system
from runner_probe.supervisor.spec import Spec
from runner_probe.supervisor.stream import Event

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_KILL_SECONDS = 10  # A judgement: after this, a process is stuck in the kernel.
# Judgements that keep sampling cheap: shared pages are recounted after this time or this growth.
_RECOUNT_SECONDS, _RECOUNT_GROWTH = 10, 1.1


class ProcessTree:
    def __init__(self, spec: Spec, output: int, on_exit: Callable[[], None]) -> None:
        """Starts the job. Raises OSError or ValueError if it cannot."""
        self.code: Optional[int] = None
        self.ended: Optional[float] = None
        self.reaped: List[resource.struct_rusage] = []
        self._is_ours: Dict[int, bool] = {}
        environment = spec.job_environment()
        prctl = getattr(ctypes.CDLL(None), "prctl", lambda *_: None)
        # Orphans come to us rather than to init, so even a daemon stays in the tree.
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

        def in_child() -> None:
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            if spec.cpus:
                os.sched_setaffinity(0, spec.cpus)

        self.started = time.monotonic()
        self._process = subprocess.Popen(
            # As bytes, since Python 3.6 would encode them as ASCII in a container with no locale.
            [word.encode("utf-8", "surrogateescape") for word in spec.command],
            cwd=spec.workdir,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=in_child,
        )
        self._reaper = threading.Thread(target=self._reap, args=(on_exit,), daemon=True)
        self._reaper.start()

    def pids(self) -> List[int]:
        """Returns the ids of the job's processes. The answer for each is cached, to save time."""
        if not os.path.isdir("/proc/self"):
            return []
        alive = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        self._is_ours = {pid: self._is_ours[pid] for pid in alive if pid in self._is_ours}
        return [pid for pid in alive if self._descends(pid)]

    def send_signal(self, number: int) -> None:
        """Sends a signal to each of the job's processes, exactly once."""
        with suppress(OSError):
            os.killpg(self._process.pid, number)
        for pid in self.pids():
            with suppress(OSError):
                if os.getpgid(pid) != self._process.pid:
                    os.kill(pid, number)

    def kill(self) -> None:
        """Kills until none is left, since a process may fork between being listed and killed."""
        deadline = time.monotonic() + _KILL_SECONDS
        # Otherwise a rank could see another one die, and save its model as it unwinds.
        self._is_ours.clear()
        self.send_signal(signal.SIGSTOP)
        while True:
            self._is_ours.clear()
            self.send_signal(signal.SIGKILL)
            self._reaper.join(0.05)
            if not self._reaper.is_alive() or time.monotonic() > deadline:
                return

    def _descends(self, pid: int) -> Optional[bool]:
        """True for a descendant of ours. None, which is not cached, if an ancestor just ended."""
        if pid in (0, os.getpid()):
            return False
        if pid not in self._is_ours:
            status = _stat_fields(pid)
            if not status:
                return None
            parent = int(status[1])
            verdict = parent == os.getpid() or self._descends(parent)
            if verdict is None:
                return None
            self._is_ours[pid] = verdict
        return self._is_ours[pid]

    def _reap(self, on_exit: Callable[[], None]) -> None:
        """Waits for each child, in a thread, so that the job's exit is timed as it happens."""
        with suppress(ChildProcessError):
            while True:
                pid, status, usage = os.wait4(-1, 0)
                now = time.monotonic()
                self.reaped.append(usage)
                if pid == self._process.pid:
                    signalled = os.WIFSIGNALED(status)
                    self.code = -os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status)
                    self._process.returncode = self.code
                    self.ended = now
                    on_exit()


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return _stat_fields(pid)[:1] != ["Z"]


def _stat_fields(pid: int) -> List[str]:
    """Returns the state, the parent and the other fields after the name in /proc/PID/stat."""
    return (system.read(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()


class UsageMeter:
    """Measures the job's CPU time, memory and disk reads, and other load on its cores."""

    def __init__(self, cores: List[int]) -> None:
        self._cores = cores
        self._busy_before = _cpu_seconds_of_cores(cores)
        self._own_before = time.process_time()
        self._peak_bytes = 0
        self._counted_bytes = 0
        self._counted_at = 0.0

    def sample_memory(self, pids: List[int]) -> None:
        total = sum(system.resident_bytes(pid) or 0 for pid in pids)
        if len(pids) > 1 and total > self._peak_bytes:
            # Forked workers share pages. Counting each once is slow, so it is done sparingly.
            now = time.monotonic()
            is_recent = now < self._counted_at + _RECOUNT_SECONDS
            if is_recent and total < _RECOUNT_GROWTH * self._counted_bytes:
                return
            self._counted_bytes, self._counted_at = total, now
            total = sum(_proportional_bytes(pid, "Pss") for pid in pids)
        self._peak_bytes = max(self._peak_bytes, total)

    def event(self, tree: ProcessTree) -> Event:
        cpu_seconds = sum(used.ru_utime + used.ru_stime for used in tree.reaped)
        linux = platform.system() == "Linux"
        largest = max((used.ru_maxrss for used in tree.reaped), default=0) * (1024 if linux else 1)
        blocks = sum(used.ru_inblock for used in tree.reaped)
        return {
            "type": "usage",
            "cpu_seconds": cpu_seconds if tree.reaped else None,
            "other_cpu_seconds": self._other_cpu_seconds(cpu_seconds),
            "peak_memory_bytes": max(self._peak_bytes, largest) or None,
            "disk_read_bytes": blocks * 512 if os.path.exists("/proc/self/io") else None,
        }

    def _other_cpu_seconds(self, job_seconds: float) -> Optional[float]:
        busy = _cpu_seconds_of_cores(self._cores)
        if busy is None or self._busy_before is None:
            return None
        shared = set(self._cores) & set(system.allowed_cores())
        own = time.process_time() - self._own_before if shared else 0.0
        return max(0.0, busy - self._busy_before - job_seconds - own)


def holds_more_than(limit_bytes: int, pids: List[int]) -> bool:
    """True if the processes hold more memory, not counting mapped files, which can be dropped."""
    if sum(system.resident_bytes(pid, with_files=False) or 0 for pid in pids) <= limit_bytes:
        return False
    return len(pids) == 1 or sum(_proportional_bytes(pid, "Pss_Anon") for pid in pids) > limit_bytes


def _proportional_bytes(pid: int, name: str) -> int:
    """Returns a process's memory, with each shared page divided among those that share it."""
    share = system.size_field(f"/proc/{pid}/smaps_rollup", name)
    return (system.resident_bytes(pid, with_files=False) or 0) if share is None else share


def _cpu_seconds_of_cores(cores: List[int]) -> Optional[float]:
    names = {f"cpu{core}" for core in cores}
    rows = [line.split() for line in (system.read("/proc/stat") or "").splitlines()]
    # The columns user, nice, system and steal.
    ticks = [int(row[i]) for row in rows if row and row[0] in names for i in (1, 2, 3, 8)]
    return sum(ticks) / os.sysconf("SC_CLK_TCK") if any(ticks) else None
