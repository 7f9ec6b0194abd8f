"""Does the job's pace change as it runs? Idle waits are left out of every time here.

Noise differs from run to run and a real cause does not, so every run has to show it.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from statistics import fmean, median

from runner.analysis import wording
from runner.analysis.findings.advice import advice_for
from runner.analysis.model.values import Finding
from runner.analysis.runs.split import split_time
from runner.analysis.runs.target_case import Case, TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import is_row_of_logged_fits
from runner.analysis.runs.warmup import OPENING_STEPS
from runner.analysis.statistics import known, median_or_none
from runner.results.events import Steps

# Judgements: warm-up is worth advice if it takes both this share of a run and this long.
DOMINANT_SHARE = 0.4
DOMINANT_SECONDS = 3.0
# Judgements: an early epoch is still slow at this multiple of a steady one, or at the lower one if
# it traced again. Together, such epochs must lose the time given.
STILL_SLOW = 2.0
RETRACING_SLOW = 1.25
LATE_SECONDS = 0.5
# A judgement: a healthy job may compile once more for a last, smaller batch, and once for a second
# phase.
MANY_COMPILATIONS = 3
# Judgements: growth is judged on the medians of a few blocks. Three rise in order too often.
MAX_BLOCKS = 5
MIN_BLOCKS = 4
MIN_WINDOWS = 15  # A window is short, so each block needs three for its median to mean anything.
# Judgements: the last block over the first, beyond a machine's drift. A lone run must show more.
GROWTH = 1.3
GROWTH_IN_EACH_RUN = 1.15
GROWTH_IN_ONE_RUN = 1.75
GROWTH_SECONDS = 0.01
# Judgements: memory must grow by both, to tell a leak from small changes in a healthy job.
LEAK_BYTES = 100e6
LEAK_SHARE = 0.1


def slow_warmup(target: TargetCase, _: Case) -> Finding | None:
    splits = [(run, split) for run in target.ok if run.wall_or_train and (split := split_time(run))]
    if not splits or any(is_row_of_logged_fits(kind) for run, _ in splits for kind in run.kinds):
        return None
    costs = [split.warmup or 0.0 for _, split in splits]
    shares = [(split.warmup or 0) / (run.wall_or_train or 1) for run, split in splits]
    late = min(_late_epochs(run) for run, _ in splits)
    retraced = min(_retraced_epochs(run) for run, _ in splits)
    recompiled = min(_recompilations(run) for run, _ in splits)
    cost = f"{wording.seconds(fmean(costs))}, or {wording.percent(fmean(shares))} of the run"
    if late:
        message = f"{target.label} warms up for {late + 1} epochs, which costs {cost}."
    elif retraced:
        message = f"{target.label} traces its training step again in {retraced} later epochs."
    elif recompiled:
        message = (
            f"{target.label} compiles its training step again {recompiled} times "
            "after the first steps."
        )
    elif splits[0][0].first_epoch_includes_startup:
        return None  # Its imports cannot be told from its warm-up.
    elif min(costs) >= DOMINANT_SECONDS and min(shares) >= DOMINANT_SHARE:
        message = f"Warming up costs {target.label} {cost}."
    else:
        return None
    return Finding(
        "slow-warmup",
        "advice",
        {
            "warmup_seconds": fmean(costs),
            "warmup_share": fmean(shares),
            "slow_epochs": late + 1,
            "retraced_epochs": retraced,
            "recompilations": recompiled,
        },
        message,
        f"{advice_for(target).recompiling}. For a longer job, compare the steady "
        f"{'epoch' if target.steady_epochs or not target.trained[0].steady_step else 'step'}.",
    )


def _late_epochs(run: TimedRun) -> int:
    """Returns how many epochs after the first were still far too slow, in the worst kind of fit."""
    counts = [0]
    for kind in run.kinds:
        if (usual := median_or_none(e.busy_seconds for e in run.steady_epochs(kind))) is None:
            continue
        opening = kind[0].epochs if len(kind[0].epochs) > 1 else run.warmup_epochs(kind)
        late, lost = 0, 0.0
        for epoch in opening[1:]:
            excess = epoch.busy_seconds - usual - (epoch.resolution_seconds or 0)
            if excess <= usual * ((RETRACING_SLOW if epoch.traces else STILL_SLOW) - 1):
                break
            late, lost = late + 1, lost + excess
        counts.append(late if lost >= LATE_SECONDS else 0)
    return max(counts)


def _retraced_epochs(run: TimedRun) -> int:
    """Returns the number of later epochs that traced again, or 0 if fewer than half did."""
    # If retracing never ends, no fast epoch shows what it costs, so only a count can find it.
    later = [epoch for fit in run.fits for epoch in fit.epochs[1:]]
    retraced = sum(1 for epoch in later if epoch.traces)
    return retraced if retraced >= max(2, len(later) / 2) else 0


def _recompilations(run: TimedRun) -> int:
    """Returns how often a step was compiled after its fit's opening steps, or 0 if only rarely."""
    count = 0
    for own in run.stepped:
        ends = accumulate(window.steps for window in own.fit.windows)
        later = (w for w, end in zip(own.fit.windows, ends, strict=True) if end > OPENING_STEPS)
        count = max(count, sum(window.traces or 0 for window in later))
    return count if count >= MANY_COMPILATIONS else 0


def slowdown(target: TargetCase, _: Case) -> Finding | None:
    runs = [run for run in target.trained if run.epochs or _windows(run)]
    evidence: dict[str, object] = {}
    claims = []
    by_kind = (_slowing(runs, index) for index in range(target.kind_count))
    if times := next(filter(None, by_kind), None):
        evidence |= {"early_epoch_seconds": times[0], "late_epoch_seconds": times[1]}
        claims.append(
            "epochs keep getting slower, from {} to {}".format(*map(wording.seconds, times))
        )
    elif times := _slowing_steps(runs):
        evidence |= {"early_step_seconds": times[0], "late_step_seconds": times[1]}
        claims.append(
            "steps keep getting slower, from {} to {}".format(*map(wording.seconds, times))
        )
    if memory := _leaking(runs):
        evidence |= {"early_memory_bytes": memory[0], "late_memory_bytes": memory[1]}
        claims.append("memory keeps growing, from {} to {}".format(*map(wording.size, memory)))
    if not claims:
        return None
    return Finding(
        "slowdown",
        "advice",
        evidence,
        f"On {target.label}, {', and '.join(claims)}.",
        advice_for(target).growth,
    )


def _block_medians(values: Sequence[float]) -> list[float]:
    """Returns the medians of equal blocks of the values, which one outlier cannot move."""
    count = min(MAX_BLOCKS, len(values))
    edges = [len(values) * k // count for k in range(count + 1)] if count else []
    return [median(values[start:end]) for start, end in pairwise(edges)]


def _slowing(runs: Sequence[TimedRun], kind: int) -> tuple[float, float] | None:
    """Returns an early and a late epoch time, if the epochs of this kind of fit keep growing."""
    curves = []
    min_gap = GROWTH_SECONDS
    for run in runs:
        if len(epochs := run.steady_epochs(run.kinds[kind])) < MIN_BLOCKS:
            return None
        # An epoch with more steps is more work, not slower work.
        steps = epochs[0].steps or 1
        curves.append(_block_medians([e.busy_seconds * steps / (e.steps or steps) for e in epochs]))
        min_gap = max(min_gap, *(2 * (e.resolution_seconds or 0) for e in epochs))
    return _growth(curves, min_gap)


def _windows(run: TimedRun) -> list[Steps]:
    """Returns the steady windows of the longest fit, if the run has too few epochs to judge by."""
    if not run.stepped or len(run.steady_epochs(run.fits)) >= MIN_BLOCKS:
        return []
    windows = max(run.stepped, key=lambda own: own.fit.steps or 0).steady_windows
    return windows if len(windows) >= MIN_WINDOWS else []


def _slowing_steps(runs: Sequence[TimedRun]) -> tuple[float, float] | None:
    """Returns an early and a late step time, if the steps keep growing."""
    curves = [_block_medians([w.seconds / w.steps for w in _windows(run)]) for run in runs]
    return _growth(curves, 0.0) if curves and all(curves) else None


def _growth(curves: Sequence[Sequence[float]], min_gap: float) -> tuple[float, float] | None:
    """Returns the first and the last block of the runs' mean curve, if it keeps rising."""
    if any(curve[-1] < GROWTH_IN_EACH_RUN * curve[0] for curve in curves):
        return None
    curve = [fmean(block) for block in zip(*curves, strict=False)]
    falls = sum(later <= earlier for earlier, later in combinations(curve, 2))
    growth = GROWTH if len(curves) > 1 else GROWTH_IN_ONE_RUN
    if falls > len(curve) - MIN_BLOCKS or curve[-1] < max(growth * curve[0], curve[0] + min_gap):
        return None
    return curve[0], curve[-1]


def _leaking(runs: Sequence[TimedRun]) -> tuple[float, float] | None:
    """Returns an early and a late memory size, if memory keeps growing in every run."""
    curves = [
        _block_medians(
            known(window.rss_bytes for window in _windows(run))
            or known(epoch.rss_bytes for epoch in run.epochs[1:])
        )
        for run in runs
    ]
    for curve in curves:
        if len(curve) < MIN_BLOCKS:
            return None
        grown = curve[-1] - curve[0]
        # A cache fills and levels off; a leak grows in every block.
        steadily = all(b - a >= grown / len(curve) / 3 for a, b in pairwise(curve))
        if not steadily or grown < max(LEAK_BYTES, LEAK_SHARE * curve[0]):
            return None
    return (fmean(c[0] for c in curves), fmean(c[-1] for c in curves)) if curves else None


CHECKS = [slow_warmup, slowdown]
