"""Reads each `NAME=SOURCE` argument, a total or a file, and writes them as one results folder."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from runner.durations import parse_duration
from runner.errors import UsageError
from runner.importers.files import read_epochs
from runner.importers.reading import Origin, ReadEpoch
from runner.results.events import Epoch, Exit
from runner.results.journal import RunEnded
from runner.results.manifest import Manifest, StoredCase, StoredTarget
from runner.results.writer import ResultsWriter, choose_folder, now
from runner.version import __version__

_JOB = "import"
_TOTAL_EXAMPLES = "A total looks like 394s, 6m34s, 2.5h or 1:02:03."
_MIN_TOTAL_SECONDS, _MAX_TOTAL_SECONDS = 1e-9, 1e9  # No job takes under 1 ns or over 31 years.


@dataclass(frozen=True)
class _Source:
    name: str
    file: str | None = None
    epochs: Sequence[ReadEpoch] = ()
    wall_seconds: float | None = None


def import_sources(
    sources: Sequence[str],
    out: Path | None = None,
    *,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> Path:
    """Imports `NAME=SOURCE` arguments, and returns the new folder. Each argument is one run."""
    arguments = [_split_argument(source) for source in sources]
    manifest = _manifest(sources, [name for name, _ in arguments], baseline, prices or {})
    folder = choose_folder(out, _JOB)
    read = [_read_source(name, source, warn) for name, source in arguments]
    _warn_of_false_repeats(read, warn)
    with ResultsWriter.all_or_nothing(folder, manifest) as results:
        _write_runs(results, read)
    return folder


def _split_argument(argument: str) -> tuple[str, str]:
    # A path may hold `=`, and so may the first character of a name.
    cut = argument.find("=", 1)
    name, source = _valid_unicode(argument[:cut]), argument[cut + 1 :]
    if cut < 0 or not name.strip() or not source.strip():
        raise UsageError(
            f"{argument!r} is not NAME=SOURCE", "For example: runner import cpu=cpu.log gpu=151s"
        )
    return name, source


def _read_source(name: str, source: str, warn: Callable[[str], None]) -> _Source:
    total = parse_duration(source)
    path = Path(os.path.expanduser(source) if "\0" not in source else source)
    exists = os.path.exists(path)
    if total is None and not exists:
        raise UsageError(f"{name}: {source!r} is neither a file nor a total time", _TOTAL_EXAMPLES)
    if total is None:
        epochs = read_epochs(path, Origin(_valid_unicode(source), warn))
        return _Source(name, _valid_unicode(str(path.absolute())), epochs)
    if os.path.isfile(path):
        raise UsageError(
            f"{name}: {source!r} is both a total time and a file",
            f"Write ./{source} for the file, or spell the total another way.",
        )
    if not _MIN_TOTAL_SECONDS <= total < _MAX_TOTAL_SECONDS:
        raise UsageError(f"{name}: a job cannot take {total:g} seconds", _TOTAL_EXAMPLES)
    if source.count(":") == 1:
        warn(f"{name}: {source} is read as minutes and seconds")
    return _Source(name, wall_seconds=total)


def _valid_unicode(text: str) -> str:
    """Replaces what is not valid Unicode, since it cannot be written as JSON."""
    return text.encode(errors="replace").decode()


def _manifest(
    sources: Sequence[str], names: list[str], baseline: str | None, prices: Mapping[str, float]
) -> Manifest:
    if not names:
        raise UsageError("nothing to import", "For example: runner import cpu=394s gpu=151s")
    options = [] if baseline is None else [("--baseline", baseline, baseline)]
    options += [("--price", name, f"{name}={price}") for name, price in prices.items()]
    for option, name, _ in options:
        if name not in names:
            known = ", ".join(dict.fromkeys(names))
            raise UsageError(f"{option}: there is no target {name!r}", f"The targets are {known}.")
    for name, price in prices.items():
        if not 0 <= price < 1e30:
            raise UsageError(f"--price: {price} is not a price for an hour of {name}")
    flags = [word for option, _, value in options for word in (option, value)]
    # After `--`, a name that starts with a dash is not taken for a flag.
    dashed = any(name.startswith("-") for name in names)
    words = [*flags, "--", *sources] if dashed else [*sources, *flags]
    return Manifest(
        runner_version=__version__,
        created=now(),
        invocation=("runner", "import", *map(_valid_unicode, words)),
        imported=True,
        job=_JOB,
        baseline=names[0] if baseline is None else baseline,
        targets={name: StoredTarget(price_per_hour=prices.get(name)) for name in names},
        cases=(StoredCase(),),
    )


def _warn_of_false_repeats(sources: Sequence[_Source], warn: Callable[[str], None]) -> None:
    for (name, file), count in Counter((source.name, source.file) for source in sources).items():
        if file is not None and count > 1:
            warn(f"{name}: {file} counts as {count} runs, which makes the interval too narrow")
        if file is None and count < sum(source.name == name for source in sources):
            warn(f"{name}: its total and its file count as separate runs, not as one")


def _write_runs(results: ResultsWriter, sources: Sequence[_Source]) -> None:
    repeats: Counter[str] = Counter()
    for source in sources:
        run = results.start_run(0, source.name, repeats[source.name], source=source.file)
        repeats[source.name] += 1
        events = (Epoch(**epoch._asdict()) for epoch in source.epochs)
        while batch := list(islice(events, 1000)):
            run.add(*batch)
        if source.wall_seconds is not None:
            run.add(Exit(wall_seconds=source.wall_seconds))
        run.end(RunEnded(run=run.name, status="ok"))
