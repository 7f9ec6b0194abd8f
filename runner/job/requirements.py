"""Resolves `requirements` to lines that pip can install anywhere: in an image, on another host."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from runner.imports import notebook_code
from runner.job import limits
from runner.job.files import UnreadableError, absolute_path, read_text, why_missing
from runner.job.mistakes import Mistakes, Where

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)", re.DOTALL)
_URL = re.compile(r"[a-z][a-z0-9+]{0,15}://", re.IGNORECASE)
_FILE_URL = re.compile(r"(^|[\s@=+])file:", re.IGNORECASE)
_PATH = re.compile(r"[.~]|[^\s;]*[/\\]|[^@]*@\s*[./~]|\S*\.(whl|zip|tar\.gz|tgz|tar\.bz2)(\s|\[|$)")
_PIP_INSTALL = re.compile(r"(?m)^[!%] ?pip3? install (.*)")
_INCLUDE = ("-r", "--requirement")
_CONSTRAINT = ("-c", "--constraint")
_LOCATIONS = ("-e", "--editable", "-f", "--find-links", "-i", "--index-url", "--extra-index-url")


def resolve_requirements(
    written: str | list[str], folder: Path, where: Where, mistakes: Mistakes
) -> tuple[str, ...]:
    reader = _Reader(mistakes)
    if isinstance(written, str):
        if problem := reader.add_file(absolute_path(written, folder)):
            is_file = written.endswith((".txt", ".in", ".lock")) or "/" in written
            hint = "" if is_file else " (packages go in a list, such as [numpy, h5py])"
            mistakes.add(where, f"requirements: {problem}{hint}")
    else:
        for index, line in enumerate(written):
            if problem := reader.add_line(line, folder):
                mistakes.add((*where, index), f"requirements: {problem}")
    return tuple(reader.lines)


def notebook_requirements(notebook: Path, where: Where, mistakes: Mistakes) -> tuple[str, ...]:
    """Returns IPython and what the notebook installs, so that no timed run has to download it."""
    packages = ["ipython"]
    try:
        code = notebook_code(notebook) if os.path.exists(notebook) else ""
    except (OSError, ValueError) as error:
        mistakes.add(where, f"command: {notebook} cannot be read as a notebook: {error}")
        return ()
    for line in _PIP_INSTALL.findall(code):
        words = [word.strip("'\"") for word in _COMMENT.sub("", line).split()]
        named = [word for word in words if not re.fullmatch(r"-[qU]+|--quiet|--upgrade", word)]
        # Any other option, a path or a variable is left to the notebook.
        if all(re.fullmatch(r"\w[\w.\[\],<>=!~*-]*", word) for word in named):
            packages += named
    return tuple(dict.fromkeys(packages))


def names_local_paths(file: Path) -> bool:
    """True if a requirements file has a line, such as `-e .`, that only its project can install."""
    reader = _Reader(Mistakes(str(file)))
    reader.add_file(file)
    return reader.saw_local_path


def local_path(line: str) -> tuple[bool, str] | None:
    """Returns the path that a line names, if any, and whether it is another requirements file."""
    option, argument = _split(_COMMENT.sub("", line).strip())
    if option in (*_INCLUDE, *_CONSTRAINT):
        return None if _URL.match(argument) else (True, argument)
    if "${" in argument or not _is_local(option, argument):
        return None
    path = re.sub(r"^([\w.-]+(\[.*\])?\s*@\s*)?(file:(//)?)?", "", argument)
    return False, re.split(r"\[|\s*;|#|\s+--|\s*\\$", path)[0]


def _split(line: str) -> tuple[str, str]:
    """Returns a line's option, which may be empty, and the rest."""
    option, argument = match.groups() if (match := _OPTION.match(line)) else ("", line)
    return option, argument.strip("'\"")


class _Reader:
    """Collects requirement lines. Its messages quote none of them: a URL may hold a token."""

    def __init__(self, mistakes: Mistakes) -> None:
        self.lines: list[str] = []
        self.saw_local_path = False
        self._mistakes = mistakes
        self._reading: list[str] = []
        self._done: set[str] = set()

    def add_line(self, line: str, folder: Path) -> str | None:
        """Adds one line, following `-r`. Returns what is wrong with it, or None."""
        line = _COMMENT.sub("", line).strip()
        if "\n" in line or "\0" in line:
            return "write one package on a line"
        option, argument = _split(line)
        if option in _INCLUDE and not _URL.match(argument):
            return self.add_file(absolute_path(argument, folder))
        is_constraint = option in _CONSTRAINT and not _URL.match(argument)
        if is_constraint or _is_local(option, argument):
            self.saw_local_path = True
            return (
                "a local path cannot go on top of other packages: "
                "put it in a requirements file, and name that in `environment`"
            )
        if not option and line.endswith(".txt") and not _URL.search(line):
            return "this is a file, not a package: put -r before it"
        if line:
            self.lines.append(line)
        return None

    def add_file(self, path: Path) -> str | None:
        """Adds a file's lines. Returns why the file cannot be read, or None."""
        if not os.path.exists(path):
            return why_missing(path)
        if path.suffix in (".toml", ".yml", ".yaml", ".py"):
            return f"{path} is not a pip requirements file"
        identity = os.path.realpath(path)
        if identity in self._reading:
            return f"{path} includes itself"
        if len(self._reading) >= limits.MAX_NESTING:
            return f"files nest past the limit of {limits.MAX_NESTING} levels"
        if identity in self._done:
            return None
        try:
            text = read_text(path, limits.MAX_REQUIREMENTS_FILE_BYTES)
        except UnreadableError as error:
            return f"{path}: {error}"
        self._reading.append(identity)
        for number, line in _logical_lines(text):
            if problem := self.add_line(line, path.parent):
                self._mistakes.add_at(number, problem, file=str(path))
        self._done.add(self._reading.pop())
        return None


def _is_local(option: str, argument: str) -> bool:
    if _FILE_URL.search(argument):
        return True
    if _URL.search(argument):
        return False
    return option in _LOCATIONS if option else bool(_PATH.match(argument))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Joins lines that end in a backslash. Yields each result with its first line's number."""
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = _COMMENT.sub("", raw).strip()
        parts.append(line.removesuffix("\\").strip())
        if not line.endswith("\\"):
            yield number - len(parts) + 1, " ".join(parts)
            parts = []
