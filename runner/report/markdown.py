"""The report for a pull request, in GitHub's Markdown: the answer first, the rest folded away."""

import re
from collections.abc import Iterable, Iterator

from runner.analysis import Report
from runner.analysis.model.tuning_values import Tuning
from runner.report import overview, prose, scaling, setup, tables
from runner.report.table_model import Table
from runner.report.tuning import paragraphs
from runner.text import printable

# GitHub refuses a comment of more than 65,536 characters.
MAX_ROWS = 100
_MARKUP = re.compile(
    r"[\\`*\[\]>$|@#&~]|<(?![\d-])|:\S|(?<![^\W_])_|_(?![^\W_])|www\.|gh-\d", re.IGNORECASE
)
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")


def render_markdown(report: Report) -> str:
    blocks = _tuning_blocks(report, report.tuning) if report.tuning else _blocks(report)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _tuning_blocks(report: Report, tuning: Tuning) -> Iterator[str]:
    yield f"### {_escape(prose.title(report))}"
    for line in (line for lines in paragraphs(report, tuning) for line in lines):
        if line.kind in ("code", "command"):
            yield _code_block(line.text.split("\n"))
        else:
            text = _escape_start(_sentence(line.text))
            yield {"answer": f"**{text}**", "item": f"- {text}"}.get(line.kind, text)


def _blocks(report: Report) -> Iterator[str]:
    yield f"### {_escape(prose.title(report))}"
    answer = report.answer
    yield f"**{_sentence(answer.headline)}**"
    yield "  \n".join(_escape_start(_sentence(sentence)) for sentence in answer.support)
    for gate in report.gates:
        yield f"**{_escape(gate.heading)}.** {_escape(prose.gate_reasons(gate))}"
    if table := overview.overview_table(report):
        yield _table(table)
    for failure in prose.failures(report):
        yield from _failure(failure)
    findings = map(_finding_group, prose.finding_groups(report))
    remarks = (*prose.cautions_beside_findings(report), *prose.notes(report))
    yield _list([*findings, *map(_sentence, remarks)])
    # The findings above already show their remedies.
    remedies = (finding.remedy for case in report.cases for finding in case.findings)
    if answer.next_step and not any(remedy in answer.next_step for remedy in remedies if remedy):
        yield f"**Next:** {_sentence(answer.next_step)}"

    main = (tables.speedups_table, scaling.scaling_table, tables.times_table, tables.steps_table)
    more = (tables.projection_table, tables.sweep_table, tables.cost_table)
    folded = [make(report) for make in (*main, *more)] + tables.detail_tables(report)
    blocks = [_table(table) for table in folded if table]
    setups = setup.summaries(report).items()
    blocks.append(_list(f"{_escape(name)}: {_escape('; '.join(lines))}" for name, lines in setups))
    if commands := setup.invocations(report):
        blocks.append(_code_block(commands))
    if any(blocks):
        yield from ("<details><summary>Details and set-up</summary>", *blocks, "</details>")


def _escape(text: str) -> str:
    return " ".join(_escape_words(text).split())


def _escape_words(text: str) -> str:
    """Sets each word that could be read as markup as code."""
    # A backslash would not do: GitHub finds mentions, emoji and formulas everywhere but in code.
    return " ".join(map(_escape_word, printable(text).split(" ")))


def _escape_word(word: str) -> str:
    core = word.rstrip(".,;")
    if not _MARKUP.search(core):
        return word
    ticks, pad = _backticks(core, 1), " " * ("`" in core)
    return f"{ticks}{pad}{core}{pad}{ticks}{word[len(core) :]}"


def _sentence(text: str) -> str:
    """Escapes one of our own sentences, but keeps the code that it quotes in backticks."""
    parts = prose.QUOTED_CODE.split(" ".join(text.split()))
    return "".join(
        f"`{printable(part)}`" if i % 2 else _escape_words(part) for i, part in enumerate(parts)
    )


def _escape_start(markdown: str) -> str:
    """Stops a name such as `-` or `1.` from opening a list."""
    return _OPENS_BLOCK.sub(r"\1\\", markdown)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_start(item)}" for item in items)


def _backticks(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def _code_block(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    return f"{_backticks(text, 3)}\n{text}\n{_backticks(text, 3)}"


def _table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    alignment = "|:--|" + "--:|" * len(table.columns)
    lines = [line(map(_escape, [table.title, *table.columns])), alignment]
    for row in table.rows[:MAX_ROWS]:
        name = _escape(row.name) if row.cells else f"**{_escape(row.name)}**"
        lines.append(line([name, *map(_escape, row.cells)]))
    if len(table.rows) > MAX_ROWS:
        lines.append(line([f"{len(table.rows) - MAX_ROWS} more rows in the HTML report"]))
    return "\n".join(lines)


def _failure(failure: prose.Failure) -> Iterator[str]:
    cause = f": {_sentence(failure.cause)}" if failure.cause else ""
    yield f"**{_escape(failure.heading)}**{cause}"
    if failure.last_lines:
        yield _code_block(failure.last_lines)
    if failure.remedy:
        first, *snippet = failure.remedy.split("\n")
        yield _escape_start(_sentence(first))
        if snippet:
            yield _code_block(snippet)


def _finding_group(group: prose.FindingGroup) -> str:
    sentences = map(_sentence, (*group.messages, *group.remedies))
    return f"**{group.severity}** (`{group.code}`): {' '.join(sentences)}"
