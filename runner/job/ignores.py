"""Tells which of a project's files a run's copy leaves out."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from runner.errors import JobError
from runner.job.revisions import private_ignore_files, tracked_paths
from runner.results import layout

_NEVER_COPIED = {".git", ".hg", "__pycache__", ".ipynb_checkpoints", layout.DEFAULT_PARENT}

_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass(frozen=True)
class Ignores:
    """The rules of .gitignore and .runnerignore that hold in one folder."""

    git: _Rules = ()
    ours: _Rules = ()
    tracked: frozenset[Path] = frozenset()
    """As in git, no rule of .gitignore holds for these."""

    @classmethod
    def above(cls, folder: Path) -> "Ignores":
        """Returns the repository's rules from above the folder, unless they ignore all of it."""
        rules: _Rules = ()
        for inner, parent in zip((folder, *folder.parents), folder.parents, strict=False):
            if (inner / ".git").exists():
                return cls() if _matches(folder, rules) else cls(rules)
            rules = _read_rules(parent, ".gitignore") + rules
        return cls()

    @classmethod
    def above_project(cls, root: Path) -> "Ignores":
        """As `above`, with what only git knows: the tracked files and the user's private rules."""
        private = [rule for file in private_ignore_files(root) for rule in _read_rules(root, file)]
        return cls((*private, *cls.above(root).git), tracked=tracked_paths(root))

    def inside(self, folder: Path) -> "Ignores":
        """Returns these rules and the folder's own."""
        git, ours = _read_rules(folder, ".gitignore"), _read_rules(folder, ".runnerignore")
        return replace(self, git=self.git + git, ours=self.ours + ours)

    def ignores(self, path: Path) -> bool:
        return _matches(path, self.ours if path in self.tracked else self.git + self.ours)

    def forbids(self, path: Path) -> bool:
        """True if .runnerignore names the path. Then it is not brought in as data either."""
        return _matches(path, self.ours)


def is_never_copied(path: Path) -> bool:
    # These show a virtual environment, a conda environment and a results folder, even half made.
    results = (f"{layout.RUNS}/../{layout.MANIFEST}", f"{layout.ROUNDS}/../{layout.TUNING}")
    markers = ("pyvenv.cfg", "conda-meta", *results, layout.DRAFT)
    return path.name in _NEVER_COPIED or any(os.path.exists(path / marker) for marker in markers)


def holds_at_least(path: Path, enough_bytes: int) -> bool:
    """True if `path` holds that many bytes, or so many files that counting them would be slow."""
    walk = os.walk(path, followlinks=True)
    inside = (Path(folder, name) for folder, _, names in walk for name in names)
    total = 0
    for number, file in enumerate(inside if os.path.isdir(path) else (path,)):
        total += os.path.getsize(file) if os.path.exists(file) else 0
        if total >= enough_bytes or number > 10_000:
            return True
    return False


def _read_rules(folder: Path, file: str | Path) -> _Rules:
    path = folder / file
    if not path.is_file():
        return ()
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
        return ((folder, GitIgnoreSpec.from_lines(lines)),)
    except ValueError as error:
        raise JobError(f"{path}: {error}") from error


def _matches(path: Path, rules: _Rules) -> bool:
    slash = "/" if path.is_dir() else ""
    for folder, spec in reversed(rules):
        ignored = spec.check_file(f"{path.relative_to(folder)}{slash}").include
        if ignored is not None:
            return ignored
    return False
