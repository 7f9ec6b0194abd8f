"""Chooses, locks and creates a results folder. It is one only once it has its manifest."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from runner.errors import ResultsError
from runner.results import layout
from runner.results.files import append, writing
from runner.results.manifest import Manifest


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-.")[:60] or "job"


def choose_folder(out: Path | None, job: str) -> Path:
    """Returns `out`, or a new default folder, once sure that it can take results. Makes nothing."""
    if out is None:
        stem = f"{slug(job)}-{datetime.now():%Y%m%d-%H%M%S}"
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        out = next(p for name in names if not (p := Path(layout.DEFAULT_PARENT, name)).exists())
    out = out.absolute()
    with writing(out):
        _require_unused(out)
        nearest = next(path for path in (out, *out.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ResultsError(f"cannot make {out}: {nearest} is not a folder that you can write to")
    return out


def is_half_made(folder: Path) -> bool:
    """True if the folder holds only what a runner had written when it was killed creating it."""
    names, runs = set(os.listdir(folder)), folder / layout.RUNS
    if layout.DRAFT in names:
        return names <= {layout.DRAFT, layout.CODE, layout.RUNS, layout.JOURNAL}
    # The first release began with runs/, not with the draft.
    return names <= {layout.CODE, layout.RUNS} and runs.is_dir() and not os.listdir(runs)


@contextmanager
def creating(
    folder: Path, manifest: Manifest, file_hashes: Mapping[str, str] | None
) -> Iterator[None]:
    """Makes the folder, and puts its manifest in place when the context ends without an error."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with lock(folder), writing(folder):
        _require_unused(folder)
        _clear(folder)
        try:
            append(folder / layout.DRAFT, manifest.model_dump_json(indent=2).encode() + b"\n", True)
            (folder / layout.RUNS).mkdir()
            if file_hashes is not None:
                append(folder / layout.CODE, json.dumps(file_hashes, indent=0).encode(), True)
            yield
        except BaseException:
            with suppress(OSError):
                _clear(folder)
            raise
        (folder / layout.DRAFT).rename(folder / layout.MANIFEST)


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Locks the folder against other runners. Raises if one of them has it."""
    if sys.platform == "win32":  # It has no such locks, and only imports logs.
        yield
        return
    import fcntl

    with writing(folder):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ResultsError(f"the comparison in {folder} is still running") from None
        except OSError:
            pass  # A network file system may have no locks.
        yield
    finally:
        os.close(descriptor)


def _require_unused(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or (any(folder.iterdir()) and not is_half_made(folder)):
        raise ResultsError(f"{folder} is already in use", "Give --out a new or empty folder.")


def _clear(folder: Path) -> None:
    """Empties a half-made folder, in an order that leaves it half made at every step."""
    for name in (layout.JOURNAL, layout.CODE):
        (folder / name).unlink(missing_ok=True)
    if (folder / layout.RUNS).exists():
        shutil.rmtree(folder / layout.RUNS)
    (folder / layout.DRAFT).unlink(missing_ok=True)
