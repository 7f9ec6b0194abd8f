"""Times in the cells of a table or a list: decimal commas, units, and running totals."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from runner.durations import parse_duration
from runner.importers.reading import Origin, checked_seconds, quoted

# Not `#DIV/0!`, `#N/A` or `####`, which stand where a spreadsheet's time should be.
COMMENT = re.compile(r"(?m)^[ \t]*#(?!#*[A-Z/0_]*[!?]?[ \t,;]*$).*")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}(?!\d|[.,eE])")
_DECIMAL_MARK = re.compile(r"-?[\d '\u2019]*(?:[.,]\d{3})*([.,])\d+(?:[eE][-+]?\d+)? ?[a-z]*")
_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


class Cell(NamedTuple):
    text: str
    line: int | None


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that the numbers prove they use. `1,234` and `1.234` prove nothing."""
    for text in texts:
        found = _DECIMAL_MARK.fullmatch(text[:80])
        if found and not _GROUPED.match(text) and text.count(found[1]) == 1:
            return found[1]
    return None


def refuse_grouping_points(cells: Iterable[Cell], origin: Origin) -> None:
    """For a file with semicolons: where those part the cells, a point often groups thousands."""
    for cell in cells:
        if "." in cell.text and _GROUPED.match(cell.text):
            raise origin.error(
                f"the point in {quoted(cell.text)} could mark decimals or thousands",
                "Write it with no grouping, and separate the cells with commas.",
                cell.line,
            )


def plain_number(text: str, mark: str | None) -> str:
    """With a decimal point and no grouping. Text that does not fit the mark stays unreadable."""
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
    seconds = parse_duration(plain_number(cell.text, mark), unit_seconds)
    if seconds is None:
        raise origin.error(
            f"{quoted(cell.text)} is not the duration of an epoch",
            "Expected a positive number such as 12.5, not a date or a timestamp.",
            cell.line,
        )
    # Scaling leaves noise in the last digits, which would hide how the times were rounded.
    return checked_seconds(seconds if unit_seconds == 1 else round(seconds, 12), origin, cell.line)


def only_grows(seconds: Sequence[float]) -> bool:
    """A first epoch is usually the slowest, so this hints at a running total."""
    return len(seconds) > 1 and seconds[-1] > seconds[0] and _ascending(seconds)


def looks_cumulative(seconds: Sequence[float]) -> bool:
    """Growth that is too large, or lasts too long, to be chance."""
    if not only_grows(seconds):
        return False
    # A running total after a slow first epoch grows little, but it grows in every row.
    if len(set(seconds)) == len(seconds) > 2 and seconds[-1] > 1.05 * seconds[0]:
        return True
    return seconds[-1] >= 1.5 * seconds[0] or len(set(seconds)) >= 6


def _ascending(seconds: Sequence[float]) -> bool:
    return all(earlier <= later for earlier, later in pairwise(seconds))
