"""Finds and reads the files that a job names, however an editor saved them."""

import json
import os
import shlex
from pathlib import Path

from runner.job.mistakes import suggest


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


def notebook_advice(notebook: str) -> str:
    command = f"jupyter nbconvert --to script {shlex.quote(notebook)}"
    return f"a notebook cannot be run; convert it with `{command}` and use the .py file"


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
