"""This machine as a host: its commands, its Docker engine and its lock."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from runner.errors import NotReadyError
from runner.hosts.base import LOCK_FILE, NOT_FOUND, TIMED_OUT, Answer, Renew
from runner.hosts.docker_client import Endpoint, connect, default_endpoint
from runner.lifetime.threads import ReadTimedOut, interruptible, interruptibly, pause

if TYPE_CHECKING:
    from docker import APIClient

_COMMAND_SECONDS = 45  # A judgement: it separates a slow nvidia-smi from one that hangs.
_LOCK_POLL_SECONDS = 0.25
_KEPT_LINES = 500


@dataclass(frozen=True)
class LocalHost:
    endpoint: Endpoint | None = None
    name = "this machine"
    is_local = True
    reconnect_seconds = 60.0

    @property
    def has_own_engine(self) -> bool:
        return (self.endpoint or default_endpoint()).url.startswith("unix://")

    def docker(self) -> "APIClient":
        return connect(self.endpoint or default_endpoint())

    def run(self, argv: Sequence[str]) -> Answer:
        return run_command(argv, _COMMAND_SECONDS)

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Renew]:
        return file_lock(os.environ.get("RUNNER_LOCK_FILE") or LOCK_FILE, on_wait)


def run_command(
    argv: Sequence[str],
    timeout_seconds: float | None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> Answer:
    """Runs a command to its end. A timeout or an exception kills it and its process group.

    With `on_line`, stderr is joined to stdout, each line that is not blank is passed on as it
    comes, and the answer holds only the last lines. If the command cannot start or times out,
    the code is NOT_FOUND or TIMED_OUT, and the answer's `stderr` says so.
    """
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if on_line else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=env,
            start_new_session=True,  # It has no terminal to prompt on, or to get Ctrl-C from.
        )
    except OSError as error:
        return Answer(NOT_FOUND, "", f"{argv[0]}: {error.strerror}")
    last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
    try:
        if on_line is None:
            stdout, stderr = interruptibly(lambda: process.communicate(timeout=timeout_seconds))
            return Answer(process.returncode, stdout, stderr)
        for line in interruptible(_lines_until_exit(process), timeout_seconds):
            last_lines.append(line)
            on_line(line)
        return Answer(process.returncode, "\n".join(last_lines), "")
    except (subprocess.TimeoutExpired, ReadTimedOut):
        reason = f"{argv[0]} gave no answer in {timeout_seconds:g} s"
        return Answer(TIMED_OUT, "\n".join(last_lines), reason)
    finally:
        end_group(process)


def _lines_until_exit(process: "subprocess.Popen[str]") -> Iterator[str]:
    assert process.stdout
    with process.stdout:
        yield from filter(None, map(str.rstrip, process.stdout))
    process.wait()


def end_group(process: "subprocess.Popen[str] | subprocess.Popen[bytes]") -> None:
    """Kills a process that leads its own session, and the rest of its process group."""
    # Once the process has been waited for, its id may belong to another.
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


@contextmanager
def file_lock(path: str, on_wait: Callable[[], None]) -> Iterator[Renew]:
    """Holds an exclusive lock on a file. Calls `on_wait` once, if another process has it."""
    descriptor = _open_lock(path)
    try:
        if not _try_lock(descriptor):
            on_wait()
            while not _try_lock(descriptor):
                pause(_LOCK_POLL_SECONDS)
        yield lambda: None
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open_lock(path: str) -> int:
    # Created and opened in two steps: in /tmp, Linux refuses O_CREAT on another user's file.
    try:
        with suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
            os.fchmod(created, 0o644)
            os.close(created)
        return os.open(path, os.O_RDONLY)
    except OSError as error:
        raise NotReadyError(
            f"cannot open the machine's lock {path}: {error.strerror}",
            "Remove it, or name another file in RUNNER_LOCK_FILE.",
        ) from error
