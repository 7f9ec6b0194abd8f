"""Remarks that help to read the figures, but are not findings."""

from collections.abc import Iterator

from runner.analysis import wording
from runner.analysis.figures.repeats import MAX_RUNS
from runner.analysis.figures.rounding import coarseness
from runner.analysis.model.values import Note
from runner.analysis.quick.stalls import STALL_SECONDS, busy_seconds
from runner.analysis.runs.side import Side
from runner.analysis.statistics import average
from runner.analysis.text import coverage
from runner.results.events import Exit

IDLE_GPU_PERCENT = 50
MAX_TRAIN_PER_WALL = 1.5
NOTABLE_ROUNDING = 0.05
NOTABLE_WAIT_SHARE = 0.1
NOTABLE_WAIT_SECONDS = 0.15


def notes_on(side: Side) -> Iterator[Note]:
    topics = {
        "past-timeout": coverage.past_timeout,
        "ran-whole": coverage.ran_whole,
        "lost-outputs": coverage.lost_outputs,
        "most-repeats": _most_repeats,
        "set-aside": _set_aside,
        "resolution": _resolution,
        "stalls": _stalls,
        "half-precision": _half_precision,
        "diagnose": _diagnose,
        "discarded": _discarded,
        "unmatched-outputs": _unmatched_outputs,
        "more-than-wall": _more_than_wall,
    }
    for topic, remark in topics.items():
        if text := remark(side):
            yield Note(topic, side.name, text)


def _most_repeats(side: Side) -> str | None:
    if not side.two_stage or side.share.planned != MAX_RUNS:
        return None
    return (
        f"The pilot of {side.label} called for the most runs that `repeats: auto` makes, "
        f"{MAX_RUNS}, so its interval may be wider than 5%."
    )


def _set_aside(side: Side) -> str | None:
    reasons = [run.ended.set_aside for run in side.every_run if run.ended.set_aside]
    if not reasons:
        return None
    why = "; ".join(dict.fromkeys(reason.rstrip(".") for reason in reasons))
    return f"{wording.count(len(reasons), 'run')} of {side.label} set aside, in no figure: {why}."


def _resolution(side: Side) -> str | None:
    shares = {
        "its training time": coarseness(side.epochs),
        "a steady epoch": coarseness(side.steady_epochs),
    }
    if max(shares.values()) < NOTABLE_ROUNDING:
        return None
    parts = (
        f"{'more than' if share > 1 else f'{wording.percent(share)} of'} {measure}"
        for measure, share in shares.items()
        if share
    )
    return f"The log of {side.label} is coarse: its resolution is {wording.listing(parts)}."


def _stalls(side: Side) -> str | None:
    if side.projected:
        return None
    waiting = average(run.waiting for run in side.ok) or 0
    train = average(run.train for run in side.ok)
    waits = (wait for run in side.ok for wait in run.waits)
    stalled = sum(wait for wait in waits if wait >= STALL_SECONDS)
    if not train or stalled / len(side.ok) < max(NOTABLE_WAIT_SECONDS, NOTABLE_WAIT_SHARE * train):
        return None
    text = (
        f"{side.label} stalled for {wording.seconds(waiting)} a run, before its epochs' first "
        f"batches or around validation ({wording.percent(waiting / train)} of training)."
    )
    busy = average(average(map(busy_seconds, run.steady_epochs(run.fits))) for run in side.ok)
    if busy is None:
        return text
    return f"{text} Without these waits a steady epoch takes {wording.seconds(busy)}."


def _half_precision(side: Side) -> str | None:
    if side.used != "cpu" or side.settings.dtype_policy not in ("float16", "mixed_float16"):
        return None
    return (
        f"{side.label} trained in {side.settings.dtype_policy}, which most CPUs do slowly. "
        "That flatters any GPU beside it: give it `precision: float`."
    )


def _diagnose(side: Side) -> str | None:
    if side.diagnoses:
        declined = dict.fromkeys(d.declined.rstrip(".") for d in side.diagnoses if d.declined)
        if declined:
            return f"--diagnose could not time the input of {side.label}: {'; '.join(declined)}."
        return None
    busy = side.gpu_utilisation
    if side.used != "gpu" or busy is None or busy >= IDLE_GPU_PERCENT:
        return None
    return (
        f"On {side.label}, the card sat idle {wording.percent(1 - busy / 100)} of the time. "
        "Run again with --diagnose to see whether it waits for data."
    )


def _discarded(side: Side) -> str | None:
    sizes = {
        name: size
        for run in side.runs
        for end in run.all(Exit)
        for name, size in end.discarded.items()
    }
    if not sizes:
        return None
    largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
    files = wording.listing((f"{name} ({wording.size(sizes[name])})" for name in largest_first), 4)
    return f"The job wrote {files}, now discarded. Name a file in `outputs` to keep it."


def _unmatched_outputs(side: Side) -> str | None:
    ends = (end for run in side.ok for end in run.all(Exit))
    patterns = dict.fromkeys(pattern for end in ends for pattern in end.unmatched_outputs)
    if not patterns:
        return None
    return f"In `outputs`, no file matched {wording.listing(patterns, 4)}."


def _more_than_wall(side: Side) -> str | None:
    for run in side.ok:
        if run.wall and run.train and run.train > MAX_TRAIN_PER_WALL * run.wall:
            return (
                f"The epochs of {side.label} add up to {wording.seconds(run.train)} in a run of "
                f"{wording.seconds(run.wall)}, so trust only its wall time. Either they overlap, "
                "or what `epoch_pattern` takes for seconds is in another unit."
            )
    return None
