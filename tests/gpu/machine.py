"""What the machine under `make test-gpu` has."""

import os
import shutil
import subprocess
import sys

from runner.errors import NotReadyError
from runner.hosts.local import LocalHost
from runner.machines.machine import Machine
from runner.observer import Observer

PYTHON = os.environ.get("GPU_TEST_PYTHON", sys.executable)


def is_installed(*modules):
    code = f"import importlib.util as u; exit(not all(map(u.find_spec, {modules})))"
    return subprocess.run([PYTHON, "-c", code]).returncode == 0


def has_docker():
    try:
        return bool(Machine(LocalHost(), Observer()).images.base)
    except NotReadyError:
        return False


def keep_results(work, name):
    if (folder := os.environ.get("GPU_TEST_KEEP")) and work.out.exists():
        shutil.copytree(work.out, f"{folder}/{name}", dirs_exist_ok=True)
