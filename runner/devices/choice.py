"""The `device` option, which works as CNTK's deviceId does, and the GPUs that it chooses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runner.devices.inventory import Gpu
from runner.errors import NotReadyError

_INDEX = re.compile(r"/?(?:(?:device:)?(?:cuda|gpu):?)?([0-9]{1,4})")
_UUID = re.compile(r"(gpu|mig)-([0-9a-f]{8}[0-9a-f-]*)")
_COUNT = re.compile(r"([1-9][0-9]{0,3}) ?gpus?")
# The compute capability at which each generation starts, from Maxwell to Blackwell.
_GENERATIONS = (5.0, 6.0, 7.0, 8.0, 8.9, 10.0)
_GAIN_PER_GENERATION = 1.5  # A guess at speed per watt. It ranks GPUs, and enters no result.
# A judgement: loads in one band count as equal, so that a desktop's load does not outrank speed.
_BUSY_BAND_PERCENT = 15


@dataclass(frozen=True)
class DeviceOption:
    """A parsed `device` value. The kind `any-gpu` is `auto` without the fallback to the CPU."""

    kind: Literal["cpu", "auto", "any-gpu", "index", "uuid", "list", "all", "count"]
    text: str  # the canonical spelling: `cpu`, `auto`, `gpu`, `1`, `GPU-...`, `0,1`, `all`, `2gpus`
    parts: tuple["DeviceOption", ...] = ()
    """The GPUs of a list. For a count, the GPUs to choose from, or none to choose from all."""
    count: int | None = 1
    """The number of GPUs. None if it depends on the machine."""

    @property
    def target_name(self) -> str:
        """The name of the target that `--device` makes from this option."""
        if self.kind == "index":
            return f"gpu{self.text}"
        if self.kind == "uuid":
            return self.text[:12].lower()
        if self.kind == "list":
            return "+".join(part.target_name for part in self.parts)
        if self.kind in ("all", "count"):
            return "all-gpus" if self.kind == "all" else self.text
        return "cpu" if self.kind == "cpu" else "gpu"


CPU = DeviceOption("cpu", "cpu", count=0)
AUTO = DeviceOption("auto", "auto", count=None)


def parse_device(text: str) -> DeviceOption:
    """Parses a `device` value. Raises a ValueError that lists the accepted forms."""
    word = text.strip().lower()
    if word in ("cpu", "-1", "cpu:0", "/cpu:0"):
        return CPU
    if word == "auto":
        return AUTO
    if word in ("gpu", "cuda"):
        return DeviceOption("any-gpu", "gpu")
    if word == "all":
        return DeviceOption("all", "all", count=None)
    if match := _COUNT.fullmatch(word):
        return counted(int(match[1]), AUTO)
    if "," in word:
        return parse_device_list(text.strip(" []").split(","))
    if match := _INDEX.fullmatch(word):
        return DeviceOption("index", str(int(match[1])))
    if match := _UUID.fullmatch(word):
        return DeviceOption("uuid", f"{match[1].upper()}-{match[2]}")
    raise ValueError(
        f"{text!r} is not a device: use cpu (or -1), auto, gpu, "
        "or a GPU's index or UUID as `nvidia-smi -L` lists it; for several, 0,1 or 2gpus or all"
    )


def parse_device_list(words: Sequence[str]) -> DeviceOption:
    """Parses a list of GPUs. A list of one is that GPU."""
    parts = tuple(map(parse_device, words))
    if not parts or any(part.kind not in ("index", "uuid") for part in parts):
        raise ValueError(
            "a list names the GPUs of one target by index or UUID, such as [0, 1]; "
            "to compare devices, give each its own target"
        )
    if twice := [part for part in parts if parts.count(part) > 1]:
        raise ValueError(f"GPU {twice[0].text} is listed twice")
    if len(parts) == 1:
        return parts[0]
    return DeviceOption("list", ",".join(part.text for part in parts), parts, len(parts))


def counted(count: int, among: DeviceOption) -> DeviceOption:
    """Returns the option for the `count` least busy GPUs, of those that `among` names if any."""
    text = f"{count}gpu" if count == 1 else f"{count}gpus"
    parts = (among,) if among.kind in ("index", "uuid") else among.parts
    if parts and len(parts) < count:
        raise ValueError(f"it asks for {count} GPUs, and `device` names only {len(parts)}")
    if len(parts) == count:
        return among
    return DeviceOption("count", f"{text} of {among.text}" if parts else text, parts, count)


def named_gpu(option: DeviceOption, gpus: Sequence[Gpu]) -> Gpu:
    if option.kind == "index":
        found = [gpu for gpu in gpus if str(gpu.index) == option.text]
    else:
        everything = [gpu for parent in gpus for gpu in (parent, *parent.instances)]
        found = [gpu for gpu in everything if gpu.uuid.lower().startswith(option.text.lower())]
    if len(found) != 1:
        fault = "matches several GPUs" if found else "does not exist"
        raise NotReadyError(f"device {option.text} {fault}", describe_gpus(gpus))
    if found[0].partitioned:
        raise NotReadyError(
            f"{found[0]} is split by MIG, so name one of its instances by UUID", describe_gpus(gpus)
        )
    if found[0].prohibited:
        raise NotReadyError(
            f"{found[0]} has its compute mode set to Prohibited",
            f"sudo nvidia-smi -i {found[0].index} -c DEFAULT",
        )
    return found[0]


def best_gpu(gpus: Sequence[Gpu]) -> Gpu:
    """Returns the fastest of the least busy GPUs."""
    allowed = [gpu for gpu in gpus if not gpu.prohibited]
    usable = [part for gpu in allowed for part in (gpu.instances if gpu.partitioned else [gpu])]
    if not usable:
        raise NotReadyError(
            "no GPU can compute: each is Prohibited, or has MIG on and no instance",
            describe_gpus(gpus),
        )
    return min(usable, key=_rank)


def named_gpus(parts: Sequence[DeviceOption], gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Returns the GPUs of a list in its order, which is the order in which the job sees them."""
    found = tuple(named_gpu(part, gpus) for part in parts)
    for gpu in found:
        if found.count(gpu) > 1:
            raise NotReadyError(f"`device` names {gpu} twice", describe_gpus(gpus))
        if gpu.parent_uuid and len(found) > 1:
            raise NotReadyError(
                f"{gpu} is a MIG instance, which cannot share a training with other GPUs",
                "Name whole cards, or this instance alone.",
            )
    return found


def best_gpus(gpus: Sequence[Gpu], count: int | None) -> tuple[Gpu, ...]:
    """Returns the `count` least busy GPUs, or for None all whole ones, in the order of their index.

    Among equally busy GPUs it prefers those of one model, since all wait for the slowest.
    """
    whole = [gpu for gpu in gpus if not (gpu.prohibited or gpu.partitioned or gpu.parent_uuid)]
    if count == 1 or (count is None and not whole):
        return (best_gpu(gpus),)
    if count and len(whole) < count:
        raise NotReadyError(
            f"{count} GPUs are asked for, and {len(whole)} can be used", describe_gpus(gpus)
        )
    ranked = sorted(whole, key=_rank)
    size = count or len(ranked)
    choices = [[gpu for gpu in ranked if gpu.name == first.name][:size] for first in ranked]
    best = min(
        (choice for choice in (*choices, ranked[:size]) if len(choice) == size),
        key=lambda choice: sorted(map(busy_band, choice), reverse=True),
    )
    return tuple(sorted(best, key=lambda gpu: gpu.index))


def _rank(gpu: Gpu) -> tuple[float, float, int]:
    return busy_band(gpu), -_speed(gpu), -(gpu.memory_bytes or 0)


def allowed_gpus(gpus: Sequence[Gpu], cuda_visible_devices: str | None) -> Sequence[Gpu]:
    """Returns the GPUs that a scheduler, or the user, has reserved for this shell."""
    if cuda_visible_devices is None:
        return gpus
    words = [word.strip() for word in cuda_visible_devices.split(",") if word.strip()]
    named = [
        gpu
        for parent in gpus
        for gpu in (parent, *parent.instances)
        for word in words
        if gpu.uuid.startswith(word) or (gpu is parent and word == str(gpu.index))
    ]
    if not named:
        raise NotReadyError(
            f"CUDA_VISIBLE_DEVICES={cuda_visible_devices!r} in your shell hides every GPU",
            f"Unset it, or name a card in `device`. {describe_gpus(gpus)}",
        )
    return named


def busy_band(gpu: Gpu) -> float:
    """Ranks the GPU's load: 0 if idle, 1 or more if busy, and 0.5 if the load is unknown."""
    loads = [] if gpu.utilisation_percent is None else [gpu.utilisation_percent]
    if gpu.used_memory_bytes is not None and gpu.memory_bytes:
        loads.append(100 * gpu.used_memory_bytes / gpu.memory_bytes)
    return max(loads) // _BUSY_BAND_PERCENT if loads else 0.5


def same_gpu(gpu: Gpu, seen_uuid: str) -> bool:
    """True if CUDA's UUID names this GPU. Some drivers give a MIG instance its parent's UUID."""
    return seen_uuid[4:].lower() in {
        uuid[4:].lower() for uuid in (gpu.uuid, gpu.parent_uuid) if uuid
    }


def describe_gpus(gpus: Sequence[Gpu]) -> str:
    if not gpus:
        return "This machine has no NVIDIA card. Use `device: cpu`, or `auto` to fall back to it."
    lines = ["The GPUs are:"]
    for gpu in gpus:
        lines += [f"  {gpu}", *(f"    {mig.name} ({mig.uuid})" for mig in gpu.instances)]
    return "\n".join(lines)


def _speed(gpu: Gpu) -> float:
    """Estimates speed from power limit and generation, since nvidia-smi gives no core count."""
    generation = sum((gpu.compute_capability or 0) >= start for start in _GENERATIONS)
    return (gpu.power_limit_watts or 100) * _GAIN_PER_GENERATION**generation
