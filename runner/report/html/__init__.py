"""The report as one page that needs no network and no script.

Python works out what to draw, in percent of each chart; the templates and their CSS draw it. So
charts stretch to any width while their text keeps its size and follows dark mode.
"""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from runner.analysis import Report
from runner.report import passages, tables
from runner.report.html import bars, cost, curves, looks, setup, sweep
from runner.report.html.plot import MAX_PLOTS
from runner.text import printable

# No line should end between a figure and its unit, or inside a short name with hyphens.
_TIED = re.compile(r"(≈?\b[\d.]{1,9} (?:[mu]?s|h|[kKMGT]?i?B)\b|(?<![^\s(])(?=\S*-)\S{1,20}(?!\S))")


def render_html(report: Report) -> str:
    look = looks.assign(report)
    page = _templates().get_template("page.html")
    return page.render(
        report=report,
        speedups=bars.speedup_chart(report, look),
        splits=bars.split_groups(report, look),
        epochs=curves.epoch_plots(report, look),
        losses=curves.loss_plots(report, look),
        sweeps=sweep.sweep_plots(report, look),
        costs=cost.cost_plots(report, look),
        setup=setup.describe(report),
        looks={each.label: each for each in look.values()},
        baseline=look[report.baseline],
        most_plots=MAX_PLOTS,
        ties=_TIED.split,
        shapes=looks.SHAPES,
        colours=looks.COLOURS,
        passages=passages,
        tables=tables,
    )


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=_printable_unless_markup,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _printable_unless_markup(value: object) -> object:
    """Every value passes through here, so no template can forget the control characters."""
    if isinstance(value, float):  # A position in a chart; figures arrive as text.
        return f"{value:.2f}"
    return value if isinstance(value, Markup) else printable(str(value))
