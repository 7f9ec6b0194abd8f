"""Lists the commands, runs the one that was typed, and turns its error into an exit code."""

import sys
from typing import Annotated

import typer

from runner.cli import machine, reports, runs, tune
from runner.cli.console import guard_output, show_error
from runner.errors import RunnerError
from runner.version import __version__

app = typer.Typer(
    help="How much faster, and how much cheaper, is your training job on another device?",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=runs.TakesCommand, context_settings={"allow_extra_args": True})(runs.compare)
app.command(cls=runs.TakesCommand, context_settings={"allow_extra_args": True})(tune.tune)
app.command(cls=runs.TakesCommand)(runs.init)
app.command()(runs.resume)
app.command()(reports.report)
app.command("import")(reports.import_logs)
app.command()(machine.doctor)
app.command()(machine.build)
app.command()(machine.clean)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"runner {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def run_command() -> None:
    guard_output()
    try:
        app(prog_name="runner")
    except RunnerError as error:
        show_error(error)
        sys.exit(error.exit_code)
