"""The weights that a JAX loop trains, and the means to wait for its steps."""

import sys
import weakref
from collections import Counter
from types import SimpleNamespace
from typing import Any, Callable, Collection, Dict, List, Optional, Tuple

from runner_probe.job import frameworks
from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.hooks.jax.programs import shape
from runner_probe.job.inferred.updates import FunctionUpdater


class _Newest:
    """An array from the latest update. An older one may have been donated to the next step."""

    array: Callable[[], Any] = staticmethod(lambda: None)


_newest = _Newest()


class Weights(FunctionUpdater):
    """It keeps no array alive."""

    backend, queues_steps = "jax", True

    def __init__(
        self, arrays: List[Any], has_device_axis: bool = False, computes_in: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.shapes = [shape(array)[has_device_axis:] for array in arrays]
        self._identity = object()
        self._shardings: List[Any] = []
        self._policy = Counter(str(array.dtype) for array in arrays).most_common(1)[0][0]
        narrow = sorted({"bfloat16", "float16"}.intersection(computes_in))
        if self._policy == "float32" and narrow:
            self._policy = "mixed_" + narrow[0]

    def look_at(self, arrays: List[Any]) -> None:
        """Notes where updated weights are."""
        self._shardings = list({array.sharding for array in arrays if hasattr(array, "sharding")})

    def note_result(self, array: Any) -> None:
        if hasattr(array, "is_deleted"):
            _newest.array = weakref.ref(array)

    def wait_for_device(self) -> None:
        array, jax = _newest.array(), frameworks.named("jax")
        if array is not None and not array.is_deleted():
            array.block_until_ready()
        elif jax:
            jax.wait()

    def read_means(self, arrays: List[Any]) -> List[float]:
        numpy = sys.modules["numpy"]
        # A script may donate what a step returned, or spread it over several machines.
        if not all(_is_readable(array) for array in arrays):
            return []
        for array in arrays:
            array.copy_to_host_async()
        values = map(numpy.asarray, arrays)
        return [float(value.astype(float).mean() if value.ndim else value) for value in values]

    def weights(self) -> Dict[Any, Tuple[int, ...]]:
        return {(self._identity, index): each for index, each in enumerate(self.shapes)}

    def places(self, framework: Framework) -> List[Place]:
        return framework.places_of([SimpleNamespace(sharding=each) for each in self._shardings])

    def dtype_policy(self) -> Optional[str]:
        return self._policy


def newest_id() -> int:
    return id(_newest.array())


def _is_readable(array: Any) -> bool:
    if not hasattr(array, "is_deleted") or array.is_deleted():
        return False
    return bool(array.is_fully_addressable or array.is_fully_replicated)
