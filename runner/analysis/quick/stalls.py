"""Finds TensorFlow's idle waits in epochs that ran, and bounds those that no epoch showed.

Keras drops a tf.data iterator after each epoch and each validation. The iterator's tuning thread
may miss the order to end, and the job then idles until that thread next wakes. Its sleeps double
from 20 ms up to 60 s: see `Model::OptimizeLoop` in tensorflow/core/framework/model.cc.
"""

from collections.abc import Sequence
from statistics import fmean

from runner.analysis.quick.estimate import ALIKE_PACES, RecurringCost, Uncertainty, mean_cost
from runner.analysis.statistics import average, known
from runner.results.events import Epoch, Stop

# A judgement: a shorter wait is the work of setting up an epoch's input, and not a stall.
STALL_SECONDS = 0.1
FIRST_PERIOD_SECONDS = 0.02
MAX_PERIOD_SECONDS = 60.0
# The wait jumps where the thread wakes, so it is averaged over epochs up to 10% shorter or longer.
_LENGTH_FACTORS = [1 + step / 100 for step in range(-10, 11)]


def is_stall(seconds: float) -> bool:
    return seconds >= STALL_SECONDS


def idle_waits(epochs: Sequence[Epoch]) -> list[float]:
    """Returns the waits inside the epochs, and the stalls between them (in older TensorFlow)."""
    gaps = known(epoch.gap_seconds for epoch in epochs)
    return known(epoch.wait_seconds for epoch in epochs) + list(filter(is_stall, gaps))


def projected_wait(
    stop: Stop, epochs: Sequence[Epoch], training: float, validation: float
) -> RecurringCost:
    """Returns the mean idle wait of a later epoch, which is that of the steady ones that ran.

    Stalls that the job may have, but did not show, only add to the uncertainty.
    `training` and `validation` are the seconds that one epoch and one validation take.
    """
    waits = _steady_waits(stop, epochs)
    seen, places = mean_cost(waits), stop.may_stall or stop.stalls
    if places is None:
        return seen
    share = min(1.0, stop.validations_left / stop.epochs_left)
    # The whole epochs say nothing about a validation that they did not have.
    validations = 0 if stop.validation else len(waits)
    most = (
        places.training * _highest_chance(len(waits)) * _mean_stall(training + share * validation)
    )
    most += places.validation * _highest_chance(validations) * share * _mean_stall(validation)
    return seen + RecurringCost(uncertainty=Uncertainty(up=max(0.0, most - seen.seconds_each)))


def _highest_chance(drops: int) -> float:
    """Returns how often a job may stall, although it did not in this many drops of an iterator.

    On 2-core VMs, single fits stalled in 11% to 56% of their drops, so with none seen it is 2/3.
    After many it nears 2/n, between the 95% bounds for one run (3/n) and for three (1/n).
    """
    return 2 / (drops + 3)


def _steady_waits(stop: Stop, epochs: Sequence[Epoch]) -> list[float]:
    start = len(epochs) - stop.steady_epochs
    usual = average(epoch.busy_seconds for epoch in epochs[start:]) or 0.0
    # A stall is about as long as the epoch before it, and that one may have been warming up.
    if start and stop.steady_epochs > 1 and epochs[start - 1].busy_seconds > ALIKE_PACES * usual:
        start += 1
    return known(epoch.wait_seconds for epoch in epochs[start:])


def stall_after(life_seconds: float) -> float:
    """Returns the time until the tuning thread next wakes, for an iterator of this age."""
    wake, period = 0.0, FIRST_PERIOD_SECONDS
    while wake <= life_seconds and period < MAX_PERIOD_SECONDS:
        wake, period = wake + period, 2 * period
    left = wake - life_seconds
    return left if left > 0 else left % MAX_PERIOD_SECONDS


def _mean_stall(life_seconds: float) -> float:
    return fmean(stall_after(life_seconds * factor) for factor in _LENGTH_FACTORS)
