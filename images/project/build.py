"""build.py STAGE...: builds a project's environment, in a container or on the user's machine.

The runner puts plan.json and a copy of the project beside this file. The stage `make` installs
what the project's files list, and `add` what the target needs on top. uv and micromamba resolve.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote

from tools import HERE, StepFailed, Tools, run

PROJECT = HERE / "project"
_RUNS_COPY = "__import__('os').environ.get('RUNNER_PROJECT', '/no-run')"
_NOT_GENERATED = re.compile(r"(^|/)(build|target|__pycache__|\.venv|[^/]*\.egg-info)/")
_NO_NETWORK = re.compile(r"Failed to (fetch|download)|error sending request|timed out")
_LACKS_GIT = re.compile(r"Git executable not found|Cannot find command 'git'")
_LACKS_COMPILER = re.compile(
    r"\b(gcc|g\+\+|cc|c\+\+)\b.*(No such file|not found)|compiler|Python\.h"
)
# Debian's own Python keeps its headers in a package apart.
_COMPILER = ("g++", "python3-dev") if sys.base_prefix == "/usr" else ("g++",)
_CUDA_EXTRAS = {"tensorflow": "and-cuda", "jax": "cuda12"}
_FRAMEWORKS = {
    **dict.fromkeys(("tensorflow", "tensorflow-cpu"), "tensorflow"),
    **dict.fromkeys(("torch", "torchvision", "torchaudio"), "torch"),
    "jax": "jax",
}


class Environment:
    def __init__(self) -> None:
        self.plan = plan = json.loads((HERE / "plan.json").read_text())
        self.prefix = Path(plan["prefix"])
        self.python = self.prefix / "bin/python"
        self.tools = Tools(Path(plan["tools"]), Path(plan["downloads"]), plan["in_image"])
        self.folder = PROJECT / plan["folder"]

    def make(self) -> None:
        before = set(PROJECT.rglob("*"))
        if self.plan["conda"]:
            *stricter, last = self.plan["conda"]
            if not any(map(self._tries_conda, stricter)):
                self._make_with_conda(last)
        else:
            python = self.plan["interpreter"] or self.tools.python(self.plan["python"])
            self._uv("venv", "--quiet", "--no-project", "--python", python, self.prefix)
        if self.plan["locked"]:
            self._uv("sync", "--frozen", "--python", self.python, *self.plan["options"])
        if not self.plan["conda"]:
            # As in `python -m venv`. Old projects import pkg_resources, which later ones drop.
            seeds = ["pip"] if self.plan["locked"] else ["pip", "setuptools<81"]
            with suppress(StepFailed):
                run(self.tools.uv, "pip", "install", "--python", self.python, *seeds, quiet=True)
        self._install_first_that_works(self.plan["attempts"])
        self._link_to_runs_copy()
        self._keep_generated(set(PROJECT.rglob("*")) - before)
        self._write_activation()

    def add(self) -> None:
        self.folder = HERE  # The project's settings for uv may name an index without CUDA.
        if self.plan["requirements"]:
            self._install([self._list("extra", self.plan["requirements"])])
        if missing := {k: package for k, package in self.plan["imported"] if not self._has(k)}:
            print(f"Adding {', '.join(missing)}, which the code imports", flush=True)
            packages = self._list("imported", [*missing.values(), "numpy"])
            self._install([packages], keep_installed=True)
            (self.prefix / "added-modules").write_text(" ".join(missing))
        if self.plan["cuda"]:
            self._add_cuda()
        if self.plan["compiler"] and not shutil.which("g++"):
            self.tools.add_system_packages(*_COMPILER)
        if {"opencv-python", "opencv-contrib-python"} & self._installed().keys():
            self.tools.add_system_packages("libgl1", "libglib2.0-0")

    def _tries_conda(self, file: str) -> bool:
        """Makes the environment, unless conda finds no set of packages that fits the file."""
        try:
            self._make_with_conda(file)
        except StepFailed as error:
            if "Could not solve" not in str(error):
                raise
            print("Trying again without asking conda for builds with CUDA", flush=True)
            shutil.rmtree(self.prefix, ignore_errors=True)
            return False
        return True

    def _make_with_conda(self, file: str) -> None:
        (HERE / "conda.yml").write_text(file)
        # With --quiet, micromamba would not say why it fails.
        create = ("create", "--yes", "--prefix", self.prefix, "-f", HERE / "conda.yml")
        run(
            self.tools.micromamba(),
            *create,
            MAMBA_ROOT_PREFIX=str(self.tools.downloads / "conda"),
            XDG_CACHE_HOME=str(self.tools.downloads),
            # A build sees no GPU. Any CUDA 12 runs on the drivers that the runner accepts.
            CONDA_OVERRIDE_CUDA="12.9" if self.plan["conda_cuda"] else "",
        )

    def _install_first_that_works(self, attempts: Sequence[Sequence[str]]) -> None:
        for files in attempts:
            try:
                self._install([PROJECT / file for file in files], self.plan["options"])
            except StepFailed as error:
                # A fault of the network may pass, so it must not decide what is kept.
                if files is attempts[-1] or _NO_NETWORK.search(str(error)):
                    raise
                print("Trying again with less of the project's own package", flush=True)
                continue
            if files is not attempts[0]:
                _warn("The project's package failed to install, so it has no scripts or extensions")
            return

    def _install(
        self, files: Sequence[Path], options: Sequence[str] = (), keep_installed: bool = False
    ) -> None:
        """Installs as pip would, except that versions from the runner's locks are preferred."""
        installed = {name: each.version.split("+")[0] for name, each in self._installed().items()}
        ours = {k: v for k, v in self.plan["preferred"].items() if k not in installed}
        kept = self._list("kept", _pins(installed if keep_installed else {}))
        common = ("--python", self.python, "--index-strategy", "unsafe-best-match", *options)
        # uv keeps the versions that it finds in its output file, as far as the requirements allow.
        resolved, chosen = self._list("resolved", _pins(ours | installed)), []
        with suppress(StepFailed):
            command = ("pip", "compile", *files, *common, "-c", kept, "-o", resolved)
            run(self.tools.uv, *command, cwd=self.folder, quiet=True)
            chosen = [pin for pin in resolved.read_text().split() if pin.split("==")[0] in ours]
        listed = [word for file in files for word in ("-r", file)]
        self._uv("pip", "install", *listed, *common, "-c", kept, "-c", self._list("pins", chosen))

    def _add_cuda(self) -> None:
        """Gives the frameworks their CUDA, at the versions that are installed. conda's have it."""
        imported = {module for module, _ in self.plan["imported"]}
        for name, package in sorted(self._installed().items()):
            framework = _FRAMEWORKS.get(name)
            is_used = framework and (framework in imported or not imported)
            if not is_used or (package.read_text("INSTALLER") or "").strip() == "conda":
                continue
            version = package.version
            if name.endswith("-cpu") or version.endswith("+cpu"):
                self._uv("pip", "uninstall", "--python", self.python, name)
                name, version = name.removesuffix("-cpu"), version.removesuffix("+cpu")
                self._uv("pip", "install", "--python", self.python, f"{name}=={version}")
            has_plugin = name == "jax" and any(n.startswith("jax-cuda") for n in self._installed())
            if name in _CUDA_EXTRAS and not has_plugin:
                self._add_cuda_extra(f"{name}[{_CUDA_EXTRAS[name]}]=={version}")

    def _add_cuda_extra(self, line: str) -> None:
        lines = [line, *([f"-c {HERE / 'old-cards.txt'}"] if self.plan["old_cudnn"] else [])]
        try:
            self._install([self._list("cuda", lines)], keep_installed=True)
        except StepFailed as error:
            if "No solution found" not in str(error):
                raise
            # The check of the GPU will tell whether the job can do without it.
            _warn(f"Going on without {line}, which conflicts with the project's packages")
        if self.plan["in_image"]:
            run("sh", HERE / "link-cuda.sh", PATH=f"{self.prefix}/bin:{os.environ['PATH']}")

    def _link_to_runs_copy(self) -> None:
        """Makes the project's own packages import from each run's copy, not from the build's."""
        for folder, editable in filter(None, map(_local_source, self._installed().values())):
            if not editable:
                self._uv("pip", "install", "--python", self.python, "--no-deps", "-e", folder)
        copy = re.escape(str(PROJECT))
        for package in filter(_local_source, self._installed().values()):
            for file in package.files or ():
                path = Path(str(file.locate()))
                if len(file.parts) == 1 and path.suffix in (".pth", ".py"):
                    append = rf"import sys; sys.path.append({_RUNS_COPY} + '\1')"
                    text = re.sub(rf"(?m)^{copy}(.*)$", append, path.read_text())
                    path.unlink()  # It may be a hard link into uv's cache.
                    path.write_text(re.sub(rf"(['\"]){copy}", rf"{_RUNS_COPY} + \1", text))
                    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
                        compiled.unlink()

    def _keep_generated(self, paths: set[Path]) -> None:
        """Keeps what the build wrote into the project, such as _version.py or a C extension."""
        for path in filter(Path.is_file, paths):
            name = path.relative_to(PROJECT)
            if not _NOT_GENERATED.search(str(name)):
                (self.prefix / "generated" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, self.prefix / "generated" / name)

    def _write_activation(self) -> None:
        """Writes the script that runs its arguments in the environment."""
        variable = "CONDA_PREFIX" if self.plan["conda"] else "VIRTUAL_ENV"
        variables = {variable: self.prefix, "RUNNER_GENERATED": self.prefix / "generated"}
        scripts = sorted(self.prefix.glob("etc/conda/activate.d/*.sh"))
        lines = [
            "unset VIRTUAL_ENV CONDA_PREFIX PYTHONHOME",
            f'export PYTHONNOUSERSITE=1 PATH={shlex.quote(f"{self.prefix}/bin")}:"$PATH"',
            *(f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()),
            *(f". {shlex.quote(str(script))} >&2" for script in scripts),
            # The job's `env` wins over the variables of environment.yml.
            *(
                f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}'
                for name, value in self.plan["conda_variables"].items()
            ),
            'exec "$@"\n',
        ]
        (self.prefix / "activate.sh").write_text("\n".join(lines))

    def _uv(self, *arguments: object) -> None:
        """Runs uv. If it lacks git or a compiler, an image gets these, and it runs again."""
        needs = {_LACKS_GIT: ("git",), _LACKS_COMPILER: _COMPILER}
        while True:
            try:
                run(self.tools.uv, *arguments, cwd=self.folder)
                return
            except StepFailed as error:
                sign = next((sign for sign in needs if sign.search(str(error))), None)
                if not (sign and self.tools.add_system_packages(*needs.pop(sign))):
                    raise

    def _installed(self) -> dict[str, Distribution]:
        folders = [str(path) for path in self.prefix.glob("lib/python3*/site-packages")]
        # A folder's listing is remembered by its time of change, which may be too coarse.
        for folder in folders:
            os.utime(folder)
        named = ((each.metadata["Name"], each) for each in distributions(path=folders))
        return {re.sub(r"[-_.]+", "-", name).lower(): each for name, each in named if name}

    def _has(self, module: str) -> bool:
        return any(self.prefix.glob(f"lib/python3*/site-packages/{module}/__init__.py"))

    def _list(self, name: str, lines: Sequence[str]) -> Path:
        # uv warns of a file without requirements, so each has one that applies to no system.
        (HERE / f"{name}.txt").write_text("\n".join(lines or ["pip; os_name == 'none'"]) + "\n")
        return HERE / f"{name}.txt"


def _warn(text: str) -> None:
    print(f"runner: {text}", flush=True)  # The runner shows such a line as a warning.


def _pins(versions: dict[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in versions.items()]


def _local_source(package: Distribution) -> tuple[str, bool] | None:
    """Returns the project's folder that the package came from, and whether it is editable."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    folder = unquote(origin.get("url", "")).removeprefix("file://")
    if "dir_info" in origin and Path(folder).is_relative_to(PROJECT):
        return folder, bool(origin["dir_info"].get("editable"))
    return None


def main(stages: Sequence[str]) -> None:
    environment = Environment()
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "UV_PYTHON", "UV_LOCKED"):
        os.environ.pop(name, None)
    os.environ.update(
        environment.plan["variables"],
        UV_CACHE_DIR=str(environment.tools.downloads / "uv"),
        UV_PROJECT_ENVIRONMENT=str(environment.prefix),
        # Without .pyc files, the first run would be timed while it compiles the libraries.
        UV_COMPILE_BYTECODE="1",
        UV_PYTHON_DOWNLOADS="never",
        NO_COLOR="1",
    )
    if certificates := os.environ.get("SSL_CERT_FILE"):
        os.environ.setdefault("MAMBA_SSL_VERIFY", certificates)
        os.environ.setdefault("GIT_SSL_CAINFO", certificates)
    environment.folder.mkdir(parents=True, exist_ok=True)
    try:
        for stage in stages:
            {"make": environment.make, "add": environment.add}[stage]()
    except StepFailed:
        sys.exit(1)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
