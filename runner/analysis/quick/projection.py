"""The rest of a fit that `--quick` stopped, from the part that was timed: see docs/quick.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.analysis.quick import stalls
from runner.analysis.quick.estimate import Error, Laps, Part, chance_of, pace_of, sampled
from runner.analysis.quick.stalls import busy_seconds
from runner.analysis.statistics import average, known
from runner.results.events import Epoch, Stop, Stretch

# A pace that held for seconds may not hold for hours. In the cloud logs that docs/quick.md
# names, the first steady epochs miss the pace of the rest by 4.8% at worst.
DRIFT = 0.05
ALIKE_PACES = 1.25
NOTABLE_STALL = 0.05


@dataclass(frozen=True)
class Projection:
    stop: Stop
    training: Part
    """An epoch without its validation and its idle waits."""
    validation: Part | None
    """None if the job has some, but none could be timed."""
    gap_seconds: float
    """Between two epochs of a fit."""
    period_extra_seconds: float
    """In wall time alone: the probe's work, and a loop's own between its epochs."""
    wait: Part = field(default_factory=Part)
    """The mean idle time of an epoch."""
    modelled_seconds: float = 0.0
    """How much of `wait` rests on the probe's trials."""
    borrowed_seconds: float = 0.0
    """Of `training`: callbacks that only another target was seen to run."""

    @property
    def warmup_seconds(self) -> float:
        return self.training.once + (self.validation or Part()).once

    @property
    def validation_seconds(self) -> float:
        return (self.validation or Part()).each * self.stop.validations_left

    @property
    def steady_seconds(self) -> float:
        """The mean epoch."""
        validation = self.validation_seconds / self.stop.epochs_left
        return self.training.each + self.wait.each + validation

    @property
    def train_left(self) -> float:
        epochs = self.stop.epochs_left * (self.steady_seconds + self.gap_seconds)
        return epochs + self.warmup_seconds

    @property
    def wall_left(self) -> float:
        return self.train_left + self.stop.epochs_left * self.period_extra_seconds

    @property
    def error(self) -> Error:
        """Of the time that is left."""
        drift = DRIFT * self.train_left
        validation = (self.validation or Part()).error.times(self.stop.validations_left)
        epochs = (self.training.error + self.wait.error).times(self.stop.epochs_left)
        return epochs + validation + Error(drift, drift)

    @property
    def caveats(self) -> tuple[str, ...]:
        found = {
            "validation": self.validation is None,
            "stalls": self.modelled_seconds > NOTABLE_STALL * self.steady_seconds,
            "callbacks-borrowed": self.borrowed_seconds > 0,
        }
        said = (c for c in self.stop.caveats if c != "callbacks" or not self.borrowed_seconds)
        return (*said, *(code for code, applies in found.items() if applies))

    def with_callbacks(self, seconds: float, their_training: float) -> "Projection":
        """Another target's. Here they may take as much longer, or shorter, as the steps do."""
        scaled = seconds * self.training.each / their_training
        doubt = Error(max(0.0, seconds - scaled), max(0.0, scaled - seconds))
        training = self.training + Part(seconds, error=doubt)
        return replace(self, training=training, borrowed_seconds=seconds)


def project(stop: Stop, epochs: Sequence[Epoch]) -> Projection | None:
    """`epochs` are the whole ones of the stopped fit. None if `stop` holds no pace."""
    projection = _timed(stop, epochs)
    return projection and _with_waits(projection, epochs)


def _timed(stop: Stop, epochs: Sequence[Epoch]) -> Projection | None:
    if not stop.epochs_left or stop.steady_epochs > len(epochs):
        return None
    if not stop.steady_epochs:
        if not stop.stretches:
            return None
        gaps = [epoch.gap_seconds for epoch in epochs]
        # Keras 2 stalls there, and the model will add that.
        gap = stalls.without_stall(gaps) if stop.stalls else average(gaps) or 0.0
        return Projection(stop, _from_steps(stop, epochs), _validation(stop, epochs[1:]), gap, 0.0)
    steady = epochs[-stop.steady_epochs :]
    gap = average(epoch.gap_seconds for epoch in steady) or 0.0
    first, last = steady[0], steady[-1]
    extra = 0.0
    if len(steady) > 1 and first.t is not None and last.t is not None:
        between = last.t - first.t - sum(epoch.seconds for epoch in steady[1:])
        extra = max(0.0, between / (len(steady) - 1) - gap)
    training = sampled([busy_seconds(epoch) - (epoch.validation_seconds or 0) for epoch in steady])
    validated = [epoch for epoch in epochs if epoch.validation_seconds is not None][1:]
    return Projection(stop, training, _validation(stop, validated[-len(steady) :]), gap, extra)


def _with_waits(projection: Projection, epochs: Sequence[Epoch]) -> Projection:
    stop, waits = projection.stop, _steady_waits(projection.stop, epochs)
    seen = sampled(waits)
    if stop.stalls is None:
        return replace(projection, wait=seen)
    validation = (projection.validation or Part()).each
    share = min(1.0, stop.validations_left / stop.epochs_left)
    modelled = stalls.modelled(stop.stalls, projection.training.each, validation, share)
    if not waits or stop.validation is not None:
        return replace(projection, wait=seen + modelled, modelled_seconds=modelled.each)
    setup = Part(stalls.without_stall(epoch.wait_seconds for epoch in epochs))
    weight = stalls.trials_weight(len(waits))
    wait = stalls.pooled(seen, setup + modelled, weight)
    guessed = max(weight * modelled.each, abs(wait.each - seen.each))
    return replace(projection, wait=wait, modelled_seconds=guessed)


def _steady_waits(stop: Stop, epochs: Sequence[Epoch]) -> list[float]:
    start = len(epochs) - stop.steady_epochs
    usual = average(map(busy_seconds, epochs[start:])) or 0.0
    # A stall is about as long as the epoch before it, and that one may have been warming up.
    if start and stop.steady_epochs > 1 and busy_seconds(epochs[start - 1]) > ALIKE_PACES * usual:
        start += 1
    return known(epoch.wait_seconds for epoch in epochs[start:])


def _from_steps(stop: Stop, epochs: Sequence[Epoch]) -> Part:
    first, last = stop.stretches[0], stop.stretches[-1]
    paces = [pace_of(_steady(stretch)) for stretch in (first, last)]
    laps = [lap for stretch in stop.stretches for lap in _steady(stretch)]
    pace = pace_of(laps) if max(paces) <= ALIKE_PACES * min(paces) else paces[-1]
    # Two stretches that disagree may show a cache which only the start of an epoch fits.
    error = Error(pace - min(paces), max(paces) - pace, chance_of(laps)).times(last.steps)
    restart, steps = _lead_excess(last), pace * last.steps + (stop.input_seconds or 0.0)
    if last.first:
        # Compiling cannot be told from filling a shuffle buffer, which each epoch does again.
        doubt = Error(up=restart * (stop.epochs_left - 1) / stop.epochs_left)
        return Part(steps, restart, error + doubt)
    once = max(0.0, _lead_excess(first) - restart) if first.first else 0.0
    callbacks = (epochs[-1].callback_seconds or 0.0) if epochs else 0.0
    # It was seen once, and a buffer that is slow to fill gives some of that back at the end.
    return Part(steps + restart + callbacks, once, error + Error(restart, restart))


def _validation(stop: Stop, later: Sequence[Epoch]) -> Part | None:
    """`later` are epochs whose validation, if they have one, is not the fit's first."""
    if not stop.validations_left:
        return Part()
    if (stretch := stop.validation) is None:
        seconds = known(epoch.validation_seconds for epoch in later)
        return sampled(seconds) if seconds else None
    if len(stretch.laps) == 1 and stretch.first:
        half = stretch.laps[0][0] / 2  # One batch, of which an unknown share was tracing.
        return Part(half, half, Error(half, half))
    laps, excess = list(_steady(stretch)), _lead_excess(stretch)
    each, chance = pace_of(laps) * stretch.steps, Error(chance=chance_of(laps) * stretch.steps)
    if stretch.first:
        return Part(each, excess, chance + Error(up=excess))
    return Part(each + excess, error=chance)


def _steady(stretch: Stretch) -> Laps:
    return stretch.laps[stretch.lead :] or stretch.laps[-1:]


def _lead_excess(stretch: Stretch) -> float:
    """What the start of a stretch took beyond its steady pace."""
    pace = pace_of(_steady(stretch))
    return max(0.0, sum(seconds - pace * steps for seconds, steps in stretch.laps))
