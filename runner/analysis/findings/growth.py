"""Does the job's pace change as it runs? Idle stalls count for nothing here.

Noise differs from run to run and a real cause does not, so every run has to show it.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import fmean, median

from runner.analysis import wording
from runner.analysis.findings.context import Check, Context
from runner.analysis.model.values import Finding
from runner.analysis.quick.stalls import busy_seconds
from runner.analysis.runs.side import Side
from runner.analysis.runs.split import split_time
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import known, middle

DOMINANT_SHARE = 0.4
DOMINANT_SECONDS = 3.0
STILL_SLOW = 2.0
RETRACING_SLOW = 1.25
LATE_SECONDS = 0.5
BLOCKS = 5
MIN_BLOCKS = 4
GROWTH = 1.3
GROWTH_IN_ONE_RUN = 1.75
GROWTH_IN_EACH_RUN = 1.15
GROWTH_SECONDS = 0.01
LEAK_BYTES = 100e6
LEAK_SHARE = 0.1


def slow_warmup(side: Side, _: Context) -> Finding | None:
    splits = [(run, split) for run in side.ok if run.whole and (split := split_time(run))]
    if not splits:
        return None
    costs = [split.warmup or 0.0 for _, split in splits]
    shares = [(split.warmup or 0) / (run.whole or 1) for run, split in splits]
    late = min(_late_epochs(run) for run, _ in splits)
    retraced = min(_retraced_epochs(run) for run, _ in splits)
    cost = f"{wording.seconds(fmean(costs))}, or {wording.percent(fmean(shares))} of the run"
    if late:
        message = f"{side.label} warms up for {late + 1} epochs, which costs {cost}."
    elif retraced:
        message = f"{side.label} traces its training step again in {retraced} later epochs."
    elif any(first.includes_startup for first in splits[0][0].epochs[:1]):
        return None  # Its imports cannot be told from its warm-up.
    elif min(costs) >= DOMINANT_SECONDS and min(shares) >= DOMINANT_SHARE:
        message = f"Warming up costs {side.label} {cost}."
    else:
        return None
    return Finding(
        "slow-warmup",
        "advice",
        side.name,
        {
            "warmup_seconds": fmean(costs),
            "warmup_share": fmean(shares),
            "slow_epochs": late + 1,
            "retraced_epochs": retraced,
        },
        message,
        "Each new batch shape compiles again: pad batches to a few fixed shapes"
        + (", or try `xla: false`." if side.settings.xla else ".")
        + " In a longer job, go by the steady epoch.",
    )


def _late_epochs(run: TimedRun) -> int:
    """How many epochs after the first were far slower than steady ones, in the worst fit."""
    counts = [0]
    for kind in run.kinds:
        if (usual := middle(map(busy_seconds, run.steady_epochs(kind)))) is None:
            continue
        opening = kind[0].epochs if len(kind[0].epochs) > 1 else run.warmup_epochs(kind)
        late, lost = 0, 0.0
        for epoch in opening[1:]:
            excess = busy_seconds(epoch) - usual - (epoch.resolution_seconds or 0)
            if excess <= usual * ((RETRACING_SLOW if epoch.traces else STILL_SLOW) - 1):
                break
            late, lost = late + 1, lost + excess
        counts.append(late if lost >= LATE_SECONDS else 0)
    return max(counts)


def _retraced_epochs(run: TimedRun) -> int:
    """Retracing that never ends leaves no fast epoch to compare with, so it is counted."""
    later = [epoch for fit in run.fits for epoch in fit.epochs[1:]]
    retraced = sum(1 for epoch in later if epoch.traces)
    return retraced if retraced >= max(2, len(later) / 2) else 0


def slowdown(side: Side, _: Context) -> Finding | None:
    runs = [run for run in side.ok if run.epochs]
    evidence: dict[str, object] = {}
    claims = []
    by_kind = (_slowing(runs, at) for at in range(side.kinds_of_fit))
    if times := next(filter(None, by_kind), None):
        evidence |= {"early_epoch_seconds": times[0], "late_epoch_seconds": times[1]}
        claims.append("epochs keep growing, from {} to {}".format(*map(wording.seconds, times)))
    if memory := _leaking(runs):
        evidence |= {"early_memory_bytes": memory[0], "late_memory_bytes": memory[1]}
        claims.append("memory keeps growing, from {} to {}".format(*map(wording.size, memory)))
    if not claims:
        return None
    return Finding(
        "slowdown",
        "advice",
        side.name,
        evidence,
        f"On {side.label}, {', and '.join(claims)}.",
        "Look for a list or a graph that grows each epoch. Between models, call "
        "`keras.backend.clear_session()`.",
    )


def _blocks(values: Sequence[float]) -> list[float]:
    """The medians of equal stretches, which one odd epoch does not move."""
    count = min(BLOCKS, len(values))
    edges = [len(values) * k // count for k in range(count + 1)] if count else []
    return [median(values[start:end]) for start, end in pairwise(edges)]


def _slowing(runs: Sequence[TimedRun], kind: int) -> tuple[float, float] | None:
    curves = []
    least_gap = GROWTH_SECONDS
    for run in runs:
        if len(epochs := run.steady_epochs(run.kinds[kind])) < MIN_BLOCKS:
            return None
        # An epoch with more steps is more work, not slower work.
        steps = epochs[0].steps or 1
        curves.append(_blocks([busy_seconds(e) * steps / (e.steps or steps) for e in epochs]))
        least_gap = max(least_gap, *(2 * (e.resolution_seconds or 0) for e in epochs))
    if any(curve[-1] < GROWTH_IN_EACH_RUN * curve[0] for curve in curves):
        return None
    curve = [fmean(block) for block in zip(*curves, strict=False)]
    falls = sum(later <= earlier for earlier, later in combinations(curve, 2))
    growth = GROWTH if len(runs) > 1 else GROWTH_IN_ONE_RUN
    if falls > len(curve) - MIN_BLOCKS or curve[-1] < max(growth * curve[0], curve[0] + least_gap):
        return None
    return curve[0], curve[-1]


def _leaking(runs: Sequence[TimedRun]) -> tuple[float, float] | None:
    curves = [_blocks(known(e.rss_bytes for e in run.epochs[1:])) for run in runs]
    for curve in curves:
        if len(curve) < MIN_BLOCKS:
            return None
        grown = curve[-1] - curve[0]
        # A cache fills and levels off; a leak takes its share in every stretch.
        steadily = all(b - a >= grown / len(curve) / 3 for a, b in pairwise(curve))
        if not steadily or grown < max(LEAK_BYTES, LEAK_SHARE * curve[0]):
            return None
    return (fmean(c[0] for c in curves), fmean(c[-1] for c in curves)) if curves else None


CHECKS: list[Check] = [slow_warmup, slowdown]
