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
    """On disk, where /tmp may be memory."""
    with writing_scratch():
        _parent().mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(
            prefix=f"{our_mark()}.", dir=_parent(), ignore_cleanup_errors=True
        )
    try:
        yield Path(folder.name)
    finally:
        with uninterrupted():
            folder.cleanup()


@contextmanager
def writing_scratch() -> Iterator[None]:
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
    return [folder for folder in _parent().glob("*") if is_abandoned(folder.name)]


def _parent() -> Path:
    return resources.cache_dir() / "scratch"
