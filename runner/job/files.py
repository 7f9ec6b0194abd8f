"""Finds, reads and checks the files that a job names, such as its data and its script."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from runner.job import limits
from runner.job.mistakes import Mistakes, quote, suggest
from runner.job.model import Job, Target
from runner.job.values import inside_folder

_PYTHON = r"python[0-9.]*"
_ON_HOST = "host:"
_OUTSIDE_FOLDER = (
    "is outside the job's folder, and a run gets only that: "
    "add `root: ..` to copy the folder above too"
)


def absolute_path(text: str, folder: Path) -> Path:
    """Returns an absolute path. It keeps links, or an interpreter would leave its environment."""
    return Path(os.path.abspath(folder / os.path.expanduser(text)))


def why_missing(path: Path) -> str:
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    if path.name in neighbours:
        return f"{path} is a broken link, or cannot be reached"
    return f"{path} does not exist{suggest(path.name, neighbours)}"


class UnreadableError(Exception):
    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line


def read_text(path: Path, limit_bytes: int) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Line ends become LF."""
    if not os.path.isfile(path):
        raise UnreadableError("this is not a regular file")
    try:
        with path.open("rb") as file:
            raw = file.read(limit_bytes + 1)
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from None
    if len(raw) > limit_bytes:
        raise UnreadableError(f"the file is larger than the limit of {limit_bytes // 1024} KiB")
    # YAML and JSON tell these encodings apart by the same rule.
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UnreadableError("this is not UTF-8 text: save the file as UTF-8", line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def resolve_data(
    written: Mapping[str, str], folder: Path, any_remote: bool, mistakes: Mistakes
) -> tuple[dict[str, Path], dict[str, str]]:
    """Splits `data` into paths on this machine, which it checks, and `host:` paths."""
    data: dict[str, Path] = {}
    host_data: dict[str, str] = {}
    if len(written) > limits.MAX_DATA_NAMES:
        mistakes.add(("data",), f"data: more than the limit of {limits.MAX_DATA_NAMES} names")
        return data, host_data
    for key, text in written.items():
        where = ("data", key)
        if problem := _source_problem(text, folder, any_remote):
            mistakes.add(where, f"data: {problem}")
        try:
            name = _data_name(key, folder)
        except ValueError as error:
            mistakes.add(where, f"data: {error}")
            continue
        taken = [*data, *host_data]
        if other := next((n for n in taken if _is_within(name, n) or _is_within(n, name)), None):
            mistakes.add(where, f"data: {quote(key)} overlaps {quote(other)}; use separate names")
        elif text.startswith(_ON_HOST):
            host_data[name] = str(PurePosixPath(text.removeprefix(_ON_HOST)))
        else:
            data[name] = absolute_path(text, folder)
    return data, host_data


def _data_name(key: str, folder: Path) -> str:
    """Returns where the data appears, from the job's folder: inside it, or as in `../data`."""
    if not posixpath.normpath(key).startswith("../"):
        return inside_folder(key)
    path = absolute_path(key, folder)
    if folder.is_relative_to(path) or key.count("..") >= len(folder.parts):
        raise ValueError(f"{quote(key)} must be a place inside or beside the job's folder")
    return os.path.relpath(path, folder)


def _source_problem(text: str, folder: Path, any_remote: bool) -> str | None:
    if scheme := re.match(r"([a-z][a-z0-9+]*)://", text, re.IGNORECASE):
        # The address is not shown, since it may be signed or hold a password.
        return (
            f"only paths can be brought in, and this is an address ({scheme[0]}). Download it and "
            f"name the copy, or name a mount on the target's machine as {_ON_HOST}/mnt/data. "
            "A script that reads the address itself needs no `data`"
        )
    if text.startswith(_ON_HOST):
        absolute = text.startswith(f"{_ON_HOST}/")
        return None if absolute else f"{quote(text)} needs an absolute path, as in host:/mnt/data"
    path = absolute_path(text, folder)
    if os.path.exists(path):
        return None
    if any_remote and posixpath.isabs(text):
        return f"{why_missing(path)} (if it is on the target's machine, write {_ON_HOST}{text})"
    return why_missing(path)


def script_problem(command: Sequence[str], target: Target, job: Job) -> str | None:
    """Returns why the command could not start its script, or None if no fault shows yet."""
    program = command[0]
    if target.ref:
        return None  # Its files are not those of this folder.
    if re.match(rf"{_PYTHON}\s", program):
        return "each argument is an item of its own in a list: write [python, train.py]"
    if program.endswith(".py") and "/" not in program and os.path.exists(job.folder / program):
        return f"{quote(program)} is not a program: put python before it"
    script = program if program.endswith(".ipynb") else _script_argument(command)
    if script and script.endswith(".ipynb") and script != program:
        return f"Python cannot run a notebook: write `command: {shlex.quote(script)}`"
    if script is None or "${" in script:
        return None
    if posixpath.isabs(script):
        return _absolute_script_problem(script, target)
    name = posixpath.normpath(script)
    if name.split("/")[0] == "~" or name.split("/").count("..") > job.depth:
        return None if target.image else f"{quote(script)} {_OUTSIDE_FOLDER}"
    if any(_is_within(name, data_name) for data_name in job.host_data):
        return None
    path = job.folder / name
    for data_name, source in job.data.items():
        if _is_within(name, data_name):
            path = source / PurePosixPath(name).relative_to(data_name)
    return None if os.path.exists(path) else why_missing(path)


def _script_argument(command: Sequence[str]) -> str | None:
    """Returns the x.py of `python [options] x.py`, or None for any other command."""
    if not re.fullmatch(_PYTHON, posixpath.basename(command[0])):
        return None
    words = iter(command[1:])
    for word in words:
        if word in ("-W", "-X"):
            next(words, None)
        elif re.match(r"-[A-VYZa-z]*[cm]", word):
            return None
        elif not word.startswith("-"):
            return word if word.endswith((".py", ".ipynb")) else None
    return None


def _absolute_script_problem(script: str, target: Target) -> str | None:
    if target.image:
        return None
    if not os.path.exists(script):
        return why_missing(Path(script))
    if target.engine == "docker":
        return f"a container cannot see {script}: give its path relative to the job's folder"
    return None


def _is_within(name: str, parent: str) -> bool:
    return f"{name}/".startswith(f"{parent}/")
