"""Prints messages to stderr, with any control codes in them removed."""

import errno
import io
import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from rich.console import Console
from rich.text import Text

from runner.errors import ResultsError, RunnerError
from runner.text import without_controls


class _Output(io.FileIO):
    """Drops all that is written after the first failure, so that it is reported only once."""

    _failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self._failed else super().write(data)
        except OSError as error:
            self._failed = True
            # A reader that has left, such as `head`, wanted no more.
            if self.fileno() == 1 and error.errno not in (errno.EPIPE, errno.EIO):
                raise ResultsError(f"cannot print to stdout: {error.strerror}") from error
            return len(data)


def guard_output() -> None:
    """Makes a full or closed stdout a ResultsError. A closed pipe or terminal is no error."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if not (old := getattr(sys, name)):
            # Writing to it still fails, and no file that we open later gets its number.
            os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
        buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
        encoding = old.encoding if old else "utf-8"
        new = io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
        setattr(sys, name, new)


def print_whole(data: bytes) -> None:
    """Writes to stdout. If that is a file on a disk that fills up, no part of `data` stays."""
    size_before = os.fstat(1).st_size
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except ResultsError:
        with suppress(OSError):
            os.ftruncate(1, size_before)
            os.lseek(1, size_before, os.SEEK_SET)
        raise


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
