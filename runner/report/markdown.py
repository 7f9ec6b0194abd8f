"""The report for a pull request, in GitHub's Markdown: the answer first, the rest folded away."""

import re
from collections.abc import Iterable, Iterator

from runner.analysis import Report
from runner.report import passages, tables
from runner.report.table import Table
from runner.text import printable

MAX_OPEN_ROWS = 15
# GitHub refuses a comment of more than 65,536 characters.
MAX_ROWS = 100
_MARKUP = re.compile(
    r"[\\`*\[\]>$|@#&~]|<(?![\d-])|:\S|(?<![^\W_])_|_(?![^\W_])|www\.|gh-\d", re.IGNORECASE
)
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")


def render_markdown(report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(report))) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"### {_text(passages.title(report))}"
    yield f"**{_text(report.verdict[0])}**"
    yield "  \n".join(_line(_text(sentence)) for sentence in report.verdict[1:])
    for failure in passages.failures(report):
        yield from _failure(failure)
    yield _list([*map(_remark, passages.remarks(report)), *map(_prose, passages.notes(report))])

    folded: list[Table | None] = []
    main = (tables.speedups_table, tables.times_table, tables.projection_table)
    for make in (*main, tables.sweep_table, tables.cost_table):
        if (table := make(report)) and len(table.rows) <= MAX_OPEN_ROWS:
            yield _table(table)
        else:
            folded.append(table)
    folded += tables.details(report)
    blocks = [_table(table) for table in folded if table]
    setups = passages.setups(report).items()
    blocks.append(_list(f"{_text(label)}: {_text('; '.join(lines))}" for label, lines in setups))
    if commands := passages.invocations(report):
        blocks.append(_fenced(commands))
    if any(blocks):
        yield from ("<details><summary>Details and set-up</summary>", *blocks, "</details>")


def _text(text: str) -> str:
    return " ".join(_words(text).split())


def _words(text: str) -> str:
    """A word that could be read as markup becomes code.

    A backslash would not do: GitHub finds mentions, emoji and formulas after it has parsed the
    Markdown, and passes over only code.
    """
    return " ".join(map(_word, printable(text).split(" ")))


def _word(word: str) -> str:
    core = word.rstrip(".,;")
    if not _MARKUP.search(core):
        return word
    ticks, pad = _fence(core, 1), " " * ("`" in core)
    return f"{ticks}{pad}{core}{pad}{ticks}{word[len(core) :]}"


def _prose(text: str) -> str:
    """Our own sentences quote code in backticks, which is Markdown already."""
    parts = passages.QUOTED_CODE.split(" ".join(text.split()))
    return "".join(
        f"`{printable(part)}`" if at % 2 else _words(part) for at, part in enumerate(parts)
    )


def _line(markdown: str) -> str:
    """Stops a name such as `-` or `1.` from opening a list."""
    return _OPENS_BLOCK.sub(r"\1\\", markdown)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_line(item)}" for item in items)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}"


def _table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    lines = [line(map(_text, [table.title, *table.columns])), "|:--|" + "--:|" * len(table.columns)]
    for row in table.rows[:MAX_ROWS]:
        name = _text(row.name) if row.cells else f"**{_text(row.name)}**"
        lines.append(line([name, *map(_text, row.cells)]))
    if len(table.rows) > MAX_ROWS:
        lines.append(line([f"{len(table.rows) - MAX_ROWS} more rows in the HTML report"]))
    return "\n".join(lines)


def _failure(failure: passages.Failure) -> Iterator[str]:
    cause = f": {_prose(failure.cause)}" if failure.cause else ""
    yield f"**{_text(failure.heading)}**{cause}"
    if failure.last_lines:
        yield _fenced(failure.last_lines)
    if failure.remedy:
        first, *snippet = failure.remedy.split("\n")
        yield _line(_prose(first))
        if snippet:
            yield _fenced(snippet)


def _remark(remark: passages.Remark) -> str:
    sentences = map(_prose, (*remark.messages, *remark.remedies))
    return f"**{remark.severity}** (`{remark.code}`): {' '.join(sentences)}"
