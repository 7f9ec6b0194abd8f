"""Lays out text and tables as lines of a terminal. Rich never reads any of it as markup."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells
from rich.text import Text

from runner.report.table_model import Table
from runner.text import printable

GAP = 2
Lines = list[Text]
# A word, or several that no line may end between: a figure and its unit, or a short command.
_WORD = re.compile(
    r" *(?:`[^`]{1,30}`|95%: |\d h (?=\d+ min)|\d min (?=\d+ s\b)|\d days (?=\d+ h\b)"
    r"|\d (?:[mu]?s|min|h|days|[kMGT]?B|[KMGT]iB)\b|[^ ])+"
)


@dataclass(frozen=True)
class Layout:
    width: int

    def paragraph(
        self, text: str, style: str = "", indent: int = 0, label: Text | None = None
    ) -> Lines:
        """Wraps the text at `indent`. A `label` takes the place of the first line's indent."""
        lines = []
        line = label.copy() if label else Text()
        for part in text.split("\n"):
            line.pad_right(max(0, indent - line.cell_len))
            for word in self._words(printable(part), indent):
                is_full = line.cell_len + cell_len(word) > self.width
                if is_full and line.plain.strip():
                    lines.append(line)
                    line = Text(" " * indent)
                line.append(word.lstrip(" ") if is_full else word, style)
            lines.append(line)
            line = Text()
        return lines

    def _words(self, text: str, indent: int) -> Iterator[str]:
        """Splits a word that is longer than a line, unless it is a path, which must stay whole."""
        for word in _WORD.findall(text):
            fits = "/" in word or cell_len(word.lstrip(" ")) <= self.width - indent
            yield from [word] if fits else chop_cells(word, self.width - indent)

    def height(self, lines: Lines) -> int:
        """Returns the rows of the screen that the lines take, with those that a long path adds."""
        return sum(max(1, -(-line.cell_len // self.width)) for line in lines)

    def table(self, table: Table | None) -> Lines:
        """Columns that do not fit go in a second table, so that no figure is wrapped."""
        if table is None:
            return []
        batches: list[dict[int, int]] = [{}]
        for index, needed in enumerate(column_widths(table)):
            if batches[-1] and sum(batches[-1].values()) + needed > self.width:
                batches.append({})
            batches[-1][index] = min(needed, self.width)
        return [line for batch in batches for line in self._rows(table, batch)]

    def _rows(self, table: Table, columns: dict[int, int]) -> Iterator[Text]:
        """Yields the lines for `columns`, which maps index to width. A long name gets a line."""
        rows = [(table.title, 0, "bold", table.columns, "dim")]
        rows += [
            (r.name, 2 * (r.depth + 1), "cyan" if r.cells else "", r.cells, "") for r in table.rows
        ]
        ends = [indent + cell_len(printable(name)) for name, indent, *_ in rows]
        margin = min(max(ends), self.width - sum(columns.values()))
        for (name, indent, name_style, cells, style), end in zip(rows, ends, strict=True):
            line = Text()
            if end > margin:
                yield from self.paragraph(printable(name), name_style, indent)
            else:
                line.append(" " * indent).append(printable(name), name_style)
            line.append(" " * (margin - line.cell_len))
            for index, column_width in columns.items() if cells else ():
                cell = printable(cells[index])
                line.append(" " * (column_width - cell_len(cell))).append(cell, style)
            if line.cell_len > self.width:
                yield from self.paragraph(line.plain.strip(), style, indent)
            elif line.plain.strip():
                yield line

    def labelled(self, items: list[tuple[str, list[str]]], gap: int = GAP) -> Lines:
        """Lays out paragraphs beside their labels. A long label gets a line of its own."""
        widest = max((cell_len(printable(label)) for label, _ in items), default=0)
        indent = GAP + min(widest, self.width // 3) + gap
        lines = []
        for label, texts in items:
            *above, last = self.paragraph(printable(label), "cyan", GAP)
            if last.cell_len + gap > indent:
                above, last = [*above, last], Text()
            lines += above + self.paragraph("\n".join(map(printable, texts)), "", indent, last)
        return lines


def column_widths(table: Table) -> list[int]:
    """Returns the width of each column of cells, with the gap before it."""
    rows = [table.columns, *(row.cells for row in table.rows if row.cells)]
    columns = zip(*rows, strict=True)
    return [GAP + max(cell_len(printable(cell)) for cell in column) for column in columns]
