"""Finds TensorFlow's idle waits in epochs that ran, and predicts them for those that did not.

A dropped tf.data iterator may keep the job waiting until its tuning thread next wakes. The periods
are those of `Model::OptimizeLoop` in tensorflow/core/framework/model.cc.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from runner.analysis.quick.estimate import ALIKE_PACES, RecurringCost, Uncertainty, mean_cost
from runner.analysis.statistics import Samples, average, known
from runner.results.events import Epoch, Stalls, Stop

# A judgement: a shorter wait is the work of setting up an epoch's input, and not a stall.
STALL_SECONDS = 0.1
FIRST_PERIOD_SECONDS = 0.02
MAX_PERIOD_SECONDS = 60.0
# The wait jumps where the thread wakes, so it is averaged over epochs up to 10% shorter or longer.
_LENGTH_FACTORS = [1 + step / 100 for step in range(-10, 11)]
# A job's own input stalls from half to twice as often as the probe's trials, and arrays 1.5 times
# as often. docs/quick.md gives the measurements.
_PROBABILITY_FACTORS, _ARRAYS_FACTOR = (0.5, 1, 2), 1.5
# The trials estimate the stall probability to about 0.11 either way, as 18 real epochs would.
# Over 3 runs, that is a weight of 6 epochs each.
_TRIALS_WORTH_EPOCHS = 6


def is_stall(seconds: float) -> bool:
    return seconds >= STALL_SECONDS


def idle_waits(epochs: Sequence[Epoch]) -> list[float]:
    """Returns the waits inside the epochs, and the stalls between them (in older TensorFlow)."""
    gaps = known(epoch.gap_seconds for epoch in epochs)
    return known(epoch.wait_seconds for epoch in epochs) + list(filter(is_stall, gaps))


def setup_seconds(waits: Samples) -> float:
    """Returns the part that all these waits have in common, which is set-up and not a stall."""
    return min(STALL_SECONDS, min(known(waits), default=0.0))


def projected_wait(
    stop: Stop, epochs: Sequence[Epoch], training: float, validation: float
) -> tuple[RecurringCost, float]:
    """Returns the mean idle wait of a later epoch, and how many of its seconds are modelled.

    `training` and `validation` are the seconds that one epoch and one validation take.
    """
    waits = _steady_waits(stop, epochs)
    seen = mean_cost(waits)
    if stop.stalls is None:
        return seen, 0.0
    share = min(1.0, stop.validations_left / stop.epochs_left)
    modelled = _modelled(stop.stalls, training, validation, share)
    if not waits or stop.validation is not None:
        return seen + modelled, modelled.seconds_each
    expected = RecurringCost(setup_seconds(epoch.wait_seconds for epoch in epochs)) + modelled
    # If the waits that were seen lie outside the model's range, the range grows to include them.
    beyond, error = seen.seconds_each - expected.seconds_each, expected.uncertainty
    error = replace(error, down=max(error.down, -beyond), up=max(error.up, beyond))
    weight = _TRIALS_WORTH_EPOCHS / (_TRIALS_WORTH_EPOCHS + len(waits))
    wait = seen.times(1 - weight) + replace(expected, uncertainty=error).times(weight)
    return wait, max(weight * modelled.seconds_each, abs(wait.seconds_each - seen.seconds_each))


def _steady_waits(stop: Stop, epochs: Sequence[Epoch]) -> list[float]:
    start = len(epochs) - stop.steady_epochs
    usual = average(epoch.busy_seconds for epoch in epochs[start:]) or 0.0
    # A stall is about as long as the epoch before it, and that one may have been warming up.
    if start and stop.steady_epochs > 1 and epochs[start - 1].busy_seconds > ALIKE_PACES * usual:
        start += 1
    return known(epoch.wait_seconds for epoch in epochs[start:])


def _modelled(seen: Stalls, training: float, validation: float, share: float) -> RecurringCost:
    """Returns the mean stall of an epoch, if `share` of the epochs have a validation."""

    def expected(probability: float) -> float:
        seconds = 0.0
        if seen.training:
            seconds += share * _mean_stall_with_validation(training, validation, probability)
            seconds += (1 - share) * _mean_stall(training, probability)
        if seen.validation:
            seconds += share * _mean_stall(validation, probability)
        return seconds

    probability = seen.stalled / seen.trials * (_ARRAYS_FACTOR if seen.arrays else 1)
    low, usual, high = (expected(min(1.0, f * probability)) for f in _PROBABILITY_FACTORS)
    return RecurringCost(usual, 0.0, Uncertainty(max(0.0, usual - low), max(0.0, high - usual)))


def stall_after(life_seconds: float) -> float:
    """Returns the time until the tuning thread next wakes, for an iterator of this age."""
    wake, period = 0.0, FIRST_PERIOD_SECONDS
    while wake <= life_seconds and period < MAX_PERIOD_SECONDS:
        wake, period = wake + period, 2 * period
    left = wake - life_seconds
    return left if left > 0 else left % MAX_PERIOD_SECONDS


def _mean_stall(life_seconds: float, probability: float) -> float:
    return probability * fmean(stall_after(life_seconds * factor) for factor in _LENGTH_FACTORS)


def _mean_stall_with_validation(training: float, validation: float, probability: float) -> float:
    # The training iterator lives through validation, and through any stall at its end.
    life = training + validation
    longer = life + _mean_stall(validation, 1) if validation else life
    without, after_stall = _mean_stall(life, probability), _mean_stall(longer, probability)
    return (1 - probability) * without + probability * after_stall
