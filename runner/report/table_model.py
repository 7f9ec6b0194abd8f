"""Builds tables that every format can lay out. Their text is raw: each format escapes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[str] = ()
    """Empty if the row is only a heading for the rows below it."""
    depth: int = 0


@dataclass(frozen=True)
class Table:
    title: str
    """The heading of the column of row names."""
    columns: Sequence[str]
    rows: Sequence[Row]

    @property
    def width(self) -> int:
        """The number of characters that the columns of cells need together."""
        cells = (row.cells for row in self.rows if row.cells)
        return sum(max(map(len, column)) for column in zip(*cells, strict=True))


def headed(heading: str, rows: Iterable[Row]) -> list[Row]:
    """Returns the rows indented under a heading, or nothing if there are no rows."""
    nested = [Row(row.name, row.cells, row.depth + 1) for row in rows]
    return [Row(heading), *nested] if nested else []


def tabulate(
    title: str, columns: Sequence[str], rows: Sequence[Row], zero: str = ""
) -> Table | None:
    """Returns the table without its empty columns, or None if all are. `zero` counts as empty."""
    empty = {wording.UNKNOWN, "", zero}
    by_column = zip(*(row.cells for row in rows if row.cells), strict=True)
    kept = [index for index, cells in enumerate(by_column) if set(cells) - empty]
    if not kept:
        return None
    trimmed = [Row(r.name, r.cells and [r.cells[i] for i in kept], r.depth) for r in rows]
    return Table(title, [columns[index] for index in kept], trimmed)


def by_case(report: Report, rows_of: Callable[[CaseReport], Iterable[Row]]) -> list[Row]:
    """Returns the rows of every case. In a sweep, each case's name heads its rows."""
    if len(report.cases) == 1:
        return list(rows_of(report.cases[0]))
    return [row for case in report.cases for row in headed(case_name(case), rows_of(case))]


def by_target(report: Report, cells_of: Callable[[TargetReport], list[str]]) -> list[Row]:
    """Returns a row for each target of each case, unless `cells_of` gives it no cells."""

    def rows(case: CaseReport) -> list[Row]:
        return [Row(t.label, cells) for t in case.targets.values() if (cells := cells_of(t))]

    return by_case(report, rows)


def case_title(report: Report, case: CaseReport) -> str:
    return case_name(case) if len(report.cases) > 1 else ""


def case_name(case: CaseReport) -> str:
    return wording.assignments(case.sweep) or "no sweep"
