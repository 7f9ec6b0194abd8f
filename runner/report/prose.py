"""The report's failures, findings and notes. Their text is raw: each format escapes it."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.analysis import Report, wording
from runner.analysis.model.target_values import RunReport, TargetReport
from runner.analysis.model.values import CaseReport, Finding, Gate, Severity
from runner.analysis.text import money
from runner.report.table_model import case_name
from runner.text import without_escape_codes

# Judgements, to keep a report short. After this many targets, a finding only names the others.
MAX_TARGETS = 3
MAX_LOG_LINES = 12
QUOTED_CODE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,:;]?(?:\s|$))")
"""Matches a key or a command that one of our own sentences quotes in backticks."""
_SEVERITIES: tuple[Severity, ...] = ("invalid", "warning", "advice")
_DIGITS_AND_PATHS = re.compile(r"\S*/\S*|\d+")
# The notes with these topics may mean a wrong answer or a mistake, so a short report has them.
_WARNING_TOPICS = (
    "import",
    "half-precision",
    "untimed",
    "resolution",
    "unread-times",
    "kept-apart",
    "unmatched-outputs",
)


@dataclass(frozen=True)
class Failure:
    heading: str
    cause: str | None
    last_lines: tuple[str, ...]
    remedy: str | None
    log: Path | None


@dataclass(frozen=True)
class FindingGroup:
    """All findings with one code and severity, from every target and case."""

    code: str
    severity: Severity
    messages: tuple[str, ...]
    remedies: tuple[str, ...]


def title(report: Report) -> str:
    return "Imported results" if all(source.imported for source in report.sources) else report.job


def gate_reasons(gate: Gate) -> str:
    shown, rest = gate.reasons[:MAX_TARGETS], len(gate.reasons) - MAX_TARGETS
    return " ".join([*shown, *([f"The JSON report lists {rest} more."] if rest > 0 else [])])


def failures(report: Report, beside_findings: bool = True) -> Iterator[Failure]:
    """Yields one failure for all the runs that ended in the same way, on whichever target."""
    groups: dict[object, list[tuple[CaseReport, TargetReport, RunReport]]] = {}
    for case in report.cases:
        for target in case.targets.values():
            first_of_kind: dict[object, RunReport] = {}
            for run in target.runs:
                if run.status != "ok":
                    # Two targets may exit with the same code for different reasons.
                    first = first_of_kind.setdefault((run.status, run.cause), run)
                    error = _DIGITS_AND_PATHS.sub("", "".join(first.last_lines[-1:]))
                    key = (run.status, run.cause, first.remedy, error)
                    groups.setdefault(key, []).append((case, target, run))
    for group in groups.values():
        run = group[0][2]
        labels = wording.listing(dict.fromkeys(target.label for _, target, _ in group))
        heading = f"{wording.count(len(group), 'run')} of {labels} {wording.ending(run.status)}"
        if len(group) > 1:
            heading = heading.replace(" was interrupted", " were interrupted")
        if len(report.cases) > 1:
            heading += f", at {_case_names([case for case, _, _ in group])}"
        lines = tuple(without_escape_codes(line).expandtabs(4) for line in run.last_lines)
        # The finding of that name already gives a wrong device's cause and remedy.
        is_told = beside_findings and run.status == "wrong-device"
        cause, remedy = (None, None) if is_told else (run.cause, run.remedy)
        if cause and len(group) > 1:
            cause = re.sub(r"^it ", "each ", cause)
        yield Failure(heading, cause, lines[-MAX_LOG_LINES:], remedy, run.log)
    yield from _unfinished(report)


def _unfinished(report: Report) -> Iterator[Failure]:
    """Yields a failure if the comparison was stopped before all of its runs were made."""
    counts: list[str] = []
    folders: list[Path] = []
    for case in report.cases:
        place = f" at {case_name(case)}" if len(report.cases) > 1 else ""
        for target in case.targets.values():
            if target.status == "interrupted" and target.unfinished:
                made = f"{len(target.ok_runs)} of {wording.count(target.planned_runs, 'run')}"
                counts.append(f"{target.label} has {made}{place}")
                folders += target.unfinished
    if counts:
        commands = (f"runner resume {shlex.quote(str(each))}" for each in dict.fromkeys(folders))
        remedy = "\n".join(["Finish it with:", *commands])
        cause = f"{wording.listing(counts)}."
        yield Failure("The comparison is unfinished", cause, (), remedy, None)


def _case_names(cases: list[CaseReport]) -> str:
    names = list(dict.fromkeys(map(case_name, cases)))
    return "; ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more cases"


def finding_groups(report: Report) -> Iterator[FindingGroup]:
    """Yields the findings by code, most severe first, with one message for each target."""
    groups: dict[tuple[Severity, str], dict[str | None, list[tuple[CaseReport, Finding]]]] = {}
    for case in report.cases:
        for finding in case.findings:
            by_target = groups.setdefault((finding.severity, finding.code), {})
            by_target.setdefault(finding.target, []).append((case, finding))
    for severity, code in sorted(groups, key=lambda key: _SEVERITIES.index(key[0])):
        by_target = groups[severity, code]
        shown = list(by_target.values())[:MAX_TARGETS]
        texts = {
            name: _with_cases(report, [(case, finding.message) for case, finding in found])
            for name, found in by_target.items()
        }
        messages = _once_for_all(report, texts)
        remedies = dict.fromkeys(filter(None, (found[0][1].remedy for found in shown)))
        yield FindingGroup(code, severity, tuple(messages), tuple(remedies))


def _with_cases(report: Report, found: list[tuple[CaseReport, str]]) -> str:
    """Returns the first text. It names its cases, unless every case has that same text."""
    (case, text), others = found[0], found[1:]
    if len(found) == len(report.cases) and all(other == text for _, other in others):
        return text
    also = f" Also at {_case_names([case for case, _ in others])}." if others else ""
    return f"At {case_name(case)}: {text}{also}"


def _once_for_all(report: Report, texts: Mapping[str | None, str]) -> list[str]:
    """Returns each target's text, but only names a target whose text says nothing new."""
    labels = {name: target.label for case in report.cases for name, target in case.targets.items()}
    distinct: dict[str, str] = {}
    rest = []
    for name, text in texts.items():
        shape = text.replace(labels.get(name or "", ""), "", 1).replace(name or "", "", 1)
        if shape not in distinct and len(distinct) < MAX_TARGETS:
            distinct[shape] = text
        elif text not in distinct.values():
            rest.append(str(name))
    *first, last = distinct.values()
    return [*first, f"{last} The same goes for {wording.listing(rest, 12)}." if rest else last]


def notes(report: Report, only: Collection[str] | None = None) -> Iterator[str]:
    """Yields the notes, or those whose topics are in `only`."""
    yield from (note.text for note in report.notes if only is None or note.topic in only)
    topics: dict[str, dict[str | None, list[tuple[CaseReport, str]]]] = {}
    for case in report.cases:
        for note in case.notes:
            topics.setdefault(note.topic, {}).setdefault(note.target, []).append((case, note.text))
    for topic, by_target in topics.items():
        if only is None or topic in only:
            texts = {name: _with_cases(report, found) for name, found in by_target.items()}
            yield from _once_for_all(report, texts)


def cautions_beside_findings(report: Report) -> list[str]:
    """Returns the answer's cautions, without those that only repeat a finding."""
    repeated = {text for case in report.cases for text in money.assumed_prices(case)}
    return [text for text in report.answer.cautions if text not in repeated]


def warnings(report: Report, said: str) -> Iterator[str]:
    """Yields what could make the answer wrong, unless it is in `said`. The worst comes first."""
    for group in finding_groups(report):
        is_failure = (group.code, group.severity) == ("wrong-device", "invalid")
        if group.severity != "advice" and group.code not in report.answer.told and not is_failure:
            yield from (
                text for text in group.messages if text.split(" The same goes")[0] not in said
            )
    yield from report.answer.cautions
    yield from notes(report, _WARNING_TOPICS)
