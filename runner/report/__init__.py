"""Renders a Report. Formats share `tables.py` and `prose.py`, and add only their own layout."""

import json

from runner.analysis import Report
from runner.errors import UsageError

FORMATS = ("terminal", "json", "markdown", "csv", "html")

__all__ = ["FORMATS", "render"]


def render(
    report: Report, format: str, *, colour: bool = False, width: int = 80, details: bool = False
) -> str:
    """Returns the report, ending in a newline. Only `terminal` uses the keywords."""
    if format == "json":
        return json.dumps(report.to_dict(), indent=2, allow_nan=False) + "\n"
    if format == "terminal":
        from runner.report.terminal import render_terminal

        return render_terminal(report, colour=colour, width=width, details=details)
    if format == "markdown":
        from runner.report.markdown import render_markdown

        return render_markdown(report)
    if format == "csv":
        from runner.report.csv import render_csv

        return render_csv(report)
    if format == "html":
        from runner.report.html import render_html

        return render_html(report)
    raise UsageError(f"{format!r} is not a report format", f"Use one of {', '.join(FORMATS)}.")
