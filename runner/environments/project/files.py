"""Reads a project's files: which there are, and what those that list its packages say."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.errors import JobError
from runner.job import limits
from runner.job.files import UnreadableError, read_text
from runner.job.ignores import Ignores, is_never_copied

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_TEXT_BYTES = 16 * limits.MAX_REQUIREMENTS_FILE_BYTES  # A uv.lock can be tens of megabytes.
_INLINE_METADATA = re.compile(r"(?ms)^# /// script$(.*?)^# ///$")


def list_files(folder: Path, with_ignored: bool = False) -> Iterator[Path]:
    """Yields the files under a folder, from the top down, without those that git ignores."""
    queue = deque([(folder, Ignores() if with_ignored else Ignores.above(folder))])
    while queue:
        here, ignores = queue.popleft()
        ignores = ignores if with_ignored else ignores.inside(here)
        for path in sorted(here.iterdir()) if os.access(here, os.R_OK) else ():
            if ignores.ignores(path) or is_never_copied(path):
                continue
            if path.is_file():
                yield path
            elif path.is_dir() and not path.is_symlink():
                queue.append((path, ignores))


def up_to(folder: Path, root: Path) -> list[Path]:
    """Returns the folder, and those above it as far as the root."""
    return [each for each in (folder, *folder.parents) if each.is_relative_to(root)]


def text_of(path: Path) -> str:
    """Returns a file's text, or "" if there is no such file."""
    try:
        return read_text(path, _MAX_TEXT_BYTES) if os.path.isfile(path) else ""
    except UnreadableError as error:
        raise JobError(f"{path}: {error}") from None


def toml_of(path: Path) -> dict[str, Any]:
    """Returns the tables of a TOML file or of a script's inline metadata, or {} if it has none."""
    text = text_of(path)
    if path.suffix == ".py":
        block = _INLINE_METADATA.search(text)
        text = re.sub(r"(?m)^# ?", "", block[1]) if block else ""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise JobError(f"{path} is not valid TOML: {error}") from None


def table(tables: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Returns the table under these keys, or {} if there is none."""
    for key in keys:
        inner = tables.get(key)
        tables = inner if isinstance(inner, dict) else {}
    return tables


def conda_file(path: Path) -> dict[str, Any]:
    """Returns the keys of an environment.yml, or {} if the file is something else."""
    try:
        keys = yaml.load(text_of(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise JobError(f"{path}:{mark.line + 1 if mark else 1}: this is not valid YAML") from None
    return keys if isinstance(keys, dict) and isinstance(keys.get("dependencies"), list) else {}


def package_file(folder: Path) -> Path | None:
    """Returns the file that describes the folder's package. Settings of tools do not count."""
    tables = toml_of(folder / "pyproject.toml")
    if "name" in table(tables, "project") or table(tables, "tool", "poetry"):
        return folder / "pyproject.toml"
    if re.search(r"\bsetup\s*\(", text_of(folder / "setup.py")):
        return folder / "setup.py"
    return folder / "setup.cfg" if "[options]" in text_of(folder / "setup.cfg") else None
