"""Remembers the GPU checks that passed, since each costs as much as a framework's start-up.

A wrong memory cannot give a wrong number: every run still proves which device it trained on.
"""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner import resources
from runner.devices.choice import busy_band
from runner.devices.inventory import Gpu


def check_unless_passed(check: Callable[[], object], gpu: Gpu, *conditions: object) -> None:
    """Calls `check`, unless it has passed for this GPU and driver under the same conditions.

    A busy GPU is always checked, and so is one whose driver or any condition is unknown (None).
    """
    known = (gpu.uuid, gpu.driver_version, *conditions)
    digest = hashlib.sha256((resources.PROBE / "check.py").read_bytes() + repr(known).encode())
    mark = _folder() / digest.hexdigest()
    with suppress(OSError):
        if mark.exists() and None not in known and busy_band(gpu) < 1:
            return
    check()
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def forget_passed_checks() -> None:
    shutil.rmtree(_folder(), ignore_errors=True)


def _folder() -> Path:
    return resources.cache_dir() / "passed-checks"
