"""Reads each `NAME=SOURCE` argument, a total or a file, and writes them as one results folder."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from runner.durations import Duration, read_duration
from runner.errors import UsageError
from runner.importers.doubts import unequal_epochs, unlike_fits
from runner.importers.files import read_epochs
from runner.importers.reading import Case, Origin, ReadEpoch, Timing
from runner.job.values import epoch_pattern
from runner.prices import currency_of
from runner.results.events import Epoch, Event, Exit, FitBegin, FitEnd, Steps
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
    timings: Sequence[Timing] = ()
    total: Duration | None = None

    def by_case(self) -> dict[Case, Sequence[Timing]]:
        cases = {t.case: [t] for t in self.timings if isinstance(t, ReadEpoch) and t.case}
        return {**cases} or {(): self.timings}


def import_sources(
    sources: Sequence[str],
    out: Path | None = None,
    *,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
    pattern: str | None = None,
    warn: Callable[[str], None] = warnings.warn,
) -> Path:
    """Imports `NAME=SOURCE` arguments, and returns the new folder. Each argument is one run."""
    arguments = [_split_argument(source) for source in sources]
    manifest = _manifest(sources, [name for name, _ in arguments], baseline, prices or {}, pattern)
    compiled = None if pattern is None else _compile(pattern)
    folder = choose_folder(out, _JOB)
    stored: dict[str, list[str]] = defaultdict(list)

    def warn_of(name: str, warning: str) -> None:
        if warning not in stored[name]:
            stored[name].append(warning)
            warn(warning)

    read = [_read_source(*each, compiled, partial(warn_of, each[0])) for each in arguments]
    for name, warning in (
        *_false_repeats(read),
        *unequal_epochs([(s.name, s.timings) for s in read]),
    ):
        warn_of(name, warning)
    cases = _shared_cases(read)
    added = {
        "import_warnings": {name: tuple(texts) for name, texts in stored.items()},
        "cases": tuple(StoredCase(sweep=dict(case), params=dict(case)) for case in cases),
    }
    with ResultsWriter.all_or_nothing(folder, manifest.model_copy(update=added)) as results:
        _write_runs(results, read, cases)
    return folder


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(epoch_pattern(pattern))
    except ValueError as error:
        raise UsageError(f"--pattern: {error}") from None


def _split_argument(argument: str) -> tuple[str, str]:
    # A path may hold `=`, and so may the first character of a name.
    cut = argument.find("=", 1)
    name, source = _valid_unicode(argument[:cut]), argument[cut + 1 :]
    if cut < 0 or not name.strip() or not source.strip():
        raise UsageError(
            f"{argument!r} is not NAME=SOURCE", "For example: runner import cpu=cpu.log gpu=151s"
        )
    return name, source


def _read_source(
    name: str, source: str, pattern: re.Pattern[str] | None, warn: Callable[[str], None]
) -> _Source:
    total = read_duration(source)
    path = Path(os.path.expanduser(source) if "\0" not in source else source)
    exists = os.path.exists(path)
    if total is None and not exists:
        raise UsageError(f"{name}: {source!r} is neither a file nor a total time", _TOTAL_EXAMPLES)
    if total is None:
        origin = Origin(_valid_unicode(source), warn)
        timings = read_epochs(path, origin, pattern)
        if doubt := unlike_fits(timings):
            warn(f"{_valid_unicode(source)}: {doubt}")
        return _Source(name, _valid_unicode(str(path.absolute())), timings)
    if os.path.isfile(path):
        raise UsageError(
            f"{name}: {source!r} is both a total time and a file",
            f"Write ./{source} for the file, or spell the total another way.",
        )
    if not _MIN_TOTAL_SECONDS <= total.seconds < _MAX_TOTAL_SECONDS:
        raise UsageError(f"{name}: a job cannot take {total.seconds:g} seconds", _TOTAL_EXAMPLES)
    if source.count(":") == 1:
        warn(f"{name}: {source} is read as minutes and seconds")
    return _Source(name, total=total)


def _valid_unicode(text: str) -> str:
    """Replaces what is not valid Unicode, since it cannot be written as JSON."""
    return text.encode(errors="replace").decode()


def _manifest(
    sources: Sequence[str],
    names: list[str],
    baseline: str | None,
    prices: Mapping[str, float],
    pattern: str | None,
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
    flags += [] if pattern is None else ["--pattern", pattern]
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
        targets={
            name: StoredTarget(price_per_hour=price, currency=currency_of(price))
            for name, price in zip(names, map(prices.get, names), strict=True)
        },
        cases=(StoredCase(),),
    )


def _false_repeats(sources: Sequence[_Source]) -> Iterator[tuple[str, str]]:
    for (name, file), count in Counter((source.name, source.file) for source in sources).items():
        if file is not None and count > 1:
            yield (
                name,
                f"{name}: {file} counts as {count} runs, which makes the interval too narrow",
            )
        if file is None and count < sum(source.name == name for source in sources):
            yield name, f"{name}: its total and its file count as separate runs, not as one"


def _shared_cases(sources: Sequence[_Source]) -> list[Case]:
    first, cases = sources[0], list(sources[0].by_case())
    for source in sources:
        if set(source.by_case()) != set(cases):
            raise UsageError(
                f"{first.name} and {source.name} do not have the same cases",
                "If one source is a table of a sweep, give all the same settings and rows.",
            )
    return cases


def _write_runs(results: ResultsWriter, sources: Sequence[_Source], cases: list[Case]) -> None:
    repeats: Counter[str] = Counter()
    for source in sources:
        by_case = source.by_case()
        for index, case in enumerate(cases):
            run = results.start_run(index, source.name, repeats[source.name], source=source.file)
            events = _events(by_case[case])
            while batch := list(islice(events, 1000)):
                run.add(*batch)
            if total := source.total:
                run.add(
                    Exit(wall_seconds=total.seconds, resolution_seconds=total.resolution_seconds)
                )
            run.end(RunEnded(run=run.name, status="ok"))
        repeats[source.name] += 1


def _events(timings: Sequence[Timing]) -> Iterator[Event]:
    for index, timing in enumerate(timings):
        if isinstance(timing, ReadEpoch):
            yield Epoch(**timing._asdict())
            continue
        seconds, resolution, epochs, steps, loss = timing
        yield FitBegin(fit=index)
        if steps:
            # The time holds warm-up, evaluation and saving too, so it is not the pace of a step.
            yield Steps(fit=index, seconds=seconds, steps=steps, approximate=True)
        yield FitEnd(
            fit=index, seconds=seconds, loss=loss, resolution_seconds=resolution, epochs=epochs
        )
