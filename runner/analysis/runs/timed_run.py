"""One run, with its wall, train and steady times worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.analysis.quick.projection import Projection
from runner.analysis.quick.stalls import idle_waits
from runner.analysis.runs import gpus, parallel, steps
from runner.analysis.runs.gather import gather_fits
from runner.analysis.runs.training import (
    Fit,
    Kind,
    are_unlike_logged_fits,
    sort_into_kinds,
    sum_if_known,
)
from runner.analysis.runs.warmup import warmup_positions
from runner.analysis.statistics import known, total
from runner.results.events import Epoch, Exit, FitBegin, FitEnd, Phase, Steps, Stop, Usage
from runner.results.model import Run


@dataclass(frozen=True)
class TimedRun:
    stored: Run
    epochs: Sequence[Epoch]
    fits: Sequence[Fit]
    kinds: Sequence[Kind]
    steps_only: Sequence[Fit] = ()
    """The inferred fits of a run with marked epochs. They add nothing to the training time."""
    warmup: frozenset[int] = frozenset()
    """The positions of the warm-up epochs in `epochs`."""
    dropped_fits: int = 0
    """The number of later fits left out, so that this run covers the same work as a stopped one."""
    distrusted: bool = False
    """True if the target has impossible times. Only a wall time by our own clock is then given."""

    @classmethod
    def of(cls, run: Run) -> "TimedRun":
        fits, steps_only = gather_fits(run)
        placed = {at: e for fit in fits for at, e in zip(fit.positions, fit.epochs, strict=True)}
        epochs = [placed[position] for position in range(len(placed))]
        return cls(run, epochs, fits, sort_into_kinds(fits), steps_only)

    def with_first_fits(self, count: int) -> "TimedRun":
        """Returns the run as if it had ended after its first `count` fits."""
        if len(self.fits) <= count or (end := _end_of(self.fits[count - 1])) is None:
            return self
        timings = (Epoch, Steps, FitBegin, FitEnd, Stop)
        events = [e for e in self.stored.events if not isinstance(e, timings) or (e.t or 0) <= end]
        shorter = TimedRun.of(replace(self.stored, events=events))
        return replace(shorter, dropped_fits=len(self.fits) - len(shorter.fits))

    def with_warmup(self, lengths: Sequence[int], otherwise: int) -> "TimedRun":
        """Marks the warm-up epochs. `lengths` gives their number for each kind of fit."""
        positions: set[int] = set()
        for index, kind in enumerate(self.kinds):
            length = lengths[index] if index < len(lengths) else otherwise
            positions |= warmup_positions(kind, length)
        return replace(self, warmup=frozenset(positions))

    def steady_epochs(self, kind: Kind) -> list[Epoch]:
        return [self.epochs[i] for fit in kind for i in fit.positions if i not in self.warmup]

    def warmup_epochs(self, kind: Kind) -> list[Epoch]:
        return [self.epochs[i] for fit in kind for i in fit.positions if i in self.warmup]

    @cached_property
    def usage(self) -> Usage:
        """Its `gpu` covers all the GPUs of the run together."""
        usage = self.stored.last(Usage) or Usage()
        return usage.model_copy(update={"gpu": gpus.together(usage.gpus)}) if usage.gpus else usage

    @cached_property
    def replicas(self) -> int:
        """The number of ranks or of GPUs that shared the training, whichever is more."""
        return max(self.ranks or 1, len({gpu.uuid for gpu in gpus.used_gpus(self.stored)} - {None}))

    @property
    def stop(self) -> Stop | None:
        return self.stored.last(Stop)

    @cached_property
    def projection(self) -> Projection | None:
        return next((fit.projection for fit in self.fits if fit.projection), None)

    @property
    def projected(self) -> bool:
        """True if the figures cover more of the job than really ran, or less of it."""
        return bool(self.stop or self.dropped_fits)

    @property
    def is_open_ended(self) -> bool:
        """True if `--quick` stopped a fit of unknown length, so that the run has no totals."""
        return any(fit.is_open_ended for fit in self.fits)

    @cached_property
    def epoch_count(self) -> int:
        """The number of epochs, including projected ones."""
        return sum(fit.epoch_count for fit in self.fits)

    @property
    def measured_wall(self) -> float | None:
        return end.wall_seconds if (end := self.stored.last(Exit)) else None

    @property
    def wall_resolution(self) -> float | None:
        """The step to which the wall time was rounded, if it is an imported total."""
        return end.resolution_seconds if (end := self.stored.last(Exit)) else None

    @property
    def wall(self) -> float | None:
        """The wall time as measured or, under `--quick`, to the end of the last covered fit."""
        if self.distrusted and (self.projected or self.wall_resolution):
            return None
        if self.dropped_fits and not self.stop:
            return self.trained_until
        if self.stop is None:
            return self.measured_wall
        if self.projection is None or self.stop.t is None or self.is_open_ended:
            return None
        return max(0.0, self.stop.t - self.stop.abridged_seconds) + self.projection.wall_left

    @property
    def trained_until(self) -> float | None:
        return _end_of(self.fits[-1]) if self.fits else None

    @cached_property
    def train(self) -> float | None:
        if self.first_epoch_includes_startup or self.distrusted or self.is_open_ended:
            return None
        seconds = None if self.stop and not self.projection else total(f.seconds for f in self.fits)
        return seconds and seconds / self.concurrency

    @property
    def first_epoch_includes_startup(self) -> bool:
        """True if `epoch_pattern` timed it from the job's start, so training has no known start."""
        return bool(self.epochs and self.epochs[0].includes_startup)

    @cached_property
    def concurrency(self) -> float:
        """The mean number of independent trainings that ran at once."""
        return 1.0 if self.stop else parallel.concurrency(self.fits)

    @property
    def trained(self) -> bool:
        """True if any epoch or step was timed."""
        return bool(self.kinds)

    @property
    def wall_or_train(self) -> float | None:
        return self.train if self.wall is None else self.wall

    @cached_property
    def steady(self) -> float | None:
        """The mean time of an epoch after warm-up, unless it would mix unlike fits of a log."""
        totals = [self.steady_totals(fit) for fit in self.fits if not self.has_unlike_fits]
        epochs = sum(count for _, count, _ in totals)
        return sum(seconds for seconds, _, _ in totals) / epochs if epochs else None

    @cached_property
    def has_unlike_fits(self) -> bool:
        return are_unlike_logged_fits(self.fits)

    def steady_totals(self, fit: Fit) -> tuple[float, int, int]:
        """Returns the seconds, epochs and steps of a fit after its warm-up."""
        if self.distrusted or (fit.projection and not fit.epoch_count):
            return 0.0, 0, 0
        if fit.projection:
            count = max(1, fit.epoch_count - 1)
            return fit.projection.steady_seconds * count, count, (fit.epoch_steps or 0) * count
        epochs = self.steady_epochs([fit])
        return sum(e.seconds for e in epochs), len(epochs), sum(e.steps or 0 for e in epochs)

    @cached_property
    def stepped(self) -> list[steps.FitSteps]:
        """The fits that the figures of steps come from."""
        fits = [fit for fit in self.fits if fit.trained]
        if self.steps_only:
            fits = [fit for fit in (*fits, *self.steps_only) if fit.windows]
        return steps.time_steps(fits, self.warmup)

    def stepped_in(self, kind: Kind) -> list[steps.FitSteps]:
        return [own for fit in kind if (own := self._stepped_by_id.get(id(fit)))]

    @cached_property
    def _stepped_by_id(self) -> dict[int, steps.FitSteps]:
        return {id(own.fit): own for own in self.stepped}

    @cached_property
    def steady_step(self) -> float | None:
        seconds, count, _ = steps.steady_totals(self.stepped)
        usable = not self.distrusted and not self.has_unlike_fits
        return seconds / count if count and usable else None

    @property
    def samples_per_second(self) -> float | None:
        seconds, _, samples = steps.steady_totals(self.stepped)
        usable = self.counted_samples and not self.distrusted
        return samples / seconds if samples and seconds and usable else None

    @property
    def input_wait_share(self) -> float | None:
        return None if self.distrusted else steps.input_wait_share(self.stepped)

    @property
    def ranks(self) -> int | None:
        return max((fit.ranks for fit in (*self.fits, *self.steps_only)), default=None)

    @cached_property
    def step_count(self) -> int | None:
        """The number of steps that ran or, if the run is projected, that were planned."""
        if self.projection:
            return self.planned_steps
        counted = sum_if_known(fit.steps for fit in self.fits if fit.trained)
        if counted is None and self.steps_only and not self.projected:
            return sum_if_known(own.fit.steps for own in self.stepped)
        return counted

    @cached_property
    def planned_steps(self) -> int | None:
        """The total number of steps, assuming that each epoch of a fit has as many as its first."""
        return sum_if_known(fit.planned_steps for fit in self.fits if fit.trained)

    @cached_property
    def counted_samples(self) -> bool:
        """True if samples were counted. A stated batch size overrates an epoch's last batch."""
        return bool(self.stepped) and all(own.fit.samples_per_step for own in self.stepped)

    @cached_property
    def step_size(self) -> float | None:
        """The mean number of samples in a step, over all ranks."""
        fits = [own.fit for own in self.stepped]
        if not fits or not all(fit.step_size and fit.steps for fit in fits):
            return None
        samples = sum((fit.step_size or 0) * (fit.steps or 0) for fit in fits)
        return samples / sum(fit.steps or 0 for fit in fits)

    @property
    def samples(self) -> int | None:
        """The samples that all ranks trained on. It is an estimate unless `counted_samples`."""
        if self.is_open_ended:
            return None
        # A marked loop may count its steps in another way than the fit that counted the samples.
        if self.step_size and not (self.steps_only and self.projected):
            return round(self.step_size * sum(own.fit.steps or 0 for own in self.stepped))
        return None if self.projected else sum_if_known(epoch.samples for epoch in self.epochs)

    @cached_property
    def waiting(self) -> float | None:
        return total(idle_waits(self.epochs))

    @cached_property
    def epoch_losses(self) -> list[float]:
        return known(epoch.loss for epoch in self.epochs)

    @cached_property
    def first_loss(self) -> float | None:
        windows = (window.loss for own in self.stepped for window in own.fit.windows)
        return next(iter(self.epoch_losses or known(windows)), self.final_loss)

    @cached_property
    def final_loss(self) -> float | None:
        """The loss of the last epoch or, if steps follow it or it has none, of the last steps."""
        last = self.stepped[-1].fit if self.stepped else Fit()
        in_steps = not self.epoch_losses or (last.last_windows and not self.steps_only)
        if in_steps and (loss := steps.final_loss(last)) is not None:
            return loss
        return self.epoch_losses[-1] if self.epoch_losses else None

    @cached_property
    def phases(self) -> dict[str, list[Phase]]:
        phases: dict[str, list[Phase]] = {}
        # A stopped run reports no phases, since any of them might have come again later.
        for phase in () if self.projected else self.stored.all(Phase):
            phases.setdefault(phase.name, []).append(phase)
        return phases

    def phase_seconds(self, name: str) -> float | None:
        return total(phase.seconds for phase in self.phases.get(name, ()))


def _end_of(fit: Fit) -> float | None:
    return fit.end.t if fit.end else fit.epochs[-1].t if fit.epochs else None
