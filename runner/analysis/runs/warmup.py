"""Finds the epochs that are left out of the steady figure."""

from collections.abc import Iterable, Sequence
from itertools import takewhile, zip_longest
from statistics import median

from runner.analysis.runs.training import Kind

# An epoch is still warming up if it exceeds the usual time by all three. The first two are
# judgements: they lie above the usual noise of an epoch, and above the scheduler's jitter.
CLEARLY_SLOW = 1.25
JITTER_SECONDS = 0.005
OUTLIER_MADS = 3 * 1.4826  # Three standard deviations, in median absolute deviations.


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
    if len(later) < 2:
        return 1
    settled = [epoch.busy_seconds for epoch in later[len(later) // 2 :]]
    usual = median(settled)
    limit = max(
        usual * CLEARLY_SLOW,
        usual + OUTLIER_MADS * median(abs(seconds - usual) for seconds in settled),
        usual + max(JITTER_SECONDS, *(epoch.resolution_seconds or 0 for epoch in later)),
    )
    tracing_ends = not later[-1].traces
    slow = takewhile(lambda e: e.busy_seconds > limit or (e.traces and tracing_ends), later[:-1])
    return 1 + len(list(slow))
