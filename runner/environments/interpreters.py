"""Chooses the Python for the process engine, and builds a virtual environment if it must."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from runner import resources
from runner.devices.inventory import Gpu
from runner.engines.facts import last_lines
from runner.environments.packages import OLD_CUDNN, install_steps, starts_empty
from runner.errors import NotReadyError
from runner.frameworks import TRAINING_MODULES
from runner.hosts.local import run_command
from runner.job.model import Target
from runner.observer import Observer

_VERSION = "import platform; print(platform.python_version())"
_SITE_PACKAGES = "import sysconfig; print(sysconfig.get_path('purelib'))"
_ADD_SITE_PACKAGES = (
    "import site; print('import site', *('site.addsitedir(%r)' % folder "
    "for folder in site.getsitepackages()), sep='; ')"
)


def active_python() -> str:
    """Returns the activated environment's Python, or ours if it has a framework, or PATH's."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := os.environ.get(variable)) and Path(prefix, "bin/python").exists():
            return str(Path(prefix, "bin/python"))
    if any(find_spec(name) for name in TRAINING_MODULES):
        return sys.executable
    return shutil.which("python3") or sys.executable


def python_for(target: Target, gpu: Gpu | None, observer: Observer) -> str:
    parent = str(target.python_path or active_python())
    steps = install_steps(target, gpu)
    if not steps:
        return parent

    inherits = not starts_empty(target)
    inputs = "\0".join([target.python_version or parent, str(inherits), *steps])
    folder = resources.cache_dir() / "venvs" / hashlib.sha256(inputs.encode()).hexdigest()[:12]
    python = str(folder / "bin/python")
    if (folder / "complete").exists() and os.path.exists(python):
        return python

    observer.note(f"Building the virtual environment {folder}; this happens once")
    with building(folder):
        if target.python_version:
            _make_python(target.python_version, folder, observer)
        else:
            _run_step([parent, "-m", "venv", str(folder)], observer)
        if inherits:
            site_packages = Path(_output_of(python, _SITE_PACKAGES))
            (site_packages / "parent.pth").write_text(_output_of(parent, _ADD_SITE_PACKAGES) + "\n")
        shutil.copy(resources.IMAGES / OLD_CUDNN, folder)
        for step in steps:
            (folder / "requirements.txt").write_text(step)
            _run_step(
                [python, "-m", "pip", "install", "-r", f"{folder}/requirements.txt"], observer
            )
    return python


@contextmanager
def building(folder: Path) -> Iterator[None]:
    """Empties `folder`, and marks it complete at the end: a venv cannot be moved into place."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        yield
        (folder / "complete").touch()
    except OSError as error:
        raise NotReadyError(f"cannot build {folder}: {error.strerror}") from error


def _make_python(version: str, folder: Path, observer: Observer) -> None:
    """Makes an environment from an installed Python of that version, or else from conda-forge."""
    installed = shutil.which(f"python{'.'.join(version.split('.')[:2])}")
    if installed and f"{_output_of(installed, _VERSION)}.".startswith(f"{version}."):
        _run_step([installed, "-m", "venv", str(folder)], observer)
        # The pip that comes with an old Python knows too few kinds of wheel.
        _run_step([f"{folder}/bin/python", "-m", "pip", "install", "--upgrade", "pip"], observer)
        return
    tool = folder.with_suffix(".tool")
    lock, script = (str(resources.IMAGES / f"get_python.{kind}") for kind in ("lock", "py"))
    try:
        _run_step([sys.executable, "-m", "venv", str(tool)], observer)
        _run_step([f"{tool}/bin/pip", "install", "-r", lock], observer)
        _run_step([f"{tool}/bin/python", script, version, str(folder)], observer)
    finally:
        shutil.rmtree(tool, ignore_errors=True)


def _output_of(python: str, code: str) -> str:
    return run_command([python, "-c", code], 30).stdout.strip()


def _run_step(argv: Sequence[str], observer: Observer) -> None:
    env = {**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    answer = run_command(argv, None, env, on_line=observer.building)
    if answer.code:
        output = last_lines(answer.stdout + answer.stderr, 12)
        raise NotReadyError(f"`{' '.join(argv)}` failed", output)
