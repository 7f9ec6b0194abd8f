"""Copies the job's code once, so that every run of a target sees the same code."""

import hashlib
import json
import os
import posixpath
import re
import tarfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from runner.engines.archives import JOB_FOLDER, folder_member, link_member
from runner.execution.listing import JobFiles, reading, top_of
from runner.job.found_data import same_in_all_revisions
from runner.job.ignores import holds_at_least
from runner.job.implied import OUTPUT_FOLDER
from runner.job.model import Job, Target
from runner.job.path_names import holds_output, is_checkpoint
from runner.job.project import import_folders
from runner.job.revisions import copy_revision, has_uncommitted_changes
from runner.lifetime.ownership import scratch_folder, writing_scratch
from runner.observer import Observer

# Judgements: an ignored path of this size may be a dataset, and a copy of this size is slow.
_LARGE_IGNORED_BYTES = 10**7
_LARGE_COPY_BYTES = 5 * 10**8
# Changing these changes no training, so they are not part of the code's hash.
_NOT_CODE = (".log", ".out", ".md", ".html")
_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".h5", ".keras", ".index")


@dataclass(frozen=True)
class Copy:
    """What the runs of one target start from."""

    archive: Path
    working_folder: str
    """The path of the job's folder in the copy."""
    python_path: Sequence[str]
    files: Collection[Path]
    ignored: Sequence[Path]


@dataclass(frozen=True)
class Snapshot:
    job: Job
    """The job, with the folders that hold its revisions."""
    copies: Mapping[str, Copy]  # by target name
    file_hashes: Mapping[str, str]

    @property
    def code_hash(self) -> str:
        return hashlib.sha256(json.dumps(self.file_hashes, sort_keys=True).encode()).hexdigest()


@contextmanager
def snapshot(
    job: Job, observer: Observer, only: Collection[str] | None = None
) -> Iterator[Snapshot]:
    """Packs each revision into a temporary tar. If `only` is given, other code is left out."""
    for note in job.notes:
        observer.note(note)
    for path in same_in_all_revisions(job):
        observer.warn(f"Every revision gets {path} from your folder, so no change in it is timed.")
    working_folder = _working_folder(job)
    hashes: dict[str, str] = {}
    copies: dict[str, Copy] = {}
    with scratch_folder() as scratch:
        job = replace(job, checkouts=_copy_revisions(job, scratch, observer))
        packed: dict[str | None, tuple[Path, JobFiles]] = {}
        for target in job.targets:
            if target.commit not in packed:
                archive, files = scratch / f"{target.commit or 'job'}.tar", JobFiles(job, target)
                prefix = f"{target.commit[:12]}:" if target.commit else ""
                for name in [name for name in files.sizes if _is_code(job, name)]:
                    if only is not None and f"{prefix}{name}" not in only:
                        del files.sizes[name]
                _warn_of_large_files(job, files, observer)
                _warn_of_checkpoints(job, files, observer)
                with writing_scratch(), tarfile.open(archive, "w") as tar:
                    written = _write_tar(job, files, f"{JOB_FOLDER}/{working_folder}", tar)
                hashes |= {f"{prefix}{name}": digest for name, digest in written.items()}
                packed[target.commit] = archive, files
            archive, files = packed[target.commit]
            python_path = _python_path(job, target)
            copy = Copy(archive, working_folder, python_path, list(files.sizes), files.ignored)
            copies[target.name] = copy
        yield Snapshot(job, copies, hashes)


def add_to_job(job: Job, line: str) -> str:
    """Returns the advice to add a line to the job file, which a typed command does not have."""
    if not job.has_job_file:
        return f"write a job file with `runner init -- COMMAND`, and add to it:  {line}"
    return f"add to the job file:  {line}"


def data_line(name: Path) -> str:
    """Returns the line of a job file that brings this path in as data."""
    is_plain = f"_{name}".replace("/", "_").replace(".", "_").isidentifier()
    quoted = str(name) if is_plain else json.dumps(str(name), ensure_ascii=False)
    return f"data: {{{quoted}: {quoted}}}"


def _working_folder(job: Job) -> str:
    """The copy has as many folders above the job's as its root and its data need."""
    names = (*job.data, *job.host_data, *job.copied)
    height = max([job.depth, *(Path(name).parts.count("..") for name in names)])
    return "/".join(job.folder.parts[1:][-height:]) if height else "."


def _copy_revisions(job: Job, scratch: Path, observer: Observer) -> dict[str, Path]:
    """Returns the job's folder at its revision, for each target that has one."""
    folders: dict[str, Path] = {}
    for commit in dict.fromkeys(filter(None, (target.commit for target in job.targets))):
        refs = list(dict.fromkeys(str(t.ref) for t in job.targets if t.commit == commit))
        if len(refs) > 1:
            observer.warn(f"{' and '.join(refs)} are the same commit, {commit[:12]}.")
        if has_uncommitted_changes(job.folder, commit):
            observer.warn(f"{refs[-1]} runs as it was committed, without your changes since.")
        with writing_scratch():
            folders[commit] = copy_revision(job.folder, commit, scratch / commit)
    return {target.name: folders[target.commit] for target in job.targets if target.commit}


def _python_path(job: Job, target: Target) -> list[str]:
    command = job.cases[0].launches[target.name].command
    return import_folders(job.folder_of(target), job.depth, command) if job.is_project else []


def _write_tar(job: Job, files: JobFiles, base: str, tar: tarfile.TarFile) -> dict[str, str]:
    """Adds the files, open to any user that an image may run as. Returns the code's hashes."""

    def inside(name: Path | str) -> str:
        return posixpath.normpath(f"{base}/{name}")

    paths = [PurePosixPath(inside(name)) for name in (Path(), *files.folders)]
    paths += [PurePosixPath(inside(name)) for name in _output_folders(job)]
    paths += [PurePosixPath(inside(name)).parent for name in job.copied]
    for folder in sorted({up for path in paths for up in (path, *path.parents) if up.parts[1:]}):
        tar.addfile(folder_member(str(folder)))
    for name, target in files.links.items():
        way = posixpath.relpath(inside(target), posixpath.dirname(inside(name)))
        tar.addfile(link_member(inside(name), way))
    hashes = {}
    for name in files.sizes:
        with reading():
            content = files.sources[name].open("rb")
        with content:
            status = os.fstat(content.fileno())
            member = tarfile.TarInfo(inside(name))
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


def _output_folders(job: Job) -> set[str]:
    return set(re.findall(rf"{OUTPUT_FOLDER}/\d+", " ".join(map(" ".join, job.commands))))


def _is_code(job: Job, name: Path) -> bool:
    is_job_file = job.has_job_file and job.folder / name == job.source
    return not is_job_file and name.suffix not in _NOT_CODE


def _warn_of_checkpoints(job: Job, files: JobFiles, observer: Observer) -> None:
    """Warns of one that git does not ignore, and that so reaches every run."""
    if not job.is_project:
        return
    held = {*files.sizes, *(name.parent for name in files.sizes if name.suffix in _WEIGHTS)}
    found = sorted(name for name in held if is_checkpoint(name) and str(name) not in job.copied)
    if found:
        observer.warn(
            f"Each run gets a copy of {found[0]}, and one that resumes from it does less work. "
            "To keep it out, name it in .runnerignore."
        )


def _warn_of_large_files(job: Job, files: JobFiles, observer: Observer) -> None:
    for name in files.ignored:
        is_tool_cache = name.name.startswith(".") or name.name == "node_modules"
        if is_tool_cache or holds_output(job.folder / name):
            continue
        if holds_at_least(job.folder / name, _LARGE_IGNORED_BYTES):
            observer.warn(
                f"{name} is large and ignored, so the job will not see it. "
                f"To bring it in, {add_to_job(job, data_line(name))}"
            )
    total = sum(files.sizes.values())
    if total > _LARGE_COPY_BYTES:
        top = top_of(max(files.sizes, key=lambda name: files.sizes[name]))
        observer.warn(
            f"Every run gets a copy of the job's {total / 1e9:.1f} GB. "
            f"To share data instead, {add_to_job(job, data_line(top))}"
        )
