"""Charts with a line for each run: its pace and its loss, by the epoch or by the step."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from operator import itemgetter
from statistics import fmean

from runner.analysis import Report
from runner.analysis.model.target_values import RunReport
from runner.analysis.model.values import CaseReport, Unit
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS, Plot, Point, labels_at_line_ends
from runner.report.html.styles import Style, Styles
from runner.report.table_model import case_title

# Judgements. MAX_POINTS and MAX_MARKS are for a whole section, and keep the page under 5 MB.
MAX_POINTS = 60_000
MAX_POINTS_IN_LINE = 800
MAX_MARKS = 3_000
MAX_MARKS_IN_PLOT = 90
MAX_MARKED_RUNS = 10
MAX_LINEAR_RATIO = 10  # A judgement: a line that is shorter by this factor is hard to see.


@dataclass(frozen=True)
class _Span:
    """An epoch or a window of steps."""

    end: int
    """The number of epochs, or of steps, that the run had made at the end of this span."""
    pace: float | None
    loss: float | None
    warmup: bool


@dataclass(frozen=True)
class _Curve:
    style: Style
    ok: bool
    repeat: int
    """The run's index among those of its target that have a curve."""
    spans: Sequence[_Span]
    points: Sequence[Point]


def step_plots(report: Report, styles: Styles) -> list[Plot]:
    cases = _curves(report, styles, lambda span: span.pace, lambda case: "step")
    return _plots(cases, "Time for each step", axes.duration_axis, _mark_warmup)


def epoch_plots(report: Report, styles: Styles) -> list[Plot]:
    cases = _curves(report, styles, lambda span: span.pace, _unit)
    by_epoch = [(title, unit, curves) for title, unit, curves in cases if unit == "epoch"]
    return _plots(by_epoch, "Time for each epoch", axes.duration_axis, _mark_warmup)


def loss_plots(report: Report, styles: Styles) -> list[Plot]:
    cases = _curves(report, styles, lambda span: span.loss, _unit)
    return _plots(cases, "Loss", axes.value_axis, _mark_in_turn)


def _unit(case: CaseReport) -> Unit:
    """Chooses steps if a run has too few epochs for a line, unless that would hide another run."""
    runs = [run for target in case.targets.values() for run in target.ok_runs or target.runs]
    needs_steps = any(run.windows and len(run.epochs) < 2 for run in runs)
    needs_epochs = any(not run.windows and len(run.epochs) >= 2 for run in runs)
    return "step" if needs_steps and not needs_epochs else "epoch"


def _spans(run: RunReport, unit: Unit) -> list[_Span]:
    if unit == "step":
        return [
            _Span(
                w.last_step,
                None if w.approximate or run.distrusted else w.step_seconds,
                w.loss,
                w.warmup,
            )
            for w in run.windows
        ]
    warmup = set(run.warmup_epochs)
    return [
        _Span(at + 1, None if run.distrusted else e.seconds, e.loss, at in warmup)
        for at, e in enumerate(run.epochs)
    ]


def _curves(
    report: Report,
    styles: Styles,
    value_of: Callable[[_Span], float | None],
    unit_of: Callable[[CaseReport], Unit],
) -> list[tuple[str, Unit, list[_Curve]]]:
    found = []
    for case in report.cases[:MAX_PLOTS]:
        unit = unit_of(case)
        curves: list[_Curve] = []
        for name, target in case.targets.items():
            own: list[_Curve] = []
            for run in target.runs:
                spans = _spans(run, unit)
                if points := _drawable((span.end, value_of(span)) for span in spans):
                    own.append(_Curve(styles[name], run.status == "ok", len(own), spans, points))
            curves += own
        if curves:
            found.append((case_title(report, case), unit, curves))
    return found


def _drawable(points: Iterable[tuple[int, float | None]]) -> list[Point]:
    return [(x, y) for x, y in points if y is not None and abs(y) < axes.HUGE]


def _plots(
    cases: Sequence[tuple[str, Unit, list[_Curve]]],
    y_title: str,
    y_axis: Callable[[list[float]], axes.Axis],
    mark: Callable[[Plot, Sequence[_Curve], int], None],
) -> list[Plot]:
    plots = []
    for title, unit, curves in cases:
        shares = len(cases) * len(curves)
        max_points = min(MAX_POINTS_IN_LINE, MAX_POINTS // shares)
        max_marks = min(MAX_MARKS_IN_PLOT // len(curves), MAX_MARKS // shares)
        x = _x_axis(unit, curves)
        y = y_axis([value for curve in curves for _, value in curve.points])
        plot = Plot(title, unit.capitalize(), y_title, x, y)
        for curve in curves:
            points = _level_within_windows(curve.points) if x.log else curve.points
            plot.draw(curve.style, thin(points, max_points), not curve.ok)
        mark(plot, [c for c in curves if c.repeat < MAX_MARKED_RUNS], max(1, max_marks))
        plot.end_labels = labels_at_line_ends(_end_heights(plot, curves))
        plots.append(plot)
    return plots


def _x_axis(unit: Unit, curves: Sequence[_Curve]) -> axes.Axis:
    """Under `--quick` a CPU may make 5 steps and a GPU 5,000. Only a log axis shows both."""
    ends = [curve.spans[-1].end for curve in curves]
    if unit == "step" and max(ends) > MAX_LINEAR_RATIO * min(ends):
        return axes.log_axis(0.8, max(ends) * 1.1)
    return axes.count_axis(max(ends))


def _level_within_windows(points: Sequence[Point]) -> list[Point]:
    """Adds each window's first step. A log axis would stretch a slope from the window before."""
    starts = [(before + 1, value) for (before, _), (_, value) in pairwise(points)]
    return sorted({*points, *starts})


def thin(points: Sequence[Point], limit: int) -> Sequence[Point]:
    """Returns at most `limit` points: both ends, and each stretch's lowest and highest."""
    if len(points) <= limit:
        return points
    length = math.ceil(len(points) / max(1, limit // 2 - 1))
    stretches = (points[at : at + length] for at in range(0, len(points), length))
    peaks = (pick(stretch, key=itemgetter(1)) for stretch in stretches for pick in (min, max))
    return sorted({points[0], *peaks, points[-1]})


def _mark_in_turn(plot: Plot, curves: Sequence[_Curve], limit: int) -> None:
    """Marks the targets' points in turn, so that targets with the same loss all stay visible."""
    turns = {style: turn for turn, style in enumerate(dict.fromkeys(c.style for c in curves))}
    for curve in curves:
        count = len(curve.points)
        spacing = math.ceil(count / len(turns) / min(limit, 4))
        first = turns[curve.style] * spacing % count
        for point in curve.points[first :: spacing * len(turns)]:
            plot.mark(curve.style, point)


def _mark_warmup(plot: Plot, curves: Sequence[_Curve], limit: int) -> None:
    """Marks every point, or if there are over `limit`, the warm-up and the last one."""
    for curve in curves:
        warmup = {span.end for span in curve.spans if span.warmup}
        points = curve.points
        if len(points) > limit:
            points = [*[p for p in points[:-1] if p[0] in warmup][:limit], points[-1]]
        for point in points:
            plot.mark(curve.style, point, hollow=point[0] in warmup)
    if length := min(_first_warmup_length(curve.spans) for curve in curves):
        plot.shade(plot.x.low, length + 0.5, "warm-up")


def _first_warmup_length(spans: Sequence[_Span]) -> int:
    """Measures the warm-up of the first fit, the only one at the same place in every run."""
    return max((span.end for span in takewhile(lambda span: span.warmup, spans)), default=0)


def _end_heights(plot: Plot, curves: Sequence[_Curve]) -> dict[Style, float]:
    heights: dict[Style, list[float]] = {}
    for curve in curves:
        heights.setdefault(curve.style, []).append(plot.place(curve.points[-1])[1])
    return {style: fmean(found) for style, found in heights.items()}
