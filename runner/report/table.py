"""A table in no particular format. Its text is raw: each format escapes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.values import CaseReport


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[str] = ()
    """Empty for a row that only heads those below it."""
    depth: int = 0


@dataclass(frozen=True)
class Table:
    title: str
    """Stands above the rows' names."""
    columns: Sequence[str]
    rows: Sequence[Row]

    @property
    def letters(self) -> int:
        """How wide its cells are, side by side."""
        cells = (row.cells for row in self.rows if row.cells)
        return sum(max(map(len, column)) for column in zip(*cells, strict=True))


def under(heading: str, rows: Iterable[Row]) -> list[Row]:
    nested = [Row(row.name, row.cells, row.depth + 1) for row in rows]
    return [Row(heading), *nested] if nested else []


def tabulate(title: str, columns: Sequence[str], rows: Sequence[Row]) -> Table | None:
    """Leaves out the columns that have no data; None if none has any."""
    filled = [row.cells for row in rows if row.cells]
    kept = [
        at
        for at in range(len(columns))
        if any(cells[at] not in (wording.UNKNOWN, "") for cells in filled)
    ]
    if not kept:
        return None
    trimmed = [Row(r.name, r.cells and [r.cells[at] for at in kept], r.depth) for r in rows]
    return Table(title, [columns[at] for at in kept], trimmed)


def by_case(report: Report, rows_of: Callable[[CaseReport], Iterable[Row]]) -> list[Row]:
    if len(report.cases) == 1:
        return list(rows_of(report.cases[0]))
    return [row for case in report.cases for row in under(case_name(case), rows_of(case))]


def case_name(case: CaseReport) -> str:
    return wording.assignments(case.sweep) or "no sweep"
