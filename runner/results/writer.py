"""Writes a results folder. Nothing in it is ever rewritten, so a crash loses one line at most."""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from runner.errors import ResultsError
from runner.results import layout
from runner.results.events import Event
from runner.results.journal import Entry, Purpose, RunEnded, RunStarted
from runner.results.manifest import Manifest
from runner.results.record import Record


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def choose_folder(out: Path | None, job: str) -> Path:
    """Returns `out`, or a new default folder, once sure that it can take results. Makes nothing."""
    if out is None:
        stem = f"{_slug(job)}-{datetime.now():%Y%m%d-%H%M%S}"
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        out = next(p for name in names if not (p := Path(layout.DEFAULT_PARENT, name)).exists())
    out = out.absolute()
    with _writing(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise ResultsError(f"{out} is already in use", "Give --out a new or empty folder.")
        nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ResultsError(f"cannot make {out}: {nearest} is not a folder that you can write to")
    return out


class ResultsWriter:
    """Writes one results folder. Several threads may use it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()

    @classmethod
    def create(
        cls, folder: Path, manifest: Manifest, file_hashes: Mapping[str, str] | None = None
    ) -> "ResultsWriter":
        with _writing(folder):
            # Making runs/ claims the folder: of two comparisons that chose it, one fails here.
            (folder / layout.RUNS).mkdir(parents=True)
            if file_hashes is not None:
                _append(folder / layout.CODE, json.dumps(file_hashes, indent=0).encode(), True)
            draft = folder / f"{layout.MANIFEST}.part"
            _append(draft, manifest.model_dump_json(indent=2).encode() + b"\n", durable=True)
            draft.rename(folder / layout.MANIFEST)
        return cls(folder)

    @contextmanager
    def locked(self) -> Iterator["ResultsWriter"]:
        """Locks the folder against other comparisons, and repairs a journal cut by a crash."""
        import fcntl

        with _writing(self.folder):
            descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ResultsError(f"the comparison in {self.folder} is still running") from None
            except OSError:
                pass  # A network file system may have no locks.
            _repair_last_line(self.folder / layout.JOURNAL)
            yield self
        finally:
            os.close(descriptor)

    def record(self, entry: Entry) -> None:
        with self._lock:
            journal = self.folder / layout.JOURNAL
            try:
                _append(journal, _json_line(entry), durable=True)
            except ResultsError:
                # A full disk cuts the line short, and a later line must not be joined to it.
                _repair_last_line(journal)
                raise

    def start_run(
        self,
        case: int,
        target: str,
        repeat: int,
        purpose: Purpose = "timed",
        source: str | None = None,
    ) -> "RunWriter":
        with self._lock, _writing(self.folder):
            number = len(os.listdir(self.folder / layout.RUNS)) + 1
            folder = self.folder / layout.RUNS / f"{number:03}-{_slug(target)}"
            folder.mkdir()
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

    def add(self, *events: Event) -> None:
        _append(self.folder / layout.EVENTS, b"".join(map(_json_line, events)))

    def log(self, output: bytes) -> None:
        _append(self.folder / layout.LOG, output)

    def end(self, ended: RunEnded) -> None:
        # The events reach the disk first, so that a run that is recorded as ended is whole.
        _append(self.folder / layout.EVENTS, b"", durable=True)
        self._results.record(ended)


def _json_line(record: Record) -> bytes:
    return record.model_dump_json(exclude_none=True).encode() + b"\n"


def _append(path: Path, data: bytes, durable: bool = False) -> None:
    with _writing(path), path.open("ab") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _repair_last_line(path: Path) -> None:
    with _writing(path):
        content = path.read_bytes() if path.exists() else b""
        last = content.rpartition(b"\n")[2]
        if not last:
            return
        try:
            json.loads(last)
        except ValueError:
            os.truncate(path, len(content) - len(last))
        else:
            _append(path, b"\n")


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-.")[:60] or "job"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResultsError(f"cannot write to {path}: {error.strerror}") from error
