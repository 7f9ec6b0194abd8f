"""Times the waits for tf.data, and counts the samples that it gives. JAX loops use it too."""

import itertools
import sys
from typing import Any, Callable, Dict, Optional
from weakref import finalize

from runner_probe import variables
from runner_probe.job.faults import attempt
from runner_probe.job.hooks.tensorflow import graphs
from runner_probe.job.inferred import of_thread, step_recorder
from runner_probe.job.inferred.functions import tracing
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.settings import tf_data
from runner_probe.job.startup import options


class _Reading:
    def __init__(self, recorder: StepRecorder, current_pass: Pass, is_batched: bool) -> None:
        self.recorder, self.current_pass = recorder, current_pass
        self.is_batched = is_batched
        """True if the first dimension of each element is known to count its samples."""
        self.traces = -1
        """`tracing.count` at an eager call. Until that changes, no call is part of a graph."""


_readings: Dict[int, _Reading] = {}
"""By the id of each live iterator. An attribute would be tracked for checkpoints."""
_dataset_numbers: Dict[int, int] = {}
"""By the id of each live dataset. A validation's dataset may get the id of a freed training's."""
_numbers = itertools.count()


def install(tf: Any) -> None:
    owner = sys.modules["tensorflow.python.data.ops.iterator_ops"].OwnedIterator
    construct, is_eager = owner.__init__, tf.executing_eagerly

    @graphs.wraps(construct)
    def watched_init(self: Any, dataset: Any = None, *args: Any, **kwargs: Any) -> None:
        begun = attempt(_begin_pass, dataset) if dataset is not None and is_eager() else None
        construct(self, dataset, *args, **kwargs)
        if begun:
            attempt(_keep_pass, self, *begun)

    def timing(fetch: Any, ended: Callable[[], Exception]) -> Any:
        @graphs.wraps(fetch)
        def timed_next(self: Any) -> Any:
            reading, routine = _readings.get(id(self)), of_thread.recorder.routine
            is_routine = (
                routine
                and reading
                and routine.reading is reading.current_pass
                and len(routine.samples) < routine.max_batches
                and reading.traces == tracing.count
            )
            mark = routine.mark() if is_routine else attempt(_before_batch, reading, is_eager())
            if mark is None or reading is None:
                return fetch(self)
            try:
                if reading.current_pass.is_cut:
                    raise ended()
                batch = fetch(self)
            except (StopIteration, tf.errors.OutOfRangeError):
                attempt(_end_pass, reading)
                raise
            samples = _first_length(batch) if reading.is_batched else None
            if is_routine and of_thread.recorder.routine is routine:
                routine.samples.append(samples)
                routine.waits.append((mark, routine.mark()))
            else:
                attempt(reading.recorder.passes.after_batch, reading.current_pass, mark, samples)
            return batch

        return timed_next

    owner.__init__ = watched_init
    owner.__next__ = timing(owner.__next__, StopIteration)
    owner.get_next = timing(owner.get_next, lambda: tf.errors.OutOfRangeError(None, None, "ended"))


def _begin_pass(dataset: Any) -> Any:
    recorder = step_recorder()
    if recorder is None:
        return None
    if id(dataset) not in _dataset_numbers:
        _dataset_numbers[id(dataset)] = next(_numbers)
        finalize(dataset, _dataset_numbers.pop, id(dataset), None)
    begun = recorder.passes.begin("tf.data", _dataset_numbers[id(dataset)], _length(dataset))
    begun.can_be_cut, begun.loader_id = True, id(dataset)
    begun.settings = begun.settings or attempt(tf_data.input_of, dataset)
    return _Reading(recorder, begun, _batchings(dataset) == 1), recorder.begin_input()


def _length(dataset: Any) -> Optional[int]:
    """Returns the number of batches, if `--quick` needs it and the dataset knows it."""
    if variables.QUICK not in options or not hasattr(dataset, "cardinality"):
        return None
    return max(0, int(dataset.cardinality())) or None


def _keep_pass(iterator: Any, reading: _Reading, mark: Any) -> None:
    reading.recorder.end_input(mark)
    _readings[id(iterator)] = reading
    finalize(iterator, _readings.pop, id(iterator), None)


def _before_batch(reading: Optional[_Reading], is_eager: bool) -> Any:
    if not is_eager:
        graphs.note_fetch()
    if reading is None or not is_eager:
        return None
    reading.traces = tracing.count
    # Another thread that reads ahead does not hold up the steps.
    if step_recorder() is not reading.recorder:
        return None
    return reading.recorder.passes.before_batch(reading.current_pass)


def _end_pass(reading: _Reading) -> None:
    step_recorder()  # This ends a routine.
    if reading.recorder.is_validating:
        reading.recorder.watch.clock.after_queued_work()
    reading.recorder.passes.end(reading.current_pass)


def _batchings(dataset: Any) -> int:
    """Returns how many dimensions the pipeline's batching has put in front of each sample."""
    count = 0
    while dataset is not None and "Unbatch" not in type(dataset).__name__:
        count += "Batch" in type(dataset).__name__
        dataset = next(iter(dataset._inputs()), None)
    return count


def _first_length(batch: Any) -> Optional[int]:
    try:
        while isinstance(batch, (tuple, dict)):
            batch = next(iter(batch.values())) if isinstance(batch, dict) else batch[0]
        return int(batch._shape_tuple()[0])
    except Exception:  # It is a sparse or ragged tensor, or a later stage has made it a scalar.
        return None
