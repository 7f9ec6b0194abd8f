"""Reads the epochs of a table that has a row for each epoch and a column of times."""

import math
import re
from contextlib import suppress
from itertools import groupby, pairwise
from statistics import median

from runner.importers.clocks import is_running_total, looks_cumulative, only_grows, rises_evenly
from runner.importers.reading import FitCounter, Origin, ReadEpoch, quoted
from runner.importers.tables import values
from runner.importers.tables.parsing import Row, Table, TimeColumn, time_column, words_of
from runner.importers.tables.setups import cases_of, refuse_several_setups, refuse_step_times
from runner.importers.tables.values import Cell

_EPOCH_NAMES = ("epoch", "epochs", "epoch number", "epoch no", "epoch index")
_LOSS_NAMES = ("loss", "train loss", "training loss")
_RUN_NAMES = ("target", "device", "machine", "hardware", "run", "run id", "repeat", "trial", "case")
_SUMMARY = re.compile(r"\W*(grand total|totals?|sum|mean|average|avg|median|min|max|std)\b", re.I)
_REMEDY = (
    "Name the column `cumulative_seconds` if it is a running total, "
    "or `epoch_seconds` if it holds each epoch's own time."
)


def read_table(table: Table, origin: Origin) -> list[ReadEpoch]:
    index, column = _choose_time_column(table.header, origin)
    rows = _epoch_rows(table, index, origin)
    numbered = _with_epoch_numbers(table.header, rows, origin)
    if numbered:
        rows = [row for _, row in numbered]
    name, numbers = table.header.cells[index], [number for number, _ in numbered]
    per_epoch = column.kind != "cumulative" and "epoch" in name.lower()
    # Numbers such as 10, 20, 50 may be the lengths of several trainings.
    counts_epochs = len(numbers) > 1 and numbers[1] == numbers[0] + 1
    cases = None if counts_epochs else cases_of(table.header, rows, per_epoch, origin)
    if column.kind == "either":
        refuse_step_times(table.header, name, origin)
    plural = _column_index(table.header, ("epochs",)) is not None
    if counts_epochs and (plural or len(set(numbers)) < len(numbers)):
        refuse_several_setups(table.header, rows, origin)
    if plural and not cases and len(numbers) == 1 and numbers[0] > 1:
        raise origin.error(
            f"the row describes a whole training of {numbers[0]} epochs, not one epoch",
            "Give each training's whole time as a total: runner import old=137s new=95s",
            rows[0].line,
        )
    if column.kind == "average" and not cases:
        raise origin.error(
            f"the column {quoted(name)} is an average, and no column gives each epoch's own time",
            "To compare averages, give each as a total: runner import a=20.5s b=3.1s",
        )
    counter = FitCounter(origin)
    fits = [] if cases else [counter.count_epoch(n, None, row.line) for n, row in numbered]
    cells = [Cell(row.cell(index), row.line) for row in rows]
    mark = (
        values.decimal_mark(cell.text for cell in cells)
        or values.decimal_mark(text for row in rows for text in row.cells)
        or ("," if table.delimiter == ";" and any("," in cell.text for cell in cells) else None)
    )
    if mark is None and table.delimiter == ";":
        values.refuse_grouping_points(cells, origin)
    seconds, resolution = values.read_times(cells, mark, column.unit_seconds, origin)
    loss = _column_index(table.header, _LOSS_NAMES)
    epochs = [
        ReadEpoch(time, fits[i] if fits else None, None, _loss(row.cell(loss), mark), resolution)
        for i, (time, row) in enumerate(zip(seconds, rows, strict=True))
    ]
    if cases:
        return [epoch._replace(case=case) for epoch, case in zip(epochs, cases, strict=True)]
    names = {" ".join(words_of(each)) for each in table.header.cells}
    is_ultralytics = "lr pg0" in names and any(each.startswith("train ") for each in names)
    if is_ultralytics and name.lower() == "time":
        return _from_running_total(_rounded_as_ultralytics(epochs), rows, numbers, origin, True)
    is_fastai = {"train loss", "valid loss"} <= names and len(cells[0].text) == len("00:22")
    if column.kind == "cumulative":
        return _from_running_total(epochs, rows, numbers, origin, False)
    # Under a name that promises durations, only a clock past noon is taken for one.
    if (column.kind == "either" and not is_fastai) or max(seconds) >= 12 * 3600:
        values.refuse_times_of_day(cells, seconds, origin)
    _check_not_cumulative(epochs, name, column.kind == "either" and not is_fastai, origin)
    return epochs


def _choose_time_column(header: Row, origin: Origin) -> tuple[int, TimeColumn]:
    found = [(i, column) for i, name in enumerate(header.cells) if (column := time_column(name))]
    best = [item for item in found if words_of(header.cells[item[0]]) == ("epoch", "seconds")]
    for kind in ("each", "either", "cumulative", "average"):
        best = best or [item for item in found if item[1].kind == kind]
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
        if _SUMMARY.match(label) and label != row.cell(time_index):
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
        if names_run and len({row.cell(index) for row in rows} - {""}) > 1:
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
        text = row.cell(index)
        found = re.fullmatch(r"(?:epoch ?)?(\d{1,9})(?:[.,]0+|/\d+)?", text, re.I)
        if not found:
            raise origin.error(f"{quoted(text)} is not the number of an epoch", line=row.line)
        numbered.append((int(found[1]), row))
    numbers = {number for number, _ in numbered}
    if len(numbers) == len(numbered):
        numbered.sort(key=lambda item: item[0])  # A spreadsheet may be sorted by any column.
    return [(number + (0 in numbers), row) for number, row in numbered]


def _check_not_cumulative(
    epochs: list[ReadEpoch], name: str, vague_name: bool, origin: Origin
) -> None:
    """Refuses times that look like a running total, or only warns if that is less likely."""
    seconds = [epoch.seconds for epoch in epochs]
    fits = [[epoch.seconds for epoch in fit] for _, fit in groupby(epochs, lambda e: e.fit)]
    longest = max(fits, key=len) if len(fits) < len(epochs) else seconds
    climbs, cumulative = is_running_total(seconds), looks_cumulative(longest)
    if vague_name:
        refused = climbs or cumulative or rises_evenly(longest)
    else:
        refused = climbs and len(seconds) > 3 and words_of(name) != ("epoch", "seconds")
    if refused:
        restarts = "" if only_grows(seconds) else " that starts again"
        raise origin.error(
            f"the column {quoted(name)} only grows, like a running total{restarts}", _REMEDY
        )
    # A judgement: two times rise by chance in every other file, but seldom by over 5%.
    rises = only_grows(longest) and (len(longest) > 2 or longest[1] > 1.05 * longest[0])
    if climbs or cumulative or (vague_name and rises):
        origin.warn(f"{quoted(name)} only grows; it is read as each epoch's time, not as a total")


def _rounded_as_ultralytics(epochs: list[ReadEpoch]) -> list[ReadEpoch]:
    """Ultralytics writes six significant digits, so a long run's later times are coarser."""
    steps = (10.0 ** (math.floor(math.log10(epoch.seconds)) - 5) for epoch in epochs)
    return [
        epoch._replace(resolution_seconds=max(step, epoch.resolution_seconds or 0))
        for epoch, step in zip(epochs, steps, strict=True)
    ]


def _from_running_total(
    epochs: list[ReadEpoch], rows: list[Row], numbers: list[int], origin: Origin, resumes: bool
) -> list[ReadEpoch]:
    """Returns the differences. `resumes` is true if the total is known to restart on resuming."""
    rises = [b.seconds - a.seconds for a, b in pairwise(epochs) if b.seconds > a.seconds]
    usual = median(rises or [0])
    # If earlier rows are missing, the first total may hold their epochs too.
    result = [] if numbers and numbers[0] > 1 else epochs[:1]
    if not result:
        origin.warn("the first row only starts the running total: not counted", rows[0].line)
    for index, (before, epoch) in enumerate(pairwise(epochs), 1):
        line, seconds = rows[index].line, round(epoch.seconds - before.seconds, 9)
        if numbers and numbers[index] > numbers[index - 1] + 1:
            raise origin.error(
                "rows are missing, so the running total does not give each epoch's time",
                "Import the job's total time.",
                line,
            )
        # Judgements: a total that starts again is worth a few epochs at most, and one that does
        # so in its second row may rise a little.
        few_epochs, new_fit = epoch.seconds < 5 * usual, epoch.fit != before.fit
        if resumes:
            restarted = seconds <= 0 or (few_epochs and seconds < usual / 3) or new_fit
        else:
            restarted = seconds < 0 and (few_epochs or new_fit)
        if resumes and new_fit:
            origin.warn("the epochs' numbers go back, as in a second training; all are added", line)
        elif restarted and not new_fit:
            origin.warn("the running total starts again, as after resuming; parts are added", line)
        seconds = epoch.seconds if restarted else seconds
        result.append(epoch._replace(seconds=origin.checked_seconds(seconds, line)))
    return result


def _column_index(header: Row, names: tuple[str, ...]) -> int | None:
    return next((i for i, x in enumerate(header.cells) if " ".join(words_of(x)) in names), None)


def _loss(text: str, mark: str | None) -> float | None:
    with suppress(ValueError):
        return float(values.plain_number(text, mark))
    return None
