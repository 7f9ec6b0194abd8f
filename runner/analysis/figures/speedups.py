"""Compares a target with the baseline. A ratio always divides two times of the same measure."""

import math
from collections.abc import Iterable
from dataclasses import replace

from runner.analysis.figures.intervals import projected_ratio, with_rounding
from runner.analysis.model.values import (
    MIN_RATIO_WITHOUT_INTERVAL,
    FitSpeedup,
    Measure,
    Ratio,
    Speedup,
)
from runner.analysis.runs import work
from runner.analysis.runs.ignored import differ_only_in_ignored
from runner.analysis.runs.rounding import rounding_share, timings_of
from runner.analysis.runs.split import split_time
from runner.analysis.runs.target_case import Pair, TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import Samples, average, ratio_of

# A judgement: importing a framework from a cold disk can add this much to one run's start-up.
STARTUP_NOISE_SECONDS = 30


def speedup_over(baseline: TargetCase, target: TargetCase) -> Speedup:
    pair = (baseline, target)
    wall = _ratio(pair, "wall", ([run.wall for run in each.ok] for each in pair))
    wall = with_rounding(wall, (each.rounding("wall") for each in pair))
    wall = _with_startup_noise(wall, pair)
    trains = ([run.train for run in each.trained] for each in pair)
    as_printed = _ratio(pair, "train", trains)
    train = with_rounding(as_printed, (each.rounding("train") for each in pair))
    steady = _ratio(pair, "steady", work.steady_times(baseline, target))
    pace = work.pace_of(*pair)
    if not pace.of_steps:  # Steps are timed by the probe's own clock.
        steady = with_rounding(steady, (each.rounding("steady") for each in pair))
    has_wall = all(any(run.wall is not None for run in each.ok) for each in pair)
    basis: Measure = "wall" if has_wall else "train"
    unequal = work.unequal(*pair) and all(map(work.runs_with_known_work, pair))
    is_open_ended = any(run.is_open_ended for each in pair for run in each.ok)
    if unequal or is_open_ended or not work.cover_same_fits(*pair):
        basis = "steady"
    elif basis == "train" and as_printed and not train and steady:
        basis = "steady"  # Often only a log's first epoch is too coarse.
    phases = {
        name: _ratio(pair, None, ([run.phase_seconds(name) for run in t.ok] for t in pair))
        for name in dict.fromkeys(name for run in target.ok for name in run.phases)
    }
    break_even = _break_even(pair, pace, steady, has_wall)
    return Speedup(
        headline="steady" if steady and steady.projected else basis,
        basis=basis,
        wall=wall,
        train=train,
        steady=steady,
        steady_per=pace.unit,
        step=_ratio(pair, None, ([run.steady_step for run in each.ok] for each in pair)),
        cost_ratio=_cost_ratio(baseline, target, wall if has_wall else train),
        break_even_epochs=None if pace.of_steps else break_even,
        break_even_steps=break_even if pace.of_steps else None,
        phases=phases,
        fits=_speedups_by_kind(pair, pace),
    )


def _ratio(pair: Pair, measure: Measure | None, times: Iterable[Samples]) -> Ratio | None:
    """Returns the ratio of the pair's `times`. Pass no `measure` for times that are measured."""
    if differ_only_in_ignored(*pair):
        return None
    baseline, target = times
    ratio = ratio_of(baseline, target, [each.case_runs.two_stage for each in pair])
    return projected_ratio(ratio, pair, measure) if measure else ratio


def _with_startup_noise(wall: Ratio | None, pair: Pair) -> Ratio | None:
    """Bounds a ratio that has no interval, if the targets would be level with equal start-ups."""
    if wall is None or wall.low is not None:
        return wall
    splits = ([split_time(run) for run in each.ok] for each in pair)
    theirs, ours = (average(split.startup for split in own if split) for own in splits)
    if theirs is None or ours is None or abs(theirs - ours) > STARTUP_NOISE_SECONDS:
        return wall
    shorter = min(theirs, ours)
    times = wall.baseline_seconds - theirs + shorter, wall.target_seconds - ours + shorter
    if min(times) <= 0:
        return wall
    level, margin = times[0] / times[1], MIN_RATIO_WITHOUT_INTERVAL
    ends = (*(wall.bounds or (wall.ratio,)), level / margin, level * margin)
    is_doubtful = min(ends) <= 1 <= max(ends) and wall.rules_out(1)
    return replace(wall, bounds=(min(ends), max(ends))) if is_doubtful else wall


def _cost_ratio(baseline: TargetCase, target: TargetCase, speedup: Ratio | None) -> float | None:
    if speedup is None or not baseline.price or target.price is None:
        return None
    return target.price / baseline.price / speedup.ratio


def _break_even(pair: Pair, pace: work.Pace, steady: Ratio | None, has_wall: bool) -> int | None:
    """Returns the fewest epochs, or steps, at which the target wins.

    It takes each run to be a fixed cost plus so many steady epochs or steps.
    """
    if steady is None or steady.ratio <= 1 or steady.may_be(1) or pace.unit == "sample":
        return None
    if any(len(run.fits) != 1 or run.is_open_ended for each in pair for run in each.trained):
        return None
    if pace.unit == "step" and not pace.of_steps and _steps_differ(pair):
        return None

    def seconds(run: TimedRun) -> float | None:
        return run.steady_step if pace.of_steps else run.steady

    def fixed_seconds(run: TimedRun) -> float | None:
        whole = run.wall if has_wall else run.train
        count = run.step_count if pace.of_steps else run.epoch_count
        return whole and whole - (count or 0) * (seconds(run) or 0)

    fixed, each_one = [], []
    for target in pair:
        runs = [run for run in target.ok if seconds(run) is not None]
        fixed.append(average(map(fixed_seconds, runs)))
        each_one.append(average(map(seconds, runs)) or 0.0)
    if fixed[0] is None or fixed[1] is None or each_one[0] <= each_one[1]:
        return None
    return max(1, math.floor((fixed[1] - fixed[0]) / (each_one[0] - each_one[1]) + 1e-9) + 1)


def _steps_differ(pair: Pair) -> bool:
    runs = [run for each in pair for run in each.ok]
    if any(run.projection for run in runs):
        return len({run.fits[0].epoch_steps for run in runs if run.fits}) > 1
    return len({epoch.steps for run in runs for epoch in run.epochs}) > 1


def _speedups_by_kind(pair: Pair, pace: work.Pace) -> tuple[FitSpeedup, ...]:
    if not pair[0].kind_count == pair[1].kind_count > 1 or any(t.contradiction for t in pair):
        return ()
    runs = [each.trained for each in pair]

    def of_kind(index: int) -> FitSpeedup:
        stopped = any(fit.projection for own in runs for r in own for fit in r.kinds[index])
        measure: Measure | None = "steady" if stopped else None
        trains = ([sum(f.seconds for f in r.kinds[index]) for r in own] for own in runs)
        paces = ([work.steady_pace(r, r.kinds[index], pace) for r in own] for own in runs)
        train, ratio = _ratio(pair, measure, trains), _ratio(pair, measure, paces)
        if any(fit.is_open_ended for own in runs for r in own for fit in r.kinds[index]):
            train = None
        timings = (timings_of(fit for r in own for fit in r.kinds[index]) for own in runs)
        steady = ([e for r in own for e in r.steady_epochs(r.kinds[index])] for own in runs)
        return FitSpeedup(
            with_rounding(train, map(rounding_share, timings)),
            with_rounding(ratio, map(rounding_share, steady)),
        )

    return tuple(map(of_kind, range(pair[0].kind_count)))
