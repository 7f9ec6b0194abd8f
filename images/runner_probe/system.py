"""Readings from the operating system. What it does not offer is None."""

import os
from typing import List, Optional


def read(path: str) -> Optional[str]:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("utf-8", "replace")
    except OSError:
        return None


def field(path: str, name: str) -> Optional[str]:
    """Returns one value from a file of `name: value` lines."""
    for line in (read(path) or "").splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None


def size_field(path: str, name: str) -> Optional[int]:
    """Returns the bytes in a line such as `MemTotal: 16 kB`."""
    value = field(path, name)
    return int(value.split()[0]) * 1024 if value else None


def resident_bytes(pid: int, with_files: bool = True) -> Optional[int]:
    pages = (read(f"/proc/{pid}/statm") or "").split()
    if not pages:
        return None
    return (int(pages[1]) - (0 if with_files else int(pages[2]))) * os.sysconf("SC_PAGE_SIZE")


def memory_kills() -> int:
    """Returns the number of processes that the kernel has killed for memory since boot."""
    words = (read("/proc/vmstat") or "").split()
    return int(dict(zip(words[::2], words[1::2])).get("oom_kill", 0))


def allowed_cores() -> List[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
