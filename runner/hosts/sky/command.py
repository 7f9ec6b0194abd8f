"""Runs the `sky` command, and builds its arguments for a bare VM that ends itself."""

import math
import os
import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from runner.errors import NotReadyError
from runner.hosts.base import TIMED_OUT, Answer
from runner.hosts.local import run_command
from runner.job.model import Cloud
from runner.text import without_escape_codes

_SKY_VARIABLES = {
    "SKYPILOT_DISABLE_USAGE_COLLECTION": "1",
    # These keep its output in the form that we read, and on time.
    "SKYPILOT_DEBUG": "0",
    "SKYPILOT_MINIMIZE_LOGGING": "1",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",
}
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|Configs)): (.*)")
_QUOTED_LINES = 15
# SkyPilot copies the credentials of every cloud to every VM, unless told not to. An AWS or GCP VM
# ends itself with an identity of its own, and no VM needs a kubeconfig.
_NEVER_COPIED = ("aws", "gcp", "kubernetes", "ssh")
# A VM on one of these ends itself with the user's credentials. Other clouds have no such setting.
_COPIED_IF_IT_MAY_LAUNCH = ("azure", "nebius", "oci", "vast")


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

    answer = run_command(
        [find_sky(), *arguments], timeout_seconds, os.environ | _SKY_VARIABLES, relay
    )
    lines = [line.rstrip() for line in without_escape_codes(answer.stdout).split("\n")]
    if answer.code in (TIMED_OUT, -signal.SIGKILL):
        lines.append(f"TimeoutError: `sky` was killed, or took over {timeout_seconds:.0f} s")
    elif answer.stderr:
        lines.append(f"`sky` cannot be started: {answer.stderr}")
    return Answer(answer.code, "\n".join(filter(None, lines)), "")


def failure_of(answer: Answer) -> tuple[str, str]:
    """Returns the name of the exception that `sky` ended with ("" if none), and its message."""
    lines = answer.stdout.splitlines()
    for index in reversed(range(len(lines))):
        if match := _EXCEPTION.match(lines[index]):
            return match[1], "\n".join([match[2], *lines[index + 1 :][:_QUOTED_LINES]])
    return "", "\n".join(lines[-_QUOTED_LINES:])


def new_vm_name() -> str:
    return f"runner-{secrets.token_hex(5)}"


@contextmanager
def launch_arguments(name: str, cloud: Cloud) -> Iterator[list[str]]:
    """Yields the arguments of `sky launch`. Their task file lasts as long as the context."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="runner-sky-")
        path = Path(folder.name, "task.yaml")
        path.write_text(yaml.safe_dump(_task(cloud), sort_keys=False))
    except OSError as error:
        raise NotReadyError(f"cannot write SkyPilot's task file: {error}") from None
    settings = [f"--config={kind}.remote_identity=NO_UPLOAD" for kind in _clouds_to_withhold(cloud)]
    with folder:
        yield ["launch", "--yes", "--cluster", name, *settings, str(path)]


def _task(cloud: Cloud) -> dict[str, object]:
    # `wait_for: none` makes the idle timer a plain one, which no job or ssh session resets. It is
    # armed only after file mounts and setup, so there are none.
    minutes = math.ceil(cloud.max_hours * 60)
    autostop = {"idle_minutes": minutes, "down": True, "wait_for": "none"}
    return {"resources": {**cloud.resources, "autostop": autostop}}


def _clouds_to_withhold(cloud: Cloud) -> list[str]:
    """Returns the clouds whose credentials must not be copied to the VM."""
    kinds = list(_NEVER_COPIED)
    named = str(cloud.resources.get("infra") or "").strip("/ ").partition("/")[0].strip().lower()
    if named not in ("", "*") and not {"any_of", "ordered"} & set(cloud.resources):
        kinds += [kind for kind in _COPIED_IF_IT_MAY_LAUNCH if kind != named]
    own_choices = _clouds_with_an_identity()
    return [kind for kind in kinds if kind not in own_choices]


def _clouds_with_an_identity() -> set[str]:
    """Returns the clouds for which the user set a `remote_identity`, which we must not override."""
    kinds: set[str] = set()
    for path in (
        os.environ.get("SKYPILOT_GLOBAL_CONFIG", "~/.sky/config.yaml"),
        os.environ.get("SKYPILOT_PROJECT_CONFIG", ".sky.yaml"),
    ):
        # A broken file is for SkyPilot to report.
        with suppress(OSError, ValueError, AttributeError, yaml.YAMLError):
            for kind, settings in yaml.safe_load(Path(path).expanduser().read_bytes()).items():
                if isinstance(settings, dict) and "remote_identity" in settings:
                    kinds.add(kind)
    return kinds
