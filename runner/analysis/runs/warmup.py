"""Finds the epochs and windows of steps that are left out of the steady figures."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile, zip_longest
from statistics import median

from runner.analysis.runs.training import Kind, is_row_of_logged_fits
from runner.results.events import Steps

# An epoch or window is still warming up if it exceeds the usual time by all three. The first two
# are judgements: they lie above the usual noise of an epoch, and above the scheduler's jitter.
CLEARLY_SLOW = 1.25
JITTER_SECONDS = 0.005
OUTLIER_MADS = 3 * 1.4826  # Three standard deviations, in median absolute deviations.
# A judgement: among this many first steps, a slow one is warm-up even after a fast one. Compilers
# often compile again in the second or third step.
OPENING_STEPS = 16


def find_warmup(targets: Iterable[Sequence[Sequence[Kind]]]) -> list[int]:
    """Returns the number of warm-up epochs for each kind of fit.

    `targets` holds the kinds of each run of each target. A real warm-up shows in every run, so a
    target takes the minimum over its runs. All must skip the same epochs, so the longest applies.
    """
    by_target = [
        [min(_warmup_length(kind) for kind in kinds if kind) for kinds in zip_longest(*runs)]
        for runs in targets
    ]
    return [max(lengths) for lengths in zip_longest(*by_target, fillvalue=1)]


def warmup_positions(kind: Kind, length: int) -> set[int]:
    """Returns the positions of the warm-up epochs of a kind: the first `length` of each call.

    A later call may build a new model, as folds do. It has no warm-up if that would take all of it.
    """
    whole = [fit for fit in kind if not fit.projection]
    positions = [position for fit in whole for position in fit.positions][:length]
    for fit in whole[1:]:
        if len(fit.positions) > length:
            positions += fit.positions[:length]
    for fit in kind:
        if fit.projection:  # The probe has already judged which epochs are steady.
            positions += fit.positions[: len(fit.positions) - fit.projection.stop.steady_epochs]
    return set(positions)


def _warmup_length(kind: Kind) -> int:
    fits = kind[:1] if len(kind[0].epochs) > 1 else kind
    later = [epoch for fit in fits for epoch in fit.epochs][1:]
    if len(later) < 2 or is_row_of_logged_fits(kind):
        return 1
    usual, limit = _usual_and_limit([epoch.busy_seconds for epoch in later[len(later) // 2 :]])
    limit = max(limit, usual + max(JITTER_SECONDS, *(e.resolution_seconds or 0 for e in later)))
    tracing_ends = not later[-1].traces
    slow = takewhile(lambda e: e.busy_seconds > limit or (e.traces and tracing_ends), later[:-1])
    return 1 + len(list(slow))


def _usual_and_limit(settled: Sequence[float]) -> tuple[float, float]:
    """Returns the usual one of these times, and the limit above which a time is clearly slow."""
    usual = median(settled)
    spread = median(abs(seconds - usual) for seconds in settled)
    return usual, max(usual * CLEARLY_SLOW, usual + OUTLIER_MADS * spread)


def warmup_windows(windows: Sequence[Steps], steps_of_warmup_epochs: int) -> frozenset[int]:
    """Returns the positions of the warm-up windows of one fit."""
    ends = list(accumulate(window.steps for window in windows))
    exact = [index for index, window in enumerate(windows) if index and not window.approximate]
    if not exact:
        return frozenset(range(len(windows))[:1])
    later = [index for index in exact if ends[index - 1] >= ends[-1] / 2] or exact[-1:]
    # A last batch of another shape compiles once more, and that too ends.
    tracing_ends = sum(bool(windows[index].traces) for index in later) <= 1
    traced = {index for index in exact if tracing_ends and windows[index].traces}
    if traced.issuperset(exact):
        traced = set()
    settled = [windows[index] for index in later if index not in traced]
    settled = settled or [windows[index] for index in exact if index not in traced]
    usual, limit = _usual_and_limit([window.seconds / window.steps for window in settled])
    last = 0
    for index in exact[:-1]:
        seconds, steps = windows[index].seconds, windows[index].steps
        if index in traced or seconds > max(limit * steps, usual * steps + JITTER_SECONDS):
            last = index
        elif ends[index] >= OPENING_STEPS:
            break
    in_epochs = {index for index, end in enumerate(ends) if end <= steps_of_warmup_epochs}
    opening = traced.union(range(last + 1))
    # A slow start of a steady epoch is no warm-up: a loader starts its workers in every epoch.
    choices = (traced | in_epochs if in_epochs else opening, opening, traced | {0})
    return frozenset(next(choice for choice in choices if not choice.issuperset(exact)))
