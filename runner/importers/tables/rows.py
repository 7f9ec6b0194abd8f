"""Finds the header and the rows of a table, in delimited text or in JSON."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from runner.importers.reading import Origin
from runner.importers.tables.headers import time_column

_DELIMITERS = (" ", "\t", ";", ",", "|")
_MAX_TITLE_ROWS = 100


class Row(NamedTuple):
    cells: list[str]
    line: int | None


class Table(NamedTuple):
    header: Row
    rows: list[Row]
    delimiter: str | None = None


def delimited_table(text: str, origin: Origin) -> Table | None:
    """None if no row near the top names a column of times."""
    lines = text.split("\n")
    top = list(islice(((i, line) for i, line in enumerate(lines) if line.strip()), _MAX_TITLE_ROWS))
    best: tuple[int, int, str] | None = None
    for (index, line), (_, below) in pairwise([*top, (0, "")]):
        if best and re.match(r"\W*\d[\d.,]*\s*([;,|\t]|$)", line):
            break
        for delimiter in _DELIMITERS:
            names = _names(line, below, delimiter)
            if any(map(time_column, names)):
                # A title can read like a header; the real one is the last of the widest.
                best = max(best or (0, 0, ""), (len(names), index, delimiter))
                break
    if best is None:
        return None
    _, index, delimiter = best
    rows = list(_rows(lines[index:], index, delimiter, origin))
    return Table(rows[0], rows[1:], delimiter)


def json_table(text: str, origin: Origin) -> Table:
    """From records, `[{"seconds": 1}, ...]`, or from columns, `{"seconds": [1, ...]}`."""
    value = _parse(text, origin)
    names: list[str] = []
    rows: list[list[str]] = []
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = list(islice(dict.fromkeys(key for item in value for key in item), 1000))
        rows = [[_text(item.get(name)) for name in names] for item in value]
    elif isinstance(value, dict):
        columns = {
            name: list(column.values()) if isinstance(column, dict) else column
            for name, column in value.items()
            if isinstance(column, list) or (isinstance(column, dict) and "0" in column)
        }
        length = next((len(column) for name, column in columns.items() if time_column(name)), 0)
        names = [name for name in columns if len(columns[name]) == length or time_column(name)]
        cells = zip(*(columns[name] for name in names), strict=False)
        rows = [[_text(cell) for cell in row] for row in cells]
    if not any(map(time_column, names)):
        raise origin.error(
            "no epochs found: no key names a list of times", "Name the key `epoch_seconds`."
        )
    return Table(Row(names, None), [Row(row, None) for row in rows])


def _parse(text: str, origin: Origin) -> object:
    with suppress(ValueError, RecursionError):
        records = [json.loads(line) for line in text.split("\n") if line.strip()]
        return records if len(records) > 1 else records[0]
    try:
        # Python prints a dict with single quotes.
        return json.loads(text if '"' in text else text.replace("'", '"'))
    except (ValueError, RecursionError) as error:
        raise origin.error(f"no epochs found: not valid JSON: {error}") from error


def _text(value: object) -> str:
    return "null" if value is None else str(value)


def _names(line: str, below: str, delimiter: str) -> list[str]:
    if len(line) > 20_000:
        return []
    if delimiter == " ":
        # `epoch seconds` is one name above one number, and two names above two.
        words = line.split()
        aligned = len(words) == len(below.split()) > 1 and not re.search(r"[\t;,|]", line)
        return words if aligned and words[0].lower() == "epoch" else []
    names = [name for name in next(csv.reader([line], delimiter=delimiter)) if name.strip()]
    return names if delimiter in line or not re.search(r"[\t;,|]", line) else []


def _rows(lines: list[str], skipped: int, delimiter: str, origin: Origin) -> Iterator[Row]:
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
