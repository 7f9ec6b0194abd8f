"""Parses nvidia-smi's output into a machine's GPUs."""

import csv
import re
from dataclasses import dataclass, replace

FIELDS = (
    "index",
    "uuid",
    "name",
    "driver_version",
    "compute_cap",
    "memory.total",
    "memory.used",
    "utilization.gpu",
    "power.limit",
    "mig.mode.current",
    "compute_mode",
)
_MIB = 2**20


@dataclass(frozen=True)
class Gpu:
    """A GPU, or a MIG instance of one. What nvidia-smi does not know is None."""

    index: int
    uuid: str
    name: str | None = None
    driver_version: str | None = None
    compute_capability: float | None = None
    memory_bytes: int | None = None
    used_memory_bytes: int | None = None
    utilisation_percent: float | None = None
    power_limit_watts: float | None = None
    prohibited: bool = False
    partitioned: bool = False  # True if MIG is on, so that only `instances` can compute.
    instances: tuple["Gpu", ...] = ()
    parent_uuid: str | None = None

    def __str__(self) -> str:
        return f"GPU {self.index}: {self.name or 'unknown model'} ({self.uuid})"


def parse_gpus(query: str, listing: str = "") -> tuple[Gpu, ...]:
    """Parses the output of `nvidia-smi --query-gpu=... --format=csv` and, for MIG, of `-L`."""
    rows = list(csv.reader(query.splitlines(), skipinitialspace=True))
    header = next((row for row in rows if "uuid" in row), [])
    names = [name.split(" [")[0] for name in header]
    # Skip the line of prose that nvidia-smi adds for a GPU that has fallen off the bus.
    records = [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]
    gpus = [_parse_gpu(record) for record in records if record.get("index", "").isdecimal()]
    return tuple(
        replace(gpu, instances=_mig_instances(gpu, listing))
        for gpu in gpus
        if gpu.uuid.startswith("GPU-")
    )


def rejected_field(output: str) -> str | None:
    """Returns the field that made a query fail because this driver lacks it, or None."""
    match = re.search(r'Field "([^"]+)" is not a valid field', output)
    return match[1] if match else None


def _parse_gpu(record: dict[str, str]) -> Gpu:
    def text(field: str) -> str | None:
        value = record.get(field, "").strip()
        return None if value in ("", "N/A") or value.startswith("[") else value

    def number(field: str) -> float | None:
        match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(?: ?(?:MiB|W|%))?", text(field) or "")
        return float(match[1]) if match else None

    def size(field: str) -> int | None:
        mebibytes = number(field)
        return None if mebibytes is None else int(mebibytes * _MIB)

    return Gpu(
        index=int(record["index"]),
        uuid=record["uuid"],
        name=text("name"),
        driver_version=text("driver_version") or text("kmd_version"),
        compute_capability=number("compute_cap"),
        memory_bytes=size("memory.total"),
        used_memory_bytes=size("memory.used"),
        utilisation_percent=number("utilization.gpu"),
        power_limit_watts=number("power.limit"),
        prohibited=text("compute_mode") == "Prohibited",
        partitioned=text("mig.mode.current") == "Enabled",
    )


def _mig_instances(gpu: Gpu, listing: str) -> tuple[Gpu, ...]:
    block = re.search(rf"^GPU {gpu.index}:.*\n((?:[ \t]+MIG .*\n?)*)", listing, re.MULTILINE)
    pattern = r"MIG (\S*?([0-9]+)gb\S*)\s+Device\s+[0-9]+: \(UUID: (MIG-[^)]+)\)"
    return tuple(
        replace(
            gpu,
            uuid=uuid,
            name=f"{gpu.name or 'GPU'} MIG {profile}",
            memory_bytes=int(gigabytes) * 1024 * _MIB,
            used_memory_bytes=None,
            utilisation_percent=None,
            partitioned=False,
            parent_uuid=gpu.uuid,
        )
        for profile, gigabytes, uuid in re.findall(pattern, block[1] if block else "")
    )
