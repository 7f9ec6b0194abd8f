"""Keeps a record of each VM that may be running, and ends it."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky.command import failure_of, run_sky
from runner.lifetime.ownership import Owner, our_mark, owner_of
from runner.lifetime.signals import uninterrupted
from runner.lifetime.threads import uncancellable
from runner.resources import cache_dir

# A record is an empty file, so it cannot be half written.
_RECORD = re.compile(r"(runner-[0-9a-f]+)\.(.+)")
_RETRY_SECONDS = (1, 3)
_REQUEST_SECONDS = 90
_DOWN_SECONDS = 600


class VmNotEndedError(NotReadyError):
    """A VM may still be billing, so this must reach the user."""


@contextmanager
def sure_to_end(name: str) -> Iterator[None]:
    """Records the VM before it is launched, so that `runner clean` finds it after a crash."""
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        (_folder() / f"{name}.{our_mark()}").touch()
    except OSError as error:
        raise NotReadyError(f"cannot keep a record of the VM, so none is rented: {error}") from None
    try:
        yield
    finally:
        _end(name, our_mark())


def leftover_vms(owner: Owner = "dead") -> list[str]:
    """Those whose runner died. Some may have ended themselves since."""
    return sorted(name for name, mark in _marks().items() if owner_of(mark) == owner)


def end_vm(name: str) -> None:
    """Ends a VM that a runner recorded, and forgets it."""
    mark = _marks().get(name)
    if mark is None:
        raise UsageError(f"{name} is not a VM that the runner rented")
    _end(name, mark)


def _end(name: str, mark: str) -> None:
    """Ctrl-C waits until this is done, and never hides a VM that is left."""
    problem = None
    try:
        with uninterrupted(), uncancellable():
            for seconds in (0, *_RETRY_SECONDS):
                time.sleep(seconds)
                if (problem := _try_to_end(name)) is None:
                    with suppress(OSError):
                        (_folder() / f"{name}.{mark}").unlink()
                    return
    finally:
        if problem is not None:
            raise VmNotEndedError(
                f"the VM {name} could not be ended, and may still be billing: {problem}",
                f"End it with `sky down --yes {name}`, and check your cloud's console.",
            )


def _try_to_end(name: str) -> str | None:
    """What went wrong, if anything did."""
    try:
        cancel_problem = _cancel_launch(name)
        down = run_sky(["down", "--yes", name], _DOWN_SECONDS)
    except NotReadyError as error:
        return error.cause
    # `sky down` exits 0 when it fails too, so only its words tell.
    lines = down.stdout.splitlines()
    if down.ok and f"{name}...done" in down.stdout:
        return None
    if down.ok and any(line.startswith("Cluster(s) not found") for line in lines):
        return cancel_problem
    return "\n".join(lines[-5:])


def _cancel_launch(name: str) -> str | None:
    """A launch goes on in SkyPilot's server, and early on `sky down` finds nothing to end."""
    status = ["api", "status", "--cluster", name, "--verbose", "--output", "json"]
    listed = run_sky(status, _REQUEST_SECONDS)
    lines = listed.stdout.splitlines()
    start = next((i for i, line in enumerate(lines) if line in ("[", "[]")), 0)
    try:
        requests, _ = json.JSONDecoder().raw_decode("\n".join(lines[start:]))
        # An old server ignores --cluster, and lists the user's other work too.
        launches = [
            request["request_id"]
            for request in requests
            if (request["name"], request["cluster_name"]) == ("sky.launch", name)
        ]
    except (ValueError, KeyError, TypeError):
        return f"cannot tell whether its launch goes on: {failure_of(listed)[1]}"
    if launches and not (cancel := run_sky(["api", "cancel", *launches], _REQUEST_SECONDS)).ok:
        return f"its launch cannot be cancelled: {failure_of(cancel)[1]}"
    return None


def _folder() -> Path:
    return cache_dir() / "vms"


def _marks() -> dict[str, str]:
    """The owner's mark, by the VM's name."""
    matches = (_RECORD.fullmatch(path.name) for path in _folder().glob("*"))
    return {match[1]: match[2] for match in matches if match}
