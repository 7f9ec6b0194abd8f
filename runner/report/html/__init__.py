"""The report as one page that needs no network and no script.

Python works out what to draw, in percent of each chart; the templates and their CSS draw it. So
charts stretch to any width while their text keeps its size and follows dark mode.
"""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from runner.analysis import Report
from runner.report import prose, scaling, setup, tables
from runner.report.html import bars, cost, curves, sweep
from runner.report.html.plot import MAX_PLOTS
from runner.report.html.styles import COLOURS, SHAPES, assign_styles
from runner.report.tuning import details
from runner.text import printable

# No line should end between a figure and its unit, or inside a short name with hyphens.
_NO_BREAK = re.compile(
    r"(≈?\b[\d.]{1,9} (?:[mu]?s|h|[kKMGT]?i?B)\b|(?<![^\s(])(?=\S*-)\S{1,20}(?!\S))"
)


def render_html(report: Report) -> str:
    styles = assign_styles(report)
    page = _templates().get_template("page.html")
    return page.render(
        report=report,
        speedups=bars.speedup_chart(report, styles),
        splits=bars.split_groups(report, styles),
        paces=curves.pace_plots(report, styles),
        losses=curves.loss_plots(report, styles),
        sweeps=sweep.sweep_plots(report, styles),
        costs=cost.cost_plots(report, styles),
        setup=setup,
        tuning=details(report.tuning) if report.tuning else (),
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
