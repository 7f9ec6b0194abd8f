"""Finds times that cannot all be true, such as 250 s of training in a run of 0.3 s."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from runner.analysis import wording
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Fit
from runner.analysis.statistics import average
from runner.results.events import Epoch, FitEnd, Steps

# Judgements: a part may exceed its whole by this much, since the two are read from other clocks,
# or at slightly other moments.
SLACK_FACTOR = 1.1
SLACK_SECONDS = 0.05
# A judgement: an imported total and a log are separate runs, which may differ by this much.
SEPARATE_RUNS_FACTOR = 1.5
# Judgements: lines that are closer than this were printed together. If this share of a run's lines
# were, they do not mark the ends of epochs.
TOGETHER_SECONDS = 0.001
TOGETHER_SHARE = 0.25
# A judgement: an epoch of zero is no rounding if the usual epoch is this many times the resolution.
ZERO_RESOLUTIONS = 10


@dataclass(frozen=True)
class Contradiction:
    claim: str
    """A clause that says what cannot be true."""
    seconds: float
    limit_seconds: float


def find_contradiction(runs: Sequence[TimedRun], by_pattern: bool) -> Contradiction | None:
    """Returns the first contradiction in the `ok` runs of one target."""
    for run in runs:
        in_lines = _in_lines([epoch for epoch in run.epochs if by_pattern and epoch.fit is None])
        in_fits = (found for fit in run.fits for found in _in_fit(fit))
        for found in (*_against_wall(run), *in_lines, *in_fits):
            return found
    return next(_against_totals([run for run in runs if not run.projected]), None)


def _exceeds(seconds: float, limit: float) -> bool:
    return seconds > limit * SLACK_FACTOR + SLACK_SECONDS


def _at_least(timings: Iterable[Epoch | FitEnd]) -> float:
    """Returns the shortest time that the timings may add up to, however they were rounded."""
    return math.fsum(max(0.0, each.seconds - (each.resolution_seconds or 0)) for each in timings)


def _too_long(part: str, seconds: float, whole: str, limit: float) -> Contradiction:
    claim = f"{part} took {wording.seconds(seconds)} in {whole} of {wording.seconds(limit)}"
    return Contradiction(claim, seconds, limit)


def _against_wall(run: TimedRun) -> Iterator[Contradiction]:
    """Checks what really ran. Fits may overlap, but the epochs of one fit cannot."""
    if (wall := run.measured_wall) is None:
        return
    for fit in run.fits:
        if _exceeds(_at_least(fit.epochs), wall):
            yield _too_long("the epochs", sum(e.seconds for e in fit.epochs), "a run", wall)
    rounding = sum(epoch.resolution_seconds or 0 for epoch in run.epochs)
    if not run.projected and run.train and _exceeds(run.train - rounding, wall):
        yield _too_long("training", run.train, "a run", wall)


def _in_lines(epochs: Sequence[Epoch]) -> Iterator[Contradiction]:
    """Checks the epochs of `epoch_pattern` against the moments at which their lines came."""
    gaps = [(b, b.t - a.t) for a, b in pairwise(epochs) if a.t is not None and b.t is not None]
    if not gaps:
        return
    together = [epoch for epoch, gap in gaps if gap < TOGETHER_SECONDS]
    if len(together) < TOGETHER_SHARE * len(gaps):
        # A running total, or another unit, can hide behind a long start-up.
        later = [epoch for epoch, _ in gaps]
        passed = sum(gap for _, gap in gaps)
        longer = sum(_exceeds(_at_least([epoch]), gap) for epoch, gap in gaps)
        if 2 * longer > len(gaps) and _exceeds(_at_least(later), passed):
            seconds = sum(epoch.seconds for epoch in later)
            yield _too_long("the epochs after the first", seconds, "a span", passed)
    elif all(epoch.resolution_seconds is None for epoch in together):
        claim = f"{len(together)} of {len(epochs)} epochs took no time"
        yield Contradiction(claim, max(epoch.seconds for epoch in together), TOGETHER_SECONDS)


def _in_fit(fit: Fit) -> Iterator[Contradiction]:
    whole = sum(epoch.seconds for epoch in fit.epochs)
    parts = sum((e.step_seconds or 0) + (e.validation_seconds or 0) for e in fit.epochs)
    if _exceeds(parts, whole + sum(epoch.resolution_seconds or 0 for epoch in fit.epochs)):
        yield _too_long("steps and validation", parts, "epochs", whole)
    if fit.end:
        limit = fit.end.seconds + (fit.end.resolution_seconds or 0)
        if _exceeds(_at_least(fit.epochs), limit):
            yield _too_long("the epochs", whole, "a fit", fit.end.seconds)
        parts = _exact_seconds(fit.windows) + (fit.end.validation_seconds or 0)
        if _exceeds(parts, limit):
            yield _too_long("steps and validation", parts, "a fit", fit.end.seconds)
    if zeros := [epoch for epoch in fit.epochs if not epoch.seconds]:
        usual = median(epoch.seconds for epoch in fit.epochs)
        step = min(epoch.resolution_seconds or 0 for epoch in zeros)
        if usual > max(ZERO_RESOLUTIONS * step, SLACK_SECONDS):
            claim = f"an epoch took no time, although the usual one took {wording.seconds(usual)}"
            yield Contradiction(claim, 0.0, usual)


def _exact_seconds(windows: Iterable[Steps]) -> float:
    return sum(window.seconds for window in windows if not window.approximate)


def _against_totals(runs: Sequence[TimedRun]) -> Iterator[Contradiction]:
    """Checks an imported log against a total that was given for the same target."""
    logs = [run for run in runs if run.wall is None and run.train]
    totals = [run for run in runs if run.wall_resolution]
    least = average((r.train or 0) - sum(e.resolution_seconds or 0 for e in r.epochs) for r in logs)
    most = average((run.wall or 0) + (run.wall_resolution or 0) for run in totals)
    if least and most and least > SEPARATE_RUNS_FACTOR * most:
        train, wall = average(r.train for r in logs), average(r.wall for r in totals)
        yield _too_long("the log's training", train or 0, "a total", wall or 0)
