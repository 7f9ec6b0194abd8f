"""The list of log formats. To add one, write a module with a `LogFormat` and add it to the list."""

import re
from collections.abc import Iterable, Sequence

from runner.errors import ResultsError
from runner.importers import cntk, fastai, transformers
from runner.importers.bars import log as bars
from runner.importers.decoding import console_lines
from runner.importers.keras import log as keras
from runner.importers.reading import Origin, Timing

# If several formats find epochs in one file, the last of them wins, so loose patterns go first.
LOG_FORMATS = (bars.FORMAT, fastai.FORMAT, transformers.FORMAT, keras.FORMAT, cntk.FORMAT)


def format_names() -> str:
    *others, last = (log_format.name for log_format in LOG_FORMATS)
    return f"{', '.join(others)} or {last}"


def read_log(chunks: Iterable[str], origin: Origin) -> Sequence[Timing]:
    """Reads the text as every format at once. Returns an empty list if it is none of them."""
    origins = [origin.held() for _ in LOG_FORMATS]
    readers = [
        (re.compile(each.line_filter), each.reader(held))
        for each, held in zip(LOG_FORMATS, origins, strict=True)
    ]
    any_filter = re.compile("|".join(each.line_filter for each in LOG_FORMATS))
    for line, text in console_lines(chunks, any_filter):
        for line_filter, reader in readers:
            if line_filter.search(text):
                reader.feed(line, text)
    found, errors = [], []
    for each, held, (_, reader) in zip(LOG_FORMATS, origins, readers, strict=True):
        try:
            if timings := reader.finish():
                found.append((each.name, held, timings))
        except ResultsError as error:
            errors.append((each.name, error))
    if not found:
        if errors:
            raise errors[-1][1]
        return []
    name, held, timings = found.pop()
    held.release()
    # A format that was refused may hold the real training, so it must not vanish in silence.
    refused = [other for other, error in errors if "no epochs found" not in error.cause]
    for other in [other for other, _, _ in found] + refused:
        origin.warn(f"is read as output of {name}; what looks like {other} is not counted")
    return timings
