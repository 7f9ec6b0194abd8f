"""Packs the tar files that carry code and data into a run, and unpacks its outputs."""

import hashlib
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from runner import resources
from runner.errors import JobError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

JOB_FOLDER = "job"
"""The top folder of the archive that holds a job's code."""
PROBE_MAIN = "probe/runner_probe/__main__.py"
_CHUNK_BYTES = 2**20


def probe_files() -> dict[str, bytes]:
    """Returns the probe's source files, by their paths in a run's folder."""
    return {
        f"probe/{path.relative_to(resources.PROBE.parent)}": path.read_bytes()
        for path in sorted(resources.PROBE.rglob("*.py"))
    }


def pack(
    files: Mapping[str, bytes], folders: Iterable[str] = (), links: Mapping[str, str] | None = None
) -> bytes:
    """Returns a tar archive. Any user may write to its folders, since an image may run as any."""
    links = links or {}
    parents = {str(up) for name in (*files, *links) for up in PurePosixPath(name).parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in sorted({*folders, *parents}):
            tar.addfile(folder_member(name))
        for name, target in links.items():
            tar.addfile(link_member(name, target))
        for name, content in files.items():
            member = tarfile.TarInfo(name.lstrip("/"))
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def joined(first: bytes, second: Path) -> Iterator[bytes]:
    """Streams two archives as one, since each copy into a container takes 0.1 s."""
    with tarfile.open(fileobj=io.BytesIO(first)) as tar:
        tar.getmembers()
        yield first[: tar.offset]  # Without the blocks that mark its end.
    with second.open("rb") as rest:
        yield from iter(lambda: rest.read(_CHUNK_BYTES), b"")


def folder_member(name: str) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.lstrip("/"))
    member.type, member.mode = tarfile.DIRTYPE, 0o777
    return member


def link_member(name: str, target: str) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.lstrip("/"))
    member.type, member.linkname = tarfile.SYMTYPE, target
    return member


def unpack_outputs(chunks: Iterable[bytes], destination: Path) -> None:
    """Writes the regular files under the archive's top folder, and only inside `destination`.

    A job made this archive, so links, devices, owners, modes and `..` are not trusted.
    """
    with tarfile.open(fileobj=io.BufferedReader(_ChunkReader(chunks)), mode="r|") as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if not member.isreg() or path.is_absolute() or ".." in path.parts:
                continue
            content = tar.extractfile(member)
            if content and len(path.parts) > 1:
                target = destination.joinpath(*path.parts[1:])
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(view), len(self._rest))
        view[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class DataFiles:
    """The files at a `data` path, with links followed. Their archive names the path `content`."""

    def __init__(self, source: Path) -> None:
        try:
            self._entries = list(_walk(source, "content", frozenset()))
        except OSError as error:
            raise JobError(f"cannot read {error.filename}: {error.strerror}") from error

    @property
    def total_bytes(self) -> int:
        return sum(status.st_size for _, path, status in self._entries if not path.is_dir())

    def content_hash(self) -> str:
        """Returns a hash of the archive, which is cached until a file's size or times change."""
        listing = hashlib.sha256()
        for _, path, status in self._entries:
            listing.update(os.fsencode(f"{path}\0{status.st_size}\0{status.st_ctime_ns}\0"))
        cached = resources.cache_dir() / "data-hashes" / listing.hexdigest()
        with suppress(OSError):
            if len(known := cached.read_text()) == 64:
                return known
        digest = hashlib.sha256()
        for chunk in self.archive():
            digest.update(chunk)
        with suppress(OSError):
            cached.parent.mkdir(parents=True, exist_ok=True)
            cached.write_text(digest.hexdigest())
        return digest.hexdigest()

    def archive(self) -> Iterator[bytes]:
        """Streams a tar archive with no times or owners, so equal data gives equal bytes."""
        for name, path, status in self._entries:
            if path.is_dir():
                yield folder_member(name).tobuf()
            else:
                member = tarfile.TarInfo(name)
                member.size = status.st_size
                member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
                yield member.tobuf()
                yield from _padded_content(path, member.size)
        yield bytes(2 * tarfile.BLOCKSIZE)


def _walk(
    path: Path, name: str, ancestors: frozenset[Path]
) -> Iterator[tuple[str, Path, os.stat_result]]:
    if path.is_file():
        yield name, path, path.stat()
    elif path.is_dir() and (real := path.resolve()) not in ancestors:
        yield name, path, path.stat()
        for child in sorted(path.iterdir()):
            yield from _walk(child, f"{name}/{child.name}", ancestors | {real})


def _padded_content(path: Path, size: int) -> Iterator[bytes]:
    read = 0
    try:
        with path.open("rb") as file:
            while chunk := file.read(min(_CHUNK_BYTES, size - read)):
                read += len(chunk)
                yield chunk
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror}") from error
    if read != size:
        raise JobError(f"{path} changed while it was being read")
    # An empty chunk would end an HTTP upload.
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)
