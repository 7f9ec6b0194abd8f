"""Passes `precision` to Lightning and to Accelerate, on which Transformers' Trainer runs.

Both scale the loss, so they can use float16 on a GPU without bfloat16. For `double` they only turn
their 16-bit arithmetic off. Lightning's `64-true` would break a loss whose target is `y.float()`.
"""

import functools
from types import SimpleNamespace
from typing import Any, Dict

from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import BFLOAT16_CAPABILITY, ON_GPU, asked, edit_arguments

_LIGHTNING_CLASSES = {
    "lightning.pytorch.trainer.trainer": "Trainer",
    "pytorch_lightning.trainer.trainer": "Trainer",
    "lightning.fabric.fabric": "Fabric",
    "lightning_fabric.fabric": "Fabric",
}

state = SimpleNamespace(added_autocast=False)
"""Whether Lightning runs whole steps under an autocast that the script does not expect."""


def apply_precision(torch: Any, name: str) -> None:
    def wrap(class_name: str, edit: Any, module: Any) -> None:
        edit_arguments(
            getattr(module, class_name), "__init__", functools.partial(edit, torch, name)
        )

    for module, class_name in _LIGHTNING_CLASSES.items():
        after_import(module, functools.partial(wrap, class_name, _for_lightning))
    after_import("accelerate.accelerator", functools.partial(wrap, "Accelerator", _for_accelerate))


def _for_lightning(torch: Any, name: str, arguments: Dict[str, Any]) -> None:
    own = str(arguments["precision"])
    plugins = arguments["plugins"]
    plugins = plugins if isinstance(plugins, (list, tuple)) else [plugins]
    # Lightning refuses `precision` beside a plugin for it. A strategy object may hold one.
    plugins = [*plugins, getattr(arguments["strategy"], "_precision_plugin", None)]
    if any(hasattr(plugin, "forward_context") for plugin in plugins):
        return
    if name != "mixed":
        # A script in `64-true` may make float64 tensors of its own.
        if not own.startswith("64"):
            arguments["precision"] = 32
    elif own in ("None", "32", "32-true"):
        # Asking a GPU about itself starts CUDA, which a forked process cannot use again.
        forks = any(word in str(arguments["strategy"]) for word in ("fork", "notebook"))
        bfloat16 = _uses_bfloat16(torch, may_ask_gpu=not forks)
        arguments["precision"] = "bf16" if bfloat16 else 16  # Lightning 1 knows only these names.
        if not state.added_autocast:
            state.added_autocast = True
            _allow_binary_cross_entropy(torch)


def _for_accelerate(torch: Any, name: str, arguments: Dict[str, Any]) -> None:
    if name != "mixed":
        arguments["mixed_precision"] = "no"
    elif arguments["mixed_precision"] in (None, "no"):
        arguments["mixed_precision"] = "bf16" if _uses_bfloat16(torch) else "fp16"


def _uses_bfloat16(torch: Any, may_ask_gpu: bool = True) -> bool:
    if not ON_GPU or asked("autocast") == "fp16":
        return not ON_GPU
    if not may_ask_gpu:
        return bool(asked("autocast") == "bf16")
    return bool(torch.cuda.get_device_properties(0).major >= BFLOAT16_CAPABILITY)


def _allow_binary_cross_entropy(torch: Any) -> None:
    """Computes this loss in float32, since CUDA's autocast raises an error on it."""
    original = torch.nn.functional.binary_cross_entropy

    @functools.wraps(original)
    def binary_cross_entropy(input: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(input.device.type, enabled=False):
            return original(input.float(), target.float(), *args, **kwargs)

    torch.nn.functional.binary_cross_entropy = binary_cross_entropy
