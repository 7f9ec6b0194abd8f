"""Runs the `sky` command, out of the terminal's reach."""

import os
import re
import shutil
import signal
from collections.abc import Callable, Sequence

from runner.errors import NotReadyError
from runner.hosts.base import NOT_FOUND, TIMED_OUT, Answer
from runner.hosts.local import run_command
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
_QUOTED_LINES = 15


def find_sky() -> str:
    if path := shutil.which("sky"):
        return path
    raise NotReadyError(
        "renting a VM needs SkyPilot's `sky` command, which is not on PATH",
        "Install it on its own, naming your clouds: `pipx install 'skypilot[aws,gcp]'`. "
        "Then run `sky check`.",
    )


def run_sky(
    arguments: Sequence[str], timeout_seconds: float, on_line: Callable[[str], None] | None = None
) -> Answer:
    """Runs `sky`. The answer's `stdout` is the end of its output, without colours or blank lines.

    SkyPilot's server has a session of its own, so what it was asked for may outlive the command.
    """

    def relay(line: str) -> None:
        if on_line and (plain := without_escape_codes(line).rstrip()):
            on_line(plain)

    answer = run_command([find_sky(), *arguments], timeout_seconds, os.environ | _SETTINGS, relay)
    lines = [line.rstrip() for line in without_escape_codes(answer.stdout).split("\n")]
    if answer.code in (TIMED_OUT, -signal.SIGKILL):
        lines.append(f"TimeoutError: `sky` was killed, or took over {timeout_seconds:.0f} s")
    elif answer.code == NOT_FOUND and answer.stderr:
        lines.append(f"`sky` cannot be started: {answer.stderr}")
    return Answer(answer.code, "\n".join(filter(None, lines)), "")


def failure_of(answer: Answer) -> tuple[str, str]:
    """Returns the name of the exception that `sky` ended with ("" if none), and its message."""
    lines = answer.stdout.splitlines()
    for index in reversed(range(len(lines))):
        if match := _EXCEPTION.match(lines[index]):
            return match[1], "\n".join([match[2], *lines[index + 1 :][:_QUOTED_LINES]])
    return "", "\n".join(lines[-_QUOTED_LINES:])
