"""Applies `precision` and `xla` to Keras, in `fit` and in loops that call a model themselves."""

import functools
import sys
import threading
from importlib import import_module
from typing import Any, Callable, Dict, List

from runner_probe import cuda
from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings import KERAS_2
from runner_probe.job.settings.shared import (
    ON_GPU,
    asked,
    edit_arguments,
    leave,
    map_nested,
    usable_precision,
    wants_xla,
)

_POLICIES = {
    "float": "float32",
    "double": "float64",
    "unmixed": "float32",
    "mixed": "mixed_float16" if ON_GPU and asked("autocast") != "bf16" else "mixed_bfloat16",
}
_POLICY_SETTERS = ("set_dtype_policy", "set_global_policy", "set_policy")
_LIBRARIES = ("runner_probe.", *(root + "." for root in KERAS_2))


def apply_xla() -> None:
    def set_jit(arguments: Dict[str, Any]) -> None:
        wanted, tf = wants_xla(), sys.modules.get("tensorflow")
        if "jit_compile" in arguments:
            arguments["jit_compile"] = wanted and not arguments.get("run_eagerly")
        elif tf and not tf.__version__.startswith("1."):
            tf.config.optimizer.set_jit(wanted)
        elif wanted:
            faults.note("`xla` needs TensorFlow 2 or Keras 3, so it was not applied")

    def wrap_compile(module: Any) -> None:
        if hasattr(module, "Model"):
            edit_arguments(module.Model, "compile", set_jit)

    after_import("keras.src.models.model", wrap_compile)
    for root in KERAS_2:
        after_import(root + ".engine.training", wrap_compile)
        after_import(root + ".engine.training_v1", wrap_compile)


def apply_precision() -> None:
    precision = usable_precision()
    if precision is None:
        return
    policy = _Policy(precision)
    if precision == "double":
        after_import("keras.src.backend.config", _allow_double)
    after_import("keras.src.backend.config", policy.force_floatx)
    after_import("keras.src.dtype_policies.dtype_policy", policy.force)
    for root in KERAS_2:
        after_import(root + ".backend", policy.force_floatx)
        after_import(root + ".mixed_precision.policy", policy.force)
        after_import(root + ".mixed_precision.experimental.policy", policy.force)
    if precision in ("double", "mixed"):
        after_import("keras.src.layers.layer", policy.serve_own_loops)
        for root in ("tf_keras.src", "keras.src"):
            after_import(root + ".engine.base_layer", policy.serve_own_loops)
            after_import(root + ".engine.training", policy.serve_own_loops)


def _allow_double(config: Any) -> None:
    """Stops Keras 3 from cutting each result down to 32 bits on JAX and torch."""
    if hasattr(config, "set_x64_mode"):
        config.set_x64_mode("explicit_x64")


class _Calls(threading.local):
    in_layer = False


class _Policy:
    def __init__(self, precision: str) -> None:
        self._name, self._only_unmixes = _POLICIES[precision], precision == "unmixed"
        self._floatx = "float64" if precision == "double" else "float32"
        self._floatx_setters: List[Callable[[str], None]] = []
        self._script_expects_float32 = True
        self._calls = _Calls()

    def force_floatx(self, backend: Any) -> None:
        if hasattr(backend, "set_floatx") and not self._only_unmixes:
            backend.set_floatx(self._floatx)
            self._floatx_setters.append(backend.set_floatx)
            self._watch(backend, "set_floatx")

    def force(self, module: Any) -> None:
        """Sets the policy whenever a layer asks for it, over `clear_session` and the script."""
        getter = "dtype_policy" if hasattr(module, "set_dtype_policy") else "global_policy"
        setter_name = next((name for name in _POLICY_SETTERS if hasattr(module, name)), None)
        original = getattr(module, getter, None)
        if original is None or setter_name is None:
            return
        setter = getattr(module, setter_name)

        def apply() -> None:
            if self._only_unmixes and "mixed" not in original().name:
                return
            for set_floatx in self._floatx_setters:
                set_floatx(self._floatx)
            # Graph mode has no policies: there layers infer their type from floatx.
            if original().name != self._name and "infer" not in original().name:
                setter(self._name)

        @functools.wraps(original)
        def forced() -> Any:
            faults.attempt(apply)
            return original()

        setattr(module, getter, forced)
        self._watch(module, setter_name)

    def _watch(self, module: Any, setter_name: str) -> None:
        """Notes if the script chooses the job's type itself, and so is ready for its results."""
        original = getattr(module, setter_name)

        @functools.wraps(original)
        def setter(*args: Any, **kwargs: Any) -> Any:
            if _called_by_script():
                chosen = [getattr(value, "name", value) for value in (*args, *kwargs.values())]
                self._script_expects_float32 = chosen != [self._name]
            return original(*args, **kwargs)

        setattr(module, setter_name, setter)

    def serve_own_loops(self, module: Any) -> None:
        """Gives float32 results to a script that calls a model itself, as its loss expects them."""
        owner = getattr(module, "Model", None) or getattr(module, "Layer", None)
        if owner is None or "__call__" not in vars(owner) or not _on_tensorflow(owner):
            return
        original, calls = owner.__call__, self._calls

        @functools.wraps(original)
        def call(_layer: Any, *args: Any, **kwargs: Any) -> Any:
            if calls.in_layer:
                return original(_layer, *args, **kwargs)
            own_loop = self._script_expects_float32 and _called_by_script()
            if own_loop and self._name == "mixed_float16":
                faults.attempt(_avoid_float16, _layer)
            calls.in_layer = True
            try:
                outputs = original(_layer, *args, **kwargs)
            finally:
                calls.in_layer = False
            return _to_float32(outputs) if own_loop else outputs

        owner.__call__ = call


def _called_by_script() -> bool:
    """False if the function that asks was called from Keras's own code, or from the probe's."""
    return not sys._getframe(2).f_globals.get("__name__", "").startswith(_LIBRARIES)


def _on_tensorflow(layer_class: Any) -> bool:
    return any(base.__module__.startswith("tensorflow.") for base in layer_class.__mro__)


def _to_float32(outputs: Any) -> Any:
    tf = sys.modules["tensorflow"]
    # The symbolic tensors from which a model is built are of another class, and are left alone.
    return map_nested(
        outputs,
        lambda item: isinstance(item, tf.Tensor) and item.dtype.is_floating,
        lambda tensor: tf.cast(tensor, tf.float32),
    )


def _avoid_float16(model: Any) -> None:
    """Changes the policy under a GradientTape, where float16 would get no loss scaling."""
    if model.dtype_policy.name != "mixed_float16":
        return
    if not import_module("tensorflow.python.eager.record").could_possibly_record():
        return
    driver = cuda.load(only_if_loaded=True)
    # bfloat16 needs no loss scaling. It came with Ampere, as TF32 did.
    policy = "mixed_bfloat16" if driver and driver.has_tf32(0) else "float32"
    leave("autocast", "float16 needs loss scaling, which this loop does not have")
    if policy == "float32":
        faults.note("this GPU has no bfloat16, so `precision: mixed` runs this loop in float32")
    for layer in model._flatten_layers():
        if layer.dtype_policy.name != "mixed_float16":
            continue
        if hasattr(layer, "_set_dtype_policy"):  # Keras 2
            layer._set_dtype_policy(policy)
        else:
            layer.dtype_policy = policy
