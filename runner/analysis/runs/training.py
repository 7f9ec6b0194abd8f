"""One run's epochs, sorted into fits, and its fits into kinds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile

from runner.analysis.quick.projection import Projection, project
from runner.results.events import Epoch, FitBegin, FitEnd, Stop

# Folds differ by a step or two and are still the same kind of fit.
ALIKE_STEPS = 1.25


@dataclass
class Fit:
    """One `fit` call, one pass through a custom loop, or all the epochs that belong to neither."""

    positions: list[int] = field(default_factory=list)
    """Of its epochs, among those of the run."""
    epochs: list[Epoch] = field(default_factory=list)
    begin: FitBegin | None = None
    end: FitEnd | None = None
    projection: Projection | None = None

    @property
    def seconds(self) -> float:
        timed = sum(epoch.seconds for epoch in self.epochs)
        if self.projection:
            return (self.projection.stop.seconds or timed) + self.projection.train_left
        return self.end.seconds if self.end else timed

    @property
    def epoch_count(self) -> int:
        """With those that are projected."""
        return len(self.epochs) + (self.projection.stop.epochs_left if self.projection else 0)

    @property
    def epoch_steps(self) -> int | None:
        """Of its first epoch."""
        if self.epochs:
            return self.epochs[0].steps
        return self.projection.stop.stretches[0].steps if self.projection else None

    @property
    def is_call(self) -> bool:
        """Of `fit`."""
        return not self.epochs or self.epochs[0].fit is not None

    @property
    def model(self) -> str | None:
        last = self.projection.stop if self.projection else self.end
        return last.model if last else None

    @property
    def batch_size(self) -> int | None:
        return self.begin.batch_size if self.begin else None


Kind = Sequence[Fit]
"""Fits of the same model and batch size, with about as many steps in an epoch."""


def own_epochs(epochs: Sequence[Epoch], ends: Sequence[FitEnd]) -> list[Epoch]:
    """Drops a loop's epochs where they time the same seconds as a `fit` call."""
    calls = sorted((end.t, end.seconds) for end in ends if end.t is not None)

    def overlaps(epoch: Epoch) -> bool:
        if epoch.fit is not None or epoch.t is None:
            return False
        start = epoch.t - epoch.seconds
        first = bisect_left(calls, (start, 0.0))
        return any(
            min(end, epoch.t) - max(end - length, start) > min(length, epoch.seconds) / 2
            for end, length in calls[first : first + 2]
        )

    return [epoch for epoch in epochs if not overlaps(epoch)]


def gather_fits(
    epochs: Sequence[Epoch], begins: Sequence[FitBegin], ends: Sequence[FitEnd], stop: Stop | None
) -> list[Fit]:
    fits: dict[object, Fit] = defaultdict(Fit)
    for position, epoch in enumerate(epochs):
        fit = fits[_key(epoch)]
        fit.positions.append(position)
        fit.epochs.append(epoch)
    for end in ends:
        fits[end.fit].end = end
    if stop:
        fit = fits[_key(stop)]
        if _had_company(stop, epochs, begins, ends):
            stop = stop.model_copy(update={"caveats": (*stop.caveats, "parallel")})
        fit.projection = project(stop, fit.epochs)
    for begin in begins:
        if begin.fit in fits:
            fits[begin.fit].begin = begin
    return list(fits.values())


def _had_company(
    stop: Stop, epochs: Sequence[Epoch], begins: Sequence[FitBegin], ends: Sequence[FitEnd]
) -> bool:
    """Whether another process or thread trained beside the fit that was stopped."""
    unfinished = {begin.fit for begin in begins} - {end.fit for end in ends} - {stop.fit}
    since = dropwhile(lambda key: key != _key(stop), map(_key, epochs))
    return bool(unfinished) or len(set(since)) > 1


def _key(event: Epoch | Stop) -> object:
    return (event.loop, event.loop_pass) if event.fit is None else event.fit


def sort_into_kinds(fits: Sequence[Fit]) -> list[Kind]:
    kinds: list[Kind] = []
    by_model: dict[object, list[list[Fit]]] = defaultdict(list)
    for fit in fits:
        if not fit.epoch_count:
            continue
        origin = fit.is_call, fit.epochs[0].loop if fit.epochs else None
        candidates = by_model[origin, fit.model, fit.batch_size]
        kind = next((kind for kind in candidates if _alike(kind[0], fit)), None)
        if kind is None:
            kind = []
            candidates.append(kind)
            kinds.append(kind)
        kind.append(fit)
    return kinds


def _alike(one: Fit, other: Fit) -> bool:
    fewer, more = sorted(fit.epoch_steps or 0 for fit in (one, other))
    return more <= max(fewer * ALIKE_STEPS, fewer + 1)
