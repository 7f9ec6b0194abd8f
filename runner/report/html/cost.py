"""Cost against time: a point for each priced target."""

from collections.abc import Iterator

from runner.analysis import Report, wording
from runner.analysis.model.values import CaseReport
from runner.report.html import axes, labels
from runner.report.html.looks import Looks
from runner.report.html.plot import MAX_PLOTS, Plot, Point
from runner.report.table import case_name


def cost_plots(report: Report, looks: Looks) -> list[Plot]:
    several = len(report.cases) > 1
    return [
        _plot(case_name(case) if several else "", points, looks, case.projected)
        for case in report.cases[:MAX_PLOTS]
        if len(points := dict(_points(case))) > 1
    ]


def _points(case: CaseReport) -> Iterator[tuple[str, Point]]:
    """Only of costs that may be compared: equal work, one measure, and the machine priced."""
    if case.cheapest is None or case.cheapest.measure == "steady":
        return
    for name, target in case.targets.items():
        measure, time = ("wall", target.wall) if target.wall else ("train", target.train)
        alike = (
            measure == case.cheapest.measure and target.for_rent and name not in case.cheapest.apart
        )
        if alike and time and target.cost is not None and target.cost < axes.HUGE:
            yield name, (time.seconds, target.cost)


def _plot(title: str, points: dict[str, Point], looks: Looks, projected: bool) -> Plot:
    times, costs = zip(*points.values(), strict=True)
    x, y = axes.fitting(times, axes.duration), axes.fitting(costs)
    mark = ", projected" if projected else ""
    plot = Plot(title, f"Time of a run{mark}", f"Cost of a run{mark}", x, y)
    unbeaten: list[Point] = []
    for point in sorted(points.values()):
        if not unbeaten or point[1] < unbeaten[-1][1]:
            unbeaten.append(point)
    if len(unbeaten) > 1:
        plot.draw(None, unbeaten, dashed=True)
    for name, (time, cost) in points.items():
        paid, taken = (
            wording.marked(t, projected) for t in (wording.amount(cost), wording.seconds(time))
        )
        tip = f"{looks[name].label}: {paid} a run, {taken}"
        plot.mark(looks[name], (time, cost), tip=tip)
    best = {plot.place(point) for point in unbeaten}
    best_first = sorted(plot.marks, key=lambda mark: (mark.x, mark.y) not in best)
    plot.point_labels = labels.beside_marks(best_first)
    return plot
