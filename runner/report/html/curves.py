"""Charts with a line for each run: the seconds of its epochs, and its loss."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from statistics import fmean

from runner.analysis import Report
from runner.analysis.model.target_values import RunReport
from runner.report.html import axes, labels
from runner.report.html.looks import Look, Looks
from runner.report.html.plot import MAX_PLOTS, Plot, Point
from runner.report.table import case_name

# For all lines of a section together, which bounds the page's size.
MAX_POINTS = 60_000
MAX_POINTS_IN_LINE = 800
MAX_MARKS = 3_000
MAX_MARKS_IN_PLOT = 90
MAX_MARKED_RUNS = 10


@dataclass(frozen=True)
class _Curve:
    look: Look
    run: RunReport
    repeat: int
    """Among the target's runs that have a curve."""
    points: Sequence[Point]


def epoch_plots(report: Report, looks: Looks) -> list[Plot]:
    cases = _curves(report, looks, attrgetter("epoch_seconds"))
    return _plots(cases, "Time for each epoch", axes.duration, _mark_warmup)


def loss_plots(report: Report, looks: Looks) -> list[Plot]:
    return _plots(_curves(report, looks, attrgetter("loss")), "Loss", axes.figure, _mark_in_turn)


def _curves(
    report: Report, looks: Looks, values_of: Callable[[RunReport], Sequence[float | None]]
) -> list[tuple[str, list[_Curve]]]:
    found = []
    for case in report.cases[:MAX_PLOTS]:
        curves: list[_Curve] = []
        for name, target in case.targets.items():
            runs = [(run, points) for run in target.runs if (points := _drawable(values_of(run)))]
            curves += (
                _Curve(looks[name], run, at, points) for at, (run, points) in enumerate(runs)
            )
        if curves:
            found.append((case_name(case) if len(report.cases) > 1 else "", curves))
    return found


def _drawable(values: Sequence[float | None]) -> list[Point]:
    return [(at, v) for at, v in enumerate(values, 1) if v is not None and abs(v) < axes.HUGE]


def _plots(
    cases: Sequence[tuple[str, list[_Curve]]],
    y_title: str,
    write: Callable[[float], str],
    mark: Callable[[Plot, Sequence[_Curve], int], None],
) -> list[Plot]:
    plots = []
    for title, curves in cases:
        shares = len(cases) * len(curves)
        most_points = min(MAX_POINTS_IN_LINE, MAX_POINTS // shares)
        most_marks = min(MAX_MARKS_IN_PLOT // len(curves), MAX_MARKS // shares)
        x = axes.counting(max(len(curve.run.epochs) for curve in curves))
        y = axes.fitting([value for curve in curves for _, value in curve.points], write)
        plot = Plot(title, "Epoch", y_title, x, y)
        for curve in curves:
            plot.draw(curve.look, thin(curve.points, most_points), curve.run.status != "ok")
        mark(plot, [c for c in curves if c.repeat < MAX_MARKED_RUNS], max(1, most_marks))
        plot.end_labels = labels.at_line_ends(_ends(plot, curves))
        plots.append(plot)
    return plots


def thin(points: Sequence[Point], most: int) -> Sequence[Point]:
    """Keeps both ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(points) <= most:
        return points
    length = math.ceil(len(points) / max(1, most // 2 - 1))
    stretches = (points[at : at + length] for at in range(0, len(points), length))
    peaks = (pick(stretch, key=itemgetter(1)) for stretch in stretches for pick in (min, max))
    return sorted({points[0], *peaks, points[-1]})


def _mark_in_turn(plot: Plot, curves: Sequence[_Curve], most: int) -> None:
    """Seeded targets often have the very same loss. Marks taken in turn show that all are there."""
    turns = {look: turn for turn, look in enumerate(dict.fromkeys(c.look for c in curves))}
    for curve in curves:
        count = len(curve.points)
        spacing = math.ceil(count / len(turns) / min(most, 4))
        first = turns[curve.look] * spacing % count
        for point in curve.points[first :: spacing * len(turns)]:
            plot.mark(curve.look, point)


def _mark_warmup(plot: Plot, curves: Sequence[_Curve], most: int) -> None:
    """Every epoch where there is room; else the warm-up and the last."""
    for curve in curves:
        warmup = {at + 1 for at in curve.run.warmup_epochs}
        points = curve.points
        if len(points) > most:
            points = [*[p for p in points[:-1] if p[0] in warmup][:most], points[-1]]
        for point in points:
            plot.mark(curve.look, point, hollow=point[0] in warmup)
    if length := min(_leading(curve.run.warmup_epochs) for curve in curves):
        plot.shade(plot.x.low, length + 0.5, "warm-up")


def _leading(positions: Sequence[int]) -> int:
    """Later fits have warm-ups too, but only the first is at the same place in every run."""
    return sum(at == position for at, position in enumerate(positions))


def _ends(plot: Plot, curves: Sequence[_Curve]) -> dict[Look, float]:
    heights: dict[Look, list[float]] = {}
    for curve in curves:
        heights.setdefault(curve.look, []).append(plot.place(curve.points[-1])[1])
    return {look: fmean(found) for look, found in heights.items()}
