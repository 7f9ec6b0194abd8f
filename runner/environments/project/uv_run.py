"""Reads what a command asks of uv or of a .venv, and starts runs that install nothing."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from runner import resources
from runner.environments.project.files import text_of

ROOT_VARIABLE = "RUNNER_ROOT_IN_COPY"
"""Tells the launcher where the project's root is, as a path from the top of the run's copy."""

# These choose among the project's dependencies.
_SELECTING = (
    *("--extra", "--all-extras", "--no-extra", "--group", "--all-groups", "--no-group"),
    *("--only-group", "--no-dev", "--no-default-groups", "--package", "--all-packages"),
)
# Only the usual names count. Others, such as env-old and env-new, may be what a job compares.
_VENV_FILE = re.compile(r"(?:\.\.?/)*\.?v?env/bin/[\w.-]+")


@dataclass
class UvRun:
    options: list[str] = field(default_factory=list)
    """Those that choose extras and groups, each as one word: `--extra=train`."""
    packages: list[str] = field(default_factory=list)  # from `--with`
    python: str | None = None
    script: str | None = None  # the x.py of `uv run x.py`


def read_uv_run(folder: Path, command: Sequence[str]) -> UvRun | None:
    """Returns what the command or its shell script asks of uv, or None if it does not call uv."""
    with_value = _script("uv.sh").split('with_value="')[1].split('"')[0].split()
    calls = [each[each.index("uv") + 1 :] for each in _commands(folder, command) if "uv" in each]
    asked = UvRun()
    for call in calls:
        words, action = iter(call), None
        for word in words:
            option, _, value = word.partition("=")
            if word in with_value:
                value = next(words, "")
            if not word.startswith("-"):
                if action:
                    asked.script = word if word.endswith(".py") else asked.script
                    break
                action = word
            elif "$" in value:
                continue  # Only the shell knows it.
            elif option in _SELECTING:
                asked.options.append(f"{option}={value}" if value else option)
            elif option in ("-w", "--with"):
                asked.packages += re.split(r",(?=\s*\w)(?![^\[]*\])", value)
            elif option in ("-p", "--python") and re.fullmatch(r"3(\.\d+){1,2}", value):
                asked.python = value
    asked.options = list(dict.fromkeys(asked.options))
    return asked if calls else None


def read_venv_files(folder: Path, root: Path, command: Sequence[str]) -> tuple[str, ...]:
    """Returns what the command takes from a virtual environment, such as .venv/bin/activate.

    The paths are from the project's root. A script that makes its own environment takes nothing.
    """
    commands = list(_commands(folder, command))
    if any(re.search(r"-m venv\b|\bvirtualenv\b", " ".join(each)) for each in commands):
        return ()
    named = (word for each in commands for word in each if _VENV_FILE.fullmatch(word))
    paths = (os.path.relpath(folder / word, root) for word in named)
    return tuple(sorted({path for path in paths if not path.startswith("..")}))


def launcher(venv_files: Sequence[str] = ()) -> tuple[str, ...]:
    """Returns the words that go before the probe's command, in a project's environment."""
    return ("sh", "-c", _script("enter.sh"), "enter.sh", _script("uv.sh"), " ".join(venv_files))


def _commands(folder: Path, command: Sequence[str]) -> Iterator[list[str]]:
    """Yields the command, and the commands in its shell scripts and after `sh -c`."""
    yield list(command)
    for word in command:
        text = text_of(folder / word) if word.endswith(".sh") else word if " " in word else ""
        for line in text.replace("\\\n", " ").splitlines():
            words = shlex.shlex(line, posix=True, punctuation_chars=";&|")
            words.whitespace_split = True
            with suppress(ValueError):
                yield from (list(part) for _, part in groupby(words, lambda w: not w.strip(";&|")))


def _script(name: str) -> str:
    return (resources.IMAGES / "project" / name).read_text()
