"""Reads a list of epoch times: one a line, JSON, as Python or NumPy prints it, or `.npy`."""

import io
import re
from itertools import pairwise

from runner.importers.clocks import is_running_total, looks_cumulative, rises_evenly
from runner.importers.reading import Origin, ReadEpoch, quoted
from runner.importers.tables import values
from runner.importers.tables.parsing import time_column
from runner.importers.tables.values import Cell

_SCALAR = re.compile(r"\b(?:(?:np|numpy)\.(?:float|int)\d*|tensor)\(([^()\[\],]{1,80})\)")
_ARRAY = re.compile(
    r"\b(?:np\.|numpy\.)?(?:array|tensor)\((\[[^()]*\])(?:,\s*(?:shape|dtype)=[^\[\]\n]{0,80})?\)"
)
_BRACKETED = re.compile(
    r"(?P<label>[^\[\]\d]{0,80}?)[\[(](?P<items>\s*(?:[-+\d.\[\"']|(?i:nan|inf|null|none)).*)[\])];?",
    re.DOTALL,
)
_STARTS_WITH_TIME = re.compile(
    r"^[\"'\[]?[-+]?\.?\d[\d.,:e+-]{0,60} ?[a-z]{0,7}[\"']?(?:[,;\t]|$| +\d)", re.I | re.MULTILINE
)
_ONE_COLUMN = (
    "Give one time a line, or a table with a row for each epoch and its time under `epoch_seconds`."
)


def without_numpy(text: str) -> str:
    """Replaces `np.float64(x)` and `array(x)` with `x`."""
    return _ARRAY.sub(r"\1", _SCALAR.sub(r"\1", text))


def read_list(text: str, origin: Origin) -> list[ReadEpoch] | None:
    """Returns the epochs, or None if the text does not start like a list of numbers."""
    text = values.COMMENT.sub("", without_numpy(text))
    body = text.strip()
    first_line = text[: len(text) - len(text.lstrip())].count("\n") + 1
    if bracketed := _BRACKETED.fullmatch(body):
        unit = _unit_seconds_in_label(bracketed["label"], origin, first_line)
        cells = _bracketed_cells(bracketed["items"], origin, first_line)
    elif _STARTS_WITH_TIME.match(body):
        unit, cells = 1.0, _unbracketed_cells(body, origin, first_line)
    elif _STARTS_WITH_TIME.search(body):
        first = quoted(body.partition("\n")[0])
        raise origin.error(
            f"no epochs found: {first} is not a time, and no header names a column of times",
            _ONE_COLUMN,
            first_line,
        )
    else:
        return None
    return _epochs(cells, unit, origin)


def read_npy(data: bytes, origin: Origin) -> list[ReadEpoch]:
    import numpy as np

    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A damaged header fails in NumPy's tokenizer in many ways.
        raise origin.error(
            f"not a NumPy array of numbers: {error}", "Save it with `np.save(path, times)`."
        ) from error
    if array.dtype.kind not in "fiu" or array.squeeze().ndim > 1:
        raise origin.error(
            f"the array is {array.dtype} with shape {array.shape}, not one row of numbers"
        )
    return _epochs([Cell(str(value), None) for value in array.ravel()], 1.0, origin)


def _unit_seconds_in_label(label: str, origin: Origin, line: int) -> float:
    if not label.strip():
        return 1.0
    column = time_column(label)
    if column is None or column.kind in ("cumulative", "average"):
        raise origin.error(
            f"the list is labelled {quoted(label.strip())}, which may not be each epoch's time",
            "If it is, remove the label.",
            line,
        )
    return column.unit_seconds


def _bracketed_cells(items: str, origin: Origin, first_line: int) -> list[Cell]:
    if "..." in items:
        raise origin.error("NumPy left out the middle of this array", "Print `times.tolist()`.")
    nested = re.findall(r"[\[(]([^\[\]()]*)[\])]", items)
    several = len(nested) > 1 and any(len(inner.replace(",", " ").split()) > 1 for inner in nested)
    if several or (re.search(r"[\])]", items) and not items.lstrip().startswith("[")):
        raise origin.error("there are several lists", "Keep one run in each file.")
    return [
        Cell(item, number)
        for number, line in enumerate(items.split("\n"), first_line)
        for item in re.findall(r"[^\s,\[\]\"']+", line)
    ]


def _unbracketed_cells(body: str, origin: Origin, first_line: int) -> list[Cell]:
    lines = [
        Cell(text, number)
        for number, line in enumerate(body.split("\n"), first_line)
        if (text := line.strip(",;\t \"'")) or line == '""'
    ]
    if len(lines) == 1:
        text, number = lines[0]
        if re.fullmatch(r"\d+,\d+", text):
            raise origin.error(f"{quoted(text)} could be one time or two", _ONE_COLUMN, number)
        commas_mark_decimals = re.search(r"[;\t]|^\d+,\d+ +\d+,\d", text)
        separator = r"\s*[;\t]\s*" if commas_mark_decimals else r"\s*,\s*"
        cells = [Cell(x, number) for x in re.split(rf"{separator}|(?<=[\d.]) +(?=\d)", text)]
        if ";" in text and values.decimal_mark(cell.text for cell in cells) is None:
            values.refuse_grouping_points(cells, origin)
        return cells
    for text, number in lines:
        if re.search(r"[;\t]|, |\.\d*,\d+\.|,.*,|^\d+,\d+\.|[\d.] +\d+[.,]|^\d+ +\d+$", text):
            raise origin.error(
                "there are several columns, and no header names the times", _ONE_COLUMN, number
            )
    pairs = [re.fullmatch(r"(\d{1,9}),\d+", cell.text) for cell in lines]
    counts = [int(pair[1]) for pair in pairs if pair]
    counts_up = all(later == earlier + 1 for earlier, later in pairwise(counts))
    if len(counts) == len(lines) > 1 and counts[0] <= 1 and counts_up:
        raise origin.error(
            f"{quoted(lines[0].text)} could be a decimal, or an epoch's number and its time",
            _ONE_COLUMN,
            first_line,
        )
    return lines


def _epochs(cells: list[Cell], unit_seconds: float, origin: Origin) -> list[ReadEpoch]:
    mark = values.decimal_mark(cell.text for cell in cells)
    seconds, resolution = values.read_times(cells, mark, unit_seconds, origin)
    values.refuse_times_of_day(cells, seconds, origin)
    if len(seconds) > 3 and (is_running_total(seconds) or rises_evenly(seconds)):
        raise origin.error(
            "the times only grow, like a running total",
            "Write them one a line, under `cumulative_seconds` if they are a running total, "
            "or under `epoch_seconds` if each is one epoch's own time.",
        )
    if len(seconds) > 2 and looks_cumulative(seconds):
        origin.warn("the times only grow; they are read as each epoch's time, not as a total")
    return [ReadEpoch(time, resolution_seconds=resolution) for time in seconds]
