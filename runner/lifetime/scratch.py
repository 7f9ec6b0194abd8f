"""Working folders, named for their owner so that those of a dead runner can be found."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner import resources
from runner.errors import NotReadyError
from runner.lifetime.ownership import our_mark, owner_of
from runner.lifetime.signals import uninterrupted


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder. It is in the cache folder, because /tmp may be in memory."""
    with writing_scratch():
        _scratch_root().mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(
            prefix=f"{our_mark()}.", dir=_scratch_root(), ignore_cleanup_errors=True
        )
    try:
        yield Path(folder.name)
    finally:
        with uninterrupted():
            folder.cleanup()


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Turns an OSError into advice on how to make room for the working folders."""
    try:
        yield
    except OSError as error:
        raise NotReadyError(
            f"cannot copy the job to {resources.cache_dir()}: {error}",
            "Free some space, or set XDG_CACHE_HOME to a folder on another disk.",
        ) from error


def is_abandoned(folder_name: str) -> bool:
    return owner_of(folder_name.partition(".")[0]) == "dead"


def abandoned_folders() -> list[Path]:
    return [folder for folder in _scratch_root().glob("*") if is_abandoned(folder.name)]


def _scratch_root() -> Path:
    return resources.cache_dir() / "scratch"
