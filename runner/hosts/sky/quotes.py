"""Asks SkyPilot what it would rent, and reads the price from the table that it prints."""

import re
from dataclasses import dataclass

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky.command import failure_of, launch_arguments, new_vm_name, run_sky
from runner.job.model import Cloud

_DRY_RUN_SECONDS = 600  # A generous guess, which only has to end a `sky` that hangs.
_BAD_REQUEST = ("InvalidSkyPilotConfigError", "ValueError")
_CHOSEN = "\N{HEAVY CHECK MARK}"
_PRICE_COLUMN = "COST ($)"
# These clouds hand out containers, or the user's own machines.
_WITHOUT_DOCKER = ("kubernetes", "runpod", "slurm", "ssh", "vast")
# SkyPilot's names of the GPUs that come with an Arm CPU.
_WITH_ARM = re.compile(r"(?i)\b(GH200|GB200|GB300|T4g):")


@dataclass(frozen=True)
class Quote:
    cloud: Cloud
    description: str
    price_per_hour: float
    """In US dollars, rounded to a cent by SkyPilot."""

    @property
    def has_gpu_on_arm(self) -> bool:
        return bool(_WITH_ARM.search(self.description))

    @property
    def max_per_hour(self) -> float:
        """The highest price that rounds to `price_per_hour`."""
        return round(self.price_per_hour + 0.005, 6)

    @property
    def gpus(self) -> float:
        """The number of GPUs, which SkyPilot writes as in `T4:4`. A part of one is a fraction."""
        match = re.search(r":([0-9]+(?:\.[0-9]+)?)$", self.description)
        return float(match[1]) if match else 0


def quote(cloud: Cloud) -> Quote:
    """Returns the offer that SkyPilot would choose, from a dry run that rents nothing."""
    with launch_arguments(new_vm_name(), cloud) as arguments:
        answer = run_sky([*arguments, "--dryrun"], _DRY_RUN_SECONDS)
    if not answer.ok:
        exception, message = failure_of(answer)
        if exception in _BAD_REQUEST:
            raise UsageError(f"SkyPilot refuses `cloud`: {message}")
        raise NotReadyError(f"SkyPilot has no VM to offer: {message}")
    reader = OfferReader(cloud)
    for line in answer.stdout.splitlines():
        reader.read(line)
    return reader.offer()


class OfferReader:
    """Reads the table that `sky launch` prints each time that it chooses where to try."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._columns: list[str] = []
        self._chosen: dict[str, str] = {}

    def read(self, line: str) -> bool:
        """Takes the next line of output. Returns True if it is a newly chosen offer."""
        cells = re.split(r"\s{2,}", line.strip())
        if _PRICE_COLUMN in cells:
            self._columns, self._chosen = cells, {}
        elif self._columns and cells[-1] == _CHOSEN:
            if len(cells) == len(self._columns):
                self._chosen = dict(zip(self._columns, cells, strict=True))
            return True
        return False

    def offer(self) -> Quote:
        """Returns the latest choice. Raises NotReadyError if it has no price or no Docker."""
        price = self._chosen.get(_PRICE_COLUMN, "")
        place = re.sub("[()]", "", self._chosen.get("INFRA", ""))
        if place.lower().partition(" ")[0] in _WITHOUT_DOCKER:
            raise NotReadyError(
                f"SkyPilot chose {place}, which gives no VM with a Docker engine",
                "Name another cloud, as in `cloud: {infra: aws}`.",
            )
        if not re.fullmatch(r"[0-9]+\.[0-9]+", price) or not float(price):
            raise NotReadyError(
                "SkyPilot gave no price that the runner can read, so the cost has no bound",
                "The runner reads the output of SkyPilot 0.14. "
                "A VM that you start yourself can be used with `host: ssh://NAME`.",
            )
        parts = (place, self._chosen.get("INSTANCE", "-"), self._chosen.get("GPUS", "-"))
        return Quote(self._cloud, " ".join(part for part in parts if part != "-"), float(price))
