"""TensorFlow's idle waits: epochs without them, and what they will add to those not yet run.

A dropped tf.data iterator may keep the job waiting until its tuning thread next wakes. The periods
are those of `Model::OptimizeLoop` in tensorflow/core/framework/model.cc.
"""

from dataclasses import replace
from statistics import fmean

from runner.analysis.quick.estimate import Error, Part
from runner.analysis.statistics import Samples, known
from runner.results.events import Epoch, Stalls

# A shorter wait is the work of setting up an epoch's input, not a stall.
STALL_SECONDS = 0.1
FIRST_PERIOD_SECONDS = 0.02
LONGEST_PERIOD_SECONDS = 60.0
# Epochs differ in length, and the wait jumps where the thread wakes.
_LENGTHS = [1 + step / 100 for step in range(-10, 11)]
# From the probe's small dataset to a job's own, as measured in docs/quick.md.
_FACTORS, _ARRAYS_FACTOR = (0.5, 1, 2), 1.5
# That step is off by about 0.11 in the chance, as is a count over 18 epochs: 6 in each of 3 runs.
_TRIALS_WORTH_EPOCHS = 6


def busy_seconds(epoch: Epoch) -> float:
    """Without its idle waits, which come and go at random."""
    return max(0.0, epoch.seconds - (epoch.wait_seconds or 0))


def trials_weight(epochs: int) -> float:
    """Of the probe's trials, beside the waits of this many whole epochs."""
    return _TRIALS_WORTH_EPOCHS / (_TRIALS_WORTH_EPOCHS + epochs)


def without_stall(waits: Samples) -> float:
    """The set-up that each of these holds."""
    return min(STALL_SECONDS, min(known(waits), default=0.0))


def pooled(seen: Part, expected: Part, weight: float) -> Part:
    """Of the same waits. Where those seen are outside the model's range, the error reaches them."""
    beyond = seen.each - expected.each
    error = replace(
        expected.error, down=max(expected.error.down, -beyond), up=max(expected.error.up, beyond)
    )
    return seen.times(1 - weight) + replace(expected, error=error).times(weight)


def modelled(seen: Stalls, training: float, validation: float, share: float) -> Part:
    """The mean stall of an epoch. `share` of the epochs have a validation."""

    def expected(chance: float) -> float:
        seconds = 0.0
        if seen.training:
            seconds += share * _expected_after_epoch(training, validation, chance)
            seconds += (1 - share) * _expected(training, chance)
        if seen.validation:
            seconds += share * _expected(validation, chance)
        return seconds

    chance = seen.stalled / seen.trials * (_ARRAYS_FACTOR if seen.arrays else 1)
    low, usual, high = (expected(min(1.0, factor * chance)) for factor in _FACTORS)
    return Part(usual, error=Error(max(0.0, usual - low), max(0.0, high - usual)))


def stall_after(life_seconds: float) -> float:
    wake, period = 0.0, FIRST_PERIOD_SECONDS
    while wake <= life_seconds and period < LONGEST_PERIOD_SECONDS:
        wake, period = wake + period, 2 * period
    return (
        wake - life_seconds
        if wake > life_seconds
        else (wake - life_seconds) % LONGEST_PERIOD_SECONDS
    )


def _expected(life_seconds: float, chance: float) -> float:
    return chance * fmean(stall_after(life_seconds * factor) for factor in _LENGTHS)


def _expected_after_epoch(training: float, validation: float, chance: float) -> float:
    """The training iterator lives through validation, and through any stall at its end."""
    life = training + validation
    longer = life + _expected(validation, 1) if validation else life
    return (1 - chance) * _expected(life, chance) + chance * _expected(longer, chance)
