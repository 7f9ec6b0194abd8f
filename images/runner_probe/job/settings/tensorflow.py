"""Applies `xla` to the script's own `tf.function`s. Keras's are set through `compile`."""

import functools
from typing import Any, Callable

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import leave, wants_xla

_LIBRARIES = ("tensorflow", "keras", "tf_keras")


def apply_xla() -> None:
    after_import("tensorflow", lambda tf: _wrap_calls(tf, wants_xla()))


def _wrap_calls(tf: Any, wanted: bool) -> None:
    from tensorflow.python.eager.def_function import Function  # type: ignore[import-untyped]

    original = Function.__call__

    @functools.wraps(original)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if "_runner_probe_xla" not in vars(self):
            self._runner_probe_xla = wanted
            if faults.attempt(_differs, self, wanted):
                if not wanted:
                    self._jit_compile = None
                elif tf.executing_eagerly():  # Otherwise its caller decides.
                    return _try_compiled(self, lambda: original(self, *args, **kwargs))
        return original(self, *args, **kwargs)

    Function.__call__ = call


def _differs(function: Any, wanted: bool) -> bool:
    """True for a function of the script's that is not yet traced, and is not set as wanted."""
    module = getattr(function.python_function, "__module__", None) or ""
    # `jit_compile` came in TensorFlow 2.5.
    if module.partition(".")[0] in _LIBRARIES or not hasattr(function, "_jit_compile"):
        return False
    return bool(function._jit_compile) != wanted and not function.experimental_get_tracing_count()


def _try_compiled(function: Any, first_call: Callable[[], Any]) -> Any:
    """Makes the first call with XLA. If XLA cannot compile it, nothing has run, so it goes back."""
    untraced = function._clone(function.python_function)
    function._jit_compile = True
    try:
        return first_call()
    except Exception as error:
        if "XLA" not in str(error):
            raise
    faults.note(f"XLA cannot compile {function.__name__}, so `xla` was not applied to it")
    leave("compile", f"XLA cannot compile `{function.__name__}`")
    vars(function).update(vars(untraced))
    return first_call()
