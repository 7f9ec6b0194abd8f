"""Gathers a run's events into fits, so that no second and no step counts twice."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from runner.analysis.quick.by_steps import project_steps
from runner.analysis.quick.projection import project
from runner.analysis.runs.parallel import fold_ranks
from runner.analysis.runs.training import Fit, sum_if_known
from runner.results.events import Epoch, FitBegin, FitEnd, Settings, Steps, Stop, Untimed
from runner.results.model import Run

# Steps that were still queued ran in the rest of their epoch. So if the steps took this share of
# it, their time is at most a quarter too short. The share is a judgement.
MIN_TRUSTED_STEP_SHARE = 0.75
_SPLIT_FIELDS = ("step_seconds", "first_step_seconds", "median_step_seconds", "validation_seconds")


def gather_fits(run: Run) -> tuple[list[Fit], list[Fit]]:
    """Returns the run's fits, and then the inferred fits that give only figures of steps.

    An inferred fit gives only those if the script or `epoch_pattern` marks the run's epochs.
    """
    inferred = {begin.fit for begin in run.all(FitBegin) if begin.inferred}
    calls = [end for end in run.all(FitEnd) if end.fit not in inferred]
    epochs = _without_double_timing(run.all(Epoch), calls)
    marked = any(epoch.fit is None for epoch in epochs)
    if marked:
        epochs = [epoch for epoch in epochs if epoch.fit not in inferred]
    stop = next(iter(run.all(Stop)), None)
    fits = _by_key(run, epochs, stop)
    if run.all(Untimed):  # The training that was timed may be any small part of the whole.
        unusable = inferred | {untimed.fit for untimed in run.all(Untimed)}
        fits = {key: fit for key, fit in fits.items() if key not in unusable}
    stopped = fits.get(_fit_key(stop)) if stop else None
    if stop and stopped and stop.by_steps:
        stopped.projection = project_steps(stop, stop.by_steps)
    elif stop and stopped:
        stopped.projection = project(stop, stopped.epochs)
    found = fold_ranks(list(fits.values()))
    steps_only = [fit for fit in found if marked and fit.inferred]
    found = [fit for fit in found if not (marked and fit.inferred)]
    if stopped and stopped.projection and _trained_concurrently(run, stopped, found):
        stop = stopped.projection.stop
        stop = stop.model_copy(update={"caveats": (*stop.caveats, "parallel")})
        stopped.projection = replace(stopped.projection, stop=stop)
    if (settings := run.last(Settings)) and settings.backend == "jax":
        found = [_without_queued_times(fit) for fit in found]
    places = sorted(position for fit in found for position in fit.positions)
    renumbered = {position: index for index, position in enumerate(places)}
    for fit in found:
        fit.positions = [renumbered[position] for position in fit.positions]
    return found, steps_only


def _by_key(run: Run, epochs: Sequence[Epoch], stop: Stop | None) -> dict[object, Fit]:
    fits: dict[object, Fit] = defaultdict(Fit)
    kept = set(map(id, epochs))
    for position, event in enumerate(run.events):
        if isinstance(event, Steps):
            fits[event.fit].windows.append(event)
        elif isinstance(event, Epoch) and id(event) in kept:
            fits[_fit_key(event)].positions.append(position)
            fits[_fit_key(event)].epochs.append(event)
    for end in run.all(FitEnd):
        fits[end.fit].end = end
    if stop:
        fits.setdefault(_fit_key(stop), Fit())
    for begin in run.all(FitBegin):
        if begin.fit in fits:
            fits[begin.fit].begin = begin
    for fit in fits.values():
        fit.samples_per_step = _samples_per_step(fit.windows) or _samples_per_step(fit.epochs)
    return fits


def _fit_key(event: Epoch | Stop) -> object:
    return (event.loop, event.loop_pass) if event.fit is None else event.fit


def _samples_per_step(parts: Sequence[Steps] | Sequence[Epoch]) -> float | None:
    samples, steps = sum_if_known(p.samples for p in parts), sum_if_known(p.steps for p in parts)
    return samples / steps if samples and steps else None


def _without_double_timing(epochs: Sequence[Epoch], ends: Sequence[FitEnd]) -> list[Epoch]:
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


def _trained_concurrently(run: Run, stopped: Fit, fits: Sequence[Fit]) -> bool:
    """True if another process or thread trained at the same time as the fit that was stopped."""
    # The inferred fit inside a marked loop is that same training.
    alone = [begin for begin in run.all(FitBegin) if begin.rank is None]
    begun = {begin.fit for begin in alone if stopped.inferred or not begin.inferred}
    unfinished = begun - {end.fit for end in run.all(FitEnd)}
    if stopped.begin:
        unfinished.discard(stopped.begin.fit)
    owners = sorted((position, id(fit)) for fit in fits for position in fit.positions)
    since = dropwhile(lambda owner: owner != id(stopped), (owner for _, owner in owners))
    return bool(unfinished) or len(set(since)) > 1


def _without_queued_times(fit: Fit) -> Fit:
    """Takes the split of steps and validation out of a fit on JAX, unless it can be trusted.

    A probe that sent no windows did not wait for JAX either. It timed how long steps took to be
    queued, and counted the wait for them as validation.
    """
    later = [epoch for epoch in fit.epochs[1:] or fit.epochs if epoch.step_seconds is not None]
    # The first step of a fit compiles, which is not queued and would hide the fault.
    compiling = (later[0].first_step_seconds or 0) if len(fit.epochs) == len(later) == 1 else 0
    steps = sum(epoch.step_seconds or 0 for epoch in later) - compiling
    whole = sum(epoch.busy_seconds for epoch in later) - compiling
    if fit.windows or steps >= MIN_TRUSTED_STEP_SHARE * whole:
        return fit
    epochs = [epoch.model_copy(update=dict.fromkeys(_SPLIT_FIELDS)) for epoch in fit.epochs]
    return replace(fit, epochs=epochs, queued=True)
