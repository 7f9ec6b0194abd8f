"""Applies `loader_workers` and `prefetch` to tf.data, whatever trains on it."""

import functools
import sys
from typing import Any, Dict, Iterator

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import Input, asked, edit_arguments

_AUTOTUNE = -1
_AFTER_PREFETCH = ("Options", "Take", "Repeat", "V1Adapter")
"""The stages that do no work of their own, and so may follow a pipeline's last `prefetch`."""


def apply() -> None:
    after_import("tensorflow", _wrap)


def input_of(dataset: Any) -> Input:
    source = Input(prefetch=bool(asked("prefetch")) or _ends_in_prefetch(dataset))
    source.reasons["prefetch"] = "the script's own pipeline ends in `prefetch`"
    counts = [
        int(getattr(stage, "_num_parallel_calls", 0))
        for stage in stages(dataset)
        if type(stage).__name__.lstrip("_") in ("MapDataset", "ParallelMapDataset")
        and _is_from_script(stage._map_func._func)
    ]
    if counts:
        fixed = [count for count in counts if count != _AUTOTUNE]
        source.values["loader_workers"] = min(fixed) if fixed else "auto"
    return source


def stages(dataset: Any) -> Iterator[Any]:
    """Yields the stages of a pipeline, from its end back to its sources."""
    pending = [dataset]
    while pending:
        stage = pending.pop()
        yield stage
        pending.extend(stage._inputs())


def _wrap(tf: Any) -> None:
    if tf.__version__.startswith("1."):
        return
    if asked("loader_workers") is not None:
        edit_arguments(tf.data.Dataset, "map", _set_parallel_calls)
    if not asked("prefetch"):
        return
    owner = sys.modules["tensorflow.python.data.ops.iterator_ops"].OwnedIterator
    construct = owner.__init__

    @functools.wraps(construct)
    def prefetching_init(self: Any, dataset: Any = None, *args: Any, **kwargs: Any) -> None:
        if dataset is not None and faults.attempt(_ends_in_prefetch, dataset) is False:
            dataset = dataset.prefetch(_AUTOTUNE)
        construct(self, dataset, *args, **kwargs)

    owner.__init__ = tf.autograph.experimental.do_not_convert(prefetching_init)


def _set_parallel_calls(arguments: Dict[str, Any]) -> None:
    if _is_from_script(arguments["map_func"]) and not arguments.get("synchronous"):
        arguments["num_parallel_calls"] = asked("loader_workers") or None


def _is_from_script(function: Any) -> bool:
    """False for the small functions that TensorFlow and Keras's `fit` map over a dataset."""
    module = getattr(function, "__module__", None) or ""
    return not module.startswith("tensorflow.") and "data_adapter" not in module


def _ends_in_prefetch(dataset: Any) -> bool:
    names = (type(stage).__name__ for stage in stages(dataset))
    return "Prefetch" in next(name for name in names if not any(x in name for x in _AFTER_PREFETCH))
