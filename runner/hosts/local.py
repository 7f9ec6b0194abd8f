"""This machine."""

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from runner.errors import NotReadyError
from runner.hosts.base import LOCK_FILE, NOT_FOUND, TIMED_OUT, Answer, Renew
from runner.hosts.docker_client import connect
from runner.hosts.endpoints import Endpoint, default_endpoint
from runner.lifetime.threads import interruptibly, pause

if TYPE_CHECKING:
    from docker import APIClient

_COMMAND_SECONDS = 45
_LOCK_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class LocalHost:
    endpoint: Endpoint | None = None
    name = "this machine"
    is_local = True
    patience_seconds = 60.0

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
    argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None
) -> Answer:
    """The command has no terminal, so it cannot prompt."""
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        return Answer(NOT_FOUND, "", f"{argv[0]}: {error.strerror}")
    try:
        stdout, stderr = interruptibly(lambda: process.communicate(timeout=seconds))
    except subprocess.TimeoutExpired:
        return Answer(TIMED_OUT, "", f"{argv[0]} gave no answer in {seconds:g} s")
    finally:
        end_group(process)
    return Answer(process.returncode, stdout, stderr)


def end_group(process: "subprocess.Popen[str] | subprocess.Popen[bytes]") -> None:
    """Ends a process that leads its own session, with whatever it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, 9)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


@contextmanager
def file_lock(path: str, on_wait: Callable[[], None]) -> Iterator[Renew]:
    descriptor = _open_lock(path)
    try:
        if not try_lock(descriptor):
            on_wait()
            while not try_lock(descriptor):
                pause(_LOCK_POLL_SECONDS)
        yield lambda: None
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open_lock(path: str) -> int:
    # Made and opened apart: in /tmp, Linux refuses O_CREAT on another user's file.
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
