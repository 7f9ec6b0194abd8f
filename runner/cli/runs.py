"""The commands that write and run jobs."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from runner.analysis import Report
from runner.cli import options
from runner.cli.console import say, show_error
from runner.cli.dry_run import show_plan
from runner.cli.progress import progress
from runner.cli.reports import gated, print_and_exit, print_report
from runner.comparison import load_results, resume_comparison, run_comparison, save_report
from runner.errors import Interrupted, ResultsError, UsageError
from runner.examples import example_names, write_example, write_new_files
from runner.execution.session import VmLeftRunning
from runner.job import Overrides, load_job
from runner.observer import Observer
from runner.results.folder import choose_folder
from runner.starter import job_file_for, training_commands

_COMMAND = "runner.command"


class TakesCommand(TyperCommand):
    """Keeps the words after `--` apart, as the command to run. A lone job file is no command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command = args[args.index("--") + 1 :] if "--" in args else []
        is_argument = len(command) == 1 and (_is_job(command[0]) or command[0] in example_names())
        ctx.meta[_COMMAND] = () if is_argument else tuple(command)
        rest = super().parse_args(ctx, args[: len(args) - len(ctx.meta[_COMMAND])])
        return list(rest)


def _is_job(word: str) -> bool:
    path = Path(word)
    if " " in word and not os.path.exists(path):
        return False
    is_program = path.suffix == ".sh" or (os.path.isfile(path) and os.access(path, os.X_OK))
    has_suffix = path.suffix.lower() in (".yaml", ".yml", ".py", ".ipynb")
    return has_suffix or (os.path.exists(path) and not is_program)


def job_or_command(context: typer.Context, job: Path | None, example: str) -> tuple[str, ...]:
    """Returns the words after `--`. Raises unless there is either a job or such a command."""
    command: tuple[str, ...] = context.meta[_COMMAND]
    if context.args or (job is None) == (not command):
        raise UsageError(
            "name one job file, script or notebook, or give a command after --",
            f"For example:  runner {example} -- python train.py --epochs 3",
        )
    return command


def compare(
    context: typer.Context,
    job: options.JobOrCommand = None,
    device: options.Devices = None,
    ref: Annotated[
        list[str] | None,
        typer.Option(
            "--ref",
            metavar="REF",
            help="Run each target at this git revision. Repeatable; the first is the baseline.",
        ),
    ] = None,
    only: options.Only = None,
    params: options.Params = None,
    repeats: Annotated[
        str | None, typer.Option(metavar="N|auto", help="Runs for each target.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Stop each run once its pace is known, and project.")
    ] = False,
    total_steps: options.TotalSteps = None,
    engine: options.Engine = None,
    host: options.Host = None,
    yes: options.Yes = False,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Add an untimed run that measures input wait.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the resolved plan and run nothing.")
    ] = False,
    verbose: options.Verbose = False,
    out: options.Out = None,
    format: options.Format = "terminal",
    details: options.Details = False,
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
    max_slowdown: options.MaxSlowdown = None,
) -> None:
    """Run a job on each of its targets, and report the speedup."""
    overrides = Overrides(
        command=job_or_command(context, job, "compare --repeats 5"),
        refs=tuple(ref or ()),
        devices=tuple(device or ()),
        only=tuple(only or ()),
        params=options.parse_pairs("--set", params),
        repeats=repeats,
        quick=quick,
        total_steps=total_steps,
        engine=engine,
        host=host,
        baseline=baseline,
        prices=options.parse_prices(price),
    )
    resolved = load_job(job or Path(), overrides)
    if dry_run:
        choose_folder(out, resolved.name)
        show_plan(resolved, overrides, diagnose, format)
        return
    run = partial(run_comparison, resolved, overrides, out, diagnose, yes)
    report = _run_with_progress(run, verbose, format, details)
    print_and_exit(gated(report, min_speedup, max_slowdown), format, details)


def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    allow_changed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="An `env` variable or a `data` name whose change alters no time. Repeatable.",
        ),
    ] = None,
    yes: options.Yes = False,
    verbose: options.Verbose = False,
    format: options.Format = "terminal",
    details: options.Details = False,
    price: options.Prices = None,
    baseline: options.Baseline = None,
    min_speedup: options.MinSpeedup = None,
    max_slowdown: options.MaxSlowdown = None,
) -> None:
    """Finish an interrupted comparison, running only what is missing."""
    load = partial(load_results, folder, baseline=baseline, prices=options.parse_prices(price))
    load()  # A misspelt name should show before the runs, not after.
    _run_with_progress(
        partial(resume_comparison, folder, allow_changed or (), yes), verbose, format, details
    )
    print_and_exit(gated(load(), min_speedup, max_slowdown), format, details)


def _run_with_progress(
    work: Callable[[Observer], Report], verbose: bool, format: str, details: bool = False
) -> Report:
    """Returns the report of `work`. If that is cut short, prints the finished runs and raises."""
    try:
        with progress(verbose) as observer:
            return work(observer)
    except VmLeftRunning as error:
        print_finished_runs(error.results_dir, format, details)
        raise
    except Interrupted as interruption:
        folder = interruption.results_dir
        print_finished_runs(folder, format, details)
        say(f"Interrupted. To run the rest: runner resume {shlex.quote(str(folder))}", "yellow")
        raise typer.Exit(interruption.exit_code) from None


def print_finished_runs(folder: Path, format: str, details: bool = False) -> None:
    """A full stdout must not hide what ended the comparison, such as a VM that is still billing."""
    try:
        print_report(save_report(folder, Observer()), format, details)
    except ResultsError as error:
        show_error(error)


def init(
    context: typer.Context,
    example: Annotated[
        str | None,
        typer.Argument(
            metavar="[EXAMPLE | -- COMMAND...]",
            autocompletion=example_names,
            help=f"One of: {', '.join(example_names())}; or, after --, your training command.",
        ),
    ] = None,
) -> None:
    """Write job.yaml for the project here, or for an example. Nothing is overwritten."""
    command = context.meta[_COMMAND]
    if example and command:
        raise UsageError("name an example, or give a command after --, but not both")
    if example and example not in example_names() and _is_job(example) and os.path.isfile(example):
        command, example = (example,), None
    commands = [command] if command else [] if example else training_commands(Path.cwd())
    if commands:
        written = write_new_files({Path("job.yaml"): job_file_for(commands, Path.cwd())})
    else:
        written = write_example(example or "cnn", Path())
    if commands and not command:
        say(f"The training command seems to be:  {shlex.join(commands[0])}")
    say(f"Wrote {' and '.join(map(str, written))}. Next: runner compare job.yaml")
