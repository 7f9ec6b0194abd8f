"""Reads a results folder, finished or not."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from runner.errors import ResultsError
from runner.results import layout
from runner.results.events import Event
from runner.results.journal import Entry, RepeatsFixed, RunEnded, RunStarted, TargetFacts
from runner.results.manifest import FORMAT_VERSION, Manifest
from runner.results.model import Results, Run

T = TypeVar("T")


def read_results(folder: Path) -> Results:
    folder = folder.absolute()
    try:
        manifest = _read_manifest(folder)
        entries = list(_read_records(folder / layout.JOURNAL, _entry_adapter()))
        ends = {entry.run: entry for entry in entries if isinstance(entry, RunEnded)}
        runs = [
            _read_run(folder, manifest, entry, ends.get(entry.run))
            for entry in entries
            if isinstance(entry, RunStarted)
        ]
    except OSError as error:
        raise ResultsError(f"cannot read {error.filename or folder}: {error.strerror}") from error
    facts = {entry.target: entry for entry in entries if isinstance(entry, TargetFacts)}
    repeats = {(e.case, e.target): e.repeats for e in entries if isinstance(e, RepeatsFixed)}
    return Results(folder, manifest, facts, runs, repeats)


def read_file_hashes(folder: Path) -> dict[str, str]:
    path = folder / layout.CODE
    try:
        return {str(name): str(digest) for name, digest in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from error


@cache
def event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


@cache
def _entry_adapter() -> TypeAdapter[Entry]:
    return TypeAdapter(Entry)


def _read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    if not path.is_file():
        inside = sorted(folder.glob(f"*/{layout.MANIFEST}"), key=lambda p: p.stat().st_mtime)
        raise ResultsError(
            f"{folder} is not a results folder: it has no {layout.MANIFEST}"
            if folder.exists()
            else f"{folder} does not exist",
            f"The newest one inside it is {inside[-1].parent}" if inside else None,
        )
    try:
        stored = json.loads(path.read_bytes())
        version = stored.get("format_version") if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ResultsError(
                f"{folder} has format version {version}; this runner reads up to {FORMAT_VERSION}",
                "Upgrade device-runner to open it.",
            )
        manifest = Manifest.model_validate(stored)
    except ValidationError as error:
        raise _damaged(path, error) from error
    except (ValueError, RecursionError) as error:
        raise ResultsError(f"{path} is damaged: {error}") from error
    if manifest.baseline not in manifest.targets:
        raise ResultsError(f"{path} is damaged: the baseline is not one of its targets")
    return manifest


def _read_run(folder: Path, manifest: Manifest, started: RunStarted, ended: RunEnded | None) -> Run:
    if started.target not in manifest.targets or started.case >= len(manifest.cases):
        raise ResultsError(f"{folder / layout.JOURNAL} is damaged: {started.run} was not planned")
    run = folder / layout.RUNS / started.run
    if ended and ended.status == "ok" and not (run / layout.EVENTS).is_file():
        raise ResultsError(f"{run / layout.EVENTS} is missing", "Copy the whole results folder.")
    return Run(
        started,
        ended or RunEnded(run=started.run, status="interrupted", cause="it never ended"),
        list(_read_records(run / layout.EVENTS, event_adapter())),
        log=run / layout.LOG if (run / layout.LOG).exists() else None,
        outputs=run / layout.OUTPUTS if (run / layout.OUTPUTS).exists() else None,
    )


def _read_records(path: Path, adapter: TypeAdapter[T]) -> Iterator[T]:
    """Yields each line's record. Skips unknown types, and a last line that a crash cut short."""
    if not path.exists():
        return
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield adapter.validate_json(line)
            except ValidationError as error:
                from_later_release = error.errors()[0]["type"] == "union_tag_invalid"
                if line.endswith(b"\n") and line.strip() and not from_later_release:
                    raise _damaged(f"{path}:{number}", error) from error


def _damaged(where: Path | str, error: ValidationError) -> ResultsError:
    fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    return ResultsError(f"{where} is damaged: {key}{': ' if key else ''}{fault['msg']}")
