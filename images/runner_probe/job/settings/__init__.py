"""Applies the job's settings to the frameworks that the script imports.

The hooks observe what a training really used, and the analysis
compares that with what the job asked for. So a setting that cannot be applied is simply left.
"""

from runner_probe import variables

KERAS_2 = (
    *("tf_keras.src", "keras.src", "keras"),
    *("tensorflow.python.keras", "tensorflow_core.python.keras"),
)
"""The packages in which Keras 2 has lived, from the newest to the oldest."""

APPLIERS = (
    (variables.PRECISION, ("keras", "tf_keras", "tensorflow"), "keras.apply_precision"),
    (variables.PRECISION, ("torch",), "torch.apply_precision"),
    (variables.PRECISION, ("jax",), "jax.apply_precision"),
    (variables.XLA, ("keras", "tf_keras", "tensorflow"), "keras.apply_xla"),
    (variables.XLA, ("tensorflow",), "tensorflow.apply_xla"),
)
"""A setting's variable, the packages that take it, and the function that applies it.

The function is imported only if the job has the setting, just before the first of the packages
loads. It gets the variable's value.
"""


class _Forced:
    autocast: "str | None" = None
    """The type of torch's autocast in the forward pass, "" for none, or None if it was left."""


forced = _Forced()
"""What was changed inside a call that a hook sees only from outside, as when it is compiled."""
