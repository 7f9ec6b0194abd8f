"""Records the first steps of a training, so that `runner tune` can tell if a setting changed it.

It adds no wait for the device: losses are read where a window of steps has just been waited for,
and only batches in the host's memory are looked at. Each window sends its own `curve` event, so
a job that is stopped has sent all but its last few steps.
"""

import itertools
from collections import defaultdict
from typing import Any, DefaultDict, Dict, Iterator, List, Optional, Set, Tuple

from runner_probe import variables
from runner_probe.job import channel
from runner_probe.job.startup import options
from runner_probe.job.training import Training

IS_ON = variables.CURVE in options
# These are judgements. They bound the cost of a run to some tens of milliseconds.
MAX_STEPS, _MAX_BATCHES, _MAX_FITS = 1000, 200, 3
_MAX_ARRAYS, _MAX_ROWS, _VALUES_PER_ROW = 4, 128, 64

_fits = itertools.count()
wants_batches = IS_ON
"""A hook calls `note_batch` only while this is true."""
_batches: List[Tuple[Any, List[Any]]] = []
"""For each batch since the last window: its pass over a loader, and excerpts of its arrays."""


def note_batch(batch: Any, reading: Any = None) -> None:
    """Keeps a few values of each sample. `reading` is its Pass, if it may be a validation's."""
    # A pass has trained by its third batch, even behind a library that reads ahead.
    may_train = reading is None or reading.has_trained or reading.batches <= 2
    if may_train and len(_batches) < _MAX_BATCHES:
        arrays = itertools.islice(_host_arrays(batch), _MAX_ARRAYS)
        _batches.append((reading, [_excerpt(array) for array in arrays]))


class Curve:
    """The losses and the samples of one fit's first steps."""

    def __init__(self, training: Training, names: Dict[str, Any]) -> None:
        global wants_batches
        self._training, self._fit = training, names.get("fit")
        self.is_open = False
        if IS_ON and self._fit:
            self.is_open = wants_batches = not names.get("rank") and next(_fits) < _MAX_FITS
        self._steps = self._batch_count = 0
        self._rows: DefaultDict[int, Set[bytes]] = defaultdict(set)
        self._wholes: DefaultDict[int, Set[int]] = defaultdict(set)

    def add_window(self, steps: int, losses: List[List[Any]]) -> None:
        """Sends the steps of a window, which the device has done."""
        self.is_open = False  # After a fault, the later steps would get wrong numbers.
        points = self._training.curve_points(steps, losses, MAX_STEPS - self._steps)
        channel.send(
            "curve",
            fit=self._fit,
            losses=[(self._steps + step, loss) for step, loss in points],
            as_logged=self._training.curve_is_as_logged or None,
            batches=self._count_new_samples(),
        )
        self._steps += steps
        self.is_open = True
        if self._steps >= MAX_STEPS:
            self.end()

    def end(self) -> None:
        """Records no more. Once `--quick` has skipped steps, later ones match no other run."""
        global wants_batches
        self.is_open = wants_batches = False
        del _batches[:]

    def _count_new_samples(self) -> List[Dict[str, Any]]:
        global wants_batches
        counts = []
        taken = _batches[:]
        del _batches[: len(taken)]  # Keras may be adding more, from another thread.
        for reading, excerpts in taken:
            is_trained_on = reading is None or reading.has_trained
            if excerpts and is_trained_on and self._batch_count < _MAX_BATCHES:
                self._batch_count += 1
                new = [self._add(position, each) for position, each in enumerate(excerpts)]
                new_rows, is_new = zip(*new)
                counts.append({"rows": len(excerpts[0]), "new_rows": new_rows, "is_new": is_new})
        wants_batches = self._batch_count < _MAX_BATCHES
        return counts

    def _add(self, position: int, excerpt: Any) -> Tuple[int, bool]:
        """Returns how many of an array's rows were never seen before, and whether the array was."""
        rows, wholes = self._rows[position], self._wholes[position]
        known_rows, known_wholes = len(rows), len(wholes)
        data = excerpt.tobytes()
        width = len(data) // len(excerpt)
        rows.update(data[start : start + width] for start in range(0, len(data), width))
        wholes.add(hash(data))
        return len(rows) - known_rows, len(wholes) > known_wholes


def _host_arrays(value: Any) -> Iterator[Any]:
    """Yields the batch's arrays as NumPy's, without a copy."""
    if hasattr(value, "shape"):
        array = _as_numpy(value)
        if array is not None and array.ndim and array.size and not array.dtype.hasobject:
            yield array
    elif isinstance(value, (list, tuple)) or hasattr(value, "keys"):
        for item in value.values() if hasattr(value, "keys") else value:
            yield from _host_arrays(item)


def _as_numpy(array: Any) -> Optional[Any]:
    if type(array).__module__ == "numpy":
        return array
    try:
        return array.detach().numpy()
    except (AttributeError, TypeError, RuntimeError):
        return None  # It is not torch's, or is on a GPU, sparse, or of a type that NumPy lacks.


def _excerpt(array: Any) -> Any:
    """Copies values that are spread evenly over each row."""
    per_axis = round(_VALUES_PER_ROW ** (1 / max(1, array.ndim - 1)))
    strides = [max(1, size // per_axis) for size in array.shape[1:]]
    return array[(slice(_MAX_ROWS), *(slice(n // 2, None, n) for n in strides))].copy()
