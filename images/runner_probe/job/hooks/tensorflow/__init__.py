"""The hook for TensorFlow's own loops: sees GradientTapes, optimizers, `tf.function` and tf.data.

The same wrappers serve eager code, where they report each step, and code that is being traced,
where they note what the graph will do.
"""

import functools
import sys
import threading
from typing import Any, Callable, List, MutableMapping
from weakref import WeakKeyDictionary

from runner_probe.job.faults import attempt
from runner_probe.job.hooks.tensorflow import datasets, graphs
from runner_probe.job.hooks.tensorflow.weights import (
    Weights,
    batches_per_step,
    is_variable,
    plain_variables,
)
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import updates
from runner_probe.job.settings import KERAS_2

_KERAS_3_OPTIMIZERS = {
    "backend.tensorflow.optimizer": "TFOptimizer",
    "optimizers.loss_scale_optimizer": "LossScaleOptimizer",
    "optimizers.multi_optimizer": "MultiOptimizer",
}
_KERAS_2_OPTIMIZERS = {
    "optimizers.optimizer": "Optimizer",
    "optimizers.legacy.optimizer_v2": "OptimizerV2",
    "optimizers.optimizer_v2.optimizer_v2": "OptimizerV2",
    "optimizer_v2.optimizer_v2": "OptimizerV2",
    "mixed_precision.loss_scale_optimizer": "LossScaleOptimizer LossScaleOptimizerV3",
}


class _Thread(threading.local):
    is_applying = False
    """True inside an optimizer, which may call another one."""


_thread = _Thread()
_updaters: MutableMapping[Any, Weights] = WeakKeyDictionary()


def install() -> None:
    after_import("tensorflow", _wrap_tensorflow)
    for module, names in _KERAS_3_OPTIMIZERS.items():
        after_import("keras.src." + module, functools.partial(_wrap_optimizers, names, "apply"))
    for root in KERAS_2:
        for module, names in _KERAS_2_OPTIMIZERS.items():
            wrap = functools.partial(_wrap_optimizers, names, "apply_gradients")
            after_import(f"{root}.{module}", wrap)


def _wrap_tensorflow(tf: Any) -> None:
    if not _is_supported(tf):
        return
    _wrap_tape(tf.GradientTape, tf.executing_eagerly)
    _wrap_optimizers("Optimizer", "apply_gradients", tf.compat.v1.train)
    graphs.install(tf)
    datasets.install(tf)


@functools.lru_cache(maxsize=None)
def _is_supported(tf: Any) -> bool:
    """False for a TensorFlow that lacks what the wrappers use, and for a module of the user's."""
    return [int(part) for part in getattr(tf, "__version__", "0.0").split(".")[:2]] >= [2, 4]


def _wrap_tape(tape: Any, is_eager: Callable[[], bool]) -> None:
    enter, gradient = tape.__enter__, tape.gradient

    @graphs.wraps(enter)
    def watched_enter(self: Any) -> Any:
        if is_eager() and not _is_replica():
            attempt(updates.begin_eager_work)
        return enter(self)

    @graphs.wraps(gradient)
    def watched_gradient(self: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = gradient(self, target, sources, *args, **kwargs)
        attempt(_after_gradient, target, sources, is_eager())
        return gradients

    tape.__enter__, tape.gradient = watched_enter, watched_gradient


def _after_gradient(target: Any, sources: Any, is_eager: bool) -> None:
    while isinstance(sources, (list, tuple, dict)) and sources:
        sources = next(iter(sources.values() if isinstance(sources, dict) else sources))
    if not is_variable(sources):  # It is the slope along an input, as for a gradient penalty.
        return
    if not is_eager:
        graphs.note_gradient(target)
    elif not _is_replica():
        updates.end_eager_work((target,) if getattr(target, "ndim", None) == 0 else ())


def _is_replica() -> bool:
    """True in the threads that a MirroredStrategy starts anew for each step."""
    return type(threading.current_thread()).__name__ == "_MirroredReplicaThread"


def _wrap_optimizers(names: str, method: str, module: Any) -> None:
    for name in names.split():
        owner = getattr(module, name, None)
        # Keras 3 has modules of the same names as Keras 2, and its `apply_gradients` calls `apply`.
        is_other_keras = method != "apply" and hasattr(owner, "apply")
        if hasattr(owner, method) and not is_other_keras:
            setattr(
                owner, method, _as_update(getattr(owner, method), takes_pairs=method != "apply")
            )


def _as_update(apply: Callable[..., Any], takes_pairs: bool) -> Callable[..., Any]:
    @graphs.wraps(apply)
    def watched_apply(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _thread.is_applying or not _is_supported(sys.modules.get("tensorflow")):
            return apply(self, *args, **kwargs)
        if takes_pairs and args and hasattr(args[0], "__next__"):  # A `zip` can be read only once.
            args = (list(args[0]), *args[1:])
        elif hasattr(kwargs.get("grads_and_vars"), "__next__"):
            kwargs["grads_and_vars"] = list(kwargs["grads_and_vars"])
        _thread.is_applying = True
        try:
            result = apply(self, *args, **kwargs)
        finally:
            _thread.is_applying = False
        attempt(_after_update, self, takes_pairs, args, kwargs)
        return result

    return watched_apply


def _after_update(optimizer: Any, takes_pairs: bool, args: Any, kwargs: Any) -> None:
    is_eager = sys.modules["tensorflow"].executing_eagerly()
    if is_eager and _is_replica():
        _give_up_on_replicas()
        return
    updater = _updaters.get(optimizer) if is_eager else None
    if updater is None:
        variables = _variables(optimizer, takes_pairs, args, kwargs)
        if not variables:
            return
        if not is_eager:
            graphs.note_update(optimizer, variables)
            return
        updater = _updaters[optimizer] = Weights(variables)
        updater.accumulate([batches_per_step(optimizer)])
        scale = getattr(optimizer, "loss_scale_factor", None)
        updater.has_scaled_loss = hasattr(optimizer, "inner_optimizer") or bool(scale)
    updates.end_eager_update(updater)


@functools.lru_cache(maxsize=None)
def _give_up_on_replicas() -> None:
    updates.give_up("its strategy runs the steps in threads, outside any `tf.function`")


def _variables(optimizer: Any, takes_pairs: bool, args: Any, kwargs: Any) -> List[Any]:
    if takes_pairs:
        return plain_variables(v for _, v in (args[0] if args else kwargs["grads_and_vars"]))
    given = args[1] if len(args) > 1 else kwargs.get("trainable_variables")
    return plain_variables(optimizer._trainable_variables if given is None else given)
