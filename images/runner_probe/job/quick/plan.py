"""What a `fit` call is going to do, as far as its arguments tell."""

import math
from time import monotonic
from typing import Any, Dict, List, Optional

from runner_probe.job import inputs, models
from runner_probe.job.models import class_names
from runner_probe.job.quick import stalls

_CACHES = ("CacheDataset", "_SnapshotDataset")
_LIGHT_CALLBACKS = (
    *("Callback", "History", "ProgbarLogger", "BaseLogger", "LearningRateScheduler", "CSVLogger"),
    *("EarlyStopping", "ReduceLROnPlateau", "TerminateOnNaN"),
)


class Plan:
    def __init__(self, model: Any, arguments: Dict[str, Any], callbacks: Any) -> None:
        self._model, self._arguments = model, arguments
        params = getattr(callbacks, "params", None) or {}
        self.epochs = int(params.get("epochs") or arguments.get("epochs", 1))
        self._is_keras_3 = models.home(model) == "keras.src.models.model"
        self._data = inputs.source(arguments)
        self.has_arrays = inputs.kind(self._data) == inputs.ARRAYS
        self._steps_given = arguments.get("steps_per_epoch")
        hooks = list(filter(None, map(_epoch_end_hook, callbacks.callbacks)))
        self.has_callbacks = bool(hooks)
        """That may take time at the end of an epoch."""
        self.has_own_callbacks = not all(map(_is_keras, hooks))
        validation = arguments.get("validation_data")
        self.caches_validation = bool(_caches(validation)) or _is_opaque(validation)
        self.caveats: List[str] = []
        """Codes of what the projection cannot see: see `Stop` in runner/results/events.py."""
        if any("EarlyStopping" in class_names(callback) for callback in callbacks.callbacks):
            self.caveats.append("early-stopping")
        if self._may_run_out():
            self.caveats.append("data")
        self.unlike_epochs = self._unlike_epochs()
        """How many epochs at the start are known to be unlike the rest."""

    @property
    def why_whole(self) -> Optional[str]:
        if _is_opaque(self._data) or _is_opaque(self._arguments.get("validation_data")):
            return "the probe cannot see whether its input caches"
        if _caches(self._data) or self.caches_validation:
            return "its dataset caches"
        return "each shape of its batches is compiled" if self.unlike_epochs else None

    @property
    def can_restart(self) -> bool:
        """Whether another epoch starts afresh after one was cut short. A PyDataset raises."""
        return not self._steps_given and inputs.kind(self._data) in (inputs.ARRAYS, inputs.TF_DATA)

    @property
    def runs_out(self) -> bool:
        """Keras then ends the fit, or makes some epochs short, according to its version."""
        batches = _length(self._data)
        if inputs.kind(self._data) == inputs.GENERATOR:
            return not self._steps_given
        if not self._steps_given or batches is None:
            return False
        steps = self._steps_given
        starts_again = batches % steps == 0 if self._is_keras_3 else batches == steps
        return bool(batches < steps * self.epochs and not starts_again)

    @property
    def stalling(self) -> Dict[str, bool]:
        """Whether an iterator that may stall is dropped after each epoch, and each validation."""
        validation = self._arguments.get("validation_data")
        # Keras 2 reads arrays through one iterator for the whole fit.
        kept = self.has_arrays and not self._is_keras_3
        kept = kept or bool(self._steps_given and self._steps_given != _length(self._data))
        return {
            "training": not kept and stalls.is_tuned(self._model, self._data),
            "validation": bool(self.validations_from(0))
            and stalls.is_tuned(self._model, validation),
        }

    @property
    def waits_are_stalls(self) -> bool:
        """Whether an epoch's wait holds all its stalls, and little else.

        Keras 2 stalls between epochs, other backends inside a step, and a PyDataset works there.
        """
        return self._is_keras_3 and models.backend(self._model) == "tensorflow" and self.can_restart

    def time_input_hooks(self) -> Optional[float]:
        """A PyDataset may do much between epochs, and Keras skips that for an abridged one."""
        if inputs.kind(self._data) != inputs.PY_DATASET:
            return None
        begun = monotonic()
        for name in ("on_epoch_end", "on_epoch_begin"):
            getattr(self._data, name, lambda: None)()
        return monotonic() - begun

    def validations_from(self, epoch: int) -> int:
        """`epoch` counts from 0, as in Keras."""
        arguments = self._arguments
        if arguments.get("validation_data") is None and not arguments.get("validation_split"):
            return 0
        every = arguments.get("validation_freq", 1)
        if hasattr(every, "__index__"):
            return int(self.epochs // every - epoch // every)
        return len({number for number in every if epoch < number <= self.epochs})

    def validation_steps(self) -> Optional[int]:
        """Known once validation has begun."""
        keras_3 = getattr(getattr(self._model, "_eval_epoch_iterator", None), "num_batches", None)
        keras_2 = getattr(getattr(self._model, "_eval_data_handler", None), "inferred_steps", None)
        steps = keras_3 or keras_2 or self._arguments.get("validation_steps")
        return int(steps) if steps and steps > 0 else None

    def _may_run_out(self) -> bool:
        if not self._steps_given or inputs.kind(self._data) != inputs.TF_DATA:
            return False
        repeats = any("Repeat" in type(stage).__name__ for stage in inputs.stages(self._data))
        return not repeats and _length(self._data) is None

    def _unlike_epochs(self) -> int:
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


def _epoch_end_hook(callback: Any) -> Any:
    """None if it has none, or one that is known to take no time."""
    owners = [base for base in type(callback).__mro__ if "on_epoch_end" in vars(base)]
    heavy = bool(owners) and owners[0].__name__ not in _LIGHT_CALLBACKS
    return callback.on_epoch_end if heavy or "on_epoch_end" in vars(callback) else None


def _is_keras(hook: Any) -> bool:
    package = str(getattr(hook, "__module__", "")).partition(".")[0]
    return package in ("keras", "tf_keras", "tensorflow", "tensorflow_core")


def _is_opaque(data: Any) -> bool:
    """Such as a distributed dataset."""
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
