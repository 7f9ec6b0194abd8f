"""The report as one page that needs no network and no script.

Python works out what to draw, in percent of each chart; the templates and their CSS draw it. So
charts stretch to any width while their text keeps its size and follows dark mode.
"""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from runner.analysis import Report
from runner.analysis.text.verdict import pairs_of
from runner.report import overview, prose, scaling, setup, tables
from runner.report.html import bars, cost, curves, gpus, opening, sweep, totals
from runner.report.html.plot import MAX_PLOTS
from runner.report.html.styles import COLOURS, SHAPES, assign_styles
from runner.report.table_model import Row, Table, tabulate
from runner.text import printable

# No line should end between a figure and its unit, or inside a short name with hyphens.
_NO_BREAK = re.compile(
    r"(≈?\b[\d.]{1,9} (?:[mu]?s|min|h|days|[kKMGT]?i?B)\b(?: \d\d? (?:s|min|h)\b)?"
    r"|(?<![^\s(])(?=\S*-)\S{1,20}(?!\S))"
)


def render_html(report: Report) -> str:
    styles = assign_styles(report)
    page = _templates().get_template("page.html")
    total_charts, speedups = totals.total_charts(report, styles), bars.speedup_chart(report, styles)
    return page.render(
        report=report,
        texts=opening.texts_of(report),
        totals=total_charts,
        overview=None if report.tuning else _overview(report, total_charts, bool(speedups)),
        measured_on=overview.measured_on(report),
        speedups=speedups,
        splits=bars.split_groups(report, styles),
        by_measure=_speedups_by_measure(report),
        waits=bars.step_groups(report, styles),
        steps=curves.step_plots(report, styles),
        epochs=curves.epoch_plots(report, styles),
        busy=gpus.busy_plots(report, styles),
        ladders=gpus.scaling_plots(report, styles),
        losses=curves.loss_plots(report, styles),
        sweeps=sweep.sweep_plots(report, styles),
        costs=cost.cost_plots(report, styles),
        setup=setup,
        styles={each.label: each for each in styles.values()},
        baseline=styles[report.baseline],
        max_plots=MAX_PLOTS,
        split_unbreakable=_NO_BREAK.split,
        shapes=SHAPES,
        colours=COLOURS,
        prose=prose,
        scaling=scaling,
        tables=tables,
    )


def _overview(report: Report, charts: list[totals.Totals], has_speedups: bool) -> Table | None:
    """Returns the overview table, without the columns that charts show in full."""
    if not (table := overview.overview_table(report)):
        return None
    drawn = {chart.column for chart in charts if len(chart.bars) >= len(table.rows)}
    drawn |= {"speedup"} if has_speedups and len(report.cases) == 1 else set()
    kept = [at for at, column in enumerate(table.columns) if column not in drawn]
    rows = [Row(row.name, row.cells and [row.cells[at] for at in kept]) for row in table.rows]
    return tabulate(
        "Targets" if len(report.cases) == 1 else "Cases", [table.columns[at] for at in kept], rows
    )


def _speedups_by_measure(report: Report) -> Table | None:
    """Returns None if the table would only repeat the answer, or compare a CPU with itself."""
    table = tables.speedups_table(report)
    compares = any(pairs_of(case, report.baseline) for case in report.cases)
    return table if table and compares and len(table.columns) > 1 else None


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=_format_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _format_value(value: object) -> object:
    """Formats every value that a template prints, so none can forget control characters."""
    if isinstance(value, float):  # A position in a chart; figures arrive as text.
        return f"{value:.2f}"
    return value if isinstance(value, Markup) else printable(str(value))
