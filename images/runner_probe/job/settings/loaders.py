"""Applies `loader_workers` and `pin_memory` to torch's DataLoader, whatever trains on it.

A loader is changed as it is first read, since trainers make their own copies of the script's.
Its workers are not made persistent: they would miss what a script changes between epochs.
"""

import functools
import io
import itertools
import sys
from typing import Any, Dict, Iterator, Optional
from weakref import finalize

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import ON_GPU, Input, asked, names_in, summary_of

_GENERATORS = ("Generator", "RandomState", "Random")  # Of torch, NumPy and Python
# Both are judgements: enough for a subset of joined datasets with composed transforms.
_MAX_DEPTH, _MAX_ITEMS = 6, 16


class _Loader(Input):
    is_set = False
    own_fields: Optional[Dict[str, Any]] = None
    """The script's own choices, which are kept until the workers have given a batch."""

    def read(self, loader: Any) -> None:
        self.values.update(loader_workers=loader.num_workers, pin_memory=bool(loader.pin_memory))


_loaders: Dict[int, _Loader] = {}


def input_of(loader: Any) -> _Loader:
    if id(loader) not in _loaders:
        _loaders[id(loader)] = _Loader()
        finalize(loader, _loaders.pop, id(loader), None)
    _loaders[id(loader)].read(loader)
    return _loaders[id(loader)]


def apply() -> None:
    after_import("torch.utils.data.dataloader", _wrap)


def _wrap(module: Any) -> None:
    make_iterator = module.DataLoader.__iter__
    next_data = module._MultiProcessingDataLoaderIter._next_data

    @functools.wraps(make_iterator)
    def changed_iter(loader: Any) -> Any:
        state = faults.attempt(_change, loader)
        if state is None or state.own_fields is None:
            return make_iterator(loader)
        try:
            iterator = make_iterator(loader)
        except Exception as error:  # A spawned worker needs a dataset that can be pickled.
            _change_back(loader, error)
            return make_iterator(loader)
        iterator._runner_probe_untried = loader
        return iterator

    @functools.wraps(next_data)
    def tried_next_data(iterator: Any) -> Any:
        loader = vars(iterator).pop("_runner_probe_untried", None)
        if loader is None or input_of(loader).own_fields is None:
            return next_data(iterator)
        try:
            batch = next_data(iterator)
        except StopIteration:
            raise
        except Exception as error:  # Such as a dataset that is on the GPU.
            iterator._shutdown_workers()
            _change_back(loader, error)
        else:
            input_of(loader).own_fields = None
            return batch
        iterator._next_data = make_iterator(loader)._next_data
        return iterator._next_data()

    module.DataLoader.__iter__ = changed_iter
    module._MultiProcessingDataLoaderIter._next_data = tried_next_data


def _change(loader: Any) -> _Loader:
    state, workers = input_of(loader), asked("loader_workers")
    # Keras puts a loader around each other kind of input, which has settings of its own.
    if state.is_set or type(loader.dataset).__module__.startswith("keras."):
        return state
    state.is_set, fields = True, {}
    if asked("pin_memory") is not None and ON_GPU:
        if asked("pin_memory") and any(getattr(x, "is_cuda", 0) is True for x in _parts(loader)):
            state.reasons["pin_memory"] = "the data is on the GPU already"
        else:
            fields["pin_memory"] = asked("pin_memory")
    if workers not in (None, loader.num_workers):
        reason = _why_workers_change_the_data(loader)
        if reason:
            state.reasons["loader_workers"] = reason
        else:
            fields.update(_worker_fields(loader, workers))
            if workers:
                state.own_fields = {name: vars(loader).get(name) for name in fields}
    vars(loader).update(fields)  # A loader refuses to have some of them assigned.
    state.read(loader)
    return state


def _worker_fields(loader: Any, workers: int) -> Dict[str, Any]:
    if not workers:
        return {"num_workers": 0, "persistent_workers": False, "timeout": 0}
    fields = {"num_workers": workers, "prefetch_factor": loader.prefetch_factor or 2}
    multiprocessing = sys.modules["torch"].multiprocessing
    # Python 3.14's way to start them would run a script again that has no `__main__` guard.
    is_chosen = loader.multiprocessing_context or multiprocessing.get_start_method(True) == "spawn"
    if not loader.num_workers and not is_chosen:
        fields["_DataLoader__multiprocessing_context"] = multiprocessing.get_context("fork")
    return fields


def _change_back(loader: Any, error: Exception) -> None:
    state = input_of(loader)
    vars(loader).update(state.own_fields or {}, _iterator=None)
    state.own_fields = None
    state.reasons["loader_workers"] = f"the dataset fails in a worker ({summary_of(error)})"
    state.read(loader)


def _why_workers_change_the_data(loader: Any) -> Optional[str]:
    if isinstance(loader.dataset, sys.modules["torch"].utils.data.IterableDataset):
        names = names_in(loader.worker_init_fn).union(*(names_in(type(x)) for x in _parts(loader)))
        if not {"get_worker_info", "num_workers"} <= names:
            return "each worker would repeat all the data of its IterableDataset"
    if loader.num_workers:
        return None
    for part in _parts(loader, skip="get_worker_info"):
        is_generator = type(part).__name__ in _GENERATORS and not hasattr(part, "__next__")
        if is_generator:
            return "each worker would repeat the numbers of the dataset's own random generator"
        if _is_open_file(part):
            return "the workers would share a file that the dataset keeps open"
    return None


def keeps_a_file_open(dataset: Any) -> bool:
    return any(map(_is_open_file, _reachable(dataset, _MAX_DEPTH, None)))


def _is_open_file(value: Any) -> bool:
    return isinstance(value, io.IOBase) and not value.closed and value.readable()


def _parts(loader: Any, skip: Optional[str] = None) -> Iterator[Any]:
    return _reachable([loader.dataset, loader.collate_fn], _MAX_DEPTH, skip)


def _reachable(value: Any, depth: int, skip: Optional[str]) -> Iterator[Any]:
    """Yields a value and what its methods use of it, but not inside a class that uses `skip`."""
    yield value
    if isinstance(value, (list, tuple, dict)):
        inner = list(itertools.islice(value.values() if type(value) is dict else value, _MAX_ITEMS))
    elif hasattr(value, "__dict__") and not hasattr(value, "shape"):
        names = _names_in_class(type(value))
        inner = [] if skip in names else [x for k, x in vars(value).items() if k in names]
    else:
        return
    for each in inner if depth else ():
        yield from _reachable(each, depth - 1, skip)


_names_in_class: Any = functools.lru_cache(maxsize=None)(names_in)
