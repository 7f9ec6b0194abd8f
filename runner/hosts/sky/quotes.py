"""Asks SkyPilot what it would rent, and for how much."""

from dataclasses import dataclass

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky.command import failure_of, run_sky
from runner.hosts.sky.offers import OfferReader
from runner.hosts.sky.task import launch_arguments, new_name
from runner.job.model import Cloud

_DRY_RUN_SECONDS = 600
_BAD_REQUEST = ("InvalidSkyPilotConfigError", "ValueError")


@dataclass(frozen=True)
class Quote:
    cloud: Cloud
    description: str
    price_per_hour: float
    """In US dollars, rounded to a cent by SkyPilot."""

    @property
    def most_per_hour(self) -> float:
        """The highest price that rounds to `price_per_hour`."""
        return round(self.price_per_hour + 0.005, 6)


def quote(cloud: Cloud) -> Quote:
    """Rents nothing."""
    reader = OfferReader()
    with launch_arguments(new_name(), cloud) as arguments:
        answer = run_sky([*arguments, "--dryrun"], _DRY_RUN_SECONDS)
    if not answer.ok:
        exception, words = failure_of(answer)
        if exception in _BAD_REQUEST:
            raise UsageError(f"SkyPilot refuses `cloud`: {words}")
        raise NotReadyError(f"SkyPilot has no VM to offer: {words}")
    for line in answer.stdout.splitlines():
        reader.read(line)
    offer = reader.offer()
    return Quote(cloud, offer.description, offer.price_per_hour)
