"""Tells a file's format from its content, and reads its epochs in one pass."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

from runner.importers.cntk_log import CntkLog
from runner.importers.keras.log import KerasLog
from runner.importers.reading import MAX_EPOCHS, Origin, ReadEpoch, quoted
from runner.importers.tables.rows import delimited_table, json_table
from runner.importers.tables.table import read_table
from runner.importers.tables.time_list import read_list, read_npy, without_numpy
from runner.importers.text import CHUNK_BYTES, console_lines, decode, tidy

_LARGEST_TABLE = 4_000_000
# Every line that KerasLog or CntkLog can use holds one of these. Skipping the rest saves time.
_LOG_LINE = re.compile(" - |Epoch|Train on |ran out of data")
_EXPECTED = (
    "Expected Keras or CNTK output, a list of epoch times, "
    "or a table with a column named `epoch_seconds`."
)
_UNREADABLE = {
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
    for magic, (kind, remedy) in _UNREADABLE.items():
        if head.startswith(magic):
            raise origin.error(f"this is {kind}", remedy)
    if head.startswith(b"\x93NUMPY"):
        epochs = read_npy(head + file.read(_LARGEST_TABLE), origin)
    else:
        start: list[str] = []
        epochs = _read_log(_keeping_start(decode(head, file), start), origin)
        epochs = epochs or _read_values("".join(start), origin)
    if not 0 < len(epochs) <= MAX_EPOCHS:
        raise origin.error(f"more than {MAX_EPOCHS:,} epochs" if epochs else "no epochs found")
    return epochs


def _keeping_start(chunks: Iterable[str], start: list[str]) -> Iterator[str]:
    """A pipe can be read only once, and the file may turn out to be a table."""
    size = 0
    for chunk in chunks:
        if size <= _LARGEST_TABLE:
            start.append(chunk)
            size += len(chunk)
        yield chunk


def _read_log(chunks: Iterable[str], origin: Origin) -> list[ReadEpoch]:
    keras, cntk = KerasLog(origin), CntkLog(origin)
    for line, text in console_lines(chunks, _LOG_LINE):
        keras.feed(line, text)
        cntk.feed(line, text)
    return cntk.finish() or keras.finish()


def _read_values(text: str, origin: Origin) -> list[ReadEpoch]:
    if len(text) > _LARGEST_TABLE:
        raise origin.error(
            "no epochs found: it is not Keras or CNTK output, and is too large for a table or list"
        )
    text = tidy(text)
    if not text.strip():
        raise origin.error("no epochs found: the file is empty")
    is_json = re.match(r"(?:\[\s*)?\{", text.lstrip())
    table = json_table(without_numpy(text), origin) if is_json else delimited_table(text, origin)
    epochs = read_table(table, origin) if table else read_list(text, origin)
    if epochs is None:
        first = text.strip().partition("\n")[0]
        raise origin.error(f"no epochs found; the file starts with {quoted(first)}", _EXPECTED)
    return epochs
