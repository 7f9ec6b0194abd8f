"""Reads the times in a table or a list, with their decimal commas, units and running totals."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from runner.durations import read_duration
from runner.importers.reading import Origin, quoted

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


def read_seconds(cell: Cell, mark: str | None, unit_seconds: float, origin: Origin) -> float:
    if not cell.text:
        raise origin.error("an epoch has no time", "Fill it in, or remove the row.", cell.line)
    if mark is None and "," in cell.text and _GROUPED.match(cell.text):
        raise origin.error(
            f"the comma in {quoted(cell.text)} could mark decimals or thousands",
            "Write it with a decimal point and no grouping.",
            cell.line,
        )
    duration = read_duration(plain_number(cell.text, mark), unit_seconds)
    seconds = duration.seconds if duration else None
    if seconds is None:
        raise origin.error(
            f"{quoted(cell.text)} is not the duration of an epoch",
            "Expected a positive number such as 12.5, not a date or a timestamp.",
            cell.line,
        )
    # Scaling leaves noise in the last digits, which would hide how the times were rounded.
    return origin.checked_seconds(seconds if unit_seconds == 1 else round(seconds, 12), cell.line)


def only_grows(seconds: Sequence[float]) -> bool:
    """True if the times rise and never fall. That is odd, as a first epoch is usually slowest."""
    return len(seconds) > 1 and seconds[-1] > seconds[0] and list(seconds) == sorted(seconds)


def looks_cumulative(seconds: Sequence[float]) -> bool:
    """True if the times grow too much, or for too long, to be anything but a running total."""
    if not only_grows(seconds):
        return False
    # The limits are judgements. After a slow first epoch a total grows little, but in every row.
    # Six different times are in rising order by chance once in 720 files.
    if len(set(seconds)) == len(seconds) > 2 and seconds[-1] > 1.05 * seconds[0]:
        return True
    return seconds[-1] >= 1.5 * seconds[0] or len(set(seconds)) >= 6
