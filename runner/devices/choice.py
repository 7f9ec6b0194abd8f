"""Which card a device option means."""

from collections.abc import Sequence

from runner.devices.inventory import Gpu
from runner.devices.option import DeviceOption
from runner.errors import NotReadyError

# The compute capability at which each generation starts, from Maxwell to Blackwell.
_GENERATIONS = (5.0, 6.0, 7.0, 8.0, 8.9, 10.0)
_GAIN_PER_GENERATION = 1.5
# Loads in one band count as equal, so that a desktop's flicker does not outrank speed.
_BUSY_BAND_PERCENT = 15


def named_gpu(option: DeviceOption, cards: Sequence[Gpu]) -> Gpu:
    if option.kind == "index":
        found = [card for card in cards if str(card.index) == option.text]
    else:
        everything = [gpu for card in cards for gpu in (card, *card.instances)]
        found = [gpu for gpu in everything if gpu.uuid.lower().startswith(option.text.lower())]
    if len(found) != 1:
        fault = "matches several GPUs" if found else "does not exist"
        raise NotReadyError(f"device {option.text} {fault}", describe(cards))
    if found[0].partitioned:
        raise NotReadyError(
            f"{found[0]} is split by MIG, so name one of its instances by UUID", describe(cards)
        )
    if found[0].prohibited:
        raise NotReadyError(
            f"{found[0]} has its compute mode set to Prohibited",
            f"sudo nvidia-smi -i {found[0].index} -c DEFAULT",
        )
    return found[0]


def best_gpu(cards: Sequence[Gpu]) -> Gpu:
    """The least busy, and among those the fastest."""
    usable = [
        gpu
        for card in cards
        if not card.prohibited
        for gpu in (card.instances if card.partitioned else (card,))
    ]
    if not usable:
        raise NotReadyError(
            "no GPU can compute: each is Prohibited, or has MIG on and no instance", describe(cards)
        )
    return min(usable, key=lambda gpu: (busy_band(gpu), -_speed(gpu), -(gpu.memory_bytes or 0)))


def allowed_gpus(cards: Sequence[Gpu], cuda_visible_devices: str | None) -> Sequence[Gpu]:
    """The cards that a scheduler, or the user, has set aside for this shell."""
    if cuda_visible_devices is None:
        return cards
    words = [word.strip() for word in cuda_visible_devices.split(",") if word.strip()]
    named = [
        gpu
        for card in cards
        for gpu in (card, *card.instances)
        for word in words
        if gpu.uuid.startswith(word) or (gpu is card and word == str(card.index))
    ]
    if not named:
        raise NotReadyError(
            f"CUDA_VISIBLE_DEVICES={cuda_visible_devices!r} in your shell hides every GPU",
            f"Unset it, or name a card in `device`. {describe(cards)}",
        )
    return named


def busy_band(gpu: Gpu) -> float:
    """0 is idle. An unknown load ranks after idle and before any known work."""
    loads = [] if gpu.utilisation_percent is None else [gpu.utilisation_percent]
    if gpu.used_memory_bytes is not None and gpu.memory_bytes:
        loads.append(100 * gpu.used_memory_bytes / gpu.memory_bytes)
    return max(loads) // _BUSY_BAND_PERCENT if loads else 0.5


def same_gpu(gpu: Gpu, seen_uuid: str) -> bool:
    """CUDA gives a MIG instance its own UUID or its card's, depending on the driver."""
    return seen_uuid[4:].lower() in {
        uuid[4:].lower() for uuid in (gpu.uuid, gpu.parent_uuid) if uuid
    }


def describe(cards: Sequence[Gpu]) -> str:
    if not cards:
        return "This machine has no NVIDIA card. Use `device: cpu`, or `auto` to fall back to it."
    lines = ["The GPUs are:"]
    for card in cards:
        lines += [f"  {card}", *(f"    {gpu.name} ({gpu.uuid})" for gpu in card.instances)]
    return "\n".join(lines)


def _speed(gpu: Gpu) -> float:
    """A rough rank, since nvidia-smi gives no core count: watts, worth more in each generation."""
    generation = sum((gpu.compute_capability or 0) >= start for start in _GENERATIONS)
    return (gpu.power_limit_watts or 100) * _GAIN_PER_GENERATION**generation
