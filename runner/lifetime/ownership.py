"""Marks what a runner makes with who made it, so that leftovers can be told from live work."""

import ctypes
import hashlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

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
