"""Ranks the cases of a sweep on one target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from runner.analysis.figures.chance import Chance
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.values import Measure, RankedCase, Ratio
from runner.analysis.runs import work
from runner.analysis.runs.target_case import TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import average, ratio_of

_BATCH_PARAM = re.compile(r"(.*[_.-])?(batch([_-]?size)?|bs|bsz)([_.-]per.*)?", re.IGNORECASE)


@dataclass(frozen=True)
class CaseRanking:
    cases: Sequence[TargetCase]
    """The target in each case that has a figure. The fastest comes first."""
    figure: Literal["samples", "wall", "train", "step"]
    """What they are ranked by: samples a second, or a time."""
    values: Sequence[float]
    lead: Ratio | None
    """The speedup of the first over the second."""
    span: Ratio | None
    """The speedup of the first over the last."""
    unequal: bool
    """True if the cases are ranked by a total, although they did different amounts of work."""

    @property
    def summary(self) -> tuple[RankedCase, ...]:
        return tuple(
            RankedCase(dict(case.point), value if self.figure == "samples" else None)
            for case, value in zip(self.cases, self.values, strict=True)
        )


def sweeps_batch_size(cases: Sequence[TargetCase]) -> bool:
    """Goes by the samples in a step or, where they were not counted, by the name of the param."""
    runs = [run for case in cases for run in case.trained]
    if runs and all(run.step_size for run in runs):
        return work.step_sizes_differ(runs)
    values = {pair for case in cases for pair in case.point if _BATCH_PARAM.fullmatch(pair[0])}
    return len(values) > len(dict(values))


def rank_cases(cases: Sequence[TargetCase], chance: Chance) -> CaseRanking | None:
    """Returns None unless at least two cases have the same kind of figure."""
    cases = [case for case in cases if case.valid]
    figures = {
        "samples": [list(map(_seconds_per_sample, case.ok)) for case in cases],
        "wall": [[run.wall for run in case.ok] for case in cases],
        "train": [[run.train for run in case.ok] for case in cases],
        "step": [[run.steady_step for run in case.ok] for case in cases],
    }
    wanted: list[Literal["samples", "wall", "train", "step"]] = ["wall", "train", "step"]
    if sweeps_batch_size(cases):
        wanted = ["samples", "wall", "train"]
    figure = next((name for name in wanted if all(map(average, figures[name]))), None)
    if len(cases) < 2 or figure is None:
        return None
    times = figures[figure]
    order = sorted(range(len(cases)), key=lambda index: average(times[index]) or 0)
    # Any case could have come first by luck, so every pair of them counts as a comparison.
    chance = replace(chance, comparisons=len(cases) * (len(cases) - 1) // 2, is_sweep=True)
    measure: Measure = "wall" if figure == "wall" else "train" if figure == "train" else "steady"

    def speedup_of_first(index: int) -> Ratio | None:
        pair = cases[index], cases[order[0]]
        if measure == "steady":
            stages = [each.case_runs.two_stage for each in pair]
            return chance.with_margin(ratio_of(times[index], times[order[0]], stages), measure)
        return chance.with_margin(speedup_over(*pair).on(measure), measure)

    values = [average(own) or 0.0 for own in times]
    if figure == "samples":
        values = [average(1 / each for each in own if each) or 0.0 for own in times]
    amounts = {(run.epoch_count, run.epoch_count or run.step_count) for c in cases for run in c.ok}
    return CaseRanking(
        [cases[index] for index in order],
        figure,
        [values[index] for index in order],
        speedup_of_first(order[1]),
        speedup_of_first(order[-1]),
        measure != "steady" and (len(amounts) > 1 or work.samples_differ(*cases)),
    )


def _seconds_per_sample(run: TimedRun) -> float | None:
    """Where the samples were not counted, as in Keras's `fit`, every batch is taken to be full."""
    if run.samples_per_second:
        return 1 / run.samples_per_second
    if run.steady_step and run.step_size:
        return run.steady_step / run.step_size
    return None if run.distrusted else work.steady_pace(run, run.fits, work.Pace("sample"))
