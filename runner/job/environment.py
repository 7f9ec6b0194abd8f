"""Checks the key `environment`, which says where a target's packages come from."""

import dataclasses
import os
from pathlib import Path, PurePath
from typing import Literal

from runner.job.files import absolute_path, why_missing
from runner.job.mistakes import Mistakes, Where, quote
from runner.job.model import Target

AUTO, NONE = "auto", "none"
Kind = Literal["uv", "conda", "requirements", "package", "dockerfile"]
_KIND_BY_NAME: dict[str, Kind] = {
    "uv.lock": "uv",
    **dict.fromkeys(("pyproject.toml", "setup.py", "setup.cfg"), "package"),
}
_KIND_BY_SUFFIX: dict[str, Kind] = {
    ".yml": "conda",
    ".yaml": "conda",
    ".txt": "requirements",
    ".in": "requirements",
}


def kind_of(file: PurePath) -> Kind | None:
    """Returns what a file describes, going by its name, or None if it is no environment's."""
    name = file.name.lower()
    if kind := _KIND_BY_NAME.get(name) or _KIND_BY_SUFFIX.get(file.suffix.lower()):
        return kind
    if "dockerfile" in name or "containerfile" in name:
        return "dockerfile"
    return "requirements" if name.startswith("requirements") else None


def named_file(target: Target) -> str | None:
    """Returns the path in the target's `environment`, or None if that is not a path."""
    return None if target.environment in (AUTO, NONE) else target.environment


def resolve_environment(
    target: Target, folder: Path, where: Where, engine_key: str, mistakes: Mistakes
) -> Target:
    """Checks the file that `environment` names, and makes its path relative to the job's folder."""
    if not (written := named_file(target)):
        return target
    path = absolute_path(written, folder)
    if problem := _file_problem(written, path) or _conflict(kind_of(path), target, engine_key):
        mistakes.add(where, f"environment: {problem}")
        return target
    engine = "docker" if kind_of(path) == "dockerfile" else target.engine
    return dataclasses.replace(target, environment=os.path.relpath(path, folder), engine=engine)


def _file_problem(written: str, path: Path) -> str | None:
    if kind_of(path) is None or os.path.isdir(path):
        return (
            f"{quote(written)} is not auto, none, or the path of a requirements.txt, "
            "pyproject.toml, uv.lock, environment.yml or Dockerfile"
        )
    return None if os.path.isfile(path) else why_missing(path)


def _conflict(kind: Kind | None, target: Target, engine_key: str) -> str | None:
    if target.image:
        return "it cannot go with `image`, which brings its own packages; keep one"
    if kind == "dockerfile" and target.engine == "process":
        return f"a Dockerfile needs a container, so it cannot go with `{engine_key} process`"
    if kind == "dockerfile" and (target.python_path or target.python_version):
        return "a Dockerfile brings its own Python, so it cannot go with `python`"
    if kind == "conda" and target.python_path:
        return "conda brings its own Python, so it cannot go with an interpreter's path"
    return None
