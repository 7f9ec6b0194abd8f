"""Says what a projection covers, and what it cannot."""

from collections.abc import Iterator, Sequence

from runner.analysis import wording
from runner.analysis.runs.side import Side
from runner.results.events import Unstopped

# A shorter run needs no excuse for having ended by itself.
LONG_SECONDS = 60
_CAVEATS = {
    "early-stopping": "the job has early stopping, so it may well end sooner",
    "validation": "validation could not be timed, and is left out",
    "callbacks": "the callbacks at the end of an epoch were not timed, and are left out",
    "callbacks-borrowed": "the callbacks at the end of an epoch are taken from another target",
    "cache": "the dataset's cache, if it has one, is taken to be full after one epoch",
    "data": "the dataset does not repeat, and is taken to last for all epochs",
    "parallel": "other training ran at the same time, and what was left of it is left out",
    "stalls": "TensorFlow's idle waits between epochs are estimated, and vary much from run to run",
}


def scope(sides: Sequence[Side]) -> Iterator[str]:
    """For the verdict, since the figures mean little without it."""
    runs = [run for side in sides for run in side.ok if run.projected]
    if not runs:
        return
    what = "fit call" if any(fit.is_call for run in runs for fit in run.fits) else "loop"
    counts = {len(run.fits) for run in runs}
    covered = what if counts == {1} else f"{wording.span(counts)} {what}s"
    yield (
        f"{wording.PROJECTED} marks what --quick projected: start-up and the planned epochs of the "
        f"first {covered}, at the pace that was timed. It cannot see an early stop, a later "
        f"{what}, or work that comes only every few epochs or after training."
    )
    if dropped := max(run.dropped_fits for run in runs):
        yield (
            f"The job has at least {wording.count(dropped, f'more {what}')}. No figure includes "
            f"{'it' if dropped == 1 else 'them'}, since some runs were stopped before."
        )
    for code, claim in _CAVEATS.items():
        if labels := dict.fromkeys(side.label for side in sides if code in _caveats(side)):
            yield f"On {wording.listing(labels)}, {claim}."


def _caveats(side: Side) -> set[str]:
    return {code for run in side.ok if run.projection for code in run.projection.caveats}


def past_timeout(side: Side) -> str | None:
    limit = side.pool.manifest.timeout_seconds
    if not limit or not any(run.stop and (run.wall or 0) > limit for run in side.ok):
        return None
    return f"A whole run of {side.label} would not fit its `timeout` of {wording.seconds(limit)}."


def ran_whole(side: Side) -> str | None:
    runs = [run for run in side.ok if not run.projected]
    if not side.pool.manifest.quick or not runs:
        return None
    said = [event for run in runs for event in run.all(Unstopped)]
    long = max(run.wall or 0 for run in runs) > LONG_SECONDS
    reasons = [e.reason for e in said if not e.for_now] or [e.reason for e in said if long]
    if side.pool.manifest.epoch_pattern:
        reasons = ["`epoch_pattern` does not tell how many epochs are left"]
    elif not side.epochs:
        reasons = ["no epochs were captured"]
    reason = "; ".join(dict.fromkeys(reasons)) or "no `fit` call or loop was long enough to stop"
    which = "" if len(runs) == len(side.ok) else f" in {wording.count(len(runs), 'run')}"
    return f"Despite --quick, {side.label} was timed to its end{which}: {reason}."


def lost_outputs(side: Side) -> str | None:
    if not side.pool.manifest.outputs or not any(run.stop for run in side.ok):
        return None
    return "A stopped run keeps no `outputs`, since its model is half-trained."
