"""The job's folder, frozen once so that every run sees the same code."""

import hashlib
import json
import os
import tarfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from runner.engines.archives import JOB_FOLDER, folder_member, link_member
from runner.execution.job_files import JobFiles, list_job_files, size_at_least, unreadable_error
from runner.job.model import Job
from runner.lifetime.scratch import scratch_folder, writing_scratch
from runner.observer import Observer

# Judgements: an ignored path of this size may be a dataset, and a copy of this size is slow.
_LARGE_IGNORED_BYTES = 10**7
_LARGE_COPY_BYTES = 5 * 10**8
# Changing these changes no training, so they are not part of the code's hash.
_NOT_CODE = (".log", ".out", ".md", ".html")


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
    files = list_job_files(job)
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


def _write_tar(job: Job, files: JobFiles, tar: tarfile.TarFile) -> dict[str, str]:
    """Adds the files, open to any user that an image may run as. Returns the code's hashes."""
    for name in files.folders:
        tar.addfile(folder_member(f"{JOB_FOLDER}/{name}"))
    for name, target in files.links.items():
        tar.addfile(link_member(f"{JOB_FOLDER}/{name}", os.path.relpath(target, name.parent)))
    hashes = {}
    for name in files.sizes:
        with _open(job.folder / name) as content:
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


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise unreadable_error(error) from error


def _is_code(job: Job, name: Path) -> bool:
    is_job_file = job.folder / name == job.source and name.suffix != ".py"
    return not is_job_file and name.suffix not in _NOT_CODE


def _warn_of_large_files(job: Job, files: JobFiles, observer: Observer) -> None:
    for name in files.ignored:
        is_tool_cache = name.name.startswith(".") or name.name == "node_modules"
        if not is_tool_cache and size_at_least(job.folder / name, _LARGE_IGNORED_BYTES):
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
