"""Charts with a row for each target: its speedup, and where its time went."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import Ratio, Speedup
from runner.report.html import axes
from runner.report.html.looks import Look, Looks
from runner.report.html.plot import MAX_PLOTS
from runner.report.table import case_name
from runner.report.tables import MIN_SHARE, PARTS, part_text, split_seconds

# An interval from two runs can span many powers of ten. It is cut off at this factor.
WIDEST_WHISKER = 10


@dataclass(frozen=True)
class SpeedupRow:
    look: Look
    name: str
    ratio: Ratio | None
    """None for the baseline."""
    text: str


@dataclass(frozen=True)
class SpeedupChart:
    axis: axes.Axis
    measure: str
    groups: Sequence[tuple[Look | None, Sequence[SpeedupRow]]]
    """In a sweep, one for each target, with a row for each case."""
    has_intervals: bool


@dataclass(frozen=True)
class Part:
    key: str
    name: str
    percent: float
    text: str


@dataclass(frozen=True)
class SplitRow:
    look: Look
    parts: Sequence[Part]
    text: str


def speedup_chart(report: Report, looks: Looks) -> SpeedupChart | None:
    cases = report.cases[:MAX_PLOTS]
    found = [(c, name, s, s.main) for c in cases for name, s in c.speedups.items() if s.main]
    if not found:
        return None
    measures = list(dict.fromkeys(_measure(speedup) for _, _, speedup, _ in found))
    groups: dict[Look | None, list[SpeedupRow]] = {}
    for case, name, speedup, ratio in found:
        look = looks[name]
        heading, label = (look, case_name(case)) if len(cases) > 1 else (None, look.label)
        label += f" ({_measure(speedup)})" if len(measures) > 1 else ""
        groups.setdefault(heading, []).append(SpeedupRow(look, label, ratio, wording.ratio(ratio)))
    if None in groups:
        baseline = looks[report.baseline]
        groups[None].append(SpeedupRow(baseline, baseline.label, None, "baseline"))
        groups[None].sort(key=lambda row: -row.ratio.ratio if row.ratio else -1)
    ratios = [ratio for *_, ratio in found]
    intervals = any(ratio.low is not None for ratio in ratios)
    return SpeedupChart(_ratio_axis(ratios), " or ".join(measures), [*groups.items()], intervals)


def _measure(speedup: Speedup) -> str:
    steady = f"time for a steady {speedup.steady_per}"
    return {"wall": "wall time", "train": "training time", "steady": steady}[speedup.headline]


def _ratio_axis(ratios: Sequence[Ratio]) -> axes.Axis:
    """On a log scale, twice as fast and twice as slow are equally far from 1."""
    low = min(1, *(max(r.low or r.ratio, r.ratio / WIDEST_WHISKER) for r in ratios))
    high = max(1, *(min(r.high or r.ratio, r.ratio * WIDEST_WHISKER) for r in ratios))
    margin = max(1.12, (high / low) ** 0.06)
    return axes.logarithmic(low / margin, high * margin, lambda value: f"{axes.figure(value)}x")


def split_groups(report: Report, looks: Looks) -> list[tuple[str, list[SplitRow]]]:
    """For each case. Its longest bar fills the width."""
    groups = []
    for case in report.cases[:MAX_PLOTS]:
        parts = {name: found for name, t in case.targets.items() if (found := _seconds(t))}
        longest = max((sum(found.values()) for found in parts.values()), default=0)
        rows = [
            SplitRow(
                looks[name],
                [
                    Part(k, PARTS[k], s / longest * 100, part_text(case.targets[name], k, s))
                    for k, s in found.items()
                ],
                _total(case.targets[name]),
            )
            for name, found in parts.items()
        ]
        if rows:
            groups.append((case_name(case) if len(report.cases) > 1 else "", rows))
    return groups


def _seconds(target: TargetReport) -> dict[str, float]:
    parts = split_seconds(target)
    thinnest = MIN_SHARE * sum(filter(None, parts.values()))
    return {key: s for key, s in parts.items() if s and s >= thinnest}


def _total(target: TargetReport) -> str:
    return wording.mean(target.wall) if target.wall else f"{wording.mean(target.train)} (train)"
