"""Launches a VM, keeps a record of it while it may be running, and ends it."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky.command import failure_of, find_sky, launch_arguments, new_vm_name, run_sky
from runner.hosts.sky.quotes import OfferReader, Quote
from runner.job.model import Cloud
from runner.lifetime.ownership import Owner, our_mark, owner_of
from runner.lifetime.signals import uninterrupted
from runner.lifetime.threads import uncancellable
from runner.resources import cache_dir

# A record is an empty file, so it cannot be half written.
_RECORD = re.compile(r"(runner-[0-9a-f]+)\.(.+)")
_RETRY_SECONDS = (1, 3)
# Generous guesses, which only have to end a `sky` that hangs.
_LAUNCH_SECONDS = 1800
_REQUEST_SECONDS = 90
_DOWN_SECONDS = 600


@dataclass(frozen=True)
class RentedVm:
    name: str
    description: str
    price_per_hour: float
    """The price of the VM that was launched. After a failover it may differ from the quote."""
    deadline: float
    """The earliest time, on time.monotonic(), at which the VM ends itself."""

    @property
    def ssh_url(self) -> str:
        return f"ssh://{self.name}"  # `sky` writes an ssh alias for each VM.


@contextmanager
def rented(quote: Quote, on_line: Callable[[str], None]) -> Iterator[RentedVm]:
    """Rents a VM for the context. Leaving it always ends the VM, or raises VmNotEndedError."""
    find_sky()
    name = new_vm_name()
    # The VM's own timer starts later, at some point of the launch that we cannot see.
    deadline = time.monotonic() + quote.cloud.max_hours * 3600
    try:
        # Recorded before the launch, so that `runner clean` finds the VM after a crash.
        _records_folder().mkdir(parents=True, exist_ok=True)
        (_records_folder() / f"{name}.{our_mark()}").touch()
    except OSError as error:
        raise NotReadyError(f"cannot keep a record of the VM, so none is rented: {error}") from None
    try:
        offer = _launch(name, quote, on_line)
        yield RentedVm(name, offer.description, offer.price_per_hour, deadline)
    finally:
        _end(name, our_mark())


def _launch(name: str, quote: Quote, on_line: Callable[[str], None]) -> Quote:
    """Starts the VM, and returns the offer that was taken. It refuses one above the quote."""
    reader = OfferReader(quote.cloud)

    def watch(line: str) -> None:
        # The cap picks the types of VM, but failover then tries them in pricier regions too.
        if reader.read(line) and (offer := reader.offer()).price_per_hour > quote.price_per_hour:
            raise NotReadyError(
                f"{quote.description} is not available at ${quote.price_per_hour:.2f} an hour; "
                f"the next offer is {offer.description} at ${offer.price_per_hour:.2f}",
                "Try again later, or name that offer's region: `cloud: {infra: CLOUD/REGION}`.",
            )
        on_line(line)

    with launch_arguments(name, _with_price_cap(quote)) as arguments:
        answer = run_sky(arguments, _LAUNCH_SECONDS, watch)
    if not answer.ok:
        _, message = failure_of(answer)
        raise NotReadyError(f"SkyPilot could not start {quote.description}: {message}")
    return reader.offer()


def _with_price_cap(quote: Quote) -> Cloud:
    own = quote.cloud.resources.get("max_hourly_cost")
    cap = min(own, quote.max_per_hour) if isinstance(own, int | float) else quote.max_per_hour
    return replace(quote.cloud, resources={**quote.cloud.resources, "max_hourly_cost": cap})


class VmNotEndedError(NotReadyError):
    """A VM may still be billing, so this must reach the user."""


def leftover_vms(owner: Owner = "dead") -> list[str]:
    """Returns the names of this owner's recorded VMs. Some may have ended themselves since."""
    return sorted(name for name, mark in _owner_marks().items() if owner_of(mark) == owner)


def end_vm(name: str) -> None:
    """Ends a VM that a runner recorded, and forgets it."""
    mark = _owner_marks().get(name)
    if mark is None:
        raise UsageError(f"{name} is not a VM that the runner rented")
    _end(name, mark)


def _end(name: str, mark: str) -> None:
    """Ends a VM and deletes its record. Ctrl-C waits, and never hides a VM that is left."""
    problem = None
    try:
        with uninterrupted(), uncancellable():
            for seconds in (0, *_RETRY_SECONDS):
                time.sleep(seconds)
                if (problem := _try_to_end(name)) is None:
                    with suppress(OSError):
                        (_records_folder() / f"{name}.{mark}").unlink()
                    return
    finally:
        if problem is not None:
            raise VmNotEndedError(
                f"the VM {name} could not be ended, and may still be billing: {problem}",
                f"End it with `sky down --yes {name}`, and check your cloud's console.",
            )


def _try_to_end(name: str) -> str | None:
    """Returns None if the VM is gone, and otherwise what went wrong."""
    try:
        cancel_problem = _cancel_launch(name)  # Early in a launch, `down` finds nothing to end.
        down = run_sky(["down", "--yes", name], _DOWN_SECONDS)
    except NotReadyError as error:
        return error.cause
    # `sky down` exits 0 when it fails too, so only its output tells.
    lines = down.stdout.splitlines()
    if down.ok and f"{name}...done" in down.stdout:
        return None
    if down.ok and any(line.startswith("Cluster(s) not found") for line in lines):
        return cancel_problem
    return "\n".join(lines[-5:])


def _cancel_launch(name: str) -> str | None:
    """Cancels a launch that goes on in SkyPilot's server. Returns what went wrong, or None."""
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


def _records_folder() -> Path:
    return cache_dir() / "vms"


def _owner_marks() -> dict[str, str]:
    """Returns the owner's mark of each recorded VM, by the VM's name."""
    matches = (_RECORD.fullmatch(path.name) for path in _records_folder().glob("*"))
    return {match[1]: match[2] for match in matches if match}
