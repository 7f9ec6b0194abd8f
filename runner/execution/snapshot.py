"""Copies the job's folder once, so that every run sees the same code."""

import hashlib
import json
import os
import tarfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from runner.engines.archives import JOB_FOLDER, folder_member, link_member
from runner.errors import JobError
from runner.job.model import Job
from runner.lifetime.ownership import scratch_folder, writing_scratch
from runner.observer import Observer
from runner.results import layout

# Judgements. They separate code from a dataset, which is too slow to copy for every run.
MAX_FILES = 200_000
MAX_BYTES = 4 * 10**9
_NEVER_COPIED = {".git", ".hg", "__pycache__", ".ipynb_checkpoints", layout.DEFAULT_PARENT}
# Judgements: an ignored path of this size may be a dataset, and a copy of this size is slow.
_LARGE_IGNORED_BYTES = 10**7
_LARGE_COPY_BYTES = 5 * 10**8
# Changing these changes no training, so they are not part of the code's hash.
_NOT_CODE = (".log", ".out", ".md", ".html")

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass(frozen=True)
class Snapshot:
    archive: Path
    file_hashes: Mapping[str, str]
    ignored: Sequence[Path]

    @property
    def code_hash(self) -> str:
        return hashlib.sha256(json.dumps(self.file_hashes, sort_keys=True).encode()).hexdigest()


@contextmanager
def snapshot(
    job: Job, observer: Observer, only: Collection[str] | None = None
) -> Iterator[Snapshot]:
    """Packs the job's folder into a temporary tar. If `only` is given, other code is left out."""
    files = _JobFiles(job)
    if only is not None:
        added = [name for name in files.sizes if _is_code(job, name) and str(name) not in only]
        for name in added:
            del files.sizes[name]
    _warn_of_large_files(job, files, observer)
    with scratch_folder() as folder:
        with writing_scratch(), tarfile.open(folder / "job.tar", "w") as tar:
            hashes = _write_tar(job, files, tar)
        yield Snapshot(folder / "job.tar", hashes, files.ignored)


def data_line(name: Path) -> str:
    """Returns the line of a job file that brings this path in as data."""
    is_plain = str(name).replace("/", "_").replace(".", "_").isidentifier()
    quoted = str(name) if is_plain else json.dumps(str(name), ensure_ascii=False)
    return f"data: {{{quoted}: {quoted}}}"


class _JobFiles:
    """Lists what is copied and what is ignored, as paths relative to the job's folder."""

    def __init__(self, job: Job) -> None:
        self.folders: list[Path] = []
        self.sizes: dict[Path, int] = {}
        self.links: dict[Path, Path] = {}
        self.ignored: list[Path] = []
        self._root = job.folder
        self._real_root = job.folder.resolve()
        self._mounted = {Path(name) for name in (*job.data, *job.host_data)}
        self._data = {path.resolve() for path in job.data.values()}
        self._own_output = own_output_files()
        self._scripts = {
            Path(word)
            for case in job.cases
            for launch in case.launches.values()
            for word in launch.command[:2]
        }
        self._total_bytes = 0
        with _reading():
            self._visit(self._root, _inherited_rules(self._root), (), {self._real_root})

    def _visit(self, folder: Path, git: Rules, ours: Rules, ancestors: set[Path]) -> None:
        git += _read_rules(folder, ".gitignore")
        ours += _read_rules(folder, ".runnerignore")
        for path in sorted(folder.iterdir()):
            name = path.relative_to(self._root)
            if name in self._mounted or not path.exists() or is_never_copied(path):
                continue
            real = path.resolve()
            if real in self._data and not path.is_symlink():
                continue
            if _is_ignored(path, git + ours) and name not in self._scripts:
                self.ignored.append(name)
            elif path.is_symlink() and real.is_relative_to(self._real_root):
                self.links[name] = real.relative_to(self._real_root)
            # A link that leaves the folder is copied as what it names: in a container it would
            # dangle, and in a process it would let the job write to the user's files.
            elif path.is_dir() and real not in ancestors:
                self.folders.append(name)
                self._visit(path, git, ours, ancestors | {real})
            elif path.is_file():
                self._add(name, path.stat())

    def _add(self, name: Path, status: os.stat_result) -> None:
        if (status.st_dev, status.st_ino) in self._own_output:
            return
        self.sizes[name] = status.st_size
        self._total_bytes += status.st_size
        if len(self.sizes) > MAX_FILES or self._total_bytes > MAX_BYTES:
            top = name.parts[0]
            raise JobError(
                f"{self._root} is copied for every run, and holds more than the limit of "
                f"{MAX_BYTES / 1e9:g} GB or {MAX_FILES:,} files (passed at {top})",
                f"Share data instead, with `data: {{{top}: {top}}}`, or name it in .runnerignore.",
            )


def is_never_copied(path: Path) -> bool:
    # These show a virtual environment, a conda environment and a results folder, even half made.
    markers = ("pyvenv.cfg", "conda-meta", f"{layout.RUNS}/../{layout.MANIFEST}", layout.DRAFT)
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


def own_output_files() -> set[tuple[int, int]]:
    """Returns the device and inode of stdout and stderr, so that `> report.txt` is not copied."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            files.add((status.st_dev, status.st_ino))
    return files


def _write_tar(job: Job, files: _JobFiles, tar: tarfile.TarFile) -> dict[str, str]:
    """Adds the files, open to any user that an image may run as. Returns the code's hashes."""
    for name in files.folders:
        tar.addfile(folder_member(f"{JOB_FOLDER}/{name}"))
    for name, target in files.links.items():
        tar.addfile(link_member(f"{JOB_FOLDER}/{name}", os.path.relpath(target, name.parent)))
    hashes = {}
    for name in files.sizes:
        with _reading():
            content = (job.folder / name).open("rb")
        with content:
            status = os.fstat(content.fileno())
            member = tarfile.TarInfo(f"{JOB_FOLDER}/{name}")
            member.size, member.mtime = status.st_size, int(status.st_mtime)
            member.mode = 0o777 if status.st_mode & 0o100 else 0o666
            tar.addfile(member, content)
            if _is_code(job, name):
                digest = hashlib.sha256()
                content.seek(0)
                while chunk := content.read(2**20):
                    digest.update(chunk)
                hashes[str(name)] = digest.hexdigest()[:16]
    return hashes


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(
            f"cannot read {error.filename}: {error.strerror}",
            "If the job does not need it, name it in .runnerignore.",
        ) from error


def _is_code(job: Job, name: Path) -> bool:
    is_job_file = job.folder / name == job.source and name.suffix != ".py"
    return not is_job_file and name.suffix not in _NOT_CODE


def _warn_of_large_files(job: Job, files: _JobFiles, observer: Observer) -> None:
    for name in files.ignored:
        is_tool_cache = name.name.startswith(".") or name.name == "node_modules"
        if not is_tool_cache and _size_at_least(job.folder / name, _LARGE_IGNORED_BYTES):
            observer.warn(
                f"{name} is large and ignored, so the job will not see it. "
                f"To bring it in, add to the job file:  {data_line(name)}"
            )
    total = sum(files.sizes.values())
    if total > _LARGE_COPY_BYTES:
        top = Path(max(files.sizes, key=lambda name: files.sizes[name]).parts[0])
        observer.warn(
            f"Every run gets a copy of the job's {total / 1e9:.1f} GB. "
            f"To share data instead, add to the job file:  {data_line(top)}"
        )


def _size_at_least(path: Path, enough_bytes: int) -> bool:
    """True if `path` holds that many bytes, or so many files that counting them would be slow."""
    total = 0
    for number, size in enumerate(_sizes_under(path)):
        total += size
        if total >= enough_bytes or number > 10_000:
            return True
    return False


def _sizes_under(path: Path) -> Iterator[int]:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in inside if path.is_dir() else (path,):
        with suppress(OSError):
            yield file.stat().st_size
