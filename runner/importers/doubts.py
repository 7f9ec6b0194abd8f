"""Finds what was read rightly, but would mislead if it were compared without a warning."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

from runner.importers.reading import ReadEpoch, ReadFit, Timing

# A judgement: fits of one model on one device differ by less than this in their usual epoch.
_UNLIKE_RATIO = 1.5
_MAX_LISTED_FITS = 8
_SPLIT_THEM = "To compare them, put each in its own file"


def unlike_fits(timings: Sequence[Timing]) -> str | None:
    """Returns a warning if one file holds fits of very different speeds."""
    wholes = [timing for timing in timings if isinstance(timing, ReadFit)]
    if len(wholes) > 1:
        times = _listing([f"{fit.seconds:.4g} s" for fit in wholes])
        return f"holds {len(wholes)} trainings ({times}), which are added up. {_SPLIT_THEM}"
    epochs = [timing for timing in timings if isinstance(timing, ReadEpoch)]
    fits = [list(fit) for _, fit in groupby(epochs, lambda epoch: epoch.fit)]
    usual = [median(epoch.seconds for epoch in fit[1:] or fit) for fit in fits]
    rounding = min((epoch.resolution_seconds or 0 for epoch in epochs), default=0)
    if len(fits) < 2 or max(usual) <= _UNLIKE_RATIO * min(usual) + rounding:
        return None
    times = _listing([f"{len(fit)} x {s:.4g} s" for fit, s in zip(fits, usual, strict=True)])
    return (
        f"holds {len(fits)} fits whose epochs differ ({times}). `train` is their sum. {_SPLIT_THEM}"
    )


def unequal_epochs(sources: Sequence[tuple[str, Sequence[Timing]]]) -> Iterator[tuple[str, str]]:
    """Yields a target's name and a warning if its whole training is longer or shorter than others.

    The report compares the lengths of other runs itself, by their epochs or steps.
    """
    lengths = [
        (name, sum(t.epochs or 0 if isinstance(t, ReadFit) else 1 for t in timings))
        for name, timings in sources
        if timings
    ]
    if any(isinstance(timing, ReadFit) for _, timings in sources for timing in timings[:1]):
        first_name, first = lengths[0]
        for name, length in lengths[1:]:
            # Transformers' count of epochs falls a little short when batches are accumulated.
            if first and length and abs(length - first) > 0.02 * first:
                yield (
                    name,
                    (
                        f"{name} trained for {length:g} epochs and {first_name} for {first:g}, "
                        "so their times are not for the same work"
                    ),
                )


def _listing(items: Sequence[str]) -> str:
    return ", ".join(items[:_MAX_LISTED_FITS]) + (", ..." if items[_MAX_LISTED_FITS:] else "")
