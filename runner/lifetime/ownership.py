"""Marks a runner's containers and scratch folders, so that leftovers can be told from live work."""

import ctypes
import hashlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from runner import resources
from runner.errors import NotReadyError
from runner.lifetime.signals import uninterrupted

Owner = Literal["us", "alive", "dead", "elsewhere"]


def our_mark() -> str:
    """Returns a text that identifies this process, and is safe in a file name or a label."""
    return _mark(os.getpid())


def owner_of(mark: str) -> Owner:
    """Returns the state of the runner that made a mark. On another computer it is `elsewhere`."""
    computer, _, rest = mark.partition("-")
    pid = rest.partition("-")[0]
    if computer != _computer_id() or not pid.isdecimal():
        return "elsewhere"
    if mark == our_mark():
        return "us"
    try:
        is_zombie = psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        return "dead" if is_zombie or _mark(int(pid)) != mark else "alive"
    except psutil.NoSuchProcess:
        return "dead"
    except psutil.AccessDenied:
        return "alive"


def _mark(pid: int) -> str:
    # The start time tells a process from a later one with the same id.
    try:
        # In ticks since boot, which setting the clock does not move.
        started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    except OSError:
        started = str(int(psutil.Process(pid).create_time()))
    return f"{_computer_id()}-{pid}-{started}"


@cache
def _computer_id() -> str:
    """Returns an id of this machine and pid namespace, so a container is its own computer."""
    if sys.platform == "darwin":
        # A Mac's name changes with its network.
        uuid = ctypes.create_string_buffer(16)
        ctypes.CDLL(None).gethostuuid(uuid, (ctypes.c_long * 2)(5, 0))
        return hashlib.sha256(uuid.raw).hexdigest()[:10]
    parts = [platform.node()]
    with suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    with suppress(OSError):
        parts.append(Path("/etc/machine-id").read_text())
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder. It is in the cache folder, because /tmp may be in memory."""
    with writing_scratch():
        _scratch_root().mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(
            prefix=f"{our_mark()}.", dir=_scratch_root(), ignore_cleanup_errors=True
        )
    try:
        yield Path(folder.name)
    finally:
        with uninterrupted():
            folder.cleanup()


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Turns an OSError into advice on how to make room for the working folders."""
    try:
        yield
    except OSError as error:
        raise NotReadyError(
            f"cannot copy the job to {resources.cache_dir()}: {error}",
            "Free some space, or set XDG_CACHE_HOME to a folder on another disk.",
        ) from error


def is_abandoned(folder_name: str) -> bool:
    return owner_of(folder_name.partition(".")[0]) == "dead"


def abandoned_folders() -> list[Path]:
    return [folder for folder in _scratch_root().glob("*") if is_abandoned(folder.name)]


def _scratch_root() -> Path:
    return resources.cache_dir() / "scratch"
