"""Writes a results folder. Nothing in it is ever rewritten, so a crash loses one line at most."""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from runner.results import layout
from runner.results.damage import times_checksum
from runner.results.events import Event
from runner.results.files import append, writing
from runner.results.folder import choose_folder as choose_folder
from runner.results.folder import creating, lock, slug
from runner.results.journal import Entry, Purpose, RunEnded, RunStarted
from runner.results.manifest import Manifest
from runner.results.record import Record

# A log keeps as much of the output as the probe sends without --verbose, with room for its note.
LOG_HEAD_BYTES = (4 << 20) + 8192
LOG_TAIL_BYTES = 1 << 20
_RUN_NUMBER = re.compile(r'"run": ?"(\d+)-')


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class ResultsWriter:
    """Writes one results folder. Several threads may use it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        self._last_number = 0

    @classmethod
    def create(
        cls, folder: Path, manifest: Manifest, file_hashes: Mapping[str, str] | None = None
    ) -> "ResultsWriter":
        with creating(folder, manifest, file_hashes):
            return cls(folder)

    @classmethod
    @contextmanager
    def all_or_nothing(cls, folder: Path, manifest: Manifest) -> Iterator["ResultsWriter"]:
        """Creates a folder that cannot be resumed, so it opens only once all its runs are in it."""
        with creating(folder, manifest, None):
            yield cls(folder)

    @contextmanager
    def locked(self) -> Iterator["ResultsWriter"]:
        """Locks the folder against other comparisons, and repairs a journal cut by a crash."""
        with lock(self.folder):
            journal = _repair_last_line(self.folder / layout.JOURNAL)
            # The user may have deleted a run's folder, and its name must not be used again.
            numbers = _RUN_NUMBER.findall(journal.decode(errors="replace"))
            folders = (path.name.partition("-")[0] for path in self.folder.glob(f"{layout.RUNS}/*"))
            self._last_number = max(map(int, [0, *numbers, *filter(str.isdecimal, folders)]))
            yield self

    def record(self, entry: Entry) -> None:
        with self._lock:
            append(self.folder / layout.JOURNAL, _json_line(entry), durable=True)

    def start_run(
        self,
        case: int,
        target: str,
        repeat: int,
        purpose: Purpose = "timed",
        source: str | None = None,
    ) -> "RunWriter":
        with self._lock, writing(self.folder):
            self._last_number += 1
            folder = self.folder / layout.RUNS / f"{self._last_number:03}-{slug(target)}"
            folder.mkdir(parents=True)
            (folder / layout.EVENTS).touch()
        self.record(
            RunStarted(
                run=folder.name,
                case=case,
                target=target,
                repeat=repeat,
                purpose=purpose,
                at=now(),
                source=source,
            )
        )
        return RunWriter(self, folder)


class RunWriter:
    def __init__(self, results: ResultsWriter, folder: Path) -> None:
        self._results = results
        self.folder = folder
        self.name = folder.name
        self._event_count = self._checksum = self._output_bytes = 0
        self._tail = bytearray()

    def add(self, *events: Event) -> None:
        append(self.folder / layout.EVENTS, b"".join(map(_json_line, events)))
        self._event_count += len(events)
        self._checksum = times_checksum(events, self._checksum)

    def log(self, output: bytes) -> None:
        """Stores the output until the log's head is full, and then keeps its tail for the end."""
        room = max(0, LOG_HEAD_BYTES - self._output_bytes)
        self._output_bytes += len(output)
        append(self.folder / layout.LOG, output[:room])
        self._tail += output[room:]
        del self._tail[:-LOG_TAIL_BYTES]

    def end(self, ended: RunEnded) -> None:
        if self._tail:
            left_out = self._output_bytes - LOG_HEAD_BYTES - len(self._tail)
            note = f"\n[runner: {left_out} bytes of output left out]\n" if left_out else ""
            append(self.folder / layout.LOG, note.encode() + self._tail)
        # The events reach the disk first, so that a run that is recorded as ended is whole.
        append(self.folder / layout.EVENTS, b"", durable=True)
        stored = {"event_count": self._event_count, "times_checksum": self._checksum}
        self._results.record(ended.model_copy(update=stored))


def _json_line(record: Record) -> bytes:
    return record.model_dump_json(exclude_none=True).encode() + b"\n"


def _repair_last_line(path: Path) -> bytes:
    """Ends or removes an unfinished last line. Returns what the file held before."""
    with writing(path):
        content = path.read_bytes() if path.exists() else b""
        if last := content.rpartition(b"\n")[2]:
            try:
                json.loads(last)
            except ValueError:
                os.truncate(path, len(content) - len(last))
            else:
                append(path, b"\n")
    return content
