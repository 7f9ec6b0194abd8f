"""Finds a table's header and rows in delimited text or JSON, by a name that means a time."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from runner.durations import UNIT_SECONDS
from runner.importers.reading import Origin

Kind = Literal["each", "cumulative", "either", "average"]
"""Whether a column holds each epoch's time, a running total, either of them, or a mean epoch."""

_TIME = {"time", "times", "elapsed", "duration", "durations", "runtime", "walltime", "epochtime"}
_EACH = {"epoch", "epochs", "duration", "durations", "epochtime"}
_CUMULATIVE = {"cumulative", "cumulated", "cum"}
_NEUTRAL = {"per", "in", "of", "wall", "clock", "total", "train", "training", "fit", "run", "taken"}
_AVERAGE = {"avg", "average", "mean", "median"}
_KNOWN = _TIME | _EACH | _AVERAGE | _CUMULATIVE | _NEUTRAL | set(UNIT_SECONDS)
# Alone, these are more often a date or a statistic than a unit of time.
_VAGUE_UNITS = {"d", "day", "days", "h", "hour", "m", "min", "minute", "second", "ns", "us"}
_DELIMITERS = (" ", "\t", ";", ",", "|")
_MAX_TITLE_ROWS = 100  # A judgement: more than any title above a table.


class TimeColumn(NamedTuple):
    unit_seconds: float
    kind: Kind


class Row(NamedTuple):
    cells: list[str]
    line: int | None

    def cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class Table(NamedTuple):
    header: Row
    rows: list[Row]
    delimiter: str | None = None


def words_of(name: str) -> tuple[str, ...]:
    """Splits a name into lower-case words: `epochTime (ms)` and `EPOCH_TIME_MS` give the same."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))


def time_column(name: str) -> TimeColumn | None:
    """Returns what a name says about its times, or None if it may mean another thing."""
    words = set(words_of(name))
    units = {UNIT_SECONDS[word] for word in words if word in UNIT_SECONDS}
    timed = words & _TIME or (words & set(UNIT_SECONDS)) - _VAGUE_UNITS
    # `min_time` is a minimum, and `epochs/s` a rate.
    misleading = words_of(name)[:1] == ("min",) or re.match(r"\W*epochs?\W*(/|_?per|\(s\))", name)
    if not timed or not words <= _KNOWN or len(units) > 1 or misleading:
        return None
    if words & _AVERAGE:
        per_epoch = words & {"epoch", "epochtime"}
        return TimeColumn(units.pop() if units else 1.0, "average") if per_epoch else None
    kind: Kind = "cumulative" if words & _CUMULATIVE else "each" if words & _EACH else "either"
    return TimeColumn(units.pop() if units else 1.0, kind)


def delimited_table(text: str, origin: Origin) -> Table | None:
    """Returns the table, or None if no row near the top names a column of times."""
    lines = text.split("\n")
    top = list(islice(((i, line) for i, line in enumerate(lines) if line.strip()), _MAX_TITLE_ROWS))
    best: tuple[int, int, str] | None = None
    for (index, line), (_, below) in pairwise([*top, (0, "")]):
        if best and re.match(r"\W*\d[\d.,]*\s*([;,|\t]|$)", line):
            break
        for delimiter in _DELIMITERS:
            names = _column_names(line, below, delimiter)
            if any(map(time_column, names)):
                # A title can read like a header; the real one is the last of the widest.
                best = max(best or (0, 0, ""), (len(names), index, delimiter))
                break
    if best is None:
        return None
    _, index, delimiter = best
    rows = list(_split_rows(lines[index:], index, delimiter, origin))
    return Table(rows[0], rows[1:], delimiter)


def json_table(text: str, origin: Origin) -> Table:
    """Reads records, `[{"seconds": 1}, ...]`, or columns, `{"seconds": [1, ...]}`."""
    value = _parse_json(text, origin)
    names: list[str] = []
    rows: list[list[str]] = []
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = list(islice(dict.fromkeys(key for item in value for key in item), 1000))
        rows = [[_cell_text(item.get(name)) for name in names] for item in value]
    elif isinstance(value, dict):
        columns = {
            name: list(column.values()) if isinstance(column, dict) else column
            for name, column in value.items()
            if isinstance(column, list) or (isinstance(column, dict) and "0" in column)
        }
        length = next((len(column) for name, column in columns.items() if time_column(name)), 0)
        names = [name for name in columns if len(columns[name]) == length or time_column(name)]
        cells = zip(*(columns[name] for name in names), strict=False)
        rows = [[_cell_text(cell) for cell in row] for row in cells]
    if not any(map(time_column, names)):
        raise origin.error(
            "no epochs found: no key names a list of times",
            "If a key holds the time of each epoch of one run, name it `epoch_seconds`.",
        )
    return Table(Row(names, None), [Row(row, None) for row in rows])


def _parse_json(text: str, origin: Origin) -> object:
    with suppress(ValueError, RecursionError):
        records = [json.loads(line) for line in text.split("\n") if line.strip()]
        return records if len(records) > 1 else records[0]
    try:
        # Python prints a dict with single quotes.
        return json.loads(text if '"' in text else text.replace("'", '"'))
    except (ValueError, RecursionError) as error:
        raise origin.error(f"no epochs found: not valid JSON: {error}") from error


def _cell_text(value: object) -> str:
    return "null" if value is None else str(value)


def _column_names(line: str, below: str, delimiter: str) -> list[str]:
    """Splits `line` into names, or returns none if `delimiter` is not its separator."""
    if len(line) > 20_000:
        return []
    if delimiter == " ":
        # `epoch seconds` is one name above one number, and two names above two.
        words = line.split()
        aligned = len(words) == len(below.split()) > 1 and not re.search(r"[\t;,|]", line)
        # `Epoch 1 took 4 seconds` is a printed line.
        is_header = aligned and words[0].lower() == "epoch" and not re.match(r"\W*\d", words[1])
        return words if is_header else []
    names = [name for name in next(csv.reader([line], delimiter=delimiter)) if name.strip()]
    return names if delimiter in line or not re.search(r"[\t;,|]", line) else []


def _split_rows(lines: list[str], skipped: int, delimiter: str, origin: Origin) -> Iterator[Row]:
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [" ".join(cell.split()) for cell in cells]
            # A blank row, or the rule under a Markdown header, holds nothing.
            blank = re.fullmatch(r":*(?:[=-]{3}[:=-]*)?", "".join(cells))
            # pandas writes a lone missing value as `""`.
            if not blank or lines[reader.line_num - 1] == '""':
                yield Row(cells, skipped + reader.line_num)
    except csv.Error as error:
        raise origin.error(f"not valid CSV: {error}", line=skipped + reader.line_num) from error
