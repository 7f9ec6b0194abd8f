"""The command that searches for faster settings."""

from pathlib import Path
from typing import Annotated

import typer

from runner.cli import options
from runner.cli.console import say
from runner.cli.progress import progress
from runner.cli.reports import print_and_exit
from runner.cli.runs import job_or_command, print_finished_runs
from runner.comparison import run_tuning
from runner.errors import Interrupted
from runner.execution.session import VmLeftRunning
from runner.job import Overrides, load_job, values


def _budget(text: str) -> float:
    try:
        return values.duration_seconds(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def tune(
    context: typer.Context,
    job: options.JobOrCommand = None,
    budget: Annotated[
        float,
        typer.Option(
            metavar="TIME", parser=_budget, help="The time for all runs on each machine together."
        ),
    ] = "5m",  # type: ignore[assignment]  # The parser reads the default too.
    device: options.Devices = None,
    only: options.Only = None,
    params: options.Params = None,
    total_steps: options.TotalSteps = None,
    engine: options.Engine = None,
    host: options.Host = None,
    yes: options.Yes = False,
    verbose: options.Verbose = False,
    out: options.Out = None,
    format: options.Format = "terminal",
    details: options.Details = False,
    price: options.Prices = None,
    baseline: options.Baseline = None,
) -> None:
    """Find settings that make a job faster, and check that it still trains the same."""
    overrides = Overrides(
        command=job_or_command(context, job, "tune --budget 10m"),
        devices=tuple(device or ()),
        only=tuple(only or ()),
        params=options.parse_pairs("--set", params),
        total_steps=total_steps,
        engine=engine,
        host=host,
        baseline=baseline,
        prices=options.parse_prices(price),
    )
    resolved = load_job(job or Path(), overrides)
    try:
        with progress(verbose) as observer:
            report = run_tuning(resolved, overrides, out, budget, yes, observer)
    except VmLeftRunning as error:
        print_finished_runs(error.results_dir, format, details)
        raise
    except Interrupted as interruption:
        print_finished_runs(interruption.results_dir, format, details)
        say("Interrupted.", "yellow")
        raise typer.Exit(interruption.exit_code) from None
    print_and_exit(report, format, details)
