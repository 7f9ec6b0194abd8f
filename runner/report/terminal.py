"""The report for a terminal. All text goes in as Text, so Rich never reads it as markup."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as Grid
from rich.text import Text

from runner.analysis import Report
from runner.report import prose, scaling, setup, tables
from runner.report.table_model import Table
from runner.results import layout
from runner.text import printable

MIN_WIDTH = 40
GAP = 2
_STYLES = {"invalid": "bold red", "warning": "bold yellow", "advice": "bold cyan"}
# Stands for a space that no line may end at. `printable` escapes any that is in the text itself.
_NO_BREAK = "\ue000"
_KEEP_TOGETHER = re.compile(r"\d (?:[mu]?s|h|[kMGT]?B|[KMGT]iB)\b|`[^`]{1,30}`|95%: ")


def render_terminal(report: Report, *, colour: bool, width: int) -> str:
    output = io.StringIO()
    console = Console(
        file=output,
        width=max(width, MIN_WIDTH),
        height=25,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        no_color=not colour,
        legacy_windows=False,
    )
    for section in filter(None, _sections(report, console.width)):
        console.print(section)
        console.print()
    lines = output.getvalue().replace(_NO_BREAK, " ").split("\n")
    return "\n".join(line.rstrip() for line in lines).rstrip() + "\n\n" + _folders(report)


def _folders(report: Report) -> str:
    """Returns the lines that name the results. They are not wrapped, so paths can be copied."""
    pages = (folder / layout.REPORT for folder in report.results_dirs)
    lines = [f"Results: {_relative_path(folder)}" for folder in report.results_dirs]
    lines += [f"Report:  {_relative_path(page)}" for page in pages if os.path.isfile(page)]
    return "".join(f"{printable(line)}\n" for line in lines)


def _sections(report: Report, width: int) -> Iterator[RenderableType | None]:
    verdict = list(report.verdict)
    if report.priced:
        yield _text(verdict.pop(0), "bold")
    yield _table(tables.times_table(report), width)
    yield _table(tables.steps_table(report), width)
    yield _table(tables.projection_table(report), width)
    yield _table(tables.speedups_table(report), width)
    yield _table(scaling.scaling_table(report), width)
    yield _table(tables.sweep_table(report), width)
    if verdict:
        yield Group(_text(verdict[0], "bold"), *map(_text, verdict[1:]))
    for gate in report.gates:
        heading = _text(gate.heading, _STYLES["invalid"] if gate.outcome == "failed" else "bold")
        yield Group(heading, Padding(_text(prose.gate_reasons(gate)), (0, 0, 0, GAP)))
    yield from map(_failure, prose.failures(report))
    yield from map(_finding_group, prose.finding_groups(report))
    for table in (tables.cost_table(report), *tables.detail_tables(report)):
        yield _table(table, width)
    yield _list("Set-up", list(setup.summaries(report).items()))
    yield _list("Notes", [("-", [note]) for note in prose.notes(report)], gap=1)


def _text(text: str, style: str = "") -> Text:
    joined = _KEEP_TOGETHER.sub(lambda match: match[0].replace(" ", _NO_BREAK), printable(text))
    return Text(joined, style, overflow="fold")


def _indented(text: str, style: str = "", by: int = 2) -> Padding:
    lines = (_text(line, style) for line in text.split("\n"))
    return Padding(Group(*lines), (0, 0, 0, by), expand=False)


def _table(table: Table | None, width: int) -> Group | None:
    """Lays out a table. Columns that do not fit go in a second table, so no figure is wrapped."""
    if table is None:
        return None
    rows = [table.columns, *(row.cells for row in table.rows if row.cells)]
    widths = [
        max(cell_len(printable(cell)) for cell in column) for column in zip(*rows, strict=True)
    ]
    batches: list[dict[int, int]] = [{}]
    for index, needed in enumerate(widths):
        if batches[-1] and sum(batches[-1].values()) + GAP + needed > width:
            batches.append({})
        batches[-1][index] = min(GAP + needed, width)
    return Group(*(line for batch in batches for line in _table_lines(table, batch, width)))


def _table_lines(table: Table, columns: dict[int, int], width: int) -> Iterator[RenderableType]:
    """Yields the lines for `columns`, which maps index to width. A long name gets its own line."""
    rows = [(table.title, 0, "bold", table.columns, "dim")]
    rows += [
        (r.name, 2 * (r.depth + 1), "cyan" if r.cells else "", r.cells, "") for r in table.rows
    ]
    ends = [indent + cell_len(printable(name)) for name, indent, *_ in rows]
    room = width - sum(columns.values())
    margin = min(max(ends), room)
    for (name, indent, name_style, cells, style), end in zip(rows, ends, strict=True):
        if end > margin:
            yield _indented(printable(name), name_style, by=indent)
        line = Text(overflow="fold")
        if end <= margin:
            line.append(" " * indent).append(printable(name), name_style)
        line.append(" " * (margin - line.cell_len))
        for index, column_width in columns.items() if cells else ():
            cell = printable(cells[index])
            line.append(" " * (column_width - cell_len(cell))).append(cell, style)
        if line.plain.strip():
            yield line


def _list(title: str, items: list[tuple[str, list[str]]], gap: int = GAP) -> Group | None:
    if not items:
        return None
    grid = Grid.grid(padding=(0, gap, 0, 0))
    grid.add_column(overflow="fold", max_width=24)
    grid.add_column(overflow="fold")
    for label, lines in items:
        grid.add_row(_text(label, "cyan"), Group(*map(_text, lines)))
    return Group(_text(title, "bold"), Padding(grid, (0, 0, 0, 2), expand=False))


def _failure(failure: prose.Failure) -> Group:
    parts: list[RenderableType] = [_text(failure.heading, "bold red")]
    if failure.cause:
        parts.append(_indented(failure.cause))
    parts += (_indented(line, "dim", by=4) for line in failure.last_lines)
    if failure.remedy:
        parts.append(_indented(failure.remedy))
    if failure.log:
        parts.append(_indented(f"Log: {_relative_path(failure.log)}"))
    return Group(*parts)


def _relative_path(path: Path) -> Path:
    try:
        return path.relative_to(Path.cwd())
    except (ValueError, OSError):
        return path


def _finding_group(group: prose.FindingGroup) -> Group:
    heading = Text.assemble((group.severity, _STYLES[group.severity]), ": ", (group.code, "bold"))
    return Group(
        heading,
        *(_indented(printable(message)) for message in group.messages),
        *(_indented(remedy, "dim") for remedy in group.remedies),
    )
