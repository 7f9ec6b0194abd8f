"""Lists the files of the job's folder that are copied into a run."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from runner.errors import JobError
from runner.job.model import Job
from runner.results import layout

# Judgements. They separate code from a dataset, which is too slow to copy for every run.
MAX_FILES = 200_000
MAX_BYTES = 4 * 10**9
_NEVER_COPIED = {".git", ".hg", "__pycache__", ".ipynb_checkpoints", layout.DEFAULT_PARENT}

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass
class JobFiles:
    """What is copied and what is ignored, as paths relative to the job's folder."""

    folders: list[Path] = field(default_factory=list)
    sizes: dict[Path, int] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)
    ignored: list[Path] = field(default_factory=list)


def list_job_files(job: Job) -> JobFiles:
    try:
        return _Walk(job).run()
    except OSError as error:
        raise unreadable_error(error) from error


def unreadable_error(error: OSError) -> JobError:
    return JobError(
        f"cannot read {error.filename}: {error.strerror}",
        "If the job does not need it, name it in .runnerignore.",
    )


def size_at_least(path: Path, enough_bytes: int) -> bool:
    """True if `path` holds that many bytes, or so many files that counting them would be slow."""
    total = 0
    for number, size in enumerate(_sizes_under(path)):
        total += size
        if total >= enough_bytes or number > 10_000:
            return True
    return False


class _Walk:
    def __init__(self, job: Job) -> None:
        self._root = job.folder
        self._real_root = job.folder.resolve()
        self._mounted = {Path(name) for name in (*job.data, *job.host_data)}
        self._data = {path.resolve() for path in job.data.values()}
        self._own_output = _own_output_files()
        self._scripts = {
            Path(word)
            for case in job.cases
            for launch in case.launches.values()
            for word in launch.command[:2]
        }
        self._files = JobFiles()
        self._total_bytes = 0

    def run(self) -> JobFiles:
        self._visit(self._root, _inherited_rules(self._root), (), {self._real_root})
        return self._files

    def _visit(self, folder: Path, git: Rules, ours: Rules, ancestors: set[Path]) -> None:
        git += _read_rules(folder, ".gitignore")
        ours += _read_rules(folder, ".runnerignore")
        for path in sorted(folder.iterdir()):
            name = path.relative_to(self._root)
            if name in self._mounted or not path.exists() or _is_never_copied(path):
                continue
            real = path.resolve()
            if real in self._data and not path.is_symlink():
                continue
            if _is_ignored(path, git + ours) and name not in self._scripts:
                self._files.ignored.append(name)
            elif path.is_symlink() and real.is_relative_to(self._real_root):
                self._files.links[name] = real.relative_to(self._real_root)
            # A link that leaves the folder is copied as what it names: in a container it would
            # dangle, and in a process it would let the job write to the user's files.
            elif path.is_dir() and real not in ancestors:
                self._files.folders.append(name)
                self._visit(path, git, ours, ancestors | {real})
            elif path.is_file():
                self._add(name, path.stat())

    def _add(self, name: Path, status: os.stat_result) -> None:
        if (status.st_dev, status.st_ino) in self._own_output:
            return
        self._files.sizes[name] = status.st_size
        self._total_bytes += status.st_size
        if len(self._files.sizes) > MAX_FILES or self._total_bytes > MAX_BYTES:
            top = name.parts[0]
            raise JobError(
                f"{self._root} is copied for every run, and holds more than the limit of "
                f"{MAX_BYTES / 1e9:g} GB or {MAX_FILES:,} files (passed at {top})",
                f"Share data instead, with `data: {{{top}: {top}}}`, or name it in .runnerignore.",
            )


def _is_never_copied(path: Path) -> bool:
    # These show a virtual environment, a conda environment and a results folder.
    markers = ("pyvenv.cfg", "conda-meta", f"{layout.RUNS}/../{layout.MANIFEST}")
    return path.name in _NEVER_COPIED or any(os.path.exists(path / marker) for marker in markers)


def _read_rules(folder: Path, file: str) -> Rules:
    path = folder / file
    if not path.is_file():
        return ()
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
        return ((folder, GitIgnoreSpec.from_lines(lines)),)
    except ValueError as error:
        raise JobError(f"{path}: {error}") from error


def _inherited_rules(folder: Path) -> Rules:
    """Returns the .gitignore rules from above the folder, unless they ignore the whole folder."""
    rules: Rules = ()
    for inner, parent in zip((folder, *folder.parents), folder.parents, strict=False):
        if (inner / ".git").exists():
            break
        rules = _read_rules(parent, ".gitignore") + rules
    else:
        return ()
    return () if _is_ignored(folder, rules) else rules


def _is_ignored(path: Path, rules: Rules) -> bool:
    slash = "/" if path.is_dir() else ""
    for folder, spec in reversed(rules):
        ignored = spec.check_file(f"{path.relative_to(folder)}{slash}").include
        if ignored is not None:
            return ignored
    return False


def _own_output_files() -> set[tuple[int, int]]:
    """Returns the device and inode of stdout and stderr, so that `> report.txt` is not copied."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            files.add((status.st_dev, status.st_ino))
    return files


def _sizes_under(path: Path) -> Iterator[int]:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in inside if path.is_dir() else (path,):
        with suppress(OSError):
            yield file.stat().st_size
