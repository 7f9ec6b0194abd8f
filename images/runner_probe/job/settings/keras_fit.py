"""Applies `steps_per_execution`, and `loader_workers` for a PyDataset, as Keras's `fit` begins.

Only then are the data and the callbacks known, on which it depends whether they are safe.
"""

import sys
from typing import Any, Dict, MutableMapping, Optional
from weakref import WeakKeyDictionary

from runner_probe.job.imports import after_import
from runner_probe.job.settings import KERAS_2, loaders, switches, tf_data
from runner_probe.job.settings.shared import Input, asked, edit_arguments, leave, names_in

_BATCH_HOOKS = ("on_train_batch_begin", "on_train_batch_end", "on_batch_begin", "on_batch_end")
_WAYS_TO_STEER = {"optimizer", "assign", "set_weights", "set_value"}
"""A callback that uses one of these names may change the training, and does not just watch it."""
_own_steps: MutableMapping[Any, int] = WeakKeyDictionary()


def apply() -> None:
    def wrap_fit(module: Any) -> None:
        if hasattr(module, "Model"):
            edit_arguments(module.Model, "fit", _edit_fit)

    after_import("keras.src.models.model", wrap_fit)
    for root in KERAS_2:
        after_import(root + ".engine.training", wrap_fit)


def input_of(model: Any, arguments: Dict[str, Any]) -> Optional[Input]:
    """Returns the settings of the training data, given the arguments that the script gave `fit`."""
    data: Any = arguments.get("x")
    if _is_a(data, "DataLoader"):
        return loaders.input_of(data)
    if _is_a(data, "DatasetV2"):
        return tf_data.input_of(data)
    if _is_a(data, "PyDataset"):
        has_workers = data.workers > 1 or data.use_multiprocessing
        source = Input(loader_workers=data.workers if has_workers else 0)
    elif _is_a(data, "Sequence") and not hasattr(model, "_make_train_function"):
        is_applied = asked("loader_workers") is not None and _takes_workers(arguments)
        workers = asked("loader_workers") if is_applied else arguments.get("workers", 1)
        source = Input(loader_workers=workers)
    else:
        return None
    reason = _why_no_threads(data) or (asked("loader_workers") == 1 and "Keras starts 2 or none")
    if reason:
        source.reasons["loader_workers"] = reason
    return source


def _edit_fit(arguments: Dict[str, Any]) -> None:
    if "torch" in sys.modules:
        switches.set_torch_flags(sys.modules["torch"])
    workers, steps = asked("loader_workers"), asked("steps_per_execution")
    if workers is not None:
        for data in (arguments["x"], arguments["validation_data"]):
            if _is_a(data, "PyDataset") and not _why_no_threads(data):
                data.workers = workers
        if _takes_workers(arguments):
            arguments["workers"] = workers
    if steps is not None:
        _set_steps(arguments["self"], steps, arguments)


def _is_a(value: Any, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _takes_workers(arguments: Dict[str, Any]) -> bool:
    """Keras 2's `workers` also reads the validation data, which a generator would not survive."""
    data, validation = arguments.get("x"), arguments.get("validation_data")
    is_safe = not (_why_no_threads(data) or _why_no_threads(validation))
    return _is_a(data, "Sequence") and is_safe and not hasattr(validation, "__next__")


def _why_no_threads(data: Any) -> Optional[str]:
    if asked("loader_workers") and loaders.keeps_a_file_open(data):
        return "the workers would share a file that the dataset keeps open"
    return None


def _set_steps(model: Any, steps: int, arguments: Dict[str, Any]) -> None:
    is_keras_2 = hasattr(model, "_configure_steps_per_execution")
    own = getattr(model, "_steps_per_execution" if is_keras_2 else "steps_per_execution", None)
    if own is None:  # The model is not compiled, or this Keras is too old.
        return
    reason = _why_single_steps(steps, arguments, is_keras_2) if steps > 1 else None
    if reason:
        leave("steps_per_execution", reason)
    # An earlier `fit` of this model may have been able to take it.
    scripts_own = _own_steps.setdefault(model, int(own))
    steps = scripts_own if reason else steps
    if steps == int(own):
        return
    if is_keras_2:
        own.assign(steps)
    else:
        model.steps_per_execution = steps
    model.train_function = model.test_function = model.predict_function = None


def _why_single_steps(steps: int, arguments: Dict[str, Any], is_keras_2: bool) -> Optional[str]:
    for key, data_key in (("steps_per_epoch", "x"), ("validation_steps", "validation_data")):
        limit, data = arguments[key], arguments[data_key]
        if is_keras_2 and not limit and data is not None and _length(data) is None:
            return "Keras 2 needs to know the length of the data for that"
        if not is_keras_2 and limit and limit % steps and limit != _length(data):
            return f"Keras would run extra steps, since {key}={limit} is not a multiple of it"
    callbacks = getattr(arguments["callbacks"], "callbacks", arguments["callbacks"])
    for callback in callbacks if isinstance(callbacks, (list, tuple)) else [callbacks]:
        hooks = [getattr(callback, name, None) for name in _BATCH_HOOKS]
        own = [hook for hook in hooks if hook and "keras." not in getattr(hook, "__module__", "")]
        if own and _WAYS_TO_STEER & names_in(type(callback)).union(*map(names_in, own)):
            return f"the callback {type(callback).__name__} may change the training at each step"
    return None


def _length(data: Any) -> Optional[int]:
    """Returns the number of batches, or None if it is unknown. Arrays give 0."""
    if isinstance(data, (list, tuple, dict)) or hasattr(data, "shape"):
        return 0
    try:
        return len(data)
    except TypeError:
        return None
