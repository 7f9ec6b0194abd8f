"""Tells a file's format from its content, and reads its epochs in one pass."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from runner.importers.decoding import CHUNK_BYTES, decode, without_wrapping
from runner.importers.log_formats import format_names, read_log
from runner.importers.reading import MAX_EPOCHS, Origin, ReadEpoch, quoted
from runner.importers.tables.parsing import delimited_table, json_table
from runner.importers.tables.time_list import read_list, read_npy, without_numpy
from runner.importers.tables.time_table import read_table

_MAX_TABLE_SIZE = 4_000_000  # A judgement: a table is held whole in memory, unlike a log.
_UNSUPPORTED_BY_FIRST_BYTES = {
    b"PK\x03\x04": ("a zip archive, such as .xlsx or .npz", "Save the times as CSV or .npy."),
    b"\xd0\xcf\x11\xe0": ("an Excel or Word file", "Save the times as CSV."),
    b"\x89HDF": ("an HDF5 file", "Save the times as CSV."),
    b"BZh9": ("compressed with bzip2", "Unpack it first."),
    b"\xfd7zXZ": ("compressed with xz", "Unpack it first."),
    b"\x28\xb5\x2f\xfd": ("compressed with zstd", "Unpack it first."),
    **{
        bytes([0x80, protocol]): ("a pickle, which can run code", "Save the times as JSON.")
        for protocol in range(2, 6)
    },
}


def read_epochs(path: Path, origin: Origin) -> list[ReadEpoch]:
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(b"\x1f\x8b"):
                with gzip.GzipFile(fileobj=file) as unpacked:
                    return _read(unpacked, origin)
            return _read(file, origin)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise origin.error(f"the gzip file is damaged: {error}") from error
    except OSError as error:
        raise origin.error(f"cannot be read: {error.strerror}") from error


def _read(file: BufferedIOBase, origin: Origin) -> list[ReadEpoch]:
    head = file.read(CHUNK_BYTES)
    for magic, (kind, remedy) in _UNSUPPORTED_BY_FIRST_BYTES.items():
        if head.startswith(magic):
            raise origin.error(f"this is {kind}", remedy)
    if head.startswith(b"\x93NUMPY"):
        epochs = read_npy(head + file.read(_MAX_TABLE_SIZE), origin)
    else:
        start: list[str] = []
        epochs = read_log(_saving_start(decode(head, file), start), origin)
        epochs = epochs or _read_table_or_list("".join(start), origin)
    if not 0 < len(epochs) <= MAX_EPOCHS:
        raise origin.error(f"more than {MAX_EPOCHS:,} epochs" if epochs else "no epochs found")
    return epochs


def _saving_start(chunks: Iterable[str], start: list[str]) -> Iterator[str]:
    """Yields the chunks, and saves the first in `start`, since a pipe cannot be read again."""
    size = 0
    for chunk in chunks:
        if size <= _MAX_TABLE_SIZE:
            start.append(chunk)
            size += len(chunk)
        yield chunk


def _read_table_or_list(text: str, origin: Origin) -> list[ReadEpoch]:
    if len(text) > _MAX_TABLE_SIZE:
        raise origin.error(
            f"no epochs found: it is not {format_names()} output, "
            "and is too large for a table or list"
        )
    text = without_wrapping(text)
    if not text.strip():
        raise origin.error("no epochs found: the file is empty")
    is_json = re.match(r"(?:\[\s*)?\{", text.lstrip())
    table = json_table(without_numpy(text), origin) if is_json else delimited_table(text, origin)
    epochs = read_table(table, origin) if table else read_list(text, origin)
    if epochs is None:
        first = text.strip().partition("\n")[0]
        raise origin.error(
            f"no epochs found; the file starts with {quoted(first)}",
            f"Expected {format_names()} output, a list of epoch times, "
            "or a table with a column named `epoch_seconds`.",
        )
    return epochs
