"""Watches the folders that a first run fills: frameworks' downloads, and compiled code."""

import glob
import os
from contextlib import suppress
from typing import List, NamedTuple, Optional, Set, Tuple

from runner_probe.job.compile_caches import ENTRIES


class _Cache(NamedTuple):
    kept_as: Optional[str]
    """Its name in the folder that outlives containers. With None, each container starts without."""
    places: Tuple[str, ...]
    """All are watched, since some versions ignore a variable."""
    entries: Tuple[str, ...] = ("*", "*/*")
    """The paths that show growth. They go no deeper, as a dataset may hold a million files."""


def _in_user_cache(name: str, *others: str) -> Tuple[str, ...]:
    return ("~/.cache/" + name, "$XDG_CACHE_HOME/" + name, *others)


_FRAMEWORK_CACHES = [
    _Cache("datasets", ("~/.keras/datasets", "$KERAS_HOME/datasets")),
    _Cache("models", ("~/.keras/models", "$KERAS_HOME/models")),
    _Cache(
        "hub",
        _in_user_cache("huggingface/hub", "$HF_HOME/hub", "$HF_HUB_CACHE"),
        ("*", "*/*", "*/blobs/*"),
    ),
    _Cache("torch-hub", _in_user_cache("torch/hub", "$TORCH_HOME/hub")),
    # These two hold the work of the job's own code, which may differ from one image to the next.
    _Cache(
        None,
        _in_user_cache("huggingface/datasets", "$HF_HOME/datasets", "$HF_DATASETS_CACHE"),
        ("*/*/*/*/*.arrow",),
    ),
    _Cache(None, _in_user_cache("torch_extensions", "$TORCH_EXTENSIONS_DIR"), ("*/*", "*/*/*")),
]
_KERNEL_CACHE = _Cache("ComputeCache", ("~/.nv/ComputeCache", "$CUDA_CACHE_PATH"))


class Caches:
    def __init__(
        self, kept_in: Optional[str], kernels: bool, compiled: Optional[str] = None
    ) -> None:
        """Notes what the caches hold. With `kept_in`, each first becomes a link into it."""
        self._patterns: List[str] = []
        for cache in _FRAMEWORK_CACHES + ([_KERNEL_CACHE] if kernels else []):
            if kept_in and not cache.kept_as:
                continue
            for folder in filter(None, map(_expand, cache.places)):
                if kept_in and cache.kept_as:
                    _link(folder, os.path.abspath(os.path.join(kept_in, cache.kept_as)))
                self._patterns += [os.path.join(glob.escape(folder), e) for e in cache.entries]
        if compiled:
            self._patterns += [os.path.join(glob.escape(compiled), each) for each in ENTRIES]
        self._before = self._contents()

    def grew(self) -> bool:
        return bool(self._contents() - self._before)

    def _contents(self) -> Set[Tuple[str, int]]:
        found = set()
        for pattern in self._patterns:
            for path in glob.glob(pattern):
                with suppress(OSError):
                    found.add((path, 0 if os.path.isdir(path) else os.path.getsize(path)))
        return found


def _expand(place: str) -> Optional[str]:
    """Returns the path of a place, or None if its variable is not set."""
    head, slash, tail = place.partition("/")
    home = os.getenv(head[1:]) if head.startswith("$") else head
    return os.path.expanduser(home + slash + tail).rstrip("/") if home else None


def _link(path: str, target: str) -> None:
    """Makes `path` a link to `target`, unless it is a folder that an image has already filled."""
    with suppress(OSError):
        os.makedirs(target, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.isdir(path) and not os.path.samefile(path, target):
            os.rmdir(path)
        os.symlink(target, path)
