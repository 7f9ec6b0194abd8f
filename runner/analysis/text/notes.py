"""Remarks that help to read the figures, but are not findings."""

from collections.abc import Iterator, Sequence

from runner.analysis import wording
from runner.analysis.figures.repeats import MAX_RUNS
from runner.analysis.model.values import Note
from runner.analysis.quick.stalls import idle_waits, is_stall
from runner.analysis.runs.target_case import IDLE_GPU_PERCENT, TargetCase
from runner.analysis.statistics import average
from runner.results.events import Exit, Unstopped

# Judgements: rounding, waiting or overlap below these hardly changes a ratio, so it gets no note.
NOTABLE_ROUNDING = 0.05
NOTABLE_WAIT_SHARE = 0.1
NOTABLE_WAIT_SECONDS = 0.15
NOTABLE_CONCURRENCY = 1.1
# A judgement: if a run is shorter, nobody needs to be told why --quick did not stop it in time.
LONG_RUN_SECONDS = 60
_CAVEATS = {
    "early-stopping": "the job has early stopping, so it may well end sooner",
    "validation": "validation could not be timed, and is left out",
    "callbacks": "the callbacks at the end of an epoch were not timed, and are left out",
    "callbacks-borrowed": "the callbacks at the end of an epoch are taken from another target",
    "writing": "the job writes a file between epochs, and the time from there on is left out",
    "cache": "the dataset's cache, if it has one, is taken to be full after one epoch",
    "data": "the dataset does not repeat, and is taken to last for all epochs",
    "data-may-end": "the data is taken to last until the loop's own limit",
    "parallel": "other training ran at the same time, and what was left of it is left out",
    "stalls": "TensorFlow may idle between epochs more than was seen, which only widens the range",
}


def notes_on(target: TargetCase) -> Iterator[Note]:
    topics = {
        "past-timeout": _past_timeout,
        "ran-whole": _ran_whole,
        "lost-outputs": _lost_outputs,
        "most-repeats": _max_repeats,
        "set-aside": _set_aside,
        "resolution": _resolution,
        "unread-times": _unread_times,
        "stalls": _stalls,
        "overlap": _overlap,
        "untimed": _untimed,
        "queued": _queued,
        "half-precision": _half_precision,
        "diagnose": _diagnose,
        "discarded": _discarded,
        "unmatched-outputs": _unmatched_outputs,
    }
    for topic, remark in topics.items():
        if text := remark(target):
            yield Note(topic, target.name, text)


def projection_scope(targets: Sequence[TargetCase]) -> Iterator[str]:
    """Yields the sentences of the verdict that say what the projected figures cover."""
    runs = [run for target in targets for run in target.ok if run.projected]
    if not runs:
        return
    fits = [fit for run in runs for fit in run.fits]
    what = "fit call" if any(fit.is_fit_call and not fit.inferred for fit in fits) else "loop"
    counts = {len(run.fits) for run in runs}
    covered = what if counts == {1} else f"{wording.span(counts)} {what}s"
    if any(fit.inferred for fit in fits):
        yield from _planned_lengths(targets, covered)
    else:
        yield (
            f"{wording.PROJECTED} marks what --quick projected for the planned epochs of the first "
            f"{covered}. It cannot see an early stop, a later {what}, or work that comes only "
            "every few epochs or after training."
        )
    if dropped := max(run.dropped_fits for run in runs):
        yield (
            f"The job has at least {wording.count(dropped, f'more {what}')}. No figure includes "
            f"{'it' if dropped == 1 else 'them'}, since some runs were stopped before."
        )
    for code, claim in _CAVEATS.items():
        if labels := dict.fromkeys(target.label for target in targets if code in _caveats(target)):
            yield f"On {wording.listing(labels)}, {claim}."


def _planned_lengths(targets: Sequence[TargetCase], covered: str) -> Iterator[str]:
    """Says where the length of inferred fits came from."""
    runs = [run for target in targets for run in target.ok]
    plans = [run.stop.by_steps for run in runs if run.stop and run.stop.by_steps]
    if sources := dict.fromkeys(plan.source for plan in plans if plan.source):
        steps = wording.counts({p.planned_steps for p in plans if p.planned_steps}, "step")
        yield (
            f"{wording.PROJECTED} marks what --quick projected for the first {covered}, which "
            f"plans {steps} (from {wording.listing(sources)}). It cannot see an early stop, a "
            "later loop, or work after training."
        )


def _caveats(target: TargetCase) -> set[str]:
    return {code for run in target.ok if run.projection for code in run.projection.caveats}


def _past_timeout(target: TargetCase) -> str | None:
    limit = target.merged.manifest.timeout_seconds
    if not limit or not any(run.stop and (run.wall or 0) > limit for run in target.ok):
        return None
    timeout = wording.seconds(limit)
    return f"A whole run of {target.label} would take longer than its `timeout` of {timeout}."


def _ran_whole(target: TargetCase) -> str | None:
    runs = [run for run in target.ok if not run.projected]
    if not target.merged.manifest.quick or not runs:
        return None
    events = [event for run in runs for event in run.stored.all(Unstopped)]
    long = max(run.wall or 0 for run in runs) > LONG_RUN_SECONDS
    reasons = [e.reason for e in events if not e.for_now] or [e.reason for e in events if long]
    if target.merged.manifest.epoch_pattern:
        reasons = ["`epoch_pattern` does not tell how many epochs are left"]
    elif not target.trained:
        reasons = ["no epochs or steps were captured"]
    reason = "; ".join(dict.fromkeys(reasons)) or "no `fit` call or loop was long enough to stop"
    which = "" if len(runs) == len(target.ok) else f" in {wording.count(len(runs), 'run')}"
    return f"Despite --quick, {target.label} was timed to its end{which}: {reason}."


def _lost_outputs(target: TargetCase) -> str | None:
    if not target.merged.manifest.outputs or not any(run.stop for run in target.ok):
        return None
    return "A stopped run keeps no `outputs`, since its model is half-trained."


def _max_repeats(target: TargetCase) -> str | None:
    if not target.case_runs.two_stage or target.case_runs.planned != MAX_RUNS:
        return None
    return (
        f"The first runs of {target.label} varied widely, so it got {MAX_RUNS}, the maximum for "
        "`repeats: auto`. Its interval may be wider than 5%."
    )


def _set_aside(target: TargetCase) -> str | None:
    """Returns a note on the runs that count in no figure, with the reasons."""
    reasons = [run.ended.set_aside for run in target.case_runs.runs if run.ended.set_aside]
    if not reasons:
        return None
    why = "; ".join(dict.fromkeys(reason.rstrip(".") for reason in reasons))
    runs = wording.count(len(reasons), "run")
    return f"The results leave out {runs} of {target.label}, set aside because {why}."


def _resolution(target: TargetCase) -> str | None:
    if (share := target.rounding("wall")) >= NOTABLE_ROUNDING:
        return (
            f"The total of {target.label} has few digits: the last one stands for "
            f"{wording.percent(share)} of it. If you know more digits, write them."
        )
    shares = {
        "its training time": target.rounding("train"),
        "a steady epoch": target.rounding("steady"),
    }
    if max(shares.values()) < NOTABLE_ROUNDING:
        return None
    parts = (
        f"{'more than' if share > 1 else f'{wording.percent(share)} of'} {measure}"
        for measure, share in shares.items()
        if share
    )
    return f"The log of {target.label} rounds its times coarsely, to {wording.listing(parts)}."


def _stalls(target: TargetCase) -> str | None:
    """Returns a note if TensorFlow's idle waits took a notable share of the training."""
    if target.projected:
        return None
    waiting = average(run.waiting for run in target.ok) or 0
    train = average(run.train for run in target.ok)
    stalled = average(sum(filter(is_stall, idle_waits(run.epochs))) for run in target.ok) or 0
    if not train or stalled < max(NOTABLE_WAIT_SECONDS, NOTABLE_WAIT_SHARE * train):
        return None
    text = (
        f"{target.label} stalled for {wording.seconds(waiting)} in each run, or "
        f"{wording.percent(waiting / train)} of its training. It waited for the first batch of an "
        "epoch, or around validation."
    )
    busy = average(average(e.busy_seconds for e in r.steady_epochs(r.fits)) for r in target.ok)
    if busy is None:
        return text
    return f"{text} Without these waits a steady epoch takes {wording.seconds(busy)}."


def _overlap(target: TargetCase) -> str | None:
    at_once = average(run.concurrency for run in target.ok) or 1
    if at_once < NOTABLE_CONCURRENCY:
        return None
    return (
        f"{target.label} ran about {round(at_once, 1):g} trainings at once. Its training time is "
        "the time that passed, and its epochs and steps are those of all of them together. The "
        "time of an epoch or step, and the samples a second, are those of one training."
    )


def _untimed(target: TargetCase) -> str | None:
    """Returns a note if some training was timed and some was not. Otherwise there is a finding."""
    if not target.trained or not (reasons := target.untimed_reasons):
        return None
    return f"The probe could not time all the steps of {target.label}: {'; '.join(reasons)}."


def _queued(target: TargetCase) -> str | None:
    if not any(fit.queued for run in target.ok for fit in run.fits):
        return None
    return (
        f"The steps and validation of {target.label} are not timed apart, because an older "
        "release of the runner made these results. The epochs are right. Run it again to get both."
    )


def _half_precision(target: TargetCase) -> str | None:
    policy = target.settings.dtype_policy
    if target.used_device != "cpu" or policy not in ("float16", "mixed_float16"):
        return None
    return (
        f"{target.label} trained in {policy}, which most CPUs do slowly. "
        f"That makes any GPU look better than it is: give {target.label} `precision: float`."
    )


def _diagnose(target: TargetCase) -> str | None:
    """Returns why --diagnose gave no result, or suggests it for a GPU that was often idle."""
    if target.diagnoses:
        declined = dict.fromkeys(d.declined.rstrip(".") for d in target.diagnoses if d.declined)
        if declined:
            return f"--diagnose could not time the input of {target.label}: {'; '.join(declined)}."
        return None
    if target.input_wait_share is not None:
        return None
    busy = target.gpu_utilisation
    if target.used_device != "gpu" or busy is None or busy >= IDLE_GPU_PERCENT:
        return None
    return (
        f"On {target.label}, the GPU was idle {wording.percent(1 - busy / 100)} of the time. "
        "Run again with --diagnose to see whether it waits for data."
    )


def _discarded(target: TargetCase) -> str | None:
    ends = [end for run in target.runs for end in run.stored.all(Exit) if end.discarded]
    if not ends:
        return None
    end = max(ends, key=lambda end: end.discarded_bytes or sum(end.discarded.values()))
    largest = max(end.discarded, key=end.discarded.__getitem__)
    files = f"{largest} ({wording.size(end.discarded[largest])})"
    if (count := end.discarded_files or len(end.discarded)) > 1:
        total = wording.size(end.discarded_bytes or sum(end.discarded.values()))
        files = f"{total} in {count:,} files, such as {files}"
    return f"The job wrote {files}. That was discarded: to keep a file, name it in `outputs`."


def _unread_times(target: TargetCase) -> str | None:
    texts = [epoch.unread_time for epoch in target.epochs if epoch.unread_time is not None]
    if not texts:
        return None
    return (
        f"In {wording.count(len(texts), 'epoch')} of {target.label}, `epoch_pattern` found no "
        f"time but text such as {texts[0]!r}. The time between the lines is used instead."
    )


def _unmatched_outputs(target: TargetCase) -> str | None:
    ends = (end for run in target.ok for end in run.stored.all(Exit))
    patterns = dict.fromkeys(pattern for end in ends for pattern in end.unmatched_outputs)
    if not patterns:
        return None
    return f"In `outputs`, no file matched {wording.listing(patterns, 4)}."
