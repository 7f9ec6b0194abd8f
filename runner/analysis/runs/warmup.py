"""Finds the epochs that are left out of the steady figure."""

from collections.abc import Iterable, Sequence
from itertools import takewhile, zip_longest
from statistics import median

from runner.analysis.quick.stalls import busy_seconds
from runner.analysis.runs.training import Kind

CLEARLY_SLOW = 1.25
JITTER_SECONDS = 0.005
# Three standard deviations, as median absolute deviations of a normal distribution.
OUTLYING = 3 * 1.4826


def find_warmup(targets: Iterable[Sequence[Sequence[Kind]]]) -> list[int]:
    """Epochs of warm-up for each kind of fit, given the kinds of each run of each target.

    A real warm-up shows in every run of a target, and noise does not: hence the least over
    runs. All targets must leave out the same epochs: hence the most over targets.
    """
    by_target = [
        [min(_slow_start(kind) for kind in kinds if kind) for kinds in zip_longest(*runs)]
        for runs in targets
    ]
    return [max(lengths) for lengths in zip_longest(*by_target, fillvalue=1)]


def warmup_positions(kind: Kind, length: int) -> set[int]:
    """A later call may build its model anew, as folds do, so it warms up too if it can spare it."""
    whole = [fit for fit in kind if not fit.projection]
    positions = [position for fit in whole for position in fit.positions][:length]
    for fit in whole[1:]:
        if len(fit.positions) > length:
            positions += fit.positions[:length]
    for fit in kind:
        if fit.projection:  # The probe waited for its pace to settle.
            positions += fit.positions[: len(fit.positions) - fit.projection.stop.steady_epochs]
    return set(positions)


def _slow_start(kind: Kind) -> int:
    fits = kind[:1] if len(kind[0].epochs) > 1 else kind
    later = [epoch for fit in fits for epoch in fit.epochs][1:]
    if len(later) < 2:
        return 1
    settled = [busy_seconds(epoch) for epoch in later[len(later) // 2 :]]
    usual = median(settled)
    limit = max(
        usual * CLEARLY_SLOW,
        usual + OUTLYING * median(abs(seconds - usual) for seconds in settled),
        usual + max(JITTER_SECONDS, *(epoch.resolution_seconds or 0 for epoch in later)),
    )
    tracing_ends = not later[-1].traces
    slow = takewhile(lambda e: busy_seconds(e) > limit or (e.traces and tracing_ends), later[:-1])
    return 1 + len(list(slow))
