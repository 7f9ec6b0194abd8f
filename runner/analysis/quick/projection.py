"""Projects the rest of a fit that `--quick` stopped from the part that ran: see docs/quick.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.analysis.quick import stalls
from runner.analysis.quick.estimate import (
    ALIKE_PACES,
    Laps,
    RecurringCost,
    Uncertainty,
    mean_cost,
    pace_of,
    sampling_error,
)
from runner.analysis.statistics import average, known
from runner.results.events import Epoch, Stop, Stretch

# A pace that held for seconds may not hold for hours. This was chosen on Max Woolf's logs of Keras
# jobs on Google Compute Engine (github.com/minimaxir/deep-learning-cpu-gpu-benchmark). In the 45
# with ten epochs or more, the first steady epochs miss the pace of the rest by 4.8% at worst.
DRIFT = 0.05
NOTABLE_STALL_SHARE = 0.05  # A judgement: less than the drift does not need a caveat.


@dataclass(frozen=True)
class Projection:
    stop: Stop
    training: RecurringCost
    """The cost of an epoch, without its validation and its idle waits."""
    validation: RecurringCost
    validation_unknown: bool
    """True if the job has validation, but none could be timed."""
    gap_seconds: float
    """The time between two epochs of a fit."""
    overhead_seconds: float
    """The time per epoch that counts only as wall time: the probe's work, and a custom loop's."""
    wait: RecurringCost
    """The mean idle time of an epoch."""
    borrowed_seconds: float = 0.0
    """The part of `training` that is callbacks which were timed only on another target."""

    @property
    def is_open_ended(self) -> bool:
        """True if the planned length is unknown, so that there is a pace but no total."""
        return False

    @property
    def epoch_steps(self) -> int | None:
        return self.stop.stretches[0].steps if self.stop.stretches else None

    @property
    def warmup_seconds(self) -> float:
        return self.training.first_extra_seconds + self.validation.first_extra_seconds

    @property
    def validation_seconds(self) -> float:
        return self.validation.seconds_each * self.stop.validations_left

    @property
    def idle_seconds_each(self) -> float:
        gap = self.gap_seconds if stalls.is_stall(self.gap_seconds) else 0.0
        return self.wait.seconds_each + gap

    @property
    def steady_seconds(self) -> float:
        """The mean time of an epoch, with its idle waits and its share of validation."""
        validation = self.validation_seconds / self.stop.epochs_left
        return self.training.seconds_each + self.wait.seconds_each + validation

    @property
    def step_seconds(self) -> float | None:
        """The steady step in the last epoch that was cut short, if one was."""
        return pace_of(_steady_laps(self.stop.stretches[-1])) if self.stop.stretches else None

    @property
    def train_left(self) -> float:
        epochs = self.stop.epochs_left * (self.steady_seconds + self.gap_seconds)
        return epochs + self.warmup_seconds

    @property
    def wall_left(self) -> float:
        return self.train_left + self.stop.epochs_left * self.overhead_seconds

    @property
    def uncertainty(self) -> Uncertainty:
        """The uncertainty of the time that is left, in seconds."""
        drift = DRIFT * self.train_left
        validation = self.validation.uncertainty.times(self.stop.validations_left)
        epochs = (self.training.uncertainty + self.wait.uncertainty).times(self.stop.epochs_left)
        return epochs + validation + Uncertainty(drift, drift)

    @property
    def caveats(self) -> tuple[str, ...]:
        found = {
            "validation": self.validation_unknown,
            "stalls": self.wait.uncertainty.up > NOTABLE_STALL_SHARE * self.steady_seconds,
            "callbacks-borrowed": self.borrowed_seconds > 0,
        }
        stored = (c for c in self.stop.caveats if c != "callbacks" or not self.borrowed_seconds)
        return (*stored, *(code for code, applies in found.items() if applies))

    def with_callbacks(self, seconds: float, their_training: float) -> "Projection":
        """Adds another target's callback time. It may be off by as much as the steps differ."""
        scaled = seconds * self.training.seconds_each / their_training
        error = Uncertainty(max(0.0, seconds - scaled), max(0.0, scaled - seconds))
        training = self.training + RecurringCost(seconds, uncertainty=error)
        return replace(self, training=training, borrowed_seconds=seconds)


def project(stop: Stop, epochs: Sequence[Epoch]) -> Projection | None:
    """Projects a stopped fit, whose whole epochs are `epochs`. Returns None if it has no pace."""
    if not stop.epochs_left or stop.steady_epochs > len(epochs):
        return None
    if stop.steady_epochs:
        steady = epochs[-stop.steady_epochs :]
        training = mean_cost([e.busy_seconds - (e.validation_seconds or 0) for e in steady])
        validated = [epoch for epoch in epochs if epoch.validation_seconds is not None][1:]
        timed = _validation(stop, validated[-len(steady) :])
        gap = average(epoch.gap_seconds for epoch in steady) or 0.0
        overhead = max(0.0, _mean_seconds_between(steady) - gap)
    elif stop.stretches:
        training, timed = _training_from_steps(stop, epochs), _validation(stop, epochs[1:])
        gap, overhead = average(epoch.gap_seconds for epoch in epochs) or 0.0, 0.0
    else:
        return None
    validation = timed or RecurringCost()
    wait = stalls.projected_wait(stop, epochs, training.seconds_each, validation.seconds_each)
    return Projection(stop, training, validation, timed is None, gap, overhead, wait)


def _mean_seconds_between(epochs: Sequence[Epoch]) -> float:
    first, last = epochs[0], epochs[-1]
    if len(epochs) < 2 or first.t is None or last.t is None:
        return 0.0
    return (last.t - first.t - sum(epoch.seconds for epoch in epochs[1:])) / (len(epochs) - 1)


def _training_from_steps(stop: Stop, epochs: Sequence[Epoch]) -> RecurringCost:
    first, last = stop.stretches[0], stop.stretches[-1]
    paces = [pace_of(_steady_laps(stretch)) for stretch in (first, last)]
    laps = [lap for stretch in stop.stretches for lap in _steady_laps(stretch)]
    pace = pace_of(laps) if max(paces) <= ALIKE_PACES * min(paces) else paces[-1]
    # If the two stretches disagree, there may be a cache that only the start of an epoch fits in.
    error = Uncertainty(pace - min(paces), max(paces) - pace, sampling_error(laps))
    error = error.times(last.steps)
    restart, steps = _warmup_excess(last), pace * last.steps + (stop.input_seconds or 0.0)
    if last.first:
        # The slow start may be compiling (once), or filling a shuffle buffer (in every epoch).
        if_repeated = Uncertainty(up=restart * (stop.epochs_left - 1) / stop.epochs_left)
        return RecurringCost(steps, restart, error + if_repeated)
    once = max(0.0, _warmup_excess(first) - restart) if first.first else 0.0
    callbacks = (epochs[-1].callback_seconds or 0.0) if epochs else 0.0
    # The restart was timed only once, and a full buffer saves some of that time at the epoch's end.
    return RecurringCost(steps + restart + callbacks, once, error + Uncertainty(restart, restart))


def _validation(stop: Stop, later: Sequence[Epoch]) -> RecurringCost | None:
    """Returns one validation's cost, or None if unknown. `later` must omit the fit's first one."""
    if not stop.validations_left:
        return RecurringCost()
    if (stretch := stop.validation) is None:
        seconds = known(epoch.validation_seconds for epoch in later)
        return mean_cost(seconds) if seconds else None
    if len(stretch.laps) == 1 and stretch.first:
        once = stretch.laps[0][0]  # One batch, of which an unknown share was tracing.
        return RecurringCost(0.0, once, Uncertainty(up=once))
    laps, excess = _steady_laps(stretch), _warmup_excess(stretch)
    each = pace_of(laps) * stretch.steps
    error = Uncertainty(sampling=sampling_error(laps) * stretch.steps)
    if stretch.first:
        return RecurringCost(each, excess, error + Uncertainty(up=excess))
    return RecurringCost(each + excess, uncertainty=error)


def _steady_laps(stretch: Stretch) -> Laps:
    return stretch.laps[stretch.lead :] or stretch.laps[-1:]


def _warmup_excess(stretch: Stretch) -> float:
    """Returns how much longer the stretch took than it would have at its steady pace."""
    pace = pace_of(_steady_laps(stretch))
    return max(0.0, sum(seconds - pace * steps for seconds, steps in stretch.laps))
