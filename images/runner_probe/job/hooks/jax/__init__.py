"""The hook for JAX: sees compiled functions, and gradients and Optax's updates outside of them.

Flax and Equinox compile through `jax.jit`, so their steps are seen here too.
"""

import functools
import os
import re
import sys
from typing import Any, Callable, Dict, Optional, Tuple

from runner_probe.job.faults import attempt
from runner_probe.job.hooks.jax import compiled
from runner_probe.job.hooks.jax.programs import is_batch, shape
from runner_probe.job.hooks.jax.weights import Weights
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import updates

_PROBE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_eager: Dict[Tuple[Any, ...], Weights] = {}
"""The weights that are updated outside any compiled function, by their shapes."""


def install() -> None:
    after_import("jax", _wrap_jax)
    after_import("optax", _wrap_optax)
    for name in ("flax.nnx.transforms.compilation", "equinox._jit"):
        after_import(name, _wrap_library_calls)


def _wrap_library_calls(module: Any) -> None:
    """These libraries take a model apart before each call, which can last longer than the call."""
    for name, owner in vars(module).items():
        if re.search("Jit.*Wrappe[dr]$", name) and "__call__" in vars(owner):
            type.__setattr__(owner, "__call__", updates.as_part_of_step(owner.__call__))


def _wrap_jax(jax: Any) -> None:
    if "jax._src" not in sys.modules:  # A module of the user's own.
        return
    jax.grad = _watching_gradients(jax.grad, has_value=False)
    jax.value_and_grad = _watching_gradients(jax.value_and_grad, has_value=True)
    pjit: Any = sys.modules.get("jax._src.pjit")
    if not hasattr(pjit, "_infer_params") or attempt(compiled.is_outermost) is None:
        compiled.traces.are_readable = False
        return
    pjit._infer_params = compiled.noting_lookups(pjit._infer_params)
    jax.jit = _watching_calls(jax.jit, is_pmap=False)
    jax.pmap = _watching_calls(jax.pmap, is_pmap=True)
    for name in (
        "source_info_util",
        "traceback_util",
    ):  # JAX's errors then name the script's lines.
        sys.modules["jax._src." + name].register_exclusion(_PROBE)


def _watching_calls(transform: Callable[..., Any], is_pmap: bool) -> Callable[..., Any]:
    @functools.wraps(transform)
    def compile_function(*args: Any, **options: Any) -> Any:
        original = transform(*args, **options)
        if not args and "fun" not in options:  # As in `@jax.jit(static_argnums=0)`
            return functools.partial(compile_function, **options)
        function = args[0] if args else options["fun"]
        return attempt(compiled.Compiled, original, function, options, is_pmap) or original

    compile_function.__module__ = "jax"  # Pickle finds a function by its name.
    return compile_function


def _watching_gradients(transform: Callable[..., Any], has_value: bool) -> Callable[..., Any]:
    @functools.wraps(transform)
    def differentiate(*args: Any, **options: Any) -> Any:
        gradient_of = transform(*args, **options)
        position = args[1] if len(args) > 1 else options.get("argnums", 0)

        @functools.wraps(gradient_of)
        def take_gradient(*args: Any, **kwargs: Any) -> Any:
            # Looked up here, so that cloudpickle saves none of the probe's state with the function.
            hook = __import__("sys").modules.get("runner_probe.job.hooks.jax")
            is_eager = hook and hook.attempt(hook._begin_gradient, args, position)
            result = gradient_of(*args, **kwargs)
            if is_eager:
                hook.attempt(hook._end_gradient, result if has_value else None)
            return result

        return take_gradient

    differentiate.__module__ = "jax"
    return differentiate


def _begin_gradient(args: Tuple[Any, ...], position: Any) -> bool:
    """Returns True for a gradient of weights that is taken now, and not just traced."""
    if not compiled.traces.are_readable:
        compiled.give_up_on_version()
        return False
    if not compiled.is_outermost():
        updates.note_traced_gradient()
        return False
    is_one_array = isinstance(position, int) and hasattr(args[position], "shape")
    if is_one_array and is_batch([args[position]], sys.modules["jax"].tree_util.tree_leaves(args)):
        return False
    updates.begin_eager_work()
    return True


def _end_gradient(result: Any) -> None:
    value = result and result[0]
    loss = value[0] if isinstance(value, tuple) else value  # The rest is for `has_aux`.
    updates.end_eager_work(() if loss is None else (loss,))


def _wrap_optax(optax: Any) -> None:
    apply_updates = optax.apply_updates

    @functools.wraps(apply_updates)
    def watched_updates(*args: Any, **kwargs: Any) -> Any:
        weights = apply_updates(*args, **kwargs)
        attempt(_after_update, weights)
        return weights

    watched_updates.__module__ = "optax"
    optax.apply_updates = watched_updates
    accumulate = optax.MultiSteps.update

    @functools.wraps(accumulate)
    def watched_accumulation(self: Any, *args: Any, **kwargs: Any) -> Any:
        compiled.thread.accumulations.add(attempt(_batches_per_step, self))
        return accumulate(self, *args, **kwargs)

    optax.MultiSteps.update = watched_accumulation


def _batches_per_step(optimizer: Any) -> Optional[int]:
    """Returns None if the script gave `optax.MultiSteps` a function that decides this."""
    schedule = optimizer._every_k_schedule
    for function in (schedule, optimizer._should_skip_update_fn):
        if not getattr(function, "__qualname__", "").startswith("MultiSteps.__init__"):
            return None
    return int(schedule(0))


def _after_update(weights: Any) -> None:
    if not compiled.traces.are_readable:
        return
    jax = sys.modules["jax"]
    arrays = jax.tree_util.tree_leaves(weights)
    if not compiled.is_outermost():
        compiled.thread.applied = [jax.ShapeDtypeStruct(shape(x), x.dtype) for x in arrays]
        return
    key = tuple([array.shape for array in arrays])
    if key and key not in _eager:
        _eager[key] = Weights(arrays)
        _eager[key].look_at(arrays)
        _eager[key].accumulate(compiled.thread.accumulations)
        compiled.thread.accumulations.clear()
    if key:
        _eager[key].note_result(arrays[-1])
        updates.end_eager_update(_eager[key])
