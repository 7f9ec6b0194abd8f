"""Sees the calls of the model that is being trained: forward passes, and validation.

The model is the outermost module with a weight that an optimizer trains. To find it, every module
is watched from the making of an optimizer to its second step. After that only the model's class is.
A forward hook would not do: it is copied and saved with the model.
"""

import functools
import operator
import sys
import threading
import weakref
from types import MethodType
from typing import Any, Callable, Dict, List, Optional

from runner_probe.job.hooks.torch import compiler
from runner_probe.job.inferred import of_thread, step_recorder
from runner_probe.job.inferred.loops import loop_variables
from runner_probe.job.inferred.recorder import StepRecorder


class Model:
    """What is known of the module whose weights one optimizer trains."""

    def __init__(self, weight_ids: Callable[[], Any]) -> None:
        self.weight_ids = weight_ids
        self.module: Callable[[], Any] = lambda: None
        self.autocast: Optional[str] = None
        """The 16-bit type of its forward pass, "" if it has none, or None if that was not seen."""
        self.trains_in_training_mode = False
        self.has_batch_first = True
        self.hides_input = False
        """True if a loop without a loader makes its next batch before the backward pass."""
        self._inputs: Optional[Dict[str, Any]] = None

    def note_input(self, batch: Any) -> None:
        """Finds the loop's variables that hold the first batch."""
        if self._inputs is None and hasattr(batch, "requires_grad"):
            names = [name for name, value in loop_variables().items() if value is batch]
            self._inputs = dict.fromkeys(names, weakref.ref(batch))

    def note_backward(self) -> None:
        if self._inputs:
            inputs, self._inputs, variables = self._inputs, {}, loop_variables()
            now = [variables.get(k) for k in inputs if variables.get(k) is not inputs[k]()]
            # After `x = model(x)`, the variable holds a result with gradients, and no batch.
            self.hides_input = any(not getattr(x, "requires_grad", True) for x in now)

    def note_update(self) -> None:
        if not getattr(self.module(), "training", True):
            self.trains_in_training_mode = False


class _Depth(threading.local):
    calls = 0
    autocast: Optional[str] = None
    working: Optional[Model] = None
    """The model whose call began the latest forward pass."""
    inside: Optional[int] = None
    """The id of the model that is being called. One call may pass through several wrappers."""


class _Method:
    """Stands in a class for a wrapper, and is pickled as the method that the wrapper replaced.

    MLflow and Ray use cloudpickle, which saves a class of the script with all its methods.
    """

    def __init__(self, wrapper: Any, owner: type, own: Any) -> None:
        self._wrapper, self._owner, self._own = wrapper, owner, own
        self._is_grad_enabled = sys.modules["torch"].is_grad_enabled

    def __get__(self, module: Any, owner: Any = None) -> Any:
        if module is None:
            return self._wrapper
        routine = of_thread.recorder.routine
        # A routine has its samples from the loader, so this call need not pass through the wrapper.
        is_routine = routine and routine.reading and not self._own and self._is_grad_enabled()
        if is_routine and getattr(module, "training", False):
            return super(self._owner, module).__call__  # type: ignore[arg-type]
        return MethodType(self._wrapper, module)

    def __reduce__(self) -> Any:
        method = self._wrapper
        while getattr(method, "__globals__", None) is globals():  # A base class may be wrapped too.
            method = method.__wrapped__
        return operator.getitem, ([method], 0)


_depth = _Depth()
_searching: List[Model] = []
_models: Dict[int, Model] = {}
"""By the id of each live module that was examined, its Model. It is empty for other modules."""
_NOT_TRAINED = Model(set)
_wrapped: Dict[type, Any] = {}
"""For each class whose `__call__` is wrapped: the wrapper, and the class's own method or None."""


def search_for(model: Model) -> None:
    if model not in _searching:
        _searching.append(model)
    for key in [key for key, known in _models.items() if known is _NOT_TRAINED]:
        del _models[key]
    if not compiler.is_used:
        _wrap(sys.modules["torch"].nn.Module, _searching_call)


def end_search() -> None:
    """Stops watching every module. It runs between two steps, when no module is being called."""
    _unwrap(sys.modules["torch"].nn.Module)
    for model in _searching:
        if model.module() is not None and not compiler.is_used:
            _wrap(type(model.module()), _model_call)


def watch_only_compiled(eval_frame: Any) -> None:
    """Leaves the script's own classes as they were, since the compiler will trace their calls."""
    for owner in list(_wrapped):
        _unwrap(owner)
    _wrap(eval_frame.OptimizedModule, _searching_call)


def watched(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that the probe has compiled, and that calls its first argument, a module."""
    return compiler.never_compiled(_searching_call(call))


def _wrap(owner: type, wrapper_of: Callable[[Any], Any]) -> None:
    if owner not in _wrapped:
        own = vars(owner).get("__call__")

        def inherited(self: Any, *args: Any, **kwargs: Any) -> Any:
            return super(owner, self).__call__(*args, **kwargs)  # type: ignore[arg-type]

        original = own or compiler.never_compiled(inherited)
        wrapper: Any = functools.wraps(owner.__call__)(wrapper_of(original))
        compiler.never_compiled(wrapper)
        if wrapper_of is _model_call:
            wrapper = _Method(wrapper, owner, own)
        _wrapped[owner] = wrapper, own
        owner.__call__ = wrapper  # type: ignore[method-assign]


def _unwrap(owner: type) -> None:
    """Undoes `_wrap`, unless something else has since wrapped the probe's wrapper."""
    wrapper, own = _wrapped.get(owner, (None, None))
    if wrapper and vars(owner).get("__call__") is wrapper:
        del _wrapped[owner]
        if own:
            owner.__call__ = own  # type: ignore[method-assign]
        else:
            del owner.__call__


def _model_call(original: Callable[..., Any]) -> Callable[..., Any]:
    is_grad_enabled = sys.modules["torch"].is_grad_enabled

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (compiler.is_used and compiler.is_tracing()) or _depth.calls:
            return original(self, *args, **kwargs)
        routine = of_thread.recorder.routine
        if routine and routine.reading and self.training and is_grad_enabled():
            return original(self, *args, **kwargs)
        if id(self) not in _models and (self.training or _depth.inside):
            return original(self, *args, **kwargs)
        validating = compiler.observe(_before_call, self, args or kwargs.values())
        outer, _depth.inside = _depth.inside, id(self)
        try:
            result = original(self, *args, **kwargs)
        finally:
            _depth.inside = outer
        if validating:
            compiler.observe(validating.end_validation)
        return result

    return call


def _searching_call(original: Callable[..., Any]) -> Callable[..., Any]:
    watched = compiler.never_compiled(_model_call(original))

    # torch's profiler reads `self` from each frame of `Module.__call__`, and crashes without it.
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if compiler.is_tracing():
            return original(self, *args, **kwargs)
        if _depth.calls:
            if not _depth.autocast:
                _depth.autocast = compiler.observe(_autocast_type)
            return original(self, *args, **kwargs)
        model = compiler.observe(_examine, self)
        if model is None or model.autocast is not None:
            return watched(self, *args, **kwargs)
        validating = compiler.observe(_before_call, self, args or kwargs.values())
        _depth.calls, _depth.autocast = 1, compiler.observe(_autocast_type) or None
        try:
            result = original(self, *args, **kwargs)
        finally:
            _depth.calls = 0
        compiler.observe(_after_first_call, model, validating)
        return result

    return call


def _examine(module: Any) -> Optional[Model]:
    """Returns the Model of an outermost module, or None if no optimizer trains it."""
    if id(module) not in _models:
        _searching[:] = [model for model in _searching if model.weight_ids()]
        weights = set(map(id, module.parameters()))
        free = (model for model in _searching if model.module() is None)
        found = [model for model in free if weights & model.weight_ids()]
        for model in found:
            model.module = weakref.ref(module)
            # Recurrent and attention layers take the sequence first unless they are told otherwise.
            model.has_batch_first = all(getattr(m, "batch_first", True) for m in module.modules())
        _models[id(module)] = found[0] if found else _NOT_TRAINED
        weakref.finalize(module, _models.pop, id(module), None)
    known = _models[id(module)]
    return None if known is _NOT_TRAINED else known


def _before_call(module: Any, arguments: Any) -> Optional[StepRecorder]:
    """Reports a call of a model. Returns the recorder if the call is part of a validation."""
    model, routine = _models.get(id(module), _NOT_TRAINED), of_thread.recorder.routine
    if compiler.is_capturing:
        return None
    is_switched = model.trains_in_training_mode and not module.training
    has_gradients = sys.modules["torch"].is_grad_enabled()
    if model is _NOT_TRAINED:
        if has_gradients or not _may_be_average(module):
            return None
    elif routine and has_gradients and not is_switched:
        if routine.reading:
            return None
        if len(routine.losses) < routine.max_losses:
            if len(routine.samples) == len(routine.losses):
                routine.samples.append(_first_length(arguments) if model.has_batch_first else None)
                routine.waits.append((routine.idle_since, routine.mark()))
            return None
    recorder = step_recorder()
    if recorder is None:
        return None
    if recorder.is_working:
        if model is _depth.working and id(module) != _depth.inside:
            recorder.repeat_work()
        return None
    # Many scripts forget to switch back to training mode after their first validation.
    if has_gradients and (not is_switched or recorder.passes.holds_training_batch()):
        model.trains_in_training_mode |= module.training
        has_batch, _depth.working = recorder.passes.unused or not model.has_batch_first, model
        if recorder.fit is None and not recorder.passes.unused:
            with recorder.watch.own_work():
                model.note_input(next(iter(arguments), None))
        recorder.begin_work(None if has_batch else _first_length(arguments))
    elif recorder.may_be_validation(not module.training):
        recorder.begin_validation()
        return recorder
    return None


def note_backward() -> None:
    if _depth.working:
        _depth.working.note_backward()


def _may_be_average(module: Any) -> bool:
    """True for a copy of the model that may hold the average of its weights, for validation."""
    recorder = of_thread.recorder
    is_copy = type(module) in _wrapped and not module.training and not _depth.inside
    # A loader shows its own validation, and the copy may then be a teacher.
    return is_copy and recorder.fit is not None and not recorder.passes.training


def _after_first_call(model: Model, validating: Optional[StepRecorder]) -> None:
    if validating:
        validating.end_validation()
    elif sys.modules["torch"].is_grad_enabled():
        model.autocast = _depth.autocast


def has_channels_last(weights: List[Any]) -> Optional[bool]:
    """Returns None if no weight shows it. A kernel of one pixel is the same in both layouts."""
    kernels = [each for each in weights if each.dim() == 4 and each.shape[2] * each.shape[3] > 1]
    return all(each.stride(1) == 1 for each in kernels) if kernels else None


def _first_length(arguments: Any) -> Optional[int]:
    """Returns the batch size. An input with one dimension may be a single sample."""
    shape: Any = getattr(next(iter(arguments), None), "shape", ())
    return shape[0] if len(shape) > 1 and isinstance(shape[0], int) else None


def _autocast_type() -> str:
    """Returns the name of the type that autocast computes in now, or "" if it is off."""
    torch = sys.modules["torch"]
    if not hasattr(torch, "get_autocast_dtype"):  # Before torch 2.4
        return "float16" if torch.is_autocast_enabled() else ""
    kinds = filter(torch.is_autocast_enabled, ("cuda", "cpu"))
    return next((str(torch.get_autocast_dtype(kind)).rpartition(".")[2] for kind in kinds), "")
