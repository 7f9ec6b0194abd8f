"""Lists the files that go into a run's copy of the job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.errors import JobError
from runner.job.ignores import Ignores, is_never_copied
from runner.job.model import Job, Target
from runner.job.path_names import is_checkpoint, is_credential

# Judgements. They separate code from a dataset, which is too slow to copy for every run.
MAX_FILES = 200_000
MAX_BYTES = 4 * 10**9


class JobFiles:
    """Every name here is a path from the job's folder, so it may start with `..`."""

    def __init__(self, job: Job, target: Target) -> None:
        self.folders: list[Path] = []
        self.sources: dict[Path, Path] = {}
        self.sizes: dict[Path, int] = {}
        self.links: dict[Path, Path] = {}
        self.ignored: list[Path] = []
        self._job, self._folder, self._root = job, job.folder_of(target), job.root_of(target)
        self._mounted = {Path(name) for name in (*job.data, *job.host_data)}
        self._data = {path.resolve() for path in job.data.values()}
        self._own_output = own_output_files()
        self._scripts = {Path(word) for command in job.commands for word in command[:2]}
        self._total_bytes = 0
        self._is_revision, self._is_found_data = bool(target.commit), False
        with reading():
            ignores = Ignores.above_project(job.root) if job.is_project else Ignores.above(job.root)
            self._tracked = ignores.tracked
            at_root = Ignores() if self._is_revision else ignores
            self._visit_folder(self._root, at_root, {self._root.resolve()})
            # Found data comes from the user's own folder, since a revision would lack it.
            self._folder, self._root, self._is_found_data = job.folder, job.root, True
            for name in job.copied:
                self._visit_found_data(Path(os.path.normpath(job.folder / name)))
        listed = {*self.sizes, *self.folders}
        self.ignored = [name for name in dict.fromkeys(self.ignored) if name not in listed]

    def _visit_found_data(self, path: Path) -> None:
        ignores = Ignores()
        for folder in reversed(path.parents):
            if folder.is_relative_to(self._root):
                ignores = ignores.inside(folder)
        self._visit(path, ignores, set())

    def _visit_folder(self, folder: Path, ignores: Ignores, ancestors: set[Path]) -> None:
        ignores = ignores.inside(folder)
        for path in sorted(folder.iterdir()):
            self._visit(path, ignores, ancestors)

    def _visit(self, path: Path, ignores: Ignores, ancestors: set[Path]) -> None:
        name = Path(os.path.relpath(path, self._folder))
        holds_job = self._folder.is_relative_to(path)
        if name in self._mounted or name in self.sizes or name in self.links or not path.exists():
            return
        real, real_root = path.resolve(), self._root.resolve()
        if not holds_job and (
            is_never_copied(path) or (real in self._data and not path.is_symlink())
        ):
            return
        if self._is_found_data and self._is_revision and path in self._tracked and path.is_file():
            return  # Another revision added it.
        is_ignored = self._is_ignored(path, name, ignores)
        if is_ignored and name not in self._scripts and not holds_job:
            self.ignored.append(name)
        elif path.is_symlink() and real.is_relative_to(real_root) and not self._is_found_data:
            self.links[name] = Path(os.path.relpath(real, self._folder.resolve()))
        # A link that leaves the folder is copied as what it names: in a container it would
        # dangle, and in a process it would let the job write to the user's files.
        elif path.is_dir() and real not in ancestors:
            self.folders.append(name)
            # A rule that ignores the job's own folder would ignore all that is in it.
            inner = Ignores() if is_ignored else ignores
            self._visit_folder(path, inner, ancestors | {real})
        elif path.is_file():
            self._add(name, path)

    def _is_ignored(self, path: Path, name: Path, ignores: Ignores) -> bool:
        if self._is_found_data:
            is_no_data = is_checkpoint(path) or is_credential(path)
            return ignores.forbids(path) or (is_no_data and str(name) not in self._job.copied)
        # All that a revision holds was committed, whatever its .gitignore says.
        return ignores.forbids(path) if self._is_revision else ignores.ignores(path)

    def _add(self, name: Path, path: Path) -> None:
        status = path.stat()
        if (status.st_dev, status.st_ino) in self._own_output:
            return
        self.sources[name], self.sizes[name] = path, status.st_size
        self._total_bytes += status.st_size
        if len(self.sizes) > MAX_FILES or self._total_bytes > MAX_BYTES:
            top = top_of(name)
            raise JobError(
                f"{self._root} is copied for every run, and holds more than the limit of "
                f"{MAX_BYTES / 1e9:g} GB or {MAX_FILES:,} files (passed at {top})",
                f"Share data instead, with `data: {{{top}: {top}}}`, or name it in .runnerignore.",
            )


def top_of(name: Path) -> Path:
    """Returns the first file or folder of a path, as in `../data` for `../data/train/1.png`."""
    return Path(*name.parts[: name.parts.count("..") + 1])


def own_output_files() -> set[tuple[int, int]]:
    """Returns the device and inode of stdout and stderr, so that `> report.txt` is not copied."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            files.add((status.st_dev, status.st_ino))
    return files


@contextmanager
def reading() -> Iterator[None]:
    """Turns a failure to read one of the job's files into an error for the user."""
    try:
        yield
    except OSError as error:
        raise JobError(
            f"cannot read {error.filename}: {error.strerror}",
            "If the job does not need it, name it in .runnerignore.",
        ) from error
