"""The commands that report what has been measured already, and the printing of a report."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from runner.analysis import Report, with_gates
from runner.cli import options
from runner.cli.console import print_whole, say, warn
from runner.comparison import load_results, save_report, write_page
from runner.observer import Observer
from runner.report import render


def report(
    dirs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")],
    format: options.Format = "terminal",
    details: options.Details = False,
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
    max_slowdown: options.MaxSlowdown = None,
) -> None:
    """Report stored results. Several folders are merged."""
    loaded = load_results(*dirs, baseline=baseline, prices=options.parse_prices(price))
    print_and_exit(with_gates(loaded, min_speedup, max_slowdown), format, details)


def import_logs(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=SOURCE...",
            help="SOURCE is a log, a CSV, a list of epoch times, or a total such as 394s. "
            "A repeated NAME is a repeat.",
        ),
    ],
    out: options.Out = None,
    format: options.Format = "terminal",
    details: options.Details = False,
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
    max_slowdown: options.MaxSlowdown = None,
    pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX",
            help="Matches the line that ends an epoch, in every file. Its time is in a group "
            "named seconds, milliseconds, minutes or time.",
        ),
    ] = None,
) -> None:
    """Report logs that were made elsewhere."""
    from runner.importers import import_sources

    prices = options.parse_prices(price)
    folder = import_sources(
        sources, out, baseline=baseline, prices=prices, pattern=pattern, warn=warn
    )
    print_and_exit(
        gated(save_report(folder, Observer()), min_speedup, max_slowdown), format, details
    )


def gated(report: Report, min_speedup: float | None, max_slowdown: float | None) -> Report:
    """Judges the gates of a new comparison, and adds their outcome to its report.html."""
    report = with_gates(report, min_speedup, max_slowdown)
    if report.gates:
        write_page(report, Observer())
    return report


def print_and_exit(report: Report, format: str, details: bool = False) -> None:
    print_report(report, format, details)
    missed = [
        reason for gate in report.gates if gate.outcome == "failed" for reason in gate.reasons
    ]
    for sentence in missed:
        say(sentence, "red")
    if not report.all_ok:
        raise typer.Exit(1)
    if missed:
        raise typer.Exit(4)


def print_report(report: Report, format: str, details: bool = False) -> None:
    stdout = Console()
    colour = stdout.is_terminal and not stdout.no_color and not stdout.is_dumb_terminal
    text = render(report, format, colour=colour, details=details)
    # Only the terminal's own format follows the locale; a file is always UTF-8.
    encoding = stdout.encoding if format == "terminal" else "utf-8"
    print_whole(text.encode(encoding, "replace"))
