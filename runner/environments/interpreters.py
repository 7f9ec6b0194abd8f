"""Which Python the process engine uses, building a virtual environment if it must."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from runner import resources
from runner.devices.inventory import Gpu
from runner.environments.packages import OLD_GPUS, install_steps, starts_empty
from runner.errors import NotReadyError
from runner.hosts.local import end_group, run_command
from runner.job.model import Target
from runner.lifetime.threads import interruptible
from runner.observer import Observer

_SITE_PACKAGES = "import sysconfig; print(sysconfig.get_path('purelib'))"
_ADD_SITE_PACKAGES = (
    "import site; print('import site', *('site.addsitedir(%r)' % folder "
    "for folder in site.getsitepackages()), sep='; ')"
)


def active_python() -> str:
    """The activated environment's; else ours if it can train (under pipx it can't); else PATH's."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := os.environ.get(variable)) and Path(prefix, "bin/python").exists():
            return str(Path(prefix, "bin/python"))
    if any(find_spec(name) for name in ("keras", "tensorflow", "torch", "jax")):
        return sys.executable
    return shutil.which("python3") or sys.executable


def python_for(target: Target, card: Gpu | None, observer: Observer) -> str:
    parent = str(target.python_path or active_python())
    steps = install_steps(target, card)
    if not steps:
        return parent

    inherits = not starts_empty(target)
    inputs = "\0".join([target.python_version or parent, str(inherits), *steps])
    folder = resources.cache_dir() / "venvs" / hashlib.sha256(inputs.encode()).hexdigest()[:12]
    python = str(folder / "bin/python")
    if (folder / "complete").exists() and os.path.exists(python):
        return python

    observer.note(f"Building the virtual environment {folder}; this happens once")
    with _building(folder):
        if target.python_version:
            _make_python(target.python_version, folder, observer)
        else:
            _call([parent, "-m", "venv", str(folder)], observer)
        if inherits:
            site_packages = Path(_ask(python, _SITE_PACKAGES))
            (site_packages / "parent.pth").write_text(_ask(parent, _ADD_SITE_PACKAGES) + "\n")
        shutil.copy(resources.IMAGES / OLD_GPUS, folder)
        for step in steps:
            (folder / "requirements.txt").write_text(step)
            _call([python, "-m", "pip", "install", "-r", f"{folder}/requirements.txt"], observer)
    return python


@contextmanager
def _building(folder: Path) -> Iterator[None]:
    """A virtual environment cannot be moved into place, so a marker says that it is whole."""
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        yield
        (folder / "complete").touch()
    except OSError as error:
        raise NotReadyError(f"cannot build {folder}: {error.strerror}") from error


def _make_python(version: str, folder: Path, observer: Observer) -> None:
    installed = shutil.which(f"python{'.'.join(version.split('.')[:2])}")
    found = (
        _ask(installed, "import platform; print(platform.python_version())") if installed else ""
    )
    if installed and f"{found}.".startswith(f"{version}."):
        _call([installed, "-m", "venv", str(folder)], observer)
        # The pip that comes with an old Python knows too few kinds of wheel.
        _call([f"{folder}/bin/python", "-m", "pip", "install", "--upgrade", "pip"], observer)
        return
    tool = folder.with_suffix(".tool")
    lock, script = (str(resources.IMAGES / f"get_python.{kind}") for kind in ("lock", "py"))
    try:
        _call([sys.executable, "-m", "venv", str(tool)], observer)
        _call([f"{tool}/bin/pip", "install", "-r", lock], observer)
        _call([f"{tool}/bin/python", script, version, str(folder)], observer)
    finally:
        shutil.rmtree(tool, ignore_errors=True)


def _ask(python: str, code: str) -> str:
    return run_command([python, "-c", code], 30).stdout.strip()


def _call(argv: Sequence[str], observer: Observer) -> None:
    recent: deque[str] = deque(maxlen=12)
    env = {**os.environ, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=env,
        start_new_session=True,
    ) as process:
        try:
            for line in filter(None, map(str.strip, interruptible(process.stdout or ()))):
                recent.append(line)
                observer.building(line)
        except BaseException:
            end_group(process)
            raise
    if process.returncode:
        raise NotReadyError(f"`{' '.join(argv)}` failed", "\n".join(recent))
