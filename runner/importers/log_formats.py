"""The list of log formats. To add one, write a module with a `LogFormat` and add it to the list."""

import re
from collections.abc import Iterable

from runner.importers import cntk
from runner.importers.decoding import console_lines
from runner.importers.keras import log as keras
from runner.importers.reading import Origin, ReadEpoch

# If several formats find epochs in one file, the last of them wins, so loose patterns go first.
LOG_FORMATS = (keras.FORMAT, cntk.FORMAT)


def format_names() -> str:
    return " or ".join(log_format.name for log_format in LOG_FORMATS)


def read_log(chunks: Iterable[str], origin: Origin) -> list[ReadEpoch]:
    """Reads the text as every format at once. Returns an empty list if it is none of them."""
    readers = [(re.compile(each.line_filter), each.reader(origin)) for each in LOG_FORMATS]
    any_filter = re.compile("|".join(each.line_filter for each in LOG_FORMATS))
    for line, text in console_lines(chunks, any_filter):
        for line_filter, reader in readers:
            if line_filter.search(text):
                reader.feed(line, text)
    return next((epochs for _, reader in reversed(readers) if (epochs := reader.finish())), [])
