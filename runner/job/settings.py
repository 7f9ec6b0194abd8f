"""The settings that the job key `settings` applies to an unedited script, and their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from runner.job import values
from runner.job.mistakes import quote, suggest
from runner.results.manifest import SettingValue

AUTOCAST_TYPES = ("bf16", "fp16")
_TORCH = ("torch", "lightning", "transformers")
_ALL = (*_TORCH, "keras", "tensorflow", "jax")


@dataclass(frozen=True)
class Setting:
    description: str
    kind: Literal["switch", "autocast", "count"]
    """A switch is true or false. `autocast` is that, or one of `AUTOCAST_TYPES`."""
    frameworks: tuple[str, ...]
    """Where it can have a meaning, in the words of the report's `setup.framework`."""
    needs_gpu: bool = False
    changes_arithmetic: bool = False
    """True if it computes with fewer digits, or with kernels that round differently."""
    minimum: int = 1
    maximum: int = 4096  # As for `cpus`: a larger count can only be a mistake.

    def parse(self, text: str) -> SettingValue:
        """Raises a ValueError that says what to write."""
        if self.kind == "count":
            return values.whole_number(text, self.minimum, self.maximum)
        if self.kind == "switch":
            return values.boolean(text)
        try:
            return values.boolean(text)
        except ValueError:
            return values.choice(text, (*AUTOCAST_TYPES, "true", "false"))


SETTINGS = {
    "tf32": Setting(
        "Multiplies float32 matrices with fewer digits, on Ampere and later GPUs.",
        "switch",
        _ALL,
        needs_gpu=True,
        changes_arithmetic=True,
    ),
    "autocast": Setting(
        "Runs the forward pass in bf16 or fp16. true takes the one that suits the device.",
        "autocast",
        (*_TORCH, "keras", "tensorflow"),
        changes_arithmetic=True,
    ),
    "compile": Setting(
        "Compiles the model, with torch.compile or XLA.",
        "switch",
        (*_TORCH, "keras", "tensorflow"),
        changes_arithmetic=True,
    ),
    "channels_last": Setting(
        "Stores the images and weights of convolutions with their channels last.",
        "switch",
        _TORCH,
        changes_arithmetic=True,
    ),
    "fused_optimizer": Setting(
        "Updates all weights in one kernel.", "switch", _TORCH, changes_arithmetic=True
    ),
    "cudnn_benchmark": Setting(
        "Lets cuDNN time its convolutions, and keep the fastest.",
        "switch",
        (*_TORCH, "keras"),
        needs_gpu=True,
        changes_arithmetic=True,
    ),
    "loader_workers": Setting(
        "How many workers load data beside the training.", "count", _ALL, minimum=0
    ),
    "pin_memory": Setting(
        "Makes a DataLoader put its batches in page-locked memory.",
        "switch",
        (*_TORCH, "keras"),
        needs_gpu=True,
    ),
    "threads": Setting("How many threads share one operation on the CPU.", "count", _ALL),
    "steps_per_execution": Setting("How many steps Keras runs in one call.", "count", ("keras",)),
    "prefetch": Setting("Reads the next batches during a step.", "switch", ("keras",)),
}

_AUTOCAST_WITH_PRECISION: Mapping[str, tuple[SettingValue, ...]] = {
    "float": (False,),
    "double": (False,),
    "mixed": (True, *AUTOCAST_TYPES),
}


def setting_name(text: str) -> str:
    if text in SETTINGS:
        return text
    hint = suggest(text, SETTINGS, f"; there are {', '.join(SETTINGS)}")
    raise ValueError(f"{quote(text)} is not a setting{hint}")


def contradiction(
    settings: Mapping[str, SettingValue], precision: str | None, xla: bool | None
) -> str | None:
    """Says why the settings cannot go with the keys `precision` and `xla`, if they cannot."""
    autocast, compiles = settings.get("autocast"), settings.get("compile")
    if precision and autocast not in (None, *_AUTOCAST_WITH_PRECISION[precision]):
        return f"`{spell({'autocast': autocast})}` cannot go with `precision: {precision}`"
    if xla is not None and compiles not in (None, xla):
        return f"`{spell({'compile': compiles})}` cannot go with `{spell({'xla': xla})}`"
    return None


def spell(settings: Mapping[str, object]) -> str:
    """Writes settings as a job file does, such as `loader_workers: 2, tf32: true`."""
    return ", ".join(f"{name}: {str(value).lower()}" for name, value in settings.items())
