"""How often TensorFlow stalls on this machine when a tf.data iterator is dropped.

Dropping one wakes its tuning thread, which may run before it is told to end, and then sleeps on.
Which comes first is up to the scheduler. After a long epoch that sleep is long too. No abridged
epoch shows it, and a few whole ones say little, so the race is run here on small iterators.
"""

import sys
from time import monotonic
from typing import Any, Dict, Optional

from runner_probe.job import inputs, models
from runner_probe.job.quick import pace

_TRIALS_IN_WINDOW = 3
_MIN_TRIALS = 4
# The thread wakes at about 60 ms of its life, and next at 140 ms.
_LIFE_SECONDS = 0.07
_STALL_SECONDS = 0.02
_SIDE, _PRODUCTS = 256, 6


def is_tuned(model: Any, data: Any) -> bool:
    """Keras on TensorFlow makes a dataset of any input."""
    if inputs.kind(data) != inputs.TF_DATA:
        return models.backend(model) == "tensorflow"
    return getattr(getattr(data.options(), "autotune", None), "enabled", None) is not False


def try_drops() -> Optional[Dict[str, int]]:
    tf: Any = sys.modules["tensorflow"]
    if not tf.executing_eagerly():
        return None
    trials, stalled = max(_MIN_TRIALS, int(_TRIALS_IN_WINDOW * pace.WINDOW_SECONDS)), 0
    with tf.device("/CPU:0"):
        dataset = tf.data.Dataset.range(2**40).batch(2).prefetch(-1)
        step = tf.function(_step, autograph=False)
        step(iter(dataset))
        for _ in range(trials):
            iterator, begun = iter(dataset), monotonic()
            while monotonic() - begun < _LIFE_SECONDS:
                step(iterator)
            dropped = monotonic()
            del iterator
            stalled += monotonic() - dropped > _STALL_SECONDS
    return {"trials": trials, "stalled": stalled}


def _step(iterator: Any) -> Any:
    """Keeps the cores busy as training does: after a sleep, the race is hardly ever lost."""
    tf: Any = sys.modules["tensorflow"]
    matrix = tf.fill((_SIDE, _SIDE), tf.cast(next(iterator)[0] % 1, "float32"))
    for _ in range(_PRODUCTS):
        matrix = tf.matmul(matrix, matrix)
    return matrix
