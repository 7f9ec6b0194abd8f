"""Charts with a row for each target: its speedup, and where its time went."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import Ratio, Speedup
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS
from runner.report.html.styles import Style, Styles
from runner.report.table_model import case_name, case_title
from runner.report.tables import MIN_SHARE, part_text, split_seconds

# An interval from two runs can span many powers of ten. We chose to cut it off at this factor.
MAX_WHISKER = 10


@dataclass(frozen=True)
class SpeedupRow:
    style: Style
    name: str
    ratio: Ratio | None
    """None for the baseline."""
    text: str


@dataclass(frozen=True)
class SpeedupChart:
    axis: axes.Axis
    measure: str
    groups: Sequence[tuple[Style | None, Sequence[SpeedupRow]]]
    """A sweep has a group for each target, with a row for each case. Else there is one."""
    has_intervals: bool


@dataclass(frozen=True)
class Part:
    key: str
    percent: float
    text: str


@dataclass(frozen=True)
class SplitRow:
    style: Style
    parts: Sequence[Part]
    text: str


def speedup_chart(report: Report, styles: Styles) -> SpeedupChart | None:
    cases = report.cases[:MAX_PLOTS]
    found = [(c, name, s, s.main) for c in cases for name, s in c.speedups.items() if s.main]
    if not found:
        return None
    measures = list(dict.fromkeys(_measure_name(speedup) for _, _, speedup, _ in found))
    groups: dict[Style | None, list[SpeedupRow]] = {}
    for case, name, speedup, ratio in found:
        style = styles[name]
        heading, label = (style, case_name(case)) if len(cases) > 1 else (None, style.label)
        label += f" ({_measure_name(speedup)})" if len(measures) > 1 else ""
        groups.setdefault(heading, []).append(SpeedupRow(style, label, ratio, wording.ratio(ratio)))
    if None in groups:
        baseline = styles[report.baseline]
        groups[None].append(SpeedupRow(baseline, baseline.label, None, "baseline"))
        groups[None].sort(key=lambda row: -row.ratio.ratio if row.ratio else -1)
    ratios = [ratio for *_, ratio in found]
    intervals = any(ratio.low is not None for ratio in ratios)
    return SpeedupChart(_ratio_axis(ratios), " or ".join(measures), [*groups.items()], intervals)


def _measure_name(speedup: Speedup) -> str:
    steady = f"time for a steady {speedup.steady_per}"
    return {"wall": "wall time", "train": "training time", "steady": steady}[speedup.headline]


def _ratio_axis(ratios: Sequence[Ratio]) -> axes.Axis:
    """Returns a log axis, on which twice as fast and twice as slow are equally far from 1."""
    low = min(1, *(max(r.low or r.ratio, r.ratio / MAX_WHISKER) for r in ratios))
    high = max(1, *(min(r.high or r.ratio, r.ratio * MAX_WHISKER) for r in ratios))
    margin = max(1.12, (high / low) ** 0.06)
    return axes.log_axis(low / margin, high * margin, lambda value: f"{axes.number_label(value)}x")


def split_groups(report: Report, styles: Styles) -> list[tuple[str, list[SplitRow]]]:
    """Returns each case's title and bars of time spent. Its longest bar fills the width."""
    groups = []
    for case in report.cases[:MAX_PLOTS]:
        if shown := {name: t for name, t in case.targets.items() if _visible_parts(t)}:
            longest = max(sum(_visible_parts(target).values()) for target in shown.values())
            rows = [_split_row(target, styles[name], longest) for name, target in shown.items()]
            groups.append((case_title(report, case), rows))
    return groups


def _visible_parts(target: TargetReport) -> dict[str, float]:
    parts = split_seconds(target)
    thinnest = MIN_SHARE * sum(filter(None, parts.values()))
    return {key: s for key, s in parts.items() if s and s >= thinnest}


def _split_row(target: TargetReport, style: Style, full_width_seconds: float) -> SplitRow:
    parts = [
        Part(key, seconds / full_width_seconds * 100, part_text(target, key, seconds))
        for key, seconds in _visible_parts(target).items()
    ]
    total = wording.mean(target.wall) if target.wall else f"{wording.mean(target.train)} (train)"
    return SplitRow(style, parts, total)
