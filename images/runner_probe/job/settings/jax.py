"""Applies `precision: double` to JAX and Flax.

JAX has no switch for mixed precision and runs nothing without XLA, so those settings are left.
"""

import functools
import inspect
import sys
from typing import Any, Dict

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import edit_arguments, usable_precision

_TYPE_FIELDS = ("param_dtype", "dtype")


def apply_precision() -> None:
    if usable_precision() == "double":
        after_import("jax", lambda jax: jax.config.update("jax_enable_x64", True))
        # Flax makes float32 weights even then, unless each layer is told otherwise.
        after_import("flax.linen.module", _widen_linen)
        after_import("flax.nnx", _widen_nnx)


def _widen_linen(linen: Any) -> None:
    original = linen.Module.__post_init__

    @functools.wraps(original)
    def post_init(layer: Any) -> None:
        faults.attempt(_widen_types, vars(layer))
        original(layer)

    linen.Module.__post_init__ = post_init


def _widen_nnx(nnx: Any) -> None:
    for layer in {value for value in vars(nnx).values() if inspect.isclass(value)}:
        constructor = vars(layer).get("__init__")
        if constructor and "param_dtype" in inspect.signature(constructor).parameters:
            edit_arguments(layer, "__init__", _widen_types)


def _widen_types(fields: Dict[str, Any]) -> None:
    numpy = sys.modules["jax"].numpy
    for name in _TYPE_FIELDS:
        if fields.get(name) is not None and numpy.dtype("float32") == fields[name]:
            fields[name] = numpy.float64
