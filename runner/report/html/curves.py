"""Charts with a line for each run: the seconds of its epochs, and its loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from statistics import fmean

from runner.analysis import Report
from runner.analysis.model.target_values import RunReport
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


@dataclass(frozen=True)
class _Curve:
    style: Style
    run: RunReport
    repeat: int
    """The run's index among those of its target that have a curve."""
    points: Sequence[Point]


def epoch_plots(report: Report, styles: Styles) -> list[Plot]:
    cases = _curves(report, styles, attrgetter("epoch_seconds"))
    return _plots(cases, "Time for each epoch", axes.duration_label, _mark_warmup)


def loss_plots(report: Report, styles: Styles) -> list[Plot]:
    return _plots(
        _curves(report, styles, attrgetter("loss")), "Loss", axes.number_label, _mark_in_turn
    )


def _curves(
    report: Report, styles: Styles, values_of: Callable[[RunReport], Sequence[float | None]]
) -> list[tuple[str, list[_Curve]]]:
    found = []
    for case in report.cases[:MAX_PLOTS]:
        curves: list[_Curve] = []
        for name, target in case.targets.items():
            runs = [(run, points) for run in target.runs if (points := _drawable(values_of(run)))]
            for repeat, (run, points) in enumerate(runs):
                curves.append(_Curve(styles[name], run, repeat, points))
        if curves:
            found.append((case_title(report, case), curves))
    return found


def _drawable(values: Sequence[float | None]) -> list[Point]:
    return [(at, v) for at, v in enumerate(values, 1) if v is not None and abs(v) < axes.HUGE]


def _plots(
    cases: Sequence[tuple[str, list[_Curve]]],
    y_title: str,
    tick_text: Callable[[float], str],
    mark: Callable[[Plot, Sequence[_Curve], int], None],
) -> list[Plot]:
    plots = []
    for title, curves in cases:
        shares = len(cases) * len(curves)
        max_points = min(MAX_POINTS_IN_LINE, MAX_POINTS // shares)
        max_marks = min(MAX_MARKS_IN_PLOT // len(curves), MAX_MARKS // shares)
        x = axes.epoch_axis(max(len(curve.run.epochs) for curve in curves))
        y = axes.value_axis([value for curve in curves for _, value in curve.points], tick_text)
        plot = Plot(title, "Epoch", y_title, x, y)
        for curve in curves:
            plot.draw(curve.style, thin(curve.points, max_points), curve.run.status != "ok")
        mark(plot, [c for c in curves if c.repeat < MAX_MARKED_RUNS], max(1, max_marks))
        plot.end_labels = labels_at_line_ends(_end_heights(plot, curves))
        plots.append(plot)
    return plots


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
    """Marks every epoch, or if there are over `limit`, the warm-up and the last one."""
    for curve in curves:
        warmup = {at + 1 for at in curve.run.warmup_epochs}
        points = curve.points
        if len(points) > limit:
            points = [*[p for p in points[:-1] if p[0] in warmup][:limit], points[-1]]
        for point in points:
            plot.mark(curve.style, point, hollow=point[0] in warmup)
    if length := min(_first_warmup_length(curve.run.warmup_epochs) for curve in curves):
        plot.shade(plot.x.low, length + 0.5, "warm-up")


def _first_warmup_length(positions: Sequence[int]) -> int:
    """Counts the warm-up epochs of the first fit, the only ones at one place in every run."""
    return sum(at == position for at, position in enumerate(positions))


def _end_heights(plot: Plot, curves: Sequence[_Curve]) -> dict[Style, float]:
    heights: dict[Style, list[float]] = {}
    for curve in curves:
        heights.setdefault(curve.style, []).append(plot.place(curve.points[-1])[1])
    return {style: fmean(found) for style, found in heights.items()}
