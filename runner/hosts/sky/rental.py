"""One VM, from its launch to its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from runner.errors import NotReadyError
from runner.hosts.sky.command import failure_of, find_sky, run_sky
from runner.hosts.sky.ending import sure_to_end
from runner.hosts.sky.offers import Offer, OfferReader
from runner.hosts.sky.quotes import Quote
from runner.hosts.sky.task import launch_arguments, new_name
from runner.job.model import Cloud

_LAUNCH_SECONDS = 1800


@dataclass(frozen=True)
class RentedVm:
    name: str
    description: str
    price_per_hour: float
    """Of what was launched, which after a failover may not be what was quoted."""
    deadline: float
    """On time.monotonic(). The VM does not end itself before this."""

    @property
    def ssh_url(self) -> str:
        """`sky` writes an ssh alias for each VM."""
        return f"ssh://{self.name}"


@contextmanager
def rented(quote: Quote, on_line: Callable[[str], None]) -> Iterator[RentedVm]:
    """`on_line` gets SkyPilot's progress. Every way out ends the VM, or raises VmNotEndedError."""
    find_sky()
    name = new_name()
    # The VM's own timer starts later, at some point of the launch that we cannot see.
    deadline = time.monotonic() + quote.cloud.max_hours * 3600
    with sure_to_end(name):
        offer = _launch(name, quote, on_line)
        yield RentedVm(name, offer.description, offer.price_per_hour, deadline)


def _launch(name: str, quote: Quote, on_line: Callable[[str], None]) -> Offer:
    reader = OfferReader()

    def watch(line: str) -> None:
        # The cap picks the types of VM, but failover then tries them in dearer regions too.
        if reader.read(line) and (offer := reader.offer()).price_per_hour > quote.price_per_hour:
            raise NotReadyError(
                f"{quote.description} is not available at ${quote.price_per_hour:.2f} an hour; "
                f"the next offer is {offer.description} at ${offer.price_per_hour:.2f}",
                "Try again later, or name the dearer region: `cloud: {infra: CLOUD/REGION}`.",
            )
        on_line(line)

    with launch_arguments(name, _capped(quote)) as arguments:
        answer = run_sky(arguments, _LAUNCH_SECONDS, watch)
    if not answer.ok:
        _, message = failure_of(answer)
        raise NotReadyError(f"SkyPilot could not start {quote.description}: {message}")
    return reader.offer()


def _capped(quote: Quote) -> Cloud:
    own = quote.cloud.resources.get("max_hourly_cost")
    cap = min(own, quote.most_per_hour) if isinstance(own, int | float) else quote.most_per_hour
    return replace(quote.cloud, resources={**quote.cloud.resources, "max_hourly_cost": cap})
