"""Prints messages to stderr, with any control codes in them removed."""

import errno
import io
import sys
from functools import cache
from typing import Any

from rich.console import Console
from rich.text import Text

from runner.errors import ResultsError, RunnerError
from runner.text import without_controls


class _ClosableOutput(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() == 1 and error.errno not in (errno.EPIPE, errno.EIO):
                raise ResultsError(f"cannot print the report: {error.strerror}") from error
            return len(data)


def ignore_broken_pipe() -> None:
    """Drops what is written to a closed pipe or terminal, so that saving and cleaning up go on."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if old := getattr(sys, name):
            buffer = io.BufferedWriter(_ClosableOutput(descriptor, "w", closefd=False))
            new = io.TextIOWrapper(buffer, old.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, new)


@cache
def stderr() -> Console:
    return Console(stderr=True, soft_wrap=True, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text(without_controls(text), style)


def say(text: str, style: str = "") -> None:
    stderr().print(plain(text, style))


def warn(text: str) -> None:
    stderr().print(Text("Warning: ", "bold yellow"), plain(text), sep="")


def show_error(error: RunnerError) -> None:
    stderr().print(Text("Error: ", "bold red"), plain(str(error)), sep="")
