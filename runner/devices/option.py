"""The `device` option, which works as CNTK's deviceId does."""

import re
from dataclasses import dataclass
from typing import Literal

_INDEX = re.compile(r"/?(?:(?:device:)?(?:cuda|gpu):?)?([0-9]{1,4})")
_UUID = re.compile(r"(gpu|mig)-([0-9a-f]{8}[0-9a-f-]*)")


@dataclass(frozen=True)
class DeviceOption:
    """A parsed `device` value. The kind `any-gpu` is `auto` without the fallback to the CPU."""

    kind: Literal["cpu", "auto", "any-gpu", "index", "uuid"]
    text: str  # the canonical spelling: `cpu`, `auto`, `gpu`, `1` or `GPU-...`

    @property
    def target_name(self) -> str:
        """The name of the target that `--device` makes from this option."""
        if self.kind == "index":
            return f"gpu{self.text}"
        if self.kind == "uuid":
            return self.text[:12].lower()
        return "cpu" if self.kind == "cpu" else "gpu"


CPU = DeviceOption("cpu", "cpu")
AUTO = DeviceOption("auto", "auto")


def parse_device(text: str) -> DeviceOption:
    """Parses a `device` value. Raises a ValueError that lists the accepted forms."""
    word = text.strip().lower()
    if word in ("cpu", "-1", "cpu:0", "/cpu:0"):
        return CPU
    if word == "auto":
        return AUTO
    if word in ("gpu", "cuda"):
        return DeviceOption("any-gpu", "gpu")
    if match := _INDEX.fullmatch(word):
        return DeviceOption("index", str(int(match[1])))
    if match := _UUID.fullmatch(word):
        return DeviceOption("uuid", f"{match[1].upper()}-{match[2]}")
    raise ValueError(
        f"{text!r} is not a device: use cpu (or -1), auto, gpu, "
        "or a GPU's index or UUID as `nvidia-smi -L` lists it"
    )
