"""Applies the job's `precision` to Keras."""

import functools
from importlib import import_module
from typing import Any, Callable, List, Sequence

from runner_probe import system, variables
from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.startup import options

_PRECISION = options.get(variables.PRECISION)
_FLOATX = "float64" if _PRECISION == "double" else "float32"
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}
_floatx_setters: List[Callable[[str], None]] = []


def install(keras_2_roots: Sequence[str]) -> None:
    after_import("keras.src.backend.config", _allow_double)
    after_import("keras.src.backend.config", _force_floatx)
    after_import("keras.src.dtype_policies.dtype_policy", _force_policy)
    for root in keras_2_roots:
        after_import(root + ".backend", _force_floatx)
        after_import(root + ".mixed_precision.policy", _force_policy)
        after_import(root + ".mixed_precision.experimental.policy", _force_policy)


@functools.lru_cache(maxsize=None)
def _policy_name() -> str:
    if _PRECISION != "mixed":
        return _FLOATX
    if variables.GPU in options:
        return "mixed_float16"
    # A CPU that emulates 16-bit floats is many times slower, which would flatter the GPU.
    flags = system.field("/proc/cpuinfo", "flags") or system.field("/proc/cpuinfo", "Features")
    if _BFLOAT16_FLAGS & set((flags or "").split()):
        return "mixed_bfloat16"
    faults.note("this CPU has no 16-bit arithmetic, so `precision: mixed` runs in float32")
    return _FLOATX


def _allow_double(config: Any) -> None:
    """Stops Keras 3 from cutting each result down to 32 bits on JAX and torch."""
    if _PRECISION != "double":
        return
    if hasattr(config, "set_x64_mode"):
        config.set_x64_mode("explicit_x64")
    elif config.backend() == "jax":
        import_module("jax").config.update("jax_enable_x64", True)


def _force_floatx(backend: Any) -> None:
    if hasattr(backend, "set_floatx"):
        backend.set_floatx(_FLOATX)
        _floatx_setters.append(backend.set_floatx)


def _force_policy(module: Any) -> None:
    """Sets the dtype policy whenever a layer asks for it, over `clear_session` and the script."""
    getter = "dtype_policy" if hasattr(module, "set_dtype_policy") else "global_policy"
    setters = ("set_dtype_policy", "set_global_policy", "set_policy")
    setter = next((getattr(module, name) for name in setters if hasattr(module, name)), None)
    original = getattr(module, getter, None)
    if original is None or setter is None:
        return

    def apply() -> None:
        for set_floatx in _floatx_setters:
            set_floatx(_FLOATX)
        # Graph mode has no policies: there layers infer their type from floatx.
        if original().name != _policy_name() and "infer" not in original().name:
            setter(_policy_name())

    @functools.wraps(original)
    def forced() -> Any:
        faults.attempt(apply)
        return original()

    setattr(module, getter, forced)
