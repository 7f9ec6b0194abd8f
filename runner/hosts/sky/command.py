"""Runs the `sky` command, out of the terminal's reach."""

import os
import re
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from runner.errors import NotReadyError
from runner.lifetime import threads
from runner.text import without_escape_codes

_SETTINGS = {
    "SKYPILOT_DISABLE_USAGE_COLLECTION": "1",
    # These keep its output in the form that we read, and on time.
    "SKYPILOT_DEBUG": "0",
    "SKYPILOT_MINIMIZE_LOGGING": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",
}
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|Configs)): (.*)")
_KEPT_LINES = 500
_QUOTED_LINES = 15


@dataclass(frozen=True)
class Answer:
    ok: bool
    lines: Sequence[str]
    """The last that it printed, less colours and blank lines."""

    def failure(self) -> tuple[str, str]:
        """The name of the exception that it ended with, if any, and its own words."""
        for index in reversed(range(len(self.lines))):
            if match := _EXCEPTION.match(self.lines[index]):
                return match[1], "\n".join([match[2], *self.lines[index + 1 :][:_QUOTED_LINES]])
        return "", "\n".join(self.lines[-_QUOTED_LINES:])


def find_sky() -> str:
    if path := shutil.which("sky"):
        return path
    raise NotReadyError(
        "renting a VM needs SkyPilot's `sky` command, which is not on PATH",
        "Install it on its own, naming your clouds: `pipx install 'skypilot[aws,gcp]'`. "
        "Then run `sky check`.",
    )


def run_sky(
    arguments: Sequence[str],
    timeout_seconds: float,
    on_line: Callable[[str], None] = lambda line: None,
    *,
    interruptible: bool = True,
) -> Answer:
    """However this ends, the command is gone. What it asked of SkyPilot's server may go on."""
    try:
        process = subprocess.Popen(
            [find_sky(), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | _SETTINGS,
            start_new_session=True,  # No terminal to prompt on, or to get Ctrl-C from.
        )
    except OSError as error:
        return Answer(False, [f"`sky` cannot be started: {error}"])
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    timer = threading.Timer(timeout_seconds, _kill, [process])
    timer.daemon = True
    try:
        timer.start()
        for line in threads.interruptible(_lines(process)) if interruptible else _lines(process):
            lines.append(line)
            on_line(line)
    finally:
        timer.cancel()
        _kill(process)
        process.wait()
    if process.returncode == -signal.SIGKILL:
        lines.append(f"TimeoutError: `sky` was killed, or took over {timeout_seconds:.0f} s")
    return Answer(process.returncode == 0, list(lines))


def _lines(process: "subprocess.Popen[str]") -> Iterator[str]:
    assert process.stdout
    with process.stdout:
        for raw in process.stdout:
            if line := without_escape_codes(raw).rstrip():
                yield line
    process.wait()


def _kill(process: "subprocess.Popen[str]") -> None:
    # SkyPilot's server, which other work may share, has a session of its own and is spared.
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
