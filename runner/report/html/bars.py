"""Charts with a row for each target: its speedup, its step, and where its time went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import Ratio, Speedup
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS
from runner.report.html.styles import Style, Styles
from runner.report.table_model import case_name, case_title
from runner.report.tables import MIN_SHARE, PART_NAMES, part_text, split_seconds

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
    """The class in charts.css that gives its pattern."""
    percent: float
    name: str
    text: str


@dataclass(frozen=True)
class Bar:
    style: Style
    name: str
    parts: Sequence[Part]
    text: str

    @classmethod
    def plain(cls, style: Style, name: str, share: float, text: str) -> "Bar":
        return cls(style, name, [Part("steps", 100 * share, "", text)], text)


def speedup_chart(report: Report, styles: Styles) -> SpeedupChart | None:
    """Returns None for a single speedup, which the answer has already given."""
    cases = report.cases[:MAX_PLOTS]
    found = [(c, name, s, s.main) for c in cases for name, s in c.speedups.items() if s.main]
    if len(found) < 2:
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
    return axes.log_axis(low / margin, high * margin, axes.ratio_label)


def step_groups(report: Report, styles: Styles) -> list[tuple[str, list[Bar]]]:
    """Returns each case's title, and bars for the share of a step that waits for input."""
    return _groups(report, styles, _step_bar)


def split_groups(report: Report, styles: Styles) -> list[tuple[str, list[Bar]]]:
    """Returns each case's title, and bars for the shares of a run."""
    return _groups(report, styles, _split_bar)


def _groups(
    report: Report, styles: Styles, bar_of: Callable[[TargetReport, Style], Bar | None]
) -> list[tuple[str, list[Bar]]]:
    """Each bar fills the width. On one scale, the parts of a fast target would be too thin."""
    groups = []
    for case in report.cases[:MAX_PLOTS]:
        if bars := [bar for name, t in case.targets.items() if (bar := bar_of(t, styles[name]))]:
            groups.append((case_title(report, case), bars))
    return groups


def _step_bar(target: TargetReport, style: Style) -> Bar | None:
    if target.steady_step is None or target.input_wait_share is None:
        return None
    waiting = min(1.0, target.input_wait_share)
    parts = [
        Part("steps", 100 * (1 - waiting), "training", wording.percent(1 - waiting)),
        Part("waiting", 100 * waiting, "waiting for input", wording.percent(waiting)),
    ]
    text = f"{wording.percent(waiting)} waiting (a step is {wording.mean(target.steady_step)})"
    return Bar(style, style.label, parts, text)


def _visible_parts(target: TargetReport) -> dict[str, float]:
    parts = split_seconds(target)
    thinnest = MIN_SHARE * sum(filter(None, parts.values()))
    return {key: s for key, s in parts.items() if s and s >= thinnest}


def _split_bar(target: TargetReport, style: Style) -> Bar | None:
    seconds = _visible_parts(target)
    if not seconds or (len(seconds) == 1 and not target.wall):
        return None
    whole = sum(seconds.values())
    parts = [
        Part(key, 100 * value / whole, PART_NAMES[key], part_text(target, key, value))
        for key, value in seconds.items()
    ]
    largest = max(parts, key=lambda part: part.percent)
    share = wording.marked(wording.percent(largest.percent / 100), target.projected)
    return Bar(style, style.label, parts, f"{share} {largest.name}")
