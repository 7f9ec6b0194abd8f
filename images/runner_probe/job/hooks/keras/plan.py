"""What `--quick` must know about a `fit` call, and how one of its epochs is cut short."""

import math
from typing import Any, Callable, Dict, List, Optional, Tuple

from runner_probe.job.faults import attempt
from runner_probe.job.hooks.keras import inputs, models
from runner_probe.job.hooks.keras.models import class_names
from runner_probe.job.training import StopPlan

_CACHES = ("CacheDataset", "_SnapshotDataset")
# The `on_epoch_end` of these takes next to no time.
_LIGHT_CALLBACKS = (
    *("Callback", "History", "ProgbarLogger", "BaseLogger", "LearningRateScheduler", "CSVLogger"),
    *("EarlyStopping", "ReduceLROnPlateau", "TerminateOnNaN"),
)


class FitStopPlan(StopPlan):
    can_abridge = True

    def __init__(self, model: Any, arguments: Dict[str, Any], callbacks: Any) -> None:
        from runner_probe.job.quick.branches import Branches  # Only --quick pays for this import.

        params = getattr(callbacks, "params", None) or {}
        super().__init__(int(params.get("epochs") or arguments.get("epochs", 1)))
        self._model, self._arguments = model, arguments
        self._is_keras_3 = models.defining_module(model) == "keras.src.models.model"
        self._data = inputs.training_data(arguments)
        self._kind = inputs.kind(self._data)
        self._validation_data = validation = arguments.get("validation_data")
        self._steps_given = arguments.get("steps_per_epoch")

        methods = list(filter(None, map(_slow_epoch_end, callbacks.callbacks)))
        self.has_callbacks = bool(methods)
        self.has_own_callbacks = not all(map(_comes_with_keras, methods))
        epochs = range(arguments.get("initial_epoch") or 0, self.epochs)
        starts = [getattr(callback, "on_epoch_begin", None) for callback in callbacks.callbacks]
        read = (attempt(Branches.of_callback, method, epochs) for method in methods + starts)
        self._branches = list(filter(None, read))
        self.reads_all_data = not self._steps_given or self._steps_given == _length(self._data)
        self.caches_validation = bool(_caches(validation)) or _is_opaque(validation)
        self.stalls_before_steps = models.backend(model) == "tensorflow"
        # A PyDataset raises if it is started again before its end.
        restartable = not self._steps_given and self._kind in (inputs.ARRAYS, inputs.TF_DATA)
        self.can_restart = restartable and not models.is_legacy(model)
        self.may_stall = self._where_it_may_stall()
        if self._kind == inputs.PY_DATASET:
            self.between_epochs = self._call_dataset_hooks
        if self._runs_out() and self.epochs > 1:
            self.why_not_projected = "its data runs out before its last epoch"

        self.caveats: List[str] = []
        if any("EarlyStopping" in class_names(callback) for callback in callbacks.callbacks):
            self.caveats.append("early-stopping")
        if self._may_run_out():
            self.caveats.append("data")
        self.warmup_epochs = self._count_warmup_epochs()
        if _is_opaque(self._data) or _is_opaque(validation):
            self.why_epoch_runs_whole = "the probe cannot see whether its input caches"
        elif _caches(self._data) or self.caches_validation:
            self.why_epoch_runs_whole = "its dataset caches"
        elif self.warmup_epochs:
            self.why_epoch_runs_whole = "each shape of its batches is compiled"

    def unseen(self, epochs_done: int, steady_from: int) -> List[Dict[str, Any]]:
        return [x for each in self._branches for x in each.unseen(epochs_done, steady_from)]

    def cached_data(self) -> Optional[Tuple[Any, int]]:
        data, batches = self._data, _length(self._data)
        if not batches or (self._steps_given or batches) * self.epochs <= batches:
            return None
        if self._kind == inputs.DATA_LOADER and "IterableDataset" not in class_names(data.dataset):
            return data.dataset, data.batch_size or 1
        return (data, 1) if self._kind == inputs.PY_DATASET else None

    def is_ending(self) -> bool:
        return bool(self._model.stop_training)

    def leave_steps(self, should_validate: Callable[[], bool]) -> None:
        self._model.stop_training = True
        # This overrules `validation_freq`. Keras's own __setattr__ would try to track the function.
        vars(self._model)["_should_eval"] = lambda *_: should_validate()

    def resume_steps(self) -> None:
        self._model.stop_training = False

    def validations_from(self, epoch: int) -> int:
        arguments = self._arguments
        if self._validation_data is None and not arguments.get("validation_split"):
            return 0
        every = arguments.get("validation_freq", 1)
        if hasattr(every, "__index__"):
            return int(self.epochs // every - epoch // every)
        return len({number for number in every if epoch < number <= self.epochs})

    def validation_steps(self) -> Optional[int]:
        keras_3 = getattr(getattr(self._model, "_eval_epoch_iterator", None), "num_batches", None)
        keras_2 = getattr(getattr(self._model, "_eval_data_handler", None), "inferred_steps", None)
        steps = keras_3 or keras_2 or self._arguments.get("validation_steps")
        return int(steps) if steps and steps > 0 else None

    def _where_it_may_stall(self) -> Optional[Dict[str, bool]]:
        """TensorFlow may stall wherever Keras drops an iterator that has a tuning thread."""
        model = self._model
        # Keras 2 reads arrays through one iterator for the whole fit.
        keeps_iterator = self._kind == inputs.ARRAYS and not self._is_keras_3
        keeps_iterator |= bool(self._steps_given and self._steps_given != _length(self._data))
        validates = bool(self.validations_from(0))
        places = {
            "training": not keeps_iterator and _is_autotuned(model, self._data),
            "validation": validates and _is_autotuned(model, self._validation_data),
        }
        return places if any(places.values()) and not models.is_legacy(model) else None

    def _call_dataset_hooks(self) -> None:
        for name in ("on_epoch_end", "on_epoch_begin"):
            getattr(self._data, name, lambda: None)()

    def _runs_out(self) -> bool:
        """True if the data is known to end early. Keras then ends the fit, or shortens epochs."""
        if self._kind == inputs.GENERATOR:
            return not self._steps_given
        steps, batches = self._steps_given, _length(self._data)
        if not steps or batches is None:
            return False
        starts_again = batches % steps == 0 if self._is_keras_3 else batches == steps
        return bool(batches < steps * self.epochs and not starts_again)

    def _may_run_out(self) -> bool:
        """True if `steps_per_epoch` is given for a dataset of unknown length and no `repeat`."""
        if not self._steps_given or self._kind != inputs.TF_DATA:
            return False
        repeats = any("Repeat" in type(stage).__name__ for stage in inputs.stages(self._data))
        return not repeats and _length(self._data) is None

    def _count_warmup_epochs(self) -> int:
        """Returns how many epochs fill a cache or compile, and adds a caveat if it must guess."""
        if _is_opaque(self._data):
            self.caveats += ["cache"] if self._steps_given else []
            return 1
        caches = _caches(self._data)
        if not caches:
            # Each new shape is compiled, and most of them come in the first epoch.
            return int(bool(getattr(self._model, "jit_compile", False)) and self._shapes_vary())
        if not self._steps_given:
            return 1
        lengths = [_length(cache) for cache in caches]
        if None in lengths:
            self.caveats.append("cache")
            return 1
        batch_size = inputs.batch_size(self._arguments) or 1
        batches = max(
            (length or 0) / (1 if _is_batched(cache) else batch_size)
            for cache, length in zip(caches, lengths)
        )
        return max(1, math.ceil(math.floor(batches) / self._steps_given))

    def _shapes_vary(self) -> bool:
        pending = [getattr(self._data, "element_spec", ())]
        while pending:
            spec = pending.pop()
            if isinstance(spec, (tuple, list, dict)):
                pending.extend(spec.values() if isinstance(spec, dict) else spec)
            elif spec.shape.rank is None or None in spec.shape.as_list()[1:]:
                return True
        return False


def _slow_epoch_end(callback: Any) -> Any:
    """Returns the callback's `on_epoch_end`, or None if that is known to take no time."""
    owners = [base for base in type(callback).__mro__ if "on_epoch_end" in vars(base)]
    heavy = bool(owners) and owners[0].__name__ not in _LIGHT_CALLBACKS
    return callback.on_epoch_end if heavy or "on_epoch_end" in vars(callback) else None


def _comes_with_keras(method: Any) -> bool:
    package = str(getattr(method, "__module__", "")).partition(".")[0]
    return package in ("keras", "tf_keras", "tensorflow", "tensorflow_core")


def _is_autotuned(model: Any, data: Any) -> bool:
    """True if the input gets a tuning thread. Keras on TensorFlow makes a dataset of any input."""
    if inputs.kind(data) != inputs.TF_DATA:
        return models.backend(model) == "tensorflow"
    return getattr(getattr(data.options(), "autotune", None), "enabled", None) is not False


def _is_opaque(data: Any) -> bool:
    """True for an input that the probe cannot look into, such as a distributed dataset."""
    return data is not None and inputs.kind(data) is None


def _caches(data: Any) -> List[Any]:
    stages = inputs.stages(data) if inputs.kind(data) == inputs.TF_DATA else ()
    return [stage for stage in stages if type(stage).__name__ in _CACHES]


def _is_batched(dataset: Any) -> bool:
    return any("Batch" in type(stage).__name__ for stage in inputs.stages(dataset))


def _length(data: Any) -> Optional[int]:
    if inputs.kind(data) == inputs.ARRAYS:
        return None
    try:
        return len(data)
    except (TypeError, RuntimeError, NotImplementedError):  # Endless, unknown, or in graph mode.
        return None
