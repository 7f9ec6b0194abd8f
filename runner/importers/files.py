"""Tells a file's format from its content, and reads its times in one pass."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path

from runner.errors import ResultsError
from runner.importers.decoding import CHUNK_BYTES, decode, without_wrapping
from runner.importers.log_formats import format_names, read_log
from runner.importers.patterns import read_pattern
from runner.importers.proposals import advice_for
from runner.importers.reading import MAX_EPOCHS, Origin, ReadEpoch, Timing, quoted
from runner.importers.tables.parsing import delimited_table, json_table
from runner.importers.tables.time_list import read_list, read_npy, without_numpy
from runner.importers.tables.time_table import read_table
from runner.importers.tensorboard import is_event_file, read_event_file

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
_NOTEBOOK = re.compile(r'\s*\{\s*"(?:cells|nbformat|nbformat_minor|metadata)"')
_ULTRALYTICS_HEADER = re.compile(r"\W*epoch\W+train/\w*loss\b.*metrics/")
_USE_A_PATTERN = "If a line gives each epoch's time, match it with --pattern."


def read_epochs(
    path: Path, origin: Origin, pattern: re.Pattern[str] | None = None
) -> Sequence[Timing]:
    try:
        with path.open("rb") as file:
            head = file.peek(64)
            if head.startswith(b"\x1f\x8b"):
                with gzip.GzipFile(fileobj=file) as unpacked:
                    timings = _read(unpacked, origin, pattern)
            elif is_event_file(head) and path.is_file():
                timings = read_event_file(path, pattern, origin)
            else:
                timings = _read(file, origin, pattern)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise origin.error(f"the gzip file is damaged: {error}") from error
    except OSError as error:
        raise origin.error(f"cannot be read: {error.strerror}") from error
    if not 0 < len(timings) <= MAX_EPOCHS:
        raise origin.error(f"more than {MAX_EPOCHS:,} epochs" if timings else "no epochs found")
    return timings


def _read(
    file: BufferedIOBase, origin: Origin, pattern: re.Pattern[str] | None
) -> Sequence[Timing]:
    head = file.read(CHUNK_BYTES)
    for magic, (kind, remedy) in _UNSUPPORTED_BY_FIRST_BYTES.items():
        if head.startswith(magic):
            raise origin.error(f"this is {kind}", remedy)
    if is_event_file(head):
        raise origin.error("a TensorBoard event file must be a plain file, not packed or piped")
    if head.startswith(b"\x93NUMPY"):
        return read_npy(head + file.read(_MAX_TABLE_SIZE), origin)
    start: list[str] = []
    chunks = _saving_start(decode(head, file), start)
    if pattern:
        if epochs := read_pattern(chunks, pattern, origin):
            return epochs
        raise origin.error("--pattern matches no line", advice_for("".join(start)))
    try:
        timings = read_log(chunks, origin)
    except ResultsError as error:
        # A script's own `Epoch 1/10` looks like the start of Keras's output.
        if "no epochs found" in error.cause and (advice := advice_for("".join(start))):
            raise origin.error(_unknown_format(), advice) from error
        raise
    return timings or _read_table_or_list("".join(start), origin)


def _saving_start(chunks: Iterable[str], start: list[str]) -> Iterator[str]:
    """Yields the chunks, and saves the first in `start`, since a pipe cannot be read again."""
    size = 0
    for chunk in chunks:
        if size <= _MAX_TABLE_SIZE:
            start.append(chunk)
            size += len(chunk)
        yield chunk


def _unknown_format() -> str:
    return f"no epochs found: it is not output of {format_names()} that times its epochs"


def _read_table_or_list(original: str, origin: Origin) -> list[ReadEpoch]:
    if _NOTEBOOK.match(original):
        otherwise = f"A notebook does not save the bars that are widgets. {_USE_A_PATTERN}"
        raise origin.error(_unknown_format(), advice_for(original) or otherwise)
    if len(original) > _MAX_TABLE_SIZE:
        raise origin.error(_unknown_format(), advice_for(original) or _USE_A_PATTERN)
    text = without_wrapping(original)
    if not text.strip():
        raise origin.error("no epochs found: the file is empty")
    if _ULTRALYTICS_HEADER.match(text):
        raise origin.error(
            "no epochs found: this results.csv has no column `time`, as from older Ultralytics",
            "Import the job's output, or its total time.",
        )
    is_json = re.match(r"(?:\[\s*)?\{", text.lstrip())
    table = None
    try:
        table = (
            json_table(without_numpy(text), origin) if is_json else delimited_table(text, origin)
        )
        epochs = read_table(table, origin) if table else read_list(text, origin)
    except ResultsError as error:
        # A line such as `Training time` in a log looks like the header of a table.
        is_table = table and len(table.header.cells) > 1
        if not is_table and (advice := advice_for(original)):
            raise origin.error(_unknown_format(), advice) from error
        raise
    if epochs is not None:
        return epochs
    first = text.strip().partition("\n")[0]
    raise origin.error(
        f"no epochs found; the file starts with {quoted(first)}",
        advice_for(original)
        or f"Expected output of {format_names()}, a list of epoch times, or a table with a row "
        f"for each epoch and its time under `epoch_seconds`. {_USE_A_PATTERN}",
    )
