"""Cost against time: a point for each priced target."""

from collections.abc import Iterator

from runner.analysis import Report, wording
from runner.analysis.model.values import CaseReport
from runner.prices import with_currency
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS, Plot, Point, labels_beside_marks
from runner.report.html.styles import Styles
from runner.report.table_model import case_title


def cost_plots(report: Report, styles: Styles) -> list[Plot]:
    """Draws none for just two targets, whose times and costs the page opens with."""
    fewest = 3 if len(report.cases) == 1 else 2
    return [
        _plot(case_title(report, case), points, styles, case)
        for case in report.cases[:MAX_PLOTS]
        if len(points := dict(comparable_points(case))) >= fewest
    ]


def comparable_points(case: CaseReport) -> Iterator[tuple[str, Point]]:
    """Yields the time and cost of targets with equal work, one measure and a price that applies."""
    if (cheapest := case.cheapest) is None or cheapest.measure == "steady":
        return
    for name, target in case.targets.items():
        measure, time = ("wall", target.wall) if target.wall else ("train", target.train)
        alike = measure == cheapest.measure and target.for_rent and name not in cheapest.apart
        if alike and time and target.cost is not None and target.cost < axes.HUGE:
            yield name, (time.seconds, target.cost)


def _plot(title: str, points: dict[str, Point], styles: Styles, case: CaseReport) -> Plot:
    projected = case.projected
    times, costs = zip(*points.values(), strict=True)
    currency = case.targets[next(iter(points))].currency
    x = axes.duration_axis(times)
    y = axes.value_axis(costs, lambda cost: with_currency(axes.number_label(cost), currency))
    mark = ", projected" if projected else ""
    plot = Plot(title, f"Time of a run{mark}", f"Cost of a run{mark}", x, y)
    pareto_front: list[Point] = []
    for point in sorted(points.values()):
        if not pareto_front or point[1] < pareto_front[-1][1]:
            pareto_front.append(point)
    if len(pareto_front) > 1:
        plot.draw(None, pareto_front, dashed=True)
    for name, (time, cost) in points.items():
        paid = wording.marked(wording.money(cost, currency), projected)
        taken = wording.marked(wording.seconds(time), projected)
        plot.mark(styles[name], (time, cost), tip=f"{styles[name].label}: {paid} a run, {taken}")
    best = {plot.place(point) for point in pareto_front}
    best_first = sorted(plot.marks, key=lambda mark: (mark.x, mark.y) not in best)
    plot.point_labels = labels_beside_marks(best_first)
    return plot
