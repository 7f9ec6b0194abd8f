"""The sweep's curves: one param along the bottom, and a chart for each setting of the others."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

from runner.analysis import Report, wording
from runner.analysis.model.values import CaseReport
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS, Plot, labels_at_line_ends
from runner.report.html.styles import Styles, shorten

MAX_AXIS_CHARACTERS = 36  # An estimate of what fits along the bottom of a chart on a phone.
MAX_MARKED_VALUES = 40  # A judgement: more marks would hide the line.
MAX_LINEAR_RATIO = 4  # A judgement: lines often cross at the low end, which a linear axis hides.
_TITLES = {"wall": "Time for the whole job", "train": "Time for the training", None: "Speedup"}


def sweep_plots(report: Report, styles: Styles) -> list[Plot]:
    cases = [case for case in report.cases if case.fastest and case.sweep]
    if len(cases) < 2:
        return []
    param = _main_param(report, cases)
    groups: dict[tuple[tuple[str, str], ...], list[CaseReport]] = {}
    for case in cases:
        if param in case.sweep:
            fixed = tuple(item for item in case.sweep.items() if item[0] != param)
            groups.setdefault(fixed, []).append(case)
    plots = (_plot(report, styles, param, dict(fixed), group) for fixed, group in groups.items())
    return list(plots)[:MAX_PLOTS]


def _main_param(report: Report, cases: Sequence[CaseReport]) -> str:
    """Picks the x axis's param: one where the winner changes, then the one with most values."""
    changing = {change.param for change in report.crossovers if change.of == "fastest"}
    params = dict.fromkeys(param for case in cases for param in case.sweep)
    return max(params, key=lambda p: (p in changing, len({case.sweep.get(p) for case in cases})))


def _plot(
    report: Report, styles: Styles, param: str, fixed: dict[str, str], cases: list[CaseReport]
) -> Plot:
    with suppress(ValueError):
        cases = sorted(cases, key=lambda case: float(case.sweep[param]))
    values = [case.sweep[param] for case in cases]
    # Times of unequal work, or of unlike measures, must not share an axis. Speedups may.
    measures = {case.fastest.measure for case in cases if case.fastest}
    total = measures.pop() if measures in ({"wall"}, {"train"}) else None
    figures = [_y_values(case, report.baseline, total) for case in cases]
    y_values = [value for found in figures for value in found.values()]
    if total:
        y = axes.duration_axis(y_values, MAX_LINEAR_RATIO)
    else:
        y = axes.value_axis(y_values, axes.ratio_label, MAX_LINEAR_RATIO)
    title = _TITLES[total] + (", projected" if any(case.projected for case in cases) else "")
    plot = Plot(wording.assignments(fixed), param, title, _category_axis(values), y)

    ends = {}
    for name, style in styles.items():
        if points := [(at, found[name]) for at, found in enumerate(figures) if name in found]:
            plot.draw(style, points)
            for at, value in points if len(values) <= MAX_MARKED_VALUES else points[-1:]:
                figure = (wording.seconds if total else wording.times)(value)
                shown = wording.marked(figure, cases[at].projected)
                plot.mark(style, (at, value), tip=f"{style.label}, {param}={values[at]}: {shown}")
            ends[style] = plot.place(points[-1])[1]
    plot.end_labels = labels_at_line_ends(ends)
    for change in report.crossovers:
        if (change.of, change.param, change.fixed) == ("fastest", param, fixed):
            plot.shade(values.index(change.before), values.index(change.after), "crossover")
    return plot


def _y_values(case: CaseReport, baseline: str, total: str | None) -> dict[str, float]:
    """Returns each target's seconds on the measure `total`, or its speedup if that is None."""
    assert case.fastest
    found = {name: r for name, s in case.speedups.items() if (r := s.on(case.fastest.measure))}
    if total is None:
        return {baseline: 1.0} | {name: ratio.ratio for name, ratio in found.items()}
    first = {baseline: next(iter(found.values())).baseline_seconds}
    return first | {name: ratio.target_seconds for name, ratio in found.items()}


def _category_axis(values: Iterable[str]) -> axes.Axis:
    """Spaces the values evenly, since a sweep's values may double each time, or be words."""
    names = [shorten(value, 11) for value in values]
    stride = math.ceil(len(names) * (max(map(len, names)) + 1) / MAX_AXIS_CHARACTERS)
    return axes.Axis(-0.5, len(names) - 0.5, list(enumerate(names))[::stride])
