"""Keeps the files that match `outputs`, and says what is discarded if that is much."""

import fnmatch
import os
import shutil
import stat
from contextlib import suppress
from typing import Any, Callable, Dict, Iterator, List, Tuple

from runner_probe.supervisor.spec import Spec

# A judgement: discarded files that add up to more are checkpoints, not only logs and plots.
LARGE_BYTES = 10_000_000
_MAX_DISCARDED = 100


class JobFiles:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.unmatched = list(spec.outputs)
        self._before = {
            (name, status.st_size, status.st_mtime_ns)
            for name, status in _regular_files(spec.workdir)
        }

    def collect(self, note: Callable[[str], None]) -> Dict[str, Any]:
        """Puts the outputs in their place. Returns the `exit` event's keys for discarded files."""
        patterns = {text: os.path.normpath(text).split("/") for text in self._spec.outputs}
        discarded = []
        for name, status in _regular_files(self._spec.workdir):
            size = status.st_size
            matched = [text for text in patterns if _matches(patterns[text], name.split("/"))]
            if matched:
                self.unmatched = [text for text in self.unmatched if text not in matched]
                try:
                    self._keep(name)
                except OSError as error:
                    note(f"cannot keep the output {name}: {error.strerror}")
            elif (name, size, status.st_mtime_ns) not in self._before and "__pycache__" not in name:
                discarded.append((size, name))
        total = sum(size for size, _ in discarded)
        if total <= LARGE_BYTES:
            return {}
        largest = {name: size for size, name in sorted(discarded, reverse=True)[:_MAX_DISCARDED]}
        return {"discarded": largest, "discarded_bytes": total, "discarded_files": len(discarded)}

    def _keep(self, name: str) -> None:
        source = os.path.join(self._spec.workdir, name)
        target = os.path.join(self._spec.scratch, "outputs", name)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        # A second name for one file would reach the host as a link in an archive.
        if os.stat(source).st_nlink == 1:
            with suppress(OSError):
                os.link(source, target)
                return
        shutil.copy2(source, target)


def _regular_files(root: str) -> Iterator[Tuple[str, os.stat_result]]:
    """Yields each file's relative path and status. Links and mounts are `data`, and skipped."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not os.path.ismount(os.path.join(folder, name))]
        for path in (os.path.join(folder, name) for name in names):
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    yield os.path.relpath(path, root), status


def _matches(pattern: List[str], path: List[str]) -> bool:
    """True if a glob, split at slashes, matches the path or a folder that holds it."""
    if not pattern or pattern == ["."]:
        return True
    if pattern[0] == "**":
        return any(_matches(pattern[1:], path[skip:]) for skip in range(len(path)))
    return bool(path) and fnmatch.fnmatch(path[0], pattern[0]) and _matches(pattern[1:], path[1:])
