"""A fit, which is one training of a run, and the kinds into which fits are sorted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median

from runner.analysis.quick.by_steps import StepProjection
from runner.analysis.quick.projection import Projection
from runner.results.events import Epoch, FitBegin, FitEnd, Steps

# A judgement: folds differ by a few steps, and must still count as the same kind of fit.
ALIKE_STEPS = 1.25
# A judgement: fits of one model on one device differ by less than this in their usual epoch.
ALIKE_EPOCH_SECONDS = 1.5
# A judgement: in a row of one-epoch fits, this share may be slow without being other work.
OUTLIER_SHARE = 0.1


@dataclass
class Fit:
    """One `fit` call, unedited loop or pass through a marked loop, or all other epochs of a run."""

    positions: list[int] = field(default_factory=list)
    """The positions of this fit's epochs among all epochs of the run."""
    epochs: list[Epoch] = field(default_factory=list)
    windows: list[Steps] = field(default_factory=list)
    begin: FitBegin | None = None
    end: FitEnd | None = None
    projection: Projection | None = None
    ranks: int = 1
    other_ranks: Sequence["Fit"] = ()
    """The same training as the other ranks timed it."""
    samples_per_step: float | None = None
    """The mean of the samples that were counted, over all ranks."""
    queued: bool = False
    """True if the step times were those of JAX's queue, and so were taken out of the epochs."""

    @property
    def trained(self) -> bool:
        return bool(self.epoch_count or self.windows)

    @property
    def inferred(self) -> bool:
        return bool(self.begin and self.begin.inferred)

    @property
    def is_open_ended(self) -> bool:
        """True if `--quick` stopped it and could not tell its planned length."""
        return bool(self.projection and self.projection.is_open_ended)

    @property
    def seconds(self) -> float:
        timed = sum(epoch.seconds for epoch in self.epochs)
        if self.projection:
            return (self.projection.stop.seconds or timed) + self.projection.train_left
        return self.end.seconds if self.end else timed + sum(w.seconds for w in self.last_windows)

    @property
    def last_windows(self) -> list[Steps]:
        """The windows after the last whole epoch. Without epochs, these are all of them."""
        in_epochs = sum_if_known([0, *(epoch.steps for epoch in self.epochs)])
        if in_epochs is None or (self.projection and not self.projection.stop.by_steps):
            return []
        ends = accumulate(window.steps for window in self.windows)
        return [window for window, end in zip(self.windows, ends, strict=True) if end > in_epochs]

    @property
    def epoch_count(self) -> int:
        """The number of epochs, including projected ones."""
        if self.end and self.end.epochs:  # An imported log counted them, but timed none.
            return max(1, round(self.end.epochs))
        if self.is_open_ended:
            return 0
        return len(self.epochs) + (self.projection.stop.epochs_left if self.projection else 0)

    @property
    def epoch_steps(self) -> int | None:
        """The number of steps in the first epoch."""
        if self.epochs:
            return self.epochs[0].steps
        return self.projection.epoch_steps if self.projection else None

    @property
    def steps(self) -> int | None:
        """The number of steps that ran or, if the fit is projected, that were planned."""
        if self.projection and not self.is_open_ended:
            return self.planned_steps
        in_epochs = sum_if_known(epoch.steps for epoch in self.epochs)
        return max(in_epochs or 0, sum(window.steps for window in self.windows)) or in_epochs

    @property
    def planned_steps(self) -> int | None:
        """The total number of steps, assuming that each epoch has as many as the first."""
        if isinstance(self.projection, StepProjection):
            return self.projection.planned_steps
        if not self.epoch_count:
            return self.steps
        return self.epoch_steps and self.epoch_steps * self.epoch_count

    @property
    def is_fit_call(self) -> bool:
        """False for a marked loop, and for epochs outside any fit."""
        return not self.epochs or self.epochs[0].fit is not None

    @property
    def model(self) -> str | None:
        last = self.projection.stop if self.projection else self.end
        return last.model if last else None

    @property
    def batch_size(self) -> int | None:
        """The batch size that the script stated for one rank."""
        return self.begin.batch_size if self.begin else None

    @property
    def step_size(self) -> float | None:
        """The samples of a step over all ranks: as counted, or else from the stated batch size."""
        return self.samples_per_step or (self.batch_size and self.batch_size * self.ranks)


Kind = Sequence[Fit]
"""A kind holds the fits with the same model and batch size, and about as many steps per epoch.

Fits without epochs are of one kind if they have about as many steps in all. An imported log names
no model, so if its fits differ much in pace, each is a kind of its own.
"""


def sort_into_kinds(fits: Sequence[Fit]) -> list[Kind]:
    if are_unlike_logged_fits(fits):
        return [[fit] for fit in fits]
    kinds: list[Kind] = []
    by_model: dict[object, list[list[Fit]]] = defaultdict(list)
    for fit in fits:
        if not fit.trained:
            continue
        origin = fit.is_fit_call, fit.epoch_count > 0, fit.epochs[0].loop if fit.epochs else None
        candidates = by_model[origin, fit.model, fit.batch_size]
        kind = next((k for k in candidates if steps_alike(_length(k[0]), _length(fit))), None)
        if kind is None:
            kind = []
            candidates.append(kind)
            kinds.append(kind)
        kind.append(fit)
    return kinds


def are_unlike_logged_fits(fits: Sequence[Fit]) -> bool:
    """True if an imported log holds fits of such different paces that no epoch describes all."""
    if len(fits) < 2 or not all(fit.epochs and fit.epochs[0].t is None for fit in fits):
        return False
    if len(fits[0].epochs) == 1 and len(fits) > 2:
        fits = fits[1:]  # It may be the warm-up of the others.
    usual = sorted(median(e.seconds for e in fit.epochs[1:] or fit.epochs) for fit in fits)
    outliers = int(len(fits) * OUTLIER_SHARE) if is_row_of_logged_fits(fits) else 0
    rounding = min(fit.epochs[-1].resolution_seconds or 0 for fit in fits)
    return usual[-1 - outliers] > ALIKE_EPOCH_SECONDS * usual[0] + rounding


def is_row_of_logged_fits(kind: Kind) -> bool:
    """True for one-epoch fits in an imported log, which cannot show that they train one model."""
    return len(kind) > 1 and all(len(f.epochs) == 1 and f.epochs[0].t is None for f in kind)


def _length(fit: Fit) -> int:
    return (fit.epoch_steps if fit.epoch_count else fit.steps) or 0


def steps_alike(one: int, other: int) -> bool:
    fewer, more = sorted((one, other))
    return more <= max(fewer * ALIKE_STEPS, fewer + 1)


def sum_if_known(counts: Iterable[int | None]) -> int | None:
    """Returns the sum, or None if there is no count or one of them is unknown."""
    listed = list(counts)
    return None if not listed or None in listed else sum(filter(None, listed))
