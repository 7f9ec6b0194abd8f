"""One run, with its wall, train and steady times worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.analysis.quick.projection import Projection
from runner.analysis.quick.stalls import idle_waits
from runner.analysis.runs.training import (
    Fit,
    Kind,
    gather_fits,
    sort_into_kinds,
    without_double_timing,
)
from runner.analysis.runs.warmup import warmup_positions
from runner.analysis.statistics import total
from runner.results.events import Epoch, Exit, FitBegin, FitEnd, Phase, Stop, Usage
from runner.results.model import Run


@dataclass(frozen=True)
class TimedRun:
    stored: Run
    epochs: Sequence[Epoch]
    fits: Sequence[Fit]
    kinds: Sequence[Kind]
    warmup: frozenset[int] = frozenset()
    """The positions of the warm-up epochs in `epochs`."""
    dropped_fits: int = 0
    """The number of later fits left out, so that this run covers the same work as a stopped one."""

    @classmethod
    def of(cls, run: Run) -> "TimedRun":
        epochs = without_double_timing(run.all(Epoch), run.all(FitEnd))
        stop = next(iter(run.all(Stop)), None)
        fits = gather_fits(epochs, run.all(FitBegin), run.all(FitEnd), stop)
        return cls(run, epochs, fits, sort_into_kinds(fits))

    def with_first_fits(self, count: int) -> "TimedRun":
        """Returns the run as if it had ended after its first `count` fits."""
        if len(self.fits) <= count or (end := _end_of(self.fits[count - 1])) is None:
            return self
        timings = (Epoch, FitBegin, FitEnd, Stop)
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

    @property
    def usage(self) -> Usage:
        return self.stored.last(Usage) or Usage()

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

    @cached_property
    def epoch_count(self) -> int:
        """The number of epochs, including projected ones."""
        return sum(fit.epoch_count for fit in self.fits)

    @property
    def measured_wall(self) -> float | None:
        return end.wall_seconds if (end := self.stored.last(Exit)) else None

    @property
    def wall(self) -> float | None:
        """The wall time as measured or, under `--quick`, to the end of the last covered fit."""
        if self.dropped_fits and not self.stop:
            return self.trained_until
        if self.stop is None:
            return self.measured_wall
        if self.projection is None or self.stop.t is None:
            return None
        return max(0.0, self.stop.t - self.stop.abridged_seconds) + self.projection.wall_left

    @property
    def trained_until(self) -> float | None:
        return _end_of(self.fits[-1]) if self.fits else None

    @cached_property
    def train(self) -> float | None:
        return None if self.stop and not self.projection else total(f.seconds for f in self.fits)

    @property
    def wall_or_train(self) -> float | None:
        return self.train if self.wall is None else self.wall

    @cached_property
    def steady(self) -> float | None:
        """The mean time of an epoch after warm-up."""
        totals = [self.steady_totals(fit) for fit in self.fits]
        epochs = sum(count for _, count, _ in totals)
        return sum(seconds for seconds, _, _ in totals) / epochs if epochs else None

    def steady_totals(self, fit: Fit) -> tuple[float, int, int]:
        """Returns the seconds, epochs and steps of a fit after its warm-up."""
        if fit.projection:
            count = max(1, fit.epoch_count - 1)
            return fit.projection.steady_seconds * count, count, (fit.epoch_steps or 0) * count
        epochs = self.steady_epochs([fit])
        return sum(e.seconds for e in epochs), len(epochs), sum(e.steps or 0 for e in epochs)

    @cached_property
    def steps(self) -> int | None:
        counted = _sum_if_known([epoch.steps for epoch in self.epochs])
        return self.planned_steps if self.projection else counted

    @cached_property
    def planned_steps(self) -> int | None:
        """The total number of steps, assuming that each epoch of a fit has as many as its first."""
        fits = (fit for fit in self.fits if fit.epoch_count)
        return _sum_if_known([f.epoch_steps and f.epoch_steps * f.epoch_count for f in fits])

    @cached_property
    def waiting(self) -> float | None:
        return total(idle_waits(self.epochs))

    @cached_property
    def losses(self) -> list[float]:
        return [epoch.loss for epoch in self.epochs if epoch.loss is not None]

    @cached_property
    def phases(self) -> dict[str, list[Phase]]:
        phases: dict[str, list[Phase]] = {}
        # A stopped run reports no phases, since any of them might have come again later.
        for phase in () if self.projected else self.stored.all(Phase):
            phases.setdefault(phase.name, []).append(phase)
        return phases

    def phase_seconds(self, name: str) -> float | None:
        return total(phase.seconds for phase in self.phases.get(name, ()))


def _sum_if_known(counts: Sequence[int | None]) -> int | None:
    return None if not counts or None in counts else sum(filter(None, counts))


def _end_of(fit: Fit) -> float | None:
    return fit.end.t if fit.end else fit.epochs[-1].t if fit.epochs else None
