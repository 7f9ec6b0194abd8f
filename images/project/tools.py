"""Gets the programs that build a project's environment, and runs them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).resolve().parent
_MIN_UV = (0, 9)  # An installed uv is used if it is no older than this, and so has our options.


class StepFailed(Exception):
    """A program failed. The argument is its output, which has been printed already."""


def run(*argv: object, cwd: Path | None = None, quiet: bool = False, **variables: str) -> str:
    """Runs a program and returns its output, which is also printed as it comes unless `quiet`."""
    lines = []
    with subprocess.Popen(
        [str(word) for word in argv],
        cwd=cwd,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if not quiet:
                print(line, end="", flush=True)
    if process.returncode:
        raise StepFailed("".join(lines))
    return "".join(lines)


class Tools:
    """Keeps its programs in `folder`, and whatever they download in `downloads`."""

    def __init__(self, folder: Path, downloads: Path, in_image: bool) -> None:
        self._folder = folder
        self.downloads = downloads
        self._in_image = in_image
        folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def uv(self) -> str:
        installed = shutil.which("uv", path=os.path.dirname(sys.executable)) or shutil.which("uv")
        if installed and _version(run(installed, "--version", quiet=True)) >= _MIN_UV:
            return installed
        ours = self._folder / (HERE / "tools.lock").read_text().strip().replace("==", "-")
        if not ours.exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as venv:
                run(sys.executable, "-m", "venv", venv)
                run(f"{venv}/bin/pip", "install", "--quiet", "-r", HERE / "tools.lock")
                os.replace(f"{venv}/bin/uv", ours)
        return str(ours)

    def micromamba(self) -> str:
        if installed := shutil.which("micromamba"):
            return installed
        folder = self.downloads / "micromamba"
        if not (folder / "bin/micromamba").exists():
            self._with_rattler("get_conda.py", folder, os.devnull, "micromamba")
        return str(folder / "bin/micromamba")

    def python(self, version: str) -> str:
        """Returns an installed Python of that version, or else one from conda-forge."""
        if f"{sys.version.split()[0]}.".startswith(f"{version}."):
            return sys.executable
        try:
            find = ("python", "find", "--system", "--no-project", "--no-config", version)
            return run(self.uv, *find, quiet=True).strip()
        except StepFailed:
            folder = self._folder / f"python-{version}"
        if not (folder / "complete").exists():
            print(f"Getting Python {version} from conda-forge", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            self._with_rattler("get_python.py", version, folder)
            (folder / "complete").touch()
        return str(folder / "bin/python")

    def add_system_packages(self, *names: str) -> bool:
        """Installs Debian packages in an image. Returns False where it may not, or cannot."""
        if not (self._in_image and shutil.which("apt-get")):
            return False
        try:
            run("apt-get", "update", "-qq")
            install = ("apt-get", "install", "-qq", "--no-install-recommends", *names)
            run(*install, DEBIAN_FRONTEND="noninteractive")
        except StepFailed:
            return False
        run("sh", "-c", "apt-get clean && rm -rf /var/lib/apt/lists/*")
        return True

    def _with_rattler(self, script: str, *arguments: object) -> None:
        library = self.downloads / "rattler-library"
        target = ("--target", library, "--python", sys.executable, "--no-config")
        run(self.uv, "pip", "install", "--quiet", *target, "-r", HERE / "get_python.lock")
        variables = {"PYTHONPATH": str(library), "XDG_CACHE_HOME": str(self.downloads)}
        run(sys.executable, HERE / script, *arguments, cwd=None, quiet=False, **variables)


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))
