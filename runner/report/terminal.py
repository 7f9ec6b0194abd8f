"""The report for a terminal: one screen that answers the question or, on request, every table."""

import io
import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from runner.analysis import Report, wording
from runner.analysis.model.tuning_values import Tuning
from runner.report import overview, prose, scaling, setup, tables, tuning
from runner.report.lines import GAP, Layout, Lines, column_widths
from runner.report.table_model import Table
from runner.results import layout as files
from runner.text import printable

MIN_WIDTH = 40
SCREEN_LINES = 24  # The height of a terminal that nobody has resized.
# Judgements: what a reader takes in at a glance, and how much of a log shows why a run failed.
ANSWER_LINES = 5
SHORT_LOG_LINES = 3
_STYLES = {"invalid": "bold red", "warning": "bold yellow", "advice": "bold cyan"}


def render_terminal(report: Report, *, colour: bool, width: int, details: bool) -> str:
    layout = Layout(max(width, MIN_WIDTH))
    blocks = list(_tuning(report, report.tuning, layout, details)) if report.tuning else []
    if details:
        blocks += _every_section(report, layout)
    elif not report.tuning:
        blocks = _one_screen(report, layout)
    output = io.StringIO()
    console = Console(
        file=output,
        width=layout.width,
        height=SCREEN_LINES,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        no_color=not colour,
        legacy_windows=False,
    )
    for line in _joined(blocks):
        line.rstrip()
        console.print(line, soft_wrap=True)
    return output.getvalue()


def _joined(blocks: Iterable[Lines]) -> Lines:
    """Returns the lines of the blocks, with an empty line between two blocks."""
    return [line for block in blocks if block for line in (Text(), *block)][1:]


def _one_screen(report: Report, layout: Layout) -> list[Lines]:
    """Leaves out the least important parts, until the rest fits on the screen."""
    answer, said = _headline(report, layout), ""
    for index, sentence in enumerate(report.answer.support):
        lines = layout.paragraph(printable(sentence), indent=GAP)
        if index and len(answer) + len(lines) > ANSWER_LINES:
            break
        answer, said = answer + lines, said + sentence
    failures = [_failure(each, layout, short=True) for each in prose.failures(report, False)]
    warnings = [_item(text, layout) for text in prose.warnings(report, said)]
    gates, step = _gates(report, layout), _next_step(report, layout)

    def figures(max_rows: int) -> Lines:
        table = overview.overview_table(report, max_rows)
        return layout.table(table and _narrowed(table, layout.width))

    def page(failed: int, warned: int, table: Lines) -> list[Lines]:
        left_out = {"failure": len(failures) - failed, "warning": len(warnings) - warned}
        counts = [wording.count(n, f"more {noun}") for noun, n in left_out.items() if n]
        checks = [line for lines in warnings[:warned] for line in lines]
        checks += _item(f"--details shows {wording.listing(counts)}.", layout) if counts else []
        heading = [Text("Keep in mind:", _STYLES["warning"])] if checks else []
        ending = _folders(report, offer_details=True)
        return [answer, gates, *failures[:failed], table, heading + checks, step, ending]

    whole = figures(overview.MAX_ROWS)
    shorter = figures(overview.MAX_ROWS // 2) if len(report.cases) > 1 else whole
    measured = _dim(overview.measured_on(report), layout) if whole else []
    every, least = (len(failures), len(warnings)), min(1, len(failures))
    choices = [(*every, whole + measured), (*every, whole)]
    choices += [(len(failures), count, shorter) for count in range(len(warnings), -1, -1)]
    choices += [(count, 0, shorter) for count in range(len(failures) - 1, least - 1, -1)]
    # Each target beyond two has its own row in the table, and so adds a line.
    targets = max(len(case.targets) for case in report.cases)
    limit = SCREEN_LINES + min(max(0, targets - 2), overview.MAX_ROWS)
    pages = (page(*choice) for choice in choices)
    fitting = (blocks for blocks in pages if layout.height(_joined(blocks)) <= limit)
    return next(fitting, None) or page(least, 0, [])


def _every_section(report: Report, layout: Layout) -> Iterator[Lines]:
    support = (layout.paragraph(printable(text), indent=GAP) for text in report.answer.support)
    if not report.tuning:  # Its own answer comes before these sections.
        yield sum(support, _headline(report, layout))
    yield _gates(report, layout)
    main = (tables.times_table, tables.steps_table, tables.projection_table, tables.speedups_table)
    for make in (*main, scaling.scaling_table, tables.sweep_table, tables.cost_table):
        yield layout.table(make(report))
    yield from (_failure(failure, layout, short=False) for failure in prose.failures(report))
    yield from (_finding_group(group, layout) for group in prose.finding_groups(report))
    yield from map(layout.table, tables.detail_tables(report))
    yield _titled("Set-up", layout.labelled(list(setup.summaries(report).items())))
    notes = (*prose.cautions_beside_findings(report), *prose.notes(report))
    yield _titled("Notes", [line for note in notes for line in _item(note, layout)])
    yield _folders(report, offer_details=False)


def _tuning(report: Report, result: Tuning, layout: Layout, details: bool) -> Iterator[Lines]:
    """With `details`, the failures and the folders are left to the sections that follow."""
    (_, *support), *rest = tuning.sections(result)
    lines = (layout.paragraph(printable(line.text), indent=GAP) for line in support)
    yield sum(lines, _headline(report, layout))
    for section in rest:
        yield [each for line in section for each in _tuning_line(line, layout)]
    if not details:
        yield from (_failure(each, layout, short=True) for each in prose.failures(report, False))
    if checks := [line for text in tuning.cautions(report, result) for line in _item(text, layout)]:
        yield [Text("Keep in mind:", _STYLES["warning"]), *checks]
    again = [f"Repeat:  {tuning.repeat_command(result.job_file)}"] if result.job_file else []
    yield [*map(Text, map(printable, again)), *([] if details else _folders(report, True))]


def _tuning_line(line: tuning.Line, layout: Layout) -> Lines:
    if line.kind == "code":
        return [Text(" " * 2 * GAP + printable(each), "cyan") for each in line.text.split("\n")]
    if line.kind == "item":
        return layout.paragraph(printable(line.text), indent=GAP)
    return layout.paragraph(printable(line.text), "bold" if line.kind == "answer" else "")


def _headline(report: Report, layout: Layout) -> Lines:
    label = Text.assemble(("Answer:", "bold reverse"), " ")
    return layout.paragraph(printable(report.answer.headline), "bold", GAP, label)


def _next_step(report: Report, layout: Layout) -> Lines:
    label = Text.assemble(("Next:", _STYLES["advice"]), " ")
    step = report.answer.next_step
    return layout.paragraph(printable(step), "", GAP, label) if step else []


def _gates(report: Report, layout: Layout) -> Lines:
    lines = []
    for gate in report.gates:
        label = Text(
            f"{gate.heading}. ", _STYLES["invalid"] if gate.outcome == "failed" else "bold"
        )
        lines += layout.paragraph(printable(prose.gate_reasons(gate)), "", GAP, label)
    return lines


def _narrowed(table: Table, width: int) -> Table:
    """Drops the columns that matter least, until the table fits on one line for each row."""
    names = [table.title, *(" " * GAP + row.name for row in table.rows)]
    room = width - min(max(cell_len(printable(name)) for name in names), width // 2)
    for unwanted in overview.MINOR_COLUMNS:
        if sum(column_widths(table)) > room and unwanted in table.columns:
            kept = [at for at, column in enumerate(table.columns) if column != unwanted]
            rows = [replace(r, cells=r.cells and [r.cells[at] for at in kept]) for r in table.rows]
            table = Table(table.title, [table.columns[at] for at in kept], rows) if kept else table
    return table


def _item(text: str, layout: Layout) -> Lines:
    return layout.paragraph(printable(text), indent=GAP + 2, label=Text("  - "))


def _dim(text: str, layout: Layout) -> Lines:
    return layout.paragraph(printable(text), "dim", GAP) if text else []


def _titled(title: str, lines: Lines) -> Lines:
    return [Text(title, "bold"), *lines] if lines else []


def _folders(report: Report, offer_details: bool) -> Lines:
    """Returns the lines that name the results. They are not wrapped, so paths can be copied."""
    folders = [str(_relative_path(folder)) for folder in report.results_dirs]
    pages = (folder / files.REPORT for folder in report.results_dirs)
    command = shlex.join(["runner", "report", *folders, *report.flags, "--details"])
    lines = [f"Details: {command}"] * offer_details
    lines += [f"Results: {folder}" for folder in folders]
    lines += [f"Report:  {_relative_path(page)}" for page in pages if os.path.isfile(page)]
    return [Text(printable(line)) for line in lines]


def _failure(failure: prose.Failure, layout: Layout, short: bool) -> Lines:
    lines = layout.paragraph(printable(failure.heading) + ":" * bool(failure.cause), "bold red")
    if failure.cause:
        lines += layout.paragraph(f" {failure.cause}", "", GAP, lines.pop())
    logged = [layout.paragraph(line, "dim", 2 * GAP) for line in failure.last_lines]
    if short:
        last = [each[:SHORT_LOG_LINES] for each in logged[-SHORT_LOG_LINES:]]
        # A remedy means that the error is understood, so its last line is enough.
        logged = last[-1:] if failure.remedy or sum(map(len, last)) > SHORT_LOG_LINES else last
    lines += (line for each in logged for line in each)
    if failure.remedy:
        lines += layout.paragraph(failure.remedy, indent=GAP)
    if failure.log:
        lines.append(Text(printable(f"  Log: {_relative_path(failure.log)}")))
    return lines


def _relative_path(path: Path) -> Path:
    try:
        return path.relative_to(Path.cwd())
    except (ValueError, OSError):
        return path


def _finding_group(group: prose.FindingGroup, layout: Layout) -> Lines:
    lines = [Text.assemble((group.severity, _STYLES[group.severity]), ": ", (group.code, "bold"))]
    for message in group.messages:
        lines += layout.paragraph(printable(message), indent=GAP)
    for remedy in group.remedies:
        lines += layout.paragraph(remedy, "dim", GAP)
    return lines
