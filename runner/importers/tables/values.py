"""Reads the times in a table or a list, with their decimal commas and units."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runner.durations import Duration, read_duration
from runner.importers.clocks import are_times_of_day
from runner.importers.reading import Origin, quoted, rounding_of

# Not `#DIV/0!`, `#N/A` or `####`, which stand where a spreadsheet's time should be.
COMMENT = re.compile(r"(?m)^[ \t]*#(?!#*[A-Z/0_]*[!?]?[ \t,;]*$).*")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}(?!\d|[.,eE])")
_DECIMAL_MARK = re.compile(r"-?[\d '\u2019]*(?:[.,]\d{3})*([.,])\d+(?:[eE][-+]?\d+)? ?[a-z]*")
_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


class Cell(NamedTuple):
    text: str
    line: int | None


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Returns the decimal mark that the numbers prove, if any. `1,234` proves nothing."""
    for text in texts:
        found = _DECIMAL_MARK.fullmatch(text[:80])
        if found and not _GROUPED.match(text) and text.count(found[1]) == 1:
            return found[1]
    return None


def refuse_grouping_points(cells: Iterable[Cell], origin: Origin) -> None:
    """Refuses `1.234` in a file with semicolons, where a point often groups thousands."""
    for cell in cells:
        if "." in cell.text and _GROUPED.match(cell.text):
            raise origin.error(
                f"the point in {quoted(cell.text)} could mark decimals or thousands",
                "Write it with no grouping, and separate the cells with commas.",
                cell.line,
            )


def plain_number(text: str, mark: str | None) -> str:
    """Rewrites a number whose decimal mark is `mark` with a decimal point and no grouping."""
    text = _THOUSANDS.sub("", text).removeprefix("+")
    grouping = r"\." if mark == "," else ","
    if mark and re.match(rf"[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+(?![\d{grouping}])", text):
        text = re.sub(grouping, "", text)
    return text.replace(",", ".") if mark == "," and "day" not in text else text


def read_times(
    cells: Sequence[Cell], mark: str | None, unit_seconds: float, origin: Origin
) -> tuple[list[float], float]:
    """Returns the seconds in the cells, and the step to which they were all rounded."""
    durations = [_read_time(cell, mark, unit_seconds, origin) for cell in cells]
    seconds = [duration.seconds for duration in durations]
    written = min((duration.resolution_seconds for duration in durations), default=0)
    # A program may add a zero, as in `12.0`, so the values can show a coarser step than the text.
    steps = [min(written, max(seconds, default=0)), rounding_of(seconds) or 0]
    if not any(re.search(r"[:a-df-z]", cell.text) for cell in cells):
        in_unit = rounding_of([round(time / unit_seconds, 9) for time in seconds]) or 0
        steps.append(round(in_unit * unit_seconds, 12))
    return seconds, max(steps)


def _read_time(cell: Cell, mark: str | None, unit_seconds: float, origin: Origin) -> Duration:
    if not cell.text:
        raise origin.error("an epoch has no time", "Fill it in, or remove the row.", cell.line)
    if mark is None and "," in cell.text and _GROUPED.match(cell.text):
        raise origin.error(
            f"the comma in {quoted(cell.text)} could mark decimals or thousands",
            "Write it with a decimal point and no grouping.",
            cell.line,
        )
    duration = read_duration(plain_number(cell.text, mark), unit_seconds)
    if duration is None:
        raise origin.error(
            f"{quoted(cell.text)} is not the duration of an epoch",
            "Expected a positive number such as 12.5, not a date or a timestamp.",
            cell.line,
        )
    # Scaling leaves noise in the last digits, which would hide how the times were rounded.
    seconds = duration.seconds if unit_seconds == 1 else round(duration.seconds, 12)
    return duration._replace(seconds=origin.checked_seconds(seconds, cell.line))


def refuse_times_of_day(cells: Sequence[Cell], seconds: Sequence[float], origin: Origin) -> None:
    if are_times_of_day([cell.text for cell in cells], seconds):
        raise origin.error(
            f"{quoted(cells[0].text)} and the rest look like times of day: each only grows",
            "Give the seconds that each epoch took, in a column named `epoch_seconds`.",
            cells[0].line,
        )
