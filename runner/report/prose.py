"""The report's failures, findings and notes. Their text is raw: each format escapes it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.analysis import Report, wording
from runner.analysis.model.target_values import RunReport, TargetReport
from runner.analysis.model.values import CaseReport, Finding, Gate, Severity
from runner.report.table_model import case_name
from runner.text import without_escape_codes

# Judgements, to keep a report short. After this many targets, a finding only names the others.
MAX_TARGETS = 3
MAX_LOG_LINES = 12
QUOTED_CODE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,:;]?(?:\s|$))")
"""Matches a key or a command that one of our own sentences quotes in backticks."""
_SEVERITIES: tuple[Severity, ...] = ("invalid", "warning", "advice")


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


def failures(report: Report) -> Iterator[Failure]:
    """Yields one failure for all the runs of a target that ended in the same way."""
    groups: dict[object, list[tuple[CaseReport, TargetReport, RunReport]]] = {}
    for case in report.cases:
        for name, target in case.targets.items():
            for run in target.runs:
                if run.status != "ok":
                    groups.setdefault((name, run.status, run.cause), []).append((case, target, run))
    for group in groups.values():
        _, target, run = group[0]
        heading = f"{target.label}: {run.status} in {wording.count(len(group), 'run')}"
        if len(report.cases) > 1:
            heading += f", at {_case_names([case for case, _, _ in group])}"
        lines = tuple(without_escape_codes(line).expandtabs(4) for line in run.last_lines)
        # The finding of that name already gives a wrong device's cause and remedy.
        cause, remedy = (None, None) if run.status == "wrong-device" else (run.cause, run.remedy)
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
        messages = [
            _with_cases(report, [(case, f.message) for case, f in found]) for found in shown
        ]
        if rest := list(by_target)[MAX_TARGETS:]:
            messages.append(f"Also on {wording.listing(map(str, rest), 12)}.")
        remedies = dict.fromkeys(filter(None, (found[0][1].remedy for found in shown)))
        yield FindingGroup(code, severity, tuple(messages), tuple(remedies))


def _with_cases(report: Report, found: list[tuple[CaseReport, str]]) -> str:
    """Returns the first text. It names its cases, unless every case has that same text."""
    (case, text), others = found[0], found[1:]
    if len(found) == len(report.cases) and all(other == text for _, other in others):
        return text
    also = f" Also at {_case_names([case for case, _ in others])}." if others else ""
    return f"At {case_name(case)}: {text}{also}"


def notes(report: Report) -> Iterator[str]:
    yield from (note.text for note in report.notes)
    topics: dict[str, dict[str | None, list[tuple[CaseReport, str]]]] = {}
    for case in report.cases:
        for note in case.notes:
            topics.setdefault(note.topic, {}).setdefault(note.target, []).append((case, note.text))
    for by_target in topics.values():
        texts: dict[str, str | None] = {_with_cases(report, v): k for k, v in by_target.items()}
        shown, rest = list(texts)[:MAX_TARGETS], list(texts.values())[MAX_TARGETS:]
        if rest:
            shown[-1] += f" Likewise for {wording.listing(map(str, rest), 12)}."
        yield from shown
