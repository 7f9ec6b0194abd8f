"""One run, with its measures worked out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from runner.analysis.quick.projection import Projection
from runner.analysis.quick.stalls import STALL_SECONDS
from runner.analysis.runs.training import (
    Fit,
    Kind,
    gather_fits,
    own_epochs,
    sort_into_kinds,
)
from runner.analysis.runs.warmup import warmup_positions
from runner.analysis.statistics import known, total
from runner.results.events import Epoch, Exit, FitBegin, FitEnd, Phase, Stop, Usage
from runner.results.model import Run

E = TypeVar("E")


@dataclass(frozen=True)
class TimedRun:
    stored: Run
    events: Mapping[type, Sequence[Any]]
    """By type, so that a look-up does not walk through every epoch."""
    epochs: Sequence[Epoch]
    fits: Sequence[Fit]
    kinds: Sequence[Kind]
    warmup: frozenset[int] = frozenset()
    """Positions in `epochs`."""
    dropped_fits: int = 0
    """Those that it went on to, but that a stopped run of the same program never saw."""

    @classmethod
    def of(cls, run: Run) -> "TimedRun":
        events: dict[type, list[Any]] = defaultdict(list)
        for event in run.events:
            events[type(event)].append(event)
        epochs = own_epochs(events[Epoch], events[FitEnd])
        fits = gather_fits(epochs, events[FitBegin], events[FitEnd], next(iter(events[Stop]), None))
        return cls(run, events, epochs, fits, sort_into_kinds(fits))

    def with_only(self, fits: int) -> "TimedRun":
        """As if it had ended with that many fits."""
        if len(self.fits) <= fits or (end := _end_of(self.fits[fits - 1])) is None:
            return self
        timings = (Epoch, FitBegin, FitEnd, Stop)
        events = [e for e in self.stored.events if not isinstance(e, timings) or (e.t or 0) <= end]
        shorter = TimedRun.of(replace(self.stored, events=events))
        return replace(shorter, stored=self.stored, dropped_fits=len(self.fits) - len(shorter.fits))

    def with_warmup(self, lengths: Sequence[int], otherwise: int) -> "TimedRun":
        positions: set[int] = set()
        for index, kind in enumerate(self.kinds):
            length = lengths[index] if index < len(lengths) else otherwise
            positions |= warmup_positions(kind, length)
        return replace(self, warmup=frozenset(positions))

    def all(self, event: type[E]) -> Sequence[E]:
        return self.events.get(event, ())

    def last(self, event: type[E]) -> E | None:
        return found[-1] if (found := self.all(event)) else None

    def steady_epochs(self, kind: Kind) -> list[Epoch]:
        return [self.epochs[at] for fit in kind for at in fit.positions if at not in self.warmup]

    def warmup_epochs(self, kind: Kind) -> list[Epoch]:
        return [self.epochs[at] for fit in kind for at in fit.positions if at in self.warmup]

    @property
    def usage(self) -> Usage:
        return self.last(Usage) or Usage()

    @property
    def stop(self) -> Stop | None:
        return self.last(Stop)

    @cached_property
    def projection(self) -> Projection | None:
        return next((fit.projection for fit in self.fits if fit.projection), None)

    @property
    def projected(self) -> bool:
        """Whether its figures are for another stretch of the job than the one that ran."""
        return bool(self.stop or self.dropped_fits)

    @cached_property
    def epoch_count(self) -> int:
        """With those that are projected."""
        return sum(fit.epoch_count for fit in self.fits)

    @property
    def measured_wall(self) -> float | None:
        return end.wall_seconds if (end := self.last(Exit)) else None

    @property
    def wall(self) -> float | None:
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
    def whole(self) -> float | None:
        """The widest measure that the run has."""
        return self.train if self.wall is None else self.wall

    @cached_property
    def steady(self) -> float | None:
        shares = [self.steady_share(fit) for fit in self.fits]
        epochs = sum(count for _, count, _ in shares)
        return sum(seconds for seconds, _, _ in shares) / epochs if epochs else None

    def steady_share(self, fit: Fit) -> tuple[float, int, int]:
        """The seconds, epochs and steps of a fit after its warm-up."""
        if fit.projection:
            count = max(1, fit.epoch_count - 1)
            return fit.projection.steady_seconds * count, count, (fit.epoch_steps or 0) * count
        epochs = self.steady_epochs([fit])
        return sum(e.seconds for e in epochs), len(epochs), sum(e.steps or 0 for e in epochs)

    @cached_property
    def steps(self) -> int | None:
        return self.planned_steps if self.projection else _all_of([e.steps for e in self.epochs])

    @cached_property
    def planned_steps(self) -> int | None:
        """If every epoch of a fit is like its first."""
        fits = (fit for fit in self.fits if fit.epoch_count)
        return _all_of([fit.epoch_steps and fit.epoch_steps * fit.epoch_count for fit in fits])

    @cached_property
    def waits(self) -> list[float]:
        """Keras 2 stalls between its epochs rather than inside them."""
        gaps = known(epoch.gap_seconds for epoch in self.epochs)
        inside = known(epoch.wait_seconds for epoch in self.epochs)
        return inside + [gap for gap in gaps if gap >= STALL_SECONDS]

    @cached_property
    def waiting(self) -> float | None:
        return total(self.waits)

    @cached_property
    def losses(self) -> list[float]:
        return [epoch.loss for epoch in self.epochs if epoch.loss is not None]

    @cached_property
    def phases(self) -> dict[str, list[Phase]]:
        phases: dict[str, list[Phase]] = {}
        # In a stopped run, any phase may have been about to come again.
        for phase in () if self.projected else self.all(Phase):
            phases.setdefault(phase.name, []).append(phase)
        return phases

    def phase_seconds(self, name: str) -> float | None:
        return total(phase.seconds for phase in self.phases.get(name, ()))


def _all_of(counts: Sequence[int | None]) -> int | None:
    return None if not counts or None in counts else sum(filter(None, counts))


def _end_of(fit: Fit) -> float | None:
    return fit.end.t if fit.end else fit.epochs[-1].t if fit.epochs else None
