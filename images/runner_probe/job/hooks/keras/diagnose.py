"""`--diagnose`: the time of a step with the real input, against one with a held batch.

Both go through Keras's own `fit`, so they differ in nothing but the input. The script's callbacks
and validation are left out.
"""

import itertools
import sys
from time import monotonic
from typing import Any, Callable, Dict, List, Optional

from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.hooks.keras import inputs, models

# These are judgements. The real input varies more than a held batch, so it is timed for longer.
_HELD_SECONDS, _REAL_SECONDS, _MAX_SECONDS = 1.5, 3.0, 30.0
_ENOUGH_STEPS, _MIN_STEPS = 20, 4
_ENDLESS = 10**9
_INPUT_ARGUMENTS = (
    *("x", "generator", "y", "sample_weight", "class_weight", "batch_size", "shuffle"),
    *("steps_per_epoch", "max_queue_size", "workers", "use_multiprocessing"),
)
# Both are judgements: enough batches to see shapes vary, and as long as a user will wait.
_BATCHES_SEEN = 6
_CACHE_SECONDS = 120


def instead_of_fit(model: Any, arguments: Dict[str, Any]) -> None:
    """Runs the two trials and sends the `diagnosis` event, which ends the job."""
    result: Dict[str, Any] = {}
    try:
        result["input_kind"] = inputs.kind(inputs.training_data(arguments))
        result.update(_measure(model, arguments))
        attempt(evidence.report_model, models.KerasModel(model))
    except Declined as reason:
        result["declined"] = str(reason)
    except Exception as error:
        message = str(error).strip().partition("\n")[0][:200]
        result["declined"] = f"the trial steps failed with {type(error).__name__}: {message}"
    channel.send_last("diagnosis", fit="diagnosed", **result)


def _measure(model: Any, arguments: Dict[str, Any]) -> Dict[str, float]:
    if models.is_legacy(model):
        raise Declined("it needs TensorFlow 2.2 or later in eager mode, or Keras 3")
    held = {"x": held_input(arguments, models.backend(model)), "steps_per_epoch": _ENDLESS}
    real = {name: arguments[name] for name in _INPUT_ARGUMENTS if name in arguments}
    real["x"] = real.pop("generator", real.get("x"))
    # Held first: afterwards the real input's threads would still be filling their buffers.
    held_seconds = _Trial(model, _HELD_SECONDS).run(held)
    real_seconds = _Trial(model, _REAL_SECONDS).run(real)
    return {
        "held_step_seconds": held_seconds / models.steps_per_call(model),
        "real_step_seconds": real_seconds / models.steps_per_call(model),
    }


class _Trial:
    """Trains for a few seconds, and gives the mean time between the ends of steps."""

    def __init__(self, model: Any, seconds: float) -> None:
        self._model, self._seconds = model, seconds
        self._epochs: List[List[float]] = []
        self._steps = 0
        self._started = monotonic()
        self._warm_at: Optional[float] = None

    def run(self, arguments: Dict[str, Any]) -> float:
        base = sys.modules[models.defining_module(self._model)].Model
        base.fit(self._model, epochs=_ENDLESS, verbose=0, callbacks=[self._callback()], **arguments)
        # An epoch's first step is left out, with the stalls and the pipeline's start before it.
        epochs = [sorted(ends) for ends in self._epochs]
        gaps = [after - before for ends in epochs for before, after in zip(ends, ends[1:])]
        if len(gaps) < 2 * _MIN_STEPS:
            raise Declined("the input gives too few steps in a row to time")
        return _late_mean(gaps)

    def _callback(self) -> Any:
        keras = sys.modules[models.package(self._model)]
        callback = getattr(keras, "keras", keras).callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, logs: self._epochs.append([]),
            on_epoch_end=lambda epoch, logs: self._end_epoch(),
            on_batch_end=lambda batch, logs: self._end_step(),
        )
        # On JAX and torch the input then overlaps the device's work, as it does in the job.
        callback.async_safe = True
        return callback

    def _end_epoch(self) -> None:
        if len(self._epochs) >= 2 and all(len(ends) < 2 for ends in self._epochs[-2:]):
            self._model.stop_training = True

    def _end_step(self) -> None:
        now = monotonic()
        self._epochs[-1].append(now)
        self._steps += 1
        if self._warm_at is None:
            # Buffers filled while the step compiled, and take a few times as long to run dry.
            self._warm_at = now
            self._seconds = min(_MAX_SECONDS, max(self._seconds, 3 * (now - self._started)))
        if now - self._warm_at > self._seconds and self._steps > _ENOUGH_STEPS:
            self._model.stop_training = True


def _late_mean(gaps: List[float]) -> float:
    """Returns the mean gap in the second half of the time, when prefetched batches are used up.

    A median would be wrong, since parallel workers deliver in bursts.
    """
    late: List[float] = []
    left = sum(gaps) / 2
    for gap in reversed(gaps):
        if left <= 0 and len(late) >= _MIN_STEPS:
            break
        late.append(gap)
        left -= gap
    # A short last batch is compiled once, in whichever step it first comes.
    return (sum(late) - max(late)) / (len(late) - 1)


class Declined(Exception):
    """The message says why the input cannot be diagnosed."""


def held_input(arguments: Dict[str, Any], backend: str) -> Any:
    """Returns an endless input for `fit` that repeats the first batch of the real one."""
    batch = _first_if_all_alike(_first_batches(arguments))
    if backend == "tensorflow":
        return sys.modules["tensorflow"].data.Dataset.from_tensors(batch).repeat()
    batch = _map(lambda leaf: leaf.numpy() if hasattr(leaf, "_numpy") else leaf, batch)
    return (batch for _ in itertools.count())


def _first_batches(arguments: Dict[str, Any]) -> List[Any]:
    data = inputs.training_data(arguments)
    kind = inputs.kind(data)
    if kind == inputs.ARRAYS:
        size = inputs.batch_size(arguments)
        if size is None:
            raise Declined("the arrays come with `steps_per_epoch` and no `batch_size`")
        parts = [arguments.get(name) for name in ("x", "y", "sample_weight")]
        given = tuple(itertools.takewhile(lambda part: part is not None, parts))
        return [_map(lambda array: _rows(array, size), given)]
    if kind == inputs.PY_DATASET:
        count = len(data) if hasattr(type(data), "__len__") else data.num_batches
        return [data[index] for index in range(min(_BATCHES_SEEN, count or _BATCHES_SEEN))]
    if kind == inputs.TF_DATA:
        _fill_caches(data)
    elif kind is None:
        raise Declined(f"a batch cannot be taken from a {type(data).__name__}")
    return list(itertools.islice(data, _BATCHES_SEEN))


def _rows(array: Any, count: int) -> Any:
    rows = array[:count]
    if hasattr(rows, "to_numpy"):
        rows = rows.to_numpy()
    # As Keras does to arrays, so that the held batch costs no conversion that real ones do not.
    floatx = getattr(sys.modules.get("keras.src.backend.config"), "floatx", None)
    if floatx and getattr(rows.dtype, "kind", "") == "f":
        rows = rows.astype(floatx())
    return rows


def _fill_caches(dataset: Any) -> None:
    """Reads each `.cache()` stage to its end, since filling it slows only the first epoch."""
    deadline = monotonic() + _CACHE_SECONDS
    for stage in inputs.stages(dataset):
        if "CacheDataset" in type(stage).__name__:
            for _ in stage:
                if monotonic() > deadline:
                    raise Declined(f"the dataset's cache takes over {_CACHE_SECONDS} s to fill")


def _first_if_all_alike(batches: List[Any]) -> Any:
    if not batches:
        raise Declined("the input gave no batch")
    shapes = [_shapes(batch) for batch in batches]
    if len({tuple(shape[1:] for shape in each) for each in shapes}) > 1:
        raise Declined("batches differ in shape, so no one batch stands for them all")
    return _map(lambda leaf: leaf, batches[0])


def _shapes(batch: Any) -> List[Any]:
    found: List[Any] = []
    _map(lambda leaf: found.append(tuple(getattr(leaf, "shape", ()))), batch)
    return found


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` to each array of a batch. Lists become tuples, as tf.data stacks lists."""
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple(_map(function, item) for item in value)
    return None if value is None else function(value)
