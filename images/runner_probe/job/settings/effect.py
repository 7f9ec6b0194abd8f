"""Reports which value each setting had in a training, and why it was not the asked one."""

from typing import Any, Dict, Optional

from runner_probe.job.frameworks import Framework
from runner_probe.job.settings.shared import Input, asked, reasons

_AUTOCAST = {"mixed_bfloat16": "bf16", "mixed_float16": "fp16"}
_NEED_A_GPU = ("tf32", "cudnn_benchmark", "pin_memory")
_WITHOUT_MEANING = {
    "loader_workers": "the training reads no DataLoader, no PyDataset and no tf.data with a `map`",
    "pin_memory": "the training reads no DataLoader",
    "prefetch": "the training reads no tf.data dataset",
    "steps_per_execution": "only Keras's `fit` has it, from TensorFlow 2.4 on",
    "cudnn_benchmark": "only PyTorch has it",
    "channels_last": "it is only for a PyTorch model with 2-D convolutions",
    "fused_optimizer": "it is only for PyTorch's Adam, AdamW and SGD",
}
"""The reason for each setting that the training does not have at all."""


def describe(
    framework: Framework,
    seen: Dict[str, Any],
    on_gpu: bool,
    own: Dict[str, Any],
    source: Optional[Input],
) -> Dict[str, Any]:
    """Returns `in_effect` and `not_applied` for the `settings` event, given its other fields."""
    values = dict(own, threads=seen["threads"], tf32=seen["tf32"], **(source or Input()).values)
    why = dict(reasons, **(source or Input()).reasons)
    # torch has TF32 in its convolutions by default. That is neither `true` nor an asked `false`.
    if values["tf32"] and asked("tf32") is not False:
        values["tf32"] = framework.multiplies_in_tf32()
    if framework.name == "torch":
        values["cudnn_benchmark"] = bool(framework.module.backends.cudnn.benchmark)
    if seen["framework"] == "jax":
        why["autocast"] = "JAX has no switch for mixed precision"
    elif seen["dtype_policy"]:
        values["autocast"] = _AUTOCAST.get(seen["dtype_policy"], False)
    if not on_gpu:
        values.update((name, False) for name in _NEED_A_GPU if values.get(name))
        why.update((name, "it needs a GPU") for name in _NEED_A_GPU if name in values)
    elif seen["tf32"] is False:
        why["tf32"] = "this GPU has no TF32, or the script turns it off"
    values = {name: value for name, value in values.items() if value is not None}
    # A loop that the script marks itself shows neither its model nor its input.
    if own:
        why.update((name, text) for name, text in _WITHOUT_MEANING.items() if name not in values)
    unmet = {name: text for name, text in why.items() if not _is_met(asked(name), values.get(name))}
    return {"in_effect": values, "not_applied": unmet or None}


def _is_met(wanted: Any, value: Any) -> bool:
    return wanted is None or wanted == value or (wanted is True and bool(value))
