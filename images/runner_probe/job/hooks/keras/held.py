"""Takes one batch from a job's input, and repeats it at next to no cost."""

import itertools
import sys
from time import monotonic
from typing import Any, Callable, Dict, List

from runner_probe.job.hooks.keras import inputs

# Both are judgements: enough batches to see shapes vary, and as long as a user will wait.
_BATCHES_SEEN = 6
_CACHE_SECONDS = 120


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
