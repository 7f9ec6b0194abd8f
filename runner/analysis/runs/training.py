"""Groups a run's epochs into fits, and its fits into kinds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import dropwhile

from runner.analysis.quick.projection import Projection, project
from runner.results.events import Epoch, FitBegin, FitEnd, Stop

# A judgement: folds differ by a few steps, and must still count as the same kind of fit.
ALIKE_STEPS = 1.25


@dataclass
class Fit:
    """One `fit` call, one pass through a custom loop, or all the epochs that belong to neither."""

    positions: list[int] = field(default_factory=list)
    """The positions of this fit's epochs among all epochs of the run."""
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
        """The number of epochs, including projected ones."""
        return len(self.epochs) + (self.projection.stop.epochs_left if self.projection else 0)

    @property
    def epoch_steps(self) -> int | None:
        """The number of steps in the first epoch."""
        if self.epochs:
            return self.epochs[0].steps
        return self.projection.stop.stretches[0].steps if self.projection else None

    @property
    def is_fit_call(self) -> bool:
        """True for a `fit` call, false for a custom loop or for epochs outside any fit."""
        return not self.epochs or self.epochs[0].fit is not None

    @property
    def model(self) -> str | None:
        last = self.projection.stop if self.projection else self.end
        return last.model if last else None

    @property
    def batch_size(self) -> int | None:
        return self.begin.batch_size if self.begin else None


Kind = Sequence[Fit]
"""A kind holds the fits with the same model and batch size, and about as many steps per epoch."""


def without_double_timing(epochs: Sequence[Epoch], ends: Sequence[FitEnd]) -> list[Epoch]:
    """Drops each epoch of a custom loop that times the same seconds as a `fit` call."""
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
        fit = fits[_fit_key(epoch)]
        fit.positions.append(position)
        fit.epochs.append(epoch)
    for end in ends:
        fits[end.fit].end = end
    if stop:
        fit = fits[_fit_key(stop)]
        if _trained_concurrently(stop, epochs, begins, ends):
            stop = stop.model_copy(update={"caveats": (*stop.caveats, "parallel")})
        fit.projection = project(stop, fit.epochs)
    for begin in begins:
        if begin.fit in fits:
            fits[begin.fit].begin = begin
    return list(fits.values())


def _trained_concurrently(
    stop: Stop, epochs: Sequence[Epoch], begins: Sequence[FitBegin], ends: Sequence[FitEnd]
) -> bool:
    """True if another process or thread trained at the same time as the fit that was stopped."""
    unfinished = {begin.fit for begin in begins} - {end.fit for end in ends} - {stop.fit}
    since = dropwhile(lambda key: key != _fit_key(stop), map(_fit_key, epochs))
    return bool(unfinished) or len(set(since)) > 1


def _fit_key(event: Epoch | Stop) -> object:
    return (event.loop, event.loop_pass) if event.fit is None else event.fit


def sort_into_kinds(fits: Sequence[Fit]) -> list[Kind]:
    kinds: list[Kind] = []
    by_model: dict[object, list[list[Fit]]] = defaultdict(list)
    for fit in fits:
        if not fit.epoch_count:
            continue
        origin = fit.is_fit_call, fit.epochs[0].loop if fit.epochs else None
        candidates = by_model[origin, fit.model, fit.batch_size]
        steps = fit.epoch_steps or 0
        kind = next((k for k in candidates if steps_alike(k[0].epoch_steps or 0, steps)), None)
        if kind is None:
            kind = []
            candidates.append(kind)
            kinds.append(kind)
        kind.append(fit)
    return kinds


def steps_alike(one: int, other: int) -> bool:
    fewer, more = sorted((one, other))
    return more <= max(fewer * ALIKE_STEPS, fewer + 1)
