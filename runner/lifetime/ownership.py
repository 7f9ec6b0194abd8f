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
    """Safe in a file's name and in a label."""
    return _mark(os.getpid())


def owner_of(mark: str) -> Owner:
    """`elsewhere` is another computer's runner, of which we cannot tell whether it lives."""
    computer, _, rest = mark.partition("-")
    pid = rest.partition("-")[0]
    if computer != _computer() or not pid.isdecimal():
        return "elsewhere"
    if mark == our_mark():
        return "us"
    try:
        alive = (
            psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE and _mark(int(pid)) == mark
        )
    except psutil.NoSuchProcess:
        return "dead"
    except psutil.AccessDenied:
        return "alive"
    return "alive" if alive else "dead"


def _mark(pid: int) -> str:
    """The start time tells a process from a later one with the same id."""
    try:
        # In ticks since boot, which setting the clock does not move.
        started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    except OSError:
        started = str(int(psutil.Process(pid).create_time()))
    return f"{_computer()}-{pid}-{started}"


@cache
def _computer() -> str:
    """Names the space in which process ids mean something, so a container is its own computer."""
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
