"""Keeps a job that runs as a process on the run's copy of its project, and off the original.

`pip install -e`, PYTHONPATH or a `cd` in a shell script can all lead back to the user's own
files. Two revisions would then time the same code.
"""

import os
import sys

from runner_probe.job import faults

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional, Set


def install(original: str, copy: str) -> None:
    finder = _CopyFinder(os.path.realpath(original), os.path.realpath(copy))
    # Python 3.6 and 3.7 have no sys.argv yet.
    scripts = [word for word in getattr(sys, "argv", [])[:1] if word.endswith(".py")]
    for path in (os.getcwd(), *scripts):
        if os.path.exists(finder.twin_of(path) or ""):
            _refuse(os.path.realpath(path))
    sys.meta_path.insert(0, finder)


def _refuse(path: str) -> None:
    channel = __import__("runner_probe.job.channel", fromlist=["send_last"])
    channel.send_last(
        "refusal",
        cause=f"it left the run's copy of the project for your own {path}",
        remedy="Use a relative path there, as in `cd scripts` or `python train.py`.",
    )


class _CopyFinder:
    """Lets the other finders find a package, and takes the copy's if they find the original's."""

    def __init__(self, original: str, copy: str) -> None:
        self._original, self._copy = original, copy
        self._searching: Set[str] = set()
        prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
        self._not_original = [copy, *(each for each in prefixes if _is_inside(each, original))]

    def twin_of(self, path: str) -> "Optional[str]":
        """Returns where one of the user's own files is in the copy, or None for any other path."""
        path = os.path.realpath(path)
        if not _is_inside(path, self._original) or "site-packages" in path:
            return None
        if any(_is_inside(path, folder) for folder in self._not_original):
            return None
        twin = os.path.join(self._copy, os.path.relpath(path, self._original))
        # What `data` brings in is a link to the original.
        return None if os.path.realpath(twin) == path else twin

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # A submodule follows its package. Another hook like this one may ask us in turn.
        if path is not None or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, None, target) for each in finders)), None
            )
        finally:
            self._searching.discard(name)
        return spec and self._in_copy(spec)

    def _in_copy(self, spec: "Any") -> "Any":
        if not spec.has_location:
            folders = list(spec.submodule_search_locations or ())
            twins = [self.twin_of(folder) or "" for folder in folders]
            found = [twin for twin in twins if os.path.isdir(twin)]
            if found:  # A package with no __init__.py.
                spec.submodule_search_locations = found + folders
            return spec
        twin = self.twin_of(spec.origin)
        if twin is None:
            return spec
        if not os.path.exists(twin):
            faults.note(f"{spec.name} is not in the run's copy, so your own {spec.origin} is used")
            return spec
        util = __import__("importlib.util", fromlist=["spec_from_file_location"])
        return util.spec_from_file_location(spec.name, twin)


def _is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)
