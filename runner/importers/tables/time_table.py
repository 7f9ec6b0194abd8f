"""Reads the epochs of a table that has a row for each epoch and a column of times."""

import re
from contextlib import suppress
from itertools import groupby, pairwise

from runner.importers.reading import FitCounter, Origin, ReadEpoch, quoted, rounding_of
from runner.importers.tables import values
from runner.importers.tables.parsing import Row, Table, TimeColumn, time_column, words_of
from runner.importers.tables.values import Cell

_EPOCH_NAMES = ("epoch", "epochs", "epoch number", "epoch no", "epoch index")
_LOSS_NAMES = ("loss", "train loss", "training loss")
_RUN_NAMES = ("target", "device", "machine", "hardware", "run", "run id", "repeat", "trial", "case")
_SUMMARY = re.compile(r"\W*(grand total|totals?|sum|mean|average|avg|median|min|max|std)\b", re.I)
_REMEDY = "Name the column `epoch_seconds`, or `cumulative_seconds` if it is a running total."


def read_table(table: Table, origin: Origin) -> list[ReadEpoch]:
    index, column = _choose_time_column(table.header, origin)
    rows = _epoch_rows(table, index, origin)
    numbered = _with_epoch_numbers(table.header, rows, origin)
    if numbered:
        rows = [row for _, row in numbered]
    counter = FitCounter(origin)
    fits = [counter.count_epoch(number, None, row.line) for number, row in numbered]
    cells = [Cell(_cell(row, index), row.line) for row in rows]
    mark = (
        values.decimal_mark(cell.text for cell in cells)
        or values.decimal_mark(text for row in rows for text in row.cells)
        or ("," if table.delimiter == ";" and any("," in cell.text for cell in cells) else None)
    )
    if mark is None and table.delimiter == ";":
        values.refuse_grouping_points(cells, origin)
    seconds = [values.read_seconds(cell, mark, column.unit_seconds, origin) for cell in cells]
    resolution = rounding_of(seconds)
    loss = _column_index(table.header, _LOSS_NAMES)
    epochs = [
        ReadEpoch(time, fits[i] if fits else None, None, _loss(_cell(row, loss), mark), resolution)
        for i, (time, row) in enumerate(zip(seconds, rows, strict=True))
    ]
    if column.kind == "cumulative":
        return _from_running_total(epochs, rows, origin)
    _check_not_cumulative(epochs, cells, table.header.cells[index], column, origin)
    return epochs


def _choose_time_column(header: Row, origin: Origin) -> tuple[int, TimeColumn]:
    found = [(i, column) for i, name in enumerate(header.cells) if (column := time_column(name))]
    exact = [item for item in found if words_of(header.cells[item[0]]) == ("epoch", "seconds")]
    each = [item for item in found if item[1].kind == "each"]
    stated = [item for item in found if item[1].kind != "cumulative"]
    best = exact or each or stated or found
    if len(best) != 1:
        names = ", ".join(quoted(header.cells[i]) for i, _ in best)
        raise origin.error(
            f"cannot tell which column holds each epoch's time: {names}", _REMEDY, header.line
        )
    return best[0]


def _epoch_rows(table: Table, time_index: int, origin: Origin) -> list[Row]:
    """Returns the rows without comments, summaries and repeated headers. Refuses damaged ones."""
    rows = []
    width = len(table.header.cells)
    for row in table.rows:
        label = next((cell for cell in row.cells if cell), "")
        if row.cells == table.header.cells or values.COMMENT.match(label):
            continue
        if _SUMMARY.match(label) and label != _cell(row, time_index):
            origin.warn(f"the row {quoted(label)} is a summary, not an epoch", row.line)
        elif any(row.cells[width:]):
            raise origin.error(
                f"the row has {len(row.cells)} cells, and the header has {width}",
                "If commas mark decimals, separate the cells with semicolons.",
                row.line,
            )
        else:
            rows.append(row)
    if not rows:
        raise origin.error("no epochs found: no row follows the header", line=table.header.line)
    if len(rows[-1].cells) == time_index + 1 < len(rows[0].cells):
        raise origin.error("the last row is cut short", "Remove it.", rows[-1].line)
    for index, name in enumerate(table.header.cells):
        names_run = " ".join(words_of(name)) in _RUN_NAMES
        if names_run and len({_cell(row, index) for row in rows} - {""}) > 1:
            raise origin.error(
                f"the column {quoted(name)} shows several runs in one table",
                "Keep one run in each file.",
            )
    return rows


def _with_epoch_numbers(header: Row, rows: list[Row], origin: Origin) -> list[tuple[int, Row]]:
    """Returns each row with its epoch's number, from 1, or nothing if no column has numbers."""
    index = _column_index(header, _EPOCH_NAMES)
    if index is None:
        return []
    numbered = []
    for row in rows:
        text = _cell(row, index)
        found = re.fullmatch(r"(?:epoch ?)?(\d{1,9})(?:[.,]0+|/\d+)?", text, re.I)
        if not found:
            raise origin.error(f"{quoted(text)} is not the number of an epoch", line=row.line)
        numbered.append((int(found[1]), row))
    numbers = {number for number, _ in numbered}
    if len(numbers) == len(numbered):
        numbered.sort(key=lambda item: item[0])  # A spreadsheet may be sorted by any column.
    return [(number + (0 in numbers), row) for number, row in numbered]


def _check_not_cumulative(
    epochs: list[ReadEpoch], cells: list[Cell], name: str, column: TimeColumn, origin: Origin
) -> None:
    """Refuses times that look like a running total, or only warns if that is less likely."""
    fits = [[epoch.seconds for epoch in fit] for _, fit in groupby(epochs, lambda e: e.fit)]
    longest = max(fits, key=len)
    if len(longest) == 1:
        longest = [epoch.seconds for epoch in epochs]
    # Times of day grow too little to look like a total.
    clock = ":" in cells[0].text and longest[0] >= 3600 and values.only_grows(longest)
    cumulative = values.looks_cumulative(longest)
    if column.kind == "either" and (clock or (len(longest) > 2 and cumulative)):
        raise origin.error(
            f"the column {quoted(name)} only grows, like a running total or a clock", _REMEDY
        )
    unsure = column.kind == "either" and len(longest) > 2 and values.only_grows(longest)
    if unsure or cumulative:
        origin.warn(f"{quoted(name)} only grows; it is read as each epoch's time, not as a total")


def _from_running_total(
    epochs: list[ReadEpoch], rows: list[Row], origin: Origin
) -> list[ReadEpoch]:
    result = epochs[:1]
    for (before, epoch), row in zip(pairwise(epochs), rows[1:], strict=True):
        restarted = epoch.fit != before.fit and epoch.seconds < before.seconds
        seconds = epoch.seconds if restarted else round(epoch.seconds - before.seconds, 9)
        result.append(epoch._replace(seconds=origin.checked_seconds(seconds, row.line)))
    return result


def _column_index(header: Row, names: tuple[str, ...]) -> int | None:
    return next((i for i, x in enumerate(header.cells) if " ".join(words_of(x)) in names), None)


def _cell(row: Row, index: int | None) -> str:
    return row.cells[index] if index is not None and index < len(row.cells) else ""


def _loss(text: str, mark: str | None) -> float | None:
    with suppress(ValueError):
        return float(values.plain_number(text, mark))
    return None
