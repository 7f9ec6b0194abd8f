"""Reads every source, then writes them as one results folder."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from runner.errors import UsageError
from runner.importers.sources import Source, read_source, split_argument, storable
from runner.results.journal import RunEnded
from runner.results.manifest import Manifest, StoredCase, StoredTarget
from runner.results.writer import ResultsWriter, choose_folder, now
from runner.version import __version__

_JOB = "import"


def import_sources(
    sources: Sequence[str],
    out: Path | None = None,
    *,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> Path:
    """Takes `NAME=SOURCE` arguments and returns the new folder. A repeated NAME is a repeat."""
    arguments = [split_argument(source) for source in sources]
    manifest = _manifest(sources, [name for name, _ in arguments], baseline, prices or {})
    folder = choose_folder(out, _JOB)
    read = [read_source(name, source, warn) for name, source in arguments]
    _check_repeats(read, warn)
    _write(ResultsWriter.create(folder, manifest), read)
    return folder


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
        invocation=("runner", "import", *map(storable, words)),
        imported=True,
        job=_JOB,
        baseline=names[0] if baseline is None else baseline,
        targets={name: StoredTarget(price_per_hour=prices.get(name)) for name in names},
        cases=(StoredCase(),),
    )


def _check_repeats(sources: Sequence[Source], warn: Callable[[str], None]) -> None:
    for (name, file), count in Counter((source.name, source.file) for source in sources).items():
        if file is not None and count > 1:
            warn(f"{name}: {file} counts as {count} runs, which makes the interval too narrow")
        if file is None and count < sum(source.name == name for source in sources):
            warn(f"{name}: its total and its file count as separate runs, not as one")


def _write(results: ResultsWriter, sources: Sequence[Source]) -> None:
    repeats: Counter[str] = Counter()
    for source in sources:
        run = results.start_run(0, source.name, repeats[source.name], source=source.file)
        repeats[source.name] += 1
        events = source.events()
        while batch := list(islice(events, 1000)):
            run.add(*batch)
        run.end(RunEnded(run=run.name, status="ok"))
