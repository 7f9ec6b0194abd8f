"""Applies the job's settings to the frameworks that the script imports.

The hooks observe what a training really used, and the analysis compares that with what the job
asked for. So a setting that cannot be applied is left, with a reason.
"""

from runner_probe import variables

KERAS_2 = (
    *("tf_keras.src", "keras.src", "keras"),
    *("tensorflow.python.keras", "tensorflow_core.python.keras"),
)
"""The packages in which Keras 2 has lived, from the newest to the oldest."""

_KERAS = ("keras", "tf_keras", "tensorflow")
_TORCH_FLAGS = ("tf32", "cudnn_benchmark")


def _settings(*names: str) -> "list[str]":
    return [variables.SETTING + name for name in names]


_PRECISION = [variables.PRECISION, *_settings("autocast")]
_XLA = [variables.XLA, *_settings("compile")]

APPLIERS = (
    # This is first, so that the autocast of the next is outside the compiled call.
    (_settings("compile", "channels_last"), ("torch",), "torch_models.apply"),
    (_PRECISION, _KERAS, "keras.apply_precision"),
    (_PRECISION, ("torch",), "torch.apply_precision"),
    (_PRECISION, ("jax",), "jax.apply_precision"),
    (_settings("fused_optimizer"), ("torch",), "torch_optimizers.apply"),
    (_XLA, _KERAS, "keras.apply_xla"),
    (_XLA, ("tensorflow",), "tensorflow.apply_xla"),
    (_settings("loader_workers", "pin_memory"), ("torch",), "loaders.apply"),
    (_settings("loader_workers", "prefetch"), ("tensorflow",), "tf_data.apply"),
    (_settings("loader_workers", "steps_per_execution", *_TORCH_FLAGS), _KERAS, "keras_fit.apply"),
    (_settings("threads", *_TORCH_FLAGS), ("torch", "tensorflow", "jax"), "switches.apply"),
)
"""The variables of some settings, the packages that take them, and the function that applies them.

The function is imported only if the job has one of the settings, just before the first of the
packages loads.
"""


class _Forced:
    autocast: "str | None" = None
    """The type of torch's autocast in the forward pass, "" for none, or None if it was left."""
    stopped_compiling = False
    """True if torch's compiler failed on a model, which has run without it since."""


forced = _Forced()
"""What was changed inside a call that a hook sees only from outside, as when it is compiled."""
