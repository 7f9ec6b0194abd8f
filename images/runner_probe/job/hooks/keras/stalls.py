"""Measures how often TensorFlow stalls on this machine when a tf.data iterator is dropped.

Dropping one wakes its tuning thread, which may run before it is told to end, and then sleeps on.
Which comes first is up to the scheduler. After a long epoch that sleep is long too. No abridged
epoch shows it, and a few whole ones say little, so the race is run here on small iterators.
"""

import sys
from time import monotonic
from typing import Any, Dict, Optional

from runner_probe.job.hooks.keras import inputs, models

# This makes 24 trials, which take about 2 s, at the usual window of 8 s.
_TRIALS_PER_WINDOW_SECOND, _MIN_TRIALS = 3, 4
# The thread wakes at about 60 ms of its life, and next at 140 ms. So a drop after 70 ms that
# stalls takes about 70 ms more, and one that takes under 20 ms did not stall.
_LIFE_SECONDS, _STALL_SECONDS = 0.07, 0.02
_MATRIX_SIZE, _PRODUCTS = 256, 6


def is_autotuned(model: Any, data: Any) -> bool:
    """True if the input gets a tuning thread. Keras on TensorFlow makes a dataset of any input."""
    if inputs.kind(data) != inputs.TF_DATA:
        return models.backend(model) == "tensorflow"
    return getattr(getattr(data.options(), "autotune", None), "enabled", None) is not False


def sample_iterator_stalls(window: float) -> Optional[Dict[str, int]]:
    """Drops some small iterators, and returns the number of `trials` and how many `stalled`."""
    tf: Any = sys.modules["tensorflow"]
    if not tf.executing_eagerly():
        return None
    trials, stalled = max(_MIN_TRIALS, int(_TRIALS_PER_WINDOW_SECOND * window)), 0
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.range(2**40).batch(2).prefetch(-1)
        step = tf.function(_busy_step, autograph=False)
        step(iter(dataset))
        for _ in range(trials):
            iterator, begun = iter(dataset), monotonic()
            while monotonic() - begun < _LIFE_SECONDS:
                step(iterator)
            dropped = monotonic()
            del iterator
            stalled += monotonic() - dropped > _STALL_SECONDS
    return {"trials": trials, "stalled": stalled}


def _busy_step(iterator: Any) -> Any:
    """Keeps the cores busy as training does: after a sleep, a drop hardly ever stalls."""
    tf: Any = sys.modules["tensorflow"]
    matrix = tf.fill((_MATRIX_SIZE, _MATRIX_SIZE), tf.cast(next(iterator)[0] % 1, "float32"))
    for _ in range(_PRODUCTS):
        matrix = tf.matmul(matrix, matrix)
    return matrix
