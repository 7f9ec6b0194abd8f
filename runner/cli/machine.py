"""The commands that look after a machine: `doctor`, `build` and `clean`."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from runner.cli import options
from runner.cli.console import plain, say
from runner.cli.progress import progress
from runner.environments.images import Flavour, stock_image
from runner.errors import NotReadyError
from runner.machines.clean import clean_caches, clean_containers, clean_this_computer
from runner.machines.doctor import examine
from runner.machines.reach import claim, reach
from runner.observer import Observer

_MARKS = {"ok": ("ok", "green"), "note": ("note", "yellow"), "failed": ("FAIL", "bold red")}


def doctor(host: options.Host = None) -> None:
    """Check the engine, driver, toolkit, images and disk, and say how to fix each."""
    with progress() as observer, reach(host, observer) as machine, claim(machine):
        found = examine(machine)
    stdout = Console(soft_wrap=True, highlight=False)
    for check in found.checks:
        mark, style = _MARKS[check.state]
        stdout.print(Text(f"{mark:<5}", style), plain(f"{check.name}: {check.detail}"))
        for line in (check.remedy or "").splitlines():
            stdout.print(plain(f"      {line}"))
    if not found.can_compare:
        raise NotReadyError("no comparison can run here until the failures above are fixed")


def build(
    flavour: Annotated[
        Flavour | None,
        typer.Argument(
            metavar="[cpu|gpu]", help="By default cpu, and gpu too where there is an NVIDIA card."
        ),
    ] = None,
    host: options.Host = None,
) -> None:
    """Build the images ahead of time. `compare` builds what is missing anyway."""
    with progress() as observer, reach(host, observer) as machine, claim(machine):
        wanted: list[Flavour] = [flavour or "cpu"]
        if flavour is None and machine.gpus:
            wanted.append("gpu")
        elif flavour is None:
            say("There is no NVIDIA card here, so the CUDA image is left to `runner build gpu`")
        names = [stock_image(machine.images, each).name for each in wanted]
    print(*names, sep="\n")


def clean(
    host: options.Host = None,
    caches: Annotated[
        bool,
        typer.Option("--caches", help="Also remove our images, environments and cached data."),
    ] = False,
) -> None:
    """Remove the containers, processes and VMs that a dead runner left, and nothing else."""
    removed = 0
    with progress() as observer:
        for thing in _removals(host, caches, observer):
            removed += 1
            say(f"Removed the {thing}")
    if not removed:
        say("Nothing was left behind")


def _removals(host: str | None, caches: bool, observer: Observer) -> Iterator[str]:
    yield from clean_this_computer(observer)
    with reach(host, observer) as machine:
        try:
            engine = machine.images.engine
        except NotReadyError as error:
            if host or not machine.host.is_local:
                raise
            observer.note(f"No containers were looked for, since {error.cause}")
            engine = None
        if engine:
            yield from clean_containers(engine, observer)
        if caches:
            yield from clean_caches(machine, engine)
