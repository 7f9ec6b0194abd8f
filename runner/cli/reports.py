"""The commands that report what has been measured already, and the printing of a report."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from runner.analysis import Report, missed_speedups
from runner.cli import options
from runner.cli.console import print_whole, say, warn
from runner.comparison import load_results, save_report
from runner.observer import Observer
from runner.report import render


def report(
    dirs: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")],
    format: options.Format = "terminal",
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
) -> None:
    """Report stored results. Several folders are merged."""
    loaded = load_results(*dirs, baseline=baseline, prices=options.parse_prices(price))
    print_and_exit(loaded, format, min_speedup)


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
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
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
    print_and_exit(save_report(folder, Observer()), format, min_speedup)


def print_and_exit(report: Report, format: str, min_speedup: float | None) -> None:
    print_report(report, format)
    missed = missed_speedups(report, min_speedup) if min_speedup else []
    for sentence in missed:
        say(sentence, "red")
    if not report.all_ok:
        raise typer.Exit(1)
    if missed:
        raise typer.Exit(4)


def print_report(report: Report, format: str) -> None:
    stdout = Console()
    colour = stdout.is_terminal and not stdout.no_color and not stdout.is_dumb_terminal
    text = render(report, format, colour=colour)
    # Only the terminal's own format follows the locale; a file is always UTF-8.
    encoding = stdout.encoding if format == "terminal" else "utf-8"
    print_whole(text.encode(encoding, "replace"))
