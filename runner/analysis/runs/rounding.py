"""How coarsely a typed or printed time was rounded."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from runner.analysis.runs.training import Fit
from runner.durations import read_duration
from runner.results.events import Epoch, Event, Exit, FitEnd
from runner.results.manifest import Manifest
from runner.results.model import Run


def rounding_share(timings: Iterable[Epoch | FitEnd]) -> float:
    """Returns the mean step to which the timings were rounded, as a share of their mean time."""
    listed = list(timings)
    rounded = math.fsum(timing.resolution_seconds or 0 for timing in listed)
    return rounded / max(math.fsum(timing.seconds for timing in listed), 1e-9)


def timings_of(fits: Iterable[Fit]) -> list[Epoch | FitEnd]:
    """Returns the events that the training time of the fits is added up from."""
    return [timing for fit in fits for timing in ([fit.end] if fit.end else fit.epochs)]


def with_resolution(run: Run, manifest: Manifest) -> Run:
    """Adds the resolution that older releases did not store for totals and for `epoch_pattern`."""
    end, epochs = run.last(Exit), run.all(Epoch)
    if manifest.imported and end and end.wall_seconds and end.resolution_seconds is None:
        step = _typed_step(end.wall_seconds, run.started.target, manifest.invocation)
        return _with_step(run, [end], step)
    if "(?P<seconds>" not in (manifest.epoch_pattern or ""):
        return run
    printed = [epoch for epoch in epochs if not epoch.includes_startup and not epoch.unread_time]
    if not printed or any(epoch.resolution_seconds is not None for epoch in epochs):
        return run
    return _with_step(run, printed, min(_last_digit(epoch.seconds) for epoch in printed))


def _typed_step(seconds: float, name: str, invocation: Sequence[str]) -> float:
    """Returns the resolution of a total, from the command that imported it."""
    typed = (read_duration(w[len(name) + 1 :]) for w in invocation if w.startswith(f"{name}="))
    steps = (each.resolution_seconds for each in typed if each and each.seconds == seconds)
    return max(steps, default=_last_digit(seconds))


def _last_digit(seconds: float) -> float:
    """Returns what the last decimal that is not zero is worth, or 1 for a whole number."""
    return 10.0 ** min(0, int(Decimal(repr(seconds)).normalize().as_tuple().exponent))


def _with_step(run: Run, rounded: Sequence[Event], step: float) -> Run:
    chosen, update = set(map(id, rounded)), {"resolution_seconds": step}
    events = [e.model_copy(update=update) if id(e) in chosen else e for e in run.events]
    return replace(run, events=events)
