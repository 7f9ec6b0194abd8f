"""Watches the folders that a first run fills: frameworks' downloads, and compiled GPU kernels."""

import glob
import os
from contextlib import suppress
from typing import Optional, Set, Tuple

# Each row is a framework's home, the variable that names another, and the download folders in both.
# Both are watched: some versions ignore the variable. No two rows may use one folder name.
_FRAMEWORK_CACHES = [
    ("~/.keras", "KERAS_HOME", ("datasets", "models")),
    ("~/.cache/huggingface", "HF_HOME", ("hub",)),
    ("~/.cache/torch", "TORCH_HOME", ("hub/checkpoints",)),
]
_KERNEL_CACHE = "~/.nv/ComputeCache"


class Caches:
    def __init__(self, kept_in: Optional[str], kernels: bool) -> None:
        """Notes what the caches hold. With `kept_in`, each first becomes a link into it."""
        self._folders = [
            os.path.join(os.path.expanduser(home), name)
            for default_home, variable, names in _FRAMEWORK_CACHES
            for home in filter(None, [default_home, os.getenv(variable)])
            for name in names
        ]
        if kernels:
            self._folders.append(os.getenv("CUDA_CACHE_PATH") or os.path.expanduser(_KERNEL_CACHE))
        if kept_in:
            for folder in self._folders:
                _link(folder, os.path.abspath(os.path.join(kept_in, os.path.basename(folder))))
        self._before = self._contents()

    def grew(self) -> bool:
        return bool(self._contents() - self._before)

    def _contents(self) -> Set[Tuple[str, int]]:
        """Lists paths and sizes, only two levels deep: a dataset may hold a million files."""
        found = set()
        for folder in map(glob.escape, self._folders):
            for path in glob.glob(folder + "/*") + glob.glob(folder + "/*/*"):
                with suppress(OSError):
                    found.add((path, 0 if os.path.isdir(path) else os.path.getsize(path)))
        return found


def _link(path: str, target: str) -> None:
    """Makes `path` a link to `target`, unless it is a folder that an image has already filled."""
    with suppress(OSError):
        os.makedirs(target, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.isdir(path) and not os.path.samefile(path, target):
            os.rmdir(path)
        os.symlink(target, path)
