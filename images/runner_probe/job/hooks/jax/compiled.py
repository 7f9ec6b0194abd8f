"""Stands in for what `jax.jit` and `jax.pmap` return, since a call of that runs no Python code."""

import functools
import operator
import sys
import threading
from collections import deque
from contextlib import suppress
from types import MethodType
from typing import (
    Any,
    Callable,
    Deque,
    Dict,
    List,
    MutableMapping,
    NamedTuple,
    Optional,
    Set,
    Tuple,
)
from weakref import WeakKeyDictionary

from runner_probe.job.faults import attempt
from runner_probe.job.hooks.jax.programs import Program, shape, size
from runner_probe.job.hooks.jax.weights import Weights, newest_id
from runner_probe.job.inferred import of_thread, trees, updates
from runner_probe.job.inferred.functions import Arguments, Function, Trace, tracing

# A judgement. While JAX makes a call, it may run a few functions of its own, as to split arrays.
_MAX_LOOKUPS = 256


class _Lookup(NamedTuple):
    """What JAX found for a call that its quickest cache did not know."""

    function_id: int
    jaxpr: Any
    argument_ids: List[int]
    applied: List[Any]
    """The shapes and types of the weights that Optax updated while it was traced."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.lookups: Deque[_Lookup] = deque(maxlen=_MAX_LOOKUPS)
        self.applied: List[Any] = []
        self.accumulations: Set[Optional[int]] = set()
        """For each `optax.MultiSteps` since the last update, its batches in a step, if known."""


class _Traces:
    are_readable = True
    """False with a JAX whose private functions are not as the probe expects."""


thread, traces = _Thread(), _Traces()


def noting_lookups(infer: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the function of JAX that finds a call's trace, so that the probe never traces."""

    @functools.wraps(infer)
    def infer_params(*args: Any, **kwargs: Any) -> Any:
        found = infer(*args, **kwargs)
        try:
            if is_outermost():
                jaxpr, ids = found[0].params["jaxpr"], list(map(id, found[1]))
                thread.lookups.append(_Lookup(id(args[0]), jaxpr, ids, thread.applied))
                thread.applied = []
        except Exception:  # This is private to JAX, so any version may change it.
            traces.are_readable = False
        tracing.count += 1
        return found

    return infer_params


def is_outermost() -> bool:
    return bool(sys.modules["jax._src.core"].trace_state_clean())


def give_up_on_version() -> None:
    version = getattr(sys.modules["jax"], "__version__", "")
    updates.give_up(f"the probe cannot read the compiled functions of JAX {version}")


class _Trace(Trace):
    def __init__(self, program: Program, has_device_axis: bool) -> None:
        # A function without products only copies, averages or measures the weights.
        inputs = program.inputs if program.multiplies_matrices else []
        self._shapes = {shape(aval)[has_device_axis:] for aval in inputs}
        self.takes_gradient, self.steps = program.passes > 0, program.steps

    def reads_weights(self, weights: Dict[Any, Tuple[int, ...]]) -> bool:
        # Each step makes new arrays, so only their shapes tell. A GAN's halves are used apart.
        largest: Dict[Any, Tuple[int, ...]] = {}
        for (owner, _), each in sorted(weights.items(), key=lambda item: size(item[1])):
            largest[owner] = each
        return not self._shapes.isdisjoint(largest.values())


class _Function(Function):
    def __init__(self, function: Any, has_device_axis: bool, has_static_numbers: bool) -> None:
        super().__init__()
        self._id, self._has_device_axis = id(function), has_device_axis
        self.has_static_numbers = has_static_numbers
        self._traces: MutableMapping[Any, Trace] = WeakKeyDictionary()
        self._updater: Optional[Weights] = None

    def is_outermost(self) -> bool:
        return is_outermost()

    def wait_for(self, result: Any) -> None:
        sys.modules["jax"].block_until_ready(result)

    def read_new_trace(self, run: Any, arguments: Arguments, result: Any) -> Optional[Trace]:
        if not is_outermost():
            return None
        lookup = next(filter(self._is_own, reversed(thread.lookups)), None)
        thread.lookups.clear()
        if lookup is None:
            return None
        if lookup.jaxpr not in self._traces:
            trace = attempt(self._read, lookup, arguments, result)
            if trace is None:
                give_up_on_version()
            self._traces[lookup.jaxpr] = trace or Trace()
        return self._traces[lookup.jaxpr]

    def has_new_weights(self, fit: Any, arguments: Arguments) -> bool:
        # Of several updaters, only the last one's newest array is known.
        is_alone = self._updater is not None and self._updater.weights() == fit.model.trained
        return is_alone and trees.path_to(newest_id(), arguments) is None

    def _is_own(self, lookup: _Lookup) -> bool:
        if self._has_device_axis:  # `pmap` compiles a function of its own making.
            return any(each.primitive.name == "shard_map" for each in lookup.jaxpr.eqns)
        return lookup.function_id == self._id

    def _read(self, lookup: _Lookup, arguments: Arguments, result: Any) -> Trace:
        program, applied = Program(lookup.jaxpr), lookup.applied
        trace = _Trace(program, self._has_device_axis)
        # A short last batch may happen to have the length of a model's only matrix.
        known = self._updater.shapes if self._updater else None
        is_known = known == [shape(program.inputs[i]) for i in program.weights]
        if not applied and not is_known and program.is_gradient_of_batch(self._has_device_axis):
            trace.takes_gradient, trace.steps = False, 0
        if not trace.takes_gradient and not applied:
            return trace
        named = sys.modules["jax"].tree_util.tree_flatten_with_path(result)[0]
        outputs = [array for _, array in named]
        if program.passes:
            batch = program.find_batch(self._has_device_axis)
            if batch:
                trace.batch = trees.path_to(lookup.argument_ids[batch[0]], arguments)
                trace.batch_dimensions = batch[1]
            losses = program.find_losses() or [i for i, x in enumerate(named) if _is_loss(x[0])][:1]
            paths = [trees.path_to(id(outputs[i]), result) for i in losses]
            trace.losses = [] if None in paths else [path for path in paths if path is not None]
            updated = [outputs[i] for i in program.weights.values()]
            weights = (
                Weights(updated, self._has_device_axis, program.float_types) if updated else None
            )
        else:
            shapes, trace.steps = set(map(shape, applied)), 1
            updated = [x for x in outputs if shape(x)[self._has_device_axis :] in shapes]
            weights = Weights(applied)
        if weights and updated:
            trace.updater = self._choose_updater(weights, set(lookup.argument_ids))
            trace.updater.look_at(updated)
            trace.updater.traces += 1
            trace.updater.accumulate(thread.accumulations, trace.steps)
            thread.accumulations.clear()
            trace.weight = trees.path_to(id(updated[0]), result)
        return trace

    def _choose_updater(self, new: Weights, argument_ids: Set[int]) -> Weights:
        """Weights stay the same in another trace, and in a function that takes them over."""
        fit = of_thread.recorder.fit
        running = fit.updater if fit and newest_id() in argument_ids else None
        for known in (self._updater, running):
            if isinstance(known, Weights) and known.shapes == new.shapes:
                self._updater = known
                return known
        self._updater, new.uses_jit, new.made_before_step = new, True, self.made_before_step
        return new


def _is_loss(path: Any) -> bool:
    return bool(path) and "loss" in (
        getattr(path[-1], "key", None),
        getattr(path[-1], "name", None),
    )


_functions: MutableMapping[Any, _Function] = WeakKeyDictionary()
"""JAX remembers its traces by the Python function, even if that is compiled anew for each call."""


class Compiled:
    __slots__ = ("__dict__", "__weakref__", "_probe_call", "_probe_original")

    def __init__(
        self, original: Any, function: Any, options: Dict[str, Any], is_pmap: bool
    ) -> None:
        is_static = any(name.startswith("static") for name in options)
        watched = _Function(function, is_pmap, is_static)
        if not is_pmap:
            with suppress(TypeError):  # It cannot be hashed, or cannot have a weak reference.
                watched = _functions.setdefault(function, watched)
        self._probe_original, self._probe_call = original, watched.call
        vars(self).update(vars(original))
        for name in functools.WRAPPER_ASSIGNMENTS:
            with suppress(AttributeError):
                setattr(self, name, getattr(original, name))

    # `isinstance` looks for these without `__getattr__`. They must not be in `__dict__`, which JAX
    # copies to any function that it makes from this one: that would then compile this one instead.
    def lower(*args: Any, **kwargs: Any) -> Any:
        return args[0]._probe_original.lower(*args[1:], **kwargs)

    def trace(*args: Any, **kwargs: Any) -> Any:
        return args[0]._probe_original.trace(*args[1:], **kwargs)

    def __call__(*args: Any, **kwargs: Any) -> Any:  # The script may have an argument named `self`.
        self = args[0]
        return self._probe_call(self._probe_original, args[1:], kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_probe_original"), name)

    def __repr__(self) -> str:
        return repr(self._probe_original)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is saved as what it stands for, so it can be loaded where there is no probe."""
        return operator.getitem, ([self._probe_original], 0)

    def __copy__(self) -> "Compiled":
        return self

    def __deepcopy__(self, memo: Any) -> "Compiled":
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._probe_original)
