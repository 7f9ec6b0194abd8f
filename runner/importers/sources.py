"""One `NAME=SOURCE` argument: a total, or a file with epochs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.durations import parse_duration
from runner.errors import UsageError
from runner.importers.files import read_epochs
from runner.importers.reading import Origin, ReadEpoch
from runner.results.events import Epoch, Event, Exit

_TOTALS = "A total looks like 394s, 6m34s, 2.5h or 1:02:03."
_SHORTEST_TOTAL_SECONDS, _LONGEST_TOTAL_SECONDS = 1e-9, 1e9


@dataclass(frozen=True)
class Source:
    name: str
    file: str | None = None
    epochs: Sequence[ReadEpoch] = ()
    wall_seconds: float | None = None

    def events(self) -> Iterator[Event]:
        for epoch in self.epochs:
            yield Epoch(**epoch._asdict())
        if self.wall_seconds is not None:
            yield Exit(wall_seconds=self.wall_seconds)


def split_argument(argument: str) -> tuple[str, str]:
    # A path may hold `=`, and so may the first character of a name.
    cut = argument.find("=", 1)
    name, source = storable(argument[:cut]), argument[cut + 1 :]
    if cut < 0 or not name.strip() or not source.strip():
        raise UsageError(
            f"{argument!r} is not NAME=SOURCE", "For example: runner import cpu=cpu.log gpu=151s"
        )
    return name, source


def read_source(name: str, source: str, warn: Callable[[str], None]) -> Source:
    total = parse_duration(source)
    path = Path(os.path.expanduser(source) if "\0" not in source else source)
    exists = os.path.exists(path)
    if total is None and not exists:
        raise UsageError(f"{name}: {source!r} is neither a file nor a total time", _TOTALS)
    if total is None:
        epochs = read_epochs(path, Origin(storable(source), warn))
        return Source(name, storable(str(path.absolute())), epochs)
    if os.path.isfile(path):
        raise UsageError(
            f"{name}: {source!r} is both a total time and a file",
            f"Write ./{source} for the file, or spell the total another way.",
        )
    if not _SHORTEST_TOTAL_SECONDS <= total < _LONGEST_TOTAL_SECONDS:
        raise UsageError(f"{name}: a job cannot take {total:g} seconds", _TOTALS)
    if source.count(":") == 1:
        warn(f"{name}: {source} is read as minutes and seconds")
    return Source(name, wall_seconds=total)


def storable(text: str) -> str:
    """An argument that is not valid Unicode cannot be written as JSON."""
    return text.encode(errors="replace").decode()
