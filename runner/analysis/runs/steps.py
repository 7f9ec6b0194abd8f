"""Works out the steady step of a fit from its windows or, if it has none, from its epochs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from runner.analysis.runs.training import Fit
from runner.analysis.runs.warmup import warmup_windows
from runner.analysis.statistics import total
from runner.results.events import Epoch, Steps

# Judgements: a fit with fewer steps than this, beside one that is so many times longer, only warms
# the device up or tries the model out.
MIN_STEPS = 20
MUCH_LONGER = 10
LOSS_STEPS = 20  # The number of last steps over which the probe, too, averages a final loss.


@dataclass(frozen=True)
class FitSteps:
    fit: Fit
    steady_epochs: Sequence[Epoch]
    warmup: frozenset[int]
    """The positions of the warm-up windows in `fit.windows`."""
    is_trial: bool
    """True if the whole fit is warm-up for a much longer one."""

    @cached_property
    def steady_windows(self) -> list[Steps]:
        windows = enumerate(self.fit.windows)
        return [w for index, w in windows if index not in self.warmup and not w.approximate]

    @cached_property
    def step_seconds(self) -> float | None:
        fit = self.fit
        if fit.projection and fit.projection.stop.by_steps:
            return fit.projection.step_seconds
        if windows := self.steady_windows:
            return sum(w.seconds for w in windows) / sum(w.steps for w in windows)
        if self.is_trial or any(window.approximate for window in fit.windows):
            return None
        timed = [e for e in self.steady_epochs if e.steps and e.step_seconds is not None]
        if timed:
            return sum(e.step_seconds or 0 for e in timed) / sum(e.steps or 0 for e in timed)
        if fit.projection and fit.projection.step_seconds:
            return fit.projection.step_seconds
        return fit.epochs[-1].median_step_seconds if fit.epochs else None

    @property
    def input_wait_seconds(self) -> float | None:
        """The part of a steady step in which the device waited for a batch."""
        windows = [w for w in self.steady_windows if w.input_wait_seconds is not None]
        seconds = sum(window.seconds for window in windows)
        if not seconds or self.step_seconds is None:
            return None
        return self.step_seconds * min(1, sum(w.input_wait_seconds or 0 for w in windows) / seconds)

    def warmup_seconds(self, otherwise: float | None) -> float | None:
        """Returns how much longer the warm-up windows took than as many steady steps.

        `otherwise` is the steady step to use if this fit has none of its own.
        """
        step = otherwise if self.step_seconds is None else self.step_seconds
        if step is None or not self.warmup:
            return None
        windows = (self.fit.windows[index] for index in self.warmup)
        return max(0.0, sum(window.seconds - step * window.steps for window in windows))


def time_steps(fits: Sequence[Fit], warmup_epochs: Collection[int]) -> list[FitSteps]:
    """`warmup_epochs` are positions among the run's epochs."""
    longest = max((fit.steps or 0 for fit in fits), default=0)
    found = []
    for fit in fits:
        epochs = list(zip(fit.positions, fit.epochs, strict=True))
        steady = [epoch for position, epoch in epochs if position not in warmup_epochs]
        slow_steps = sum(e.steps or 0 for position, e in epochs if position in warmup_epochs)
        steps = fit.steps or 0
        is_trial = 0 < steps < MIN_STEPS and steps * MUCH_LONGER <= longest
        warmup = warmup_windows(fit.windows, slow_steps if steady else 0)
        if is_trial:
            warmup = frozenset(range(len(fit.windows)))
        found.append(FitSteps(fit, steady, warmup, is_trial))
    return found


def steady_totals(fits: Iterable[FitSteps]) -> tuple[float, int, float | None]:
    """Returns the seconds, steps and samples of the fits, if every step were a steady one.

    Each fit counts by all of its steps, so that two stages have the same mix on every target.
    """
    timed = [(own.fit, own.step_seconds) for own in fits if own.step_seconds is not None]
    seconds = sum(step * (fit.steps or 0) for fit, step in timed)
    samples = [fit.step_size and fit.step_size * (fit.steps or 0) for fit, _ in timed]
    steps = sum(fit.steps or 0 for fit, _ in timed)
    return seconds, steps, total(samples) if all(samples) else None


def input_wait_share(fits: Iterable[FitSteps]) -> float | None:
    measured = [(own, wait) for own in fits if (wait := own.input_wait_seconds) is not None]
    seconds, _, _ = steady_totals(own for own, _ in measured)
    return sum(wait * (own.fit.steps or 0) for own, wait in measured) / seconds if seconds else None


def final_loss(fit: Fit) -> float | None:
    """Returns the mean loss of the fit's last steps."""
    if fit.end and fit.end.loss is not None:
        return fit.end.loss
    summed, steps = 0.0, 0
    for window in reversed(fit.windows):
        if window.loss is not None and steps < LOSS_STEPS:
            summed, steps = summed + window.loss * window.steps, steps + window.steps
    return summed / steps if steps else None
