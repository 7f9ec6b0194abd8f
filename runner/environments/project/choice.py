"""Chooses the file of a project that a target's environment is built from."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from runner.environments.project.files import (
    conda_file,
    package_file,
    table,
    text_of,
    toml_of,
    up_to,
)
from runner.environments.project.uv_run import UvRun
from runner.errors import JobError
from runner.job.environment import Kind, kind_of, named_file
from runner.job.model import Job, Target


@dataclass(frozen=True)
class Source:
    """The file that an environment is built from."""

    kind: Kind
    file: Path
    root: Path
    package: Path | None = None
    """The pyproject.toml or setup.py of the package that is installed too, if there is one."""
    passed_over: tuple[Path, ...] = ()
    is_copied: bool = True
    """False for a file above the run's copy. Then `root` is only the folder that holds it."""

    @property
    def name(self) -> str:
        return str(self.file.relative_to(self.root))


def named_source(job: Job, target: Target) -> Source | None:
    """Returns the file that the target's `environment` names, or None if it names none."""
    if not (name := named_file(target)):
        return None
    file, root = Path(os.path.normpath(job.folder_of(target) / name)), job.root_of(target)
    kind = kind_of(file)
    if kind is None or not file.is_file():
        raise JobError(f"target {target.name} has no {name} to build its environment from")
    if kind == "conda" and not conda_file(file):
        raise JobError(f"{file} has no list of `dependencies`, as a conda environment's file has")
    is_copied, package = file.is_relative_to(root), file if kind == "package" else None
    return Source(kind, file, root if is_copied else file.parent, package, is_copied=is_copied)


def unlocked_packages(source: Source) -> list[str]:
    """Returns the dependencies that pyproject.toml has gained since uv.lock was written."""
    if source.kind != "uv":
        return []
    project = table(toml_of(source.package or source.file.with_name("pyproject.toml")), "project")
    locked = {package.get("name") for package in toml_of(source.file).get("package", ())}
    # One with a marker may be for a system that the lock does not cover.
    lines = [str(line) for line in project.get("dependencies", ()) if ";" not in str(line)]
    names = (canonicalize_name(re.split(r"[^\w.-]", line.strip())[0]) for line in lines)
    return [name for name in names if name not in locked]


def find_source(job: Job, target: Target, uv: UvRun | None, in_docker: bool) -> Source | None:
    """Returns the first file that the target can use, in the nearest folder that has one."""
    start, root = job.folder_of(target), job.root_of(target)
    if uv and uv.script and (start / uv.script).resolve().is_relative_to(root.resolve()):
        script = Path(os.path.normpath(start / uv.script))
        if toml_of(script):
            return Source("requirements", script, root)
    folders = up_to(start, root)
    for number, folder in enumerate(folders):
        found = list(_candidates(folder, folders[number:], for_uv=uv is not None))
        usable = [(kind, file) for kind, file in found if _can_use(kind, target, in_docker)]
        if usable:
            kind, file = usable[0]
            packages = map(package_file, folders[number:])
            package = None if kind == "dockerfile" else next(filter(None, packages), None)
            others = tuple(other for _, other in found if other not in (file, package))
            return Source(kind, file, root, package, others)
    return None


def _candidates(folder: Path, above: list[Path], for_uv: bool) -> Iterator[tuple[Kind, Path]]:
    """Yields a folder's files, best first. A lock is exact, and a Dockerfile may only serve."""
    package = package_file(folder)
    if lock := package and _lock_of(package, above):
        yield "uv", lock
    if package and for_uv:
        yield "package", package
    for name in ("environment.yml", "environment.yaml"):
        if conda_file(folder / name):
            yield "conda", folder / name
    lines = text_of(folder / "requirements.txt").splitlines()
    if any(line.partition("#")[0].strip() for line in lines):
        yield "requirements", folder / "requirements.txt"
    if package and not for_uv:
        yield "package", package
    for name in ("Dockerfile", "docker/Dockerfile"):
        if (folder / name).is_file():
            yield "dockerfile", folder / name


def _lock_of(package: Path, folders: list[Path]) -> Path | None:
    """Returns the uv.lock beside a pyproject.toml, or that of the workspace that it is in."""
    name = canonicalize_name(str(table(toml_of(package), "project").get("name", "")))
    for folder in folders:
        lock = folder / "uv.lock"
        if lock.is_file() and (
            folder == package.parent or name in table(toml_of(lock), "manifest").get("members", ())
        ):
            return lock
    return None


def _can_use(kind: Kind, target: Target, in_docker: bool) -> bool:
    return kind != "dockerfile" or (in_docker and not target.python_version)
