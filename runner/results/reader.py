"""Reads a results folder, finished or not."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from runner.errors import ResultsError
from runner.results import layout
from runner.results.damage import event_faults, journal_faults
from runner.results.events import Event
from runner.results.folder import is_half_made
from runner.results.journal import Entry, RepeatsFixed, RunEnded, RunStarted, TargetFacts
from runner.results.manifest import FORMAT_VERSION, Manifest
from runner.results.model import Results, Run

T = TypeVar("T")
_JOURNAL_REMEDY = (
    "Restore it from a copy. Or delete that line if it is a repeat, and else all lines from it on: "
    "the runs that are left then open, and `runner resume` makes the others again."
)


@dataclass
class _Lines(Generic[T]):
    records: dict[int, T]
    """By line number."""
    count: int = 0
    """The number of whole records, including those of types that a later release added."""
    is_torn: bool = False
    """True if the last line is unfinished."""


def read_results(folder: Path) -> Results:
    folder = folder.absolute()
    try:
        manifest = _read_manifest(folder)
        # Listed first, since a running comparison adds to its journal before it stores events.
        with_events = _runs_with_events(folder)
        entries = _read_journal(folder, manifest).values()
        starts = {entry.run: entry for entry in entries if isinstance(entry, RunStarted)}
        ends = {entry.run: entry for entry in entries if isinstance(entry, RunEnded)}
        runs = [_read_run(folder, manifest, start, ends.get(run)) for run, start in starts.items()]
    except OSError as error:
        raise ResultsError(f"cannot read {error.filename or folder}: {error.strerror}") from error
    facts = {entry.target: entry for entry in entries if isinstance(entry, TargetFacts)}
    repeats = {(e.case, e.target): e.repeats for e in entries if isinstance(e, RepeatsFixed)}
    unlisted = [run for run in with_events if run not in starts]
    if unlisted and not (folder / layout.JOURNAL).exists():
        raise ResultsError(f"{folder / layout.JOURNAL} is missing", "Copy the whole folder.")
    # An import has no plan, from which the report could tell that a run is missing.
    if unlisted and manifest.imported:
        raise ResultsError(
            f"{folder / layout.JOURNAL} is damaged: it does not list {unlisted[0]}",
            _how_to_leave_out(folder / layout.RUNS / unlisted[0]),
        )
    return Results(folder, manifest, facts, runs, repeats, unlisted)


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
    if folder.is_dir() and is_half_made(folder):
        raise ResultsError(
            f"{folder} holds no results: the runner was ended while it created the folder",
            "Run the same command again. --out accepts this folder.",
        )
    if (folder / layout.TUNING).is_file():
        raise ResultsError(
            f"{folder} is from `runner tune`, so it cannot be resumed or merged with others",
            "`runner report` opens it alone.",
        )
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
        raise ResultsError(f"{path} is damaged: {_first_fault(error)}") from error
    except (ValueError, RecursionError) as error:
        raise ResultsError(f"{path} is damaged: {error}") from error
    if manifest.baseline not in manifest.targets:
        raise ResultsError(f"{path} is damaged: the baseline is not one of its targets")
    return manifest


def _runs_with_events(folder: Path) -> list[str]:
    files = sorted(folder.glob(f"{layout.RUNS}/*/{layout.EVENTS}"))
    names = (path.parent.name for path in files if path.stat().st_size)
    return [name for name in names if not name.endswith(layout.DAMAGED_SUFFIX)]


def _read_journal(folder: Path, manifest: Manifest) -> Mapping[int, Entry]:
    path = folder / layout.JOURNAL
    entries = _read_lines(path, _entry_adapter(), _JOURNAL_REMEDY).records
    for number, fault in journal_faults(entries, manifest):
        raise ResultsError(f"{path}:{number} is damaged: {fault}", _JOURNAL_REMEDY)
    return entries


def _read_run(folder: Path, manifest: Manifest, started: RunStarted, ended: RunEnded | None) -> Run:
    run = folder / layout.RUNS / started.run
    path, log, outputs = run / layout.EVENTS, run / layout.LOG, run / layout.OUTPUTS
    ended = ended or RunEnded(run=started.run, status="interrupted", cause="it never ended")
    if _marked_as_damaged(run).exists():
        left_out = {"status": "interrupted", "cause": "its folder is marked as damaged"}
        return Run(started, ended.model_copy(update=left_out), [])
    remedy = _how_to_leave_out(run)
    lines = _read_lines(path, event_adapter(), remedy)
    events = list(lines.records.values())
    if ended.status == "ok":
        if not path.exists():
            raise ResultsError(f"{path} is missing", remedy)
        if lines.is_torn and ended.event_count is None:
            raise ResultsError(f"{path} is damaged: it is cut short", remedy)
        log_bytes = log.stat().st_size if log.exists() else None
        for fault in event_faults(events, lines.count, ended, manifest.imported, log_bytes):
            raise ResultsError(f"{path} is damaged: {fault}", remedy)
    return Run(
        started, ended, events, log if log.exists() else None, outputs if outputs.exists() else None
    )


def _marked_as_damaged(run: Path) -> Path:
    return run.with_name(run.name + layout.DAMAGED_SUFFIX)


def _how_to_leave_out(run: Path) -> str:
    marked = str(_marked_as_damaged(run))
    command = ["mv", str(run), marked] if run.exists() else ["mkdir", "-p", marked]
    return f"Restore it from a copy. Or, to use the other runs without it: {shlex.join(command)}"


def _read_lines(path: Path, adapter: TypeAdapter[T], remedy: str) -> _Lines[T]:
    """Reads each line's record. Skips unknown types, and a last line that a crash cut short."""
    read: _Lines[T] = _Lines({})
    if not path.exists():
        return read
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                read.records[number] = adapter.validate_json(line)
            except ValidationError as error:
                if not line.endswith(b"\n"):
                    read.is_torn = True
                    break
                if error.errors()[0]["type"] != "union_tag_invalid":
                    cause = f"{path}:{number} is damaged: {_first_fault(error)}"
                    raise ResultsError(cause, remedy) from error
            read.count += 1
    return read


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    return f"{key}{': ' if key else ''}{fault['msg']}"
