"""Charts about GPUs: how busy each was during a run, and what more of them gain."""

from collections.abc import Iterator
from statistics import fmean

from runner.analysis import Report, wording
from runner.analysis.model.values import CaseReport, Scaling
from runner.report.html import axes
from runner.report.html.plot import MAX_PLOTS, Plot, labels_at_line_ends, labels_beside_marks
from runner.report.html.styles import Styles
from runner.report.table_model import case_title

_PERCENT = axes.Axis(0, 100, [(value, f"{value}%") for value in range(0, 101, 25)])


def busy_plots(report: Report, styles: Styles) -> list[Plot]:
    """Draws each GPU's utilisation in a target's first good run. More runs would hide it."""
    plots = []
    for case in report.cases[:MAX_PLOTS]:
        lines = {
            name: found
            for name, target in case.targets.items()
            for run in target.ok_runs[:1]
            if (found := [line for line in run.gpu_timelines if len(line) > 1])
        }
        if not lines:
            continue
        x = axes.duration_axis([0, *(line[-1][0] for own in lines.values() for line in own)])
        plot = Plot(case_title(report, case), "Time since the job's start", "GPU busy", x, _PERCENT)
        for name, own in lines.items():
            for line in own:
                plot.draw(styles[name], ((seconds, min(100, busy)) for seconds, busy in line))
                plot.mark(styles[name], (line[-1][0], min(100, line[-1][1])))
        plot.end_labels = labels_at_line_ends(
            {s: fmean(mark.y for mark in plot.marks if mark.style == s) for s in plot.styles}
        )
        plots.append(plot)
    return plots


def scaling_plots(report: Report, styles: Styles) -> list[Plot]:
    return [plot for case in report.cases for plot in _ladders(report, case, styles)][:MAX_PLOTS]


def _ladders(report: Report, case: CaseReport, styles: Styles) -> Iterator[Plot]:
    """Yields a plot for each target that others with more GPUs are compared with."""
    # Without an efficiency it is unknown what a step holds, so no ideal speedup can be drawn.
    known = [row for row in case.scaling if row.efficiency is not None]
    for reference in dict.fromkeys(row.reference for row in known):
        rows = sorted((row for row in known if row.reference == reference), key=lambda r: r.gpus)
        yield _ladder(case_title(report, case), rows, styles)


def _ladder(title: str, rows: list[Scaling], styles: Styles) -> Plot:
    reference, fewest, most = styles[rows[0].reference], rows[0].reference_gpus, rows[-1].gpus
    ratios = [(row, row.speedup) for row in rows if row.speedup]
    counts = sorted({fewest, *(row.gpus for row in rows)})
    margin = (most - fewest) / 20
    x = axes.Axis(fewest - margin, most + margin, [(count, str(count)) for count in counts])
    y = axes.value_axis([0, most / fewest, *(r.ratio for _, r in ratios)], axes.ratio_label)
    projected = ", projected" if any(ratio.projected for _, ratio in ratios) else ""
    plot = Plot(title, "GPUs", f"Speedup over {reference.short_label}{projected}", x, y)
    plot.draw(None, [(fewest, 1), (most, most / fewest)], dashed=True)
    plot.draw(None, [(fewest, 1), *((row.gpus, ratio.ratio) for row, ratio in ratios)])
    plot.mark(reference, (fewest, 1))
    for row, ratio in ratios:
        style = styles[row.target]
        plot.mark(style, (row.gpus, ratio.ratio), tip=f"{style.label}: {wording.ratio(ratio)}")
    plot.point_labels = labels_beside_marks(plot.marks)
    return plot
