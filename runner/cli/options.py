"""Options that several commands share."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from runner.cli.console import warn
from runner.errors import UsageError
from runner.prices import currency_of, one_currency, read_price
from runner.report import FORMATS


def _known_format(name: str) -> str:
    if name.lower() not in FORMATS:
        raise typer.BadParameter(f"choose from {', '.join(FORMATS)}")
    return name.lower()


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0")
    return value


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value
    raise typer.BadParameter("it must be a percentage of 0 or more, such as 5")


JobOrCommand = Annotated[
    Path | None,
    typer.Argument(
        metavar="JOB | -- COMMAND...",
        help="A YAML file, a script or a notebook; or, after --, any training command.",
    ),
]
Devices = Annotated[
    list[str] | None,
    typer.Option(
        metavar="D",
        help="Replace the targets: cpu or -1, auto, or a GPU's index or UUID. "
        "For several GPUs: 0,1 or 2gpus or all. Repeatable.",
    ),
]
Only = Annotated[
    list[str] | None, typer.Option(metavar="TARGET", help="Run only this target. Repeatable.")
]
Params = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PARAM=VALUE", help="Override a param. Repeatable."),
]
TotalSteps = Annotated[
    str | None,
    typer.Option(metavar="N", help="The job's length, if a short run cannot read it."),
]
Engine = Annotated[
    str | None, typer.Option(metavar="auto|docker|process", help="Where runs execute.")
]
Format = Annotated[
    str,
    typer.Option(
        "--format",
        metavar="|".join(FORMATS),
        callback=_known_format,
        autocompletion=lambda: list(FORMATS),
        help="How to print the report.",
    ),
]
Details = Annotated[
    bool, typer.Option("--details", help="Print every table, finding and note in the terminal.")
]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The results folder.  [default: runner-results/JOB-TIME]"),
]
Prices = Annotated[
    list[str] | None,
    typer.Option("--price", metavar="TARGET=PER_HOUR", help="What a target costs. Repeatable."),
]
Baseline = Annotated[
    str | None, typer.Option(metavar="TARGET", help="The target that ratios refer to.")
]
MinSpeedup = Annotated[
    float | None,
    typer.Option(metavar="X", callback=_positive, help="Exit 4 if a target's speedup is below X."),
]
MaxSlowdown = Annotated[
    float | None,
    typer.Option(
        metavar="PERCENT",
        parser=_percent,
        help="Exit 4 if a target is clearly more than this much slower.",
    ),
]
Host = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Another machine: ssh://user@vm, or a Docker context."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Rent VMs without asking.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Stream the job's output.")]


def parse_pairs(flag: str, words: Sequence[str] | None) -> dict[str, str]:
    found = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not name or not equals:
            raise UsageError(f"{flag} takes NAME=VALUE, not {word!r}")
        found[name] = value
    return found


_QUOTE_THE_PRICE = "A price with a $ needs single quotes in a shell: --price 'gpu=$6.88'."


def parse_prices(words: Sequence[str] | None) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, text in parse_pairs("--price", words).items():
        if (price := read_price(text)) is None or price >= 1e15:
            cause = f"--price {name}={text}: give the price of an hour, such as 0.526"
            raise UsageError(cause, _QUOTE_THE_PRICE)
        # A shell turns $6.88 into .88, since it takes $6 for a variable.
        if text.startswith("."):
            warn(f"The price of {name} is taken to be {price} an hour. {_QUOTE_THE_PRICE}")
        found[name] = price
    one_currency(map(currency_of, found.values()))
    return found
