"""The text at the top of the page, and what is left of the findings and notes after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runner.analysis import Report
from runner.report import prose
from runner.report.prose import FindingGroup
from runner.report.tuning import Line, details


@dataclass(frozen=True)
class Texts:
    """No sentence is in two of these fields, or in one of them and in the report's answer."""

    warnings: Sequence[FindingGroup]
    cautions: Sequence[str]
    next_step: str | None
    tuning: Sequence[Line]
    advice: Sequence[FindingGroup]
    notes: Sequence[str]


def texts_of(report: Report) -> Texts:
    answer, groups = report.answer, list(prose.finding_groups(report))
    next_step = answer.next_step and _with_whole_advice(answer.next_step, groups)
    said = " ".join([*answer.sentences, next_step or ""])
    # The answer has its own words for the findings that it tells of.
    told = [group for group in groups if group.code in answer.told]
    groups = list(_not_yet_said([group for group in groups if group not in told], said))
    notes, serious = list(prose.notes(report)), set(prose.warnings(report, said))
    tuning = details(report.tuning) if report.tuning else []
    return Texts(
        warnings=[group for group in groups if group.severity != "advice"],
        cautions=[*answer.cautions, *_remedies(told, said), *(n for n in notes if n in serious)],
        next_step=next_step,
        tuning=[line for line in tuning if not _is_said(report, line)],
        advice=[group for group in groups if group.severity == "advice"],
        notes=[note for note in notes if note not in serious],
    )


def _with_whole_advice(next_step: str, groups: Sequence[FindingGroup]) -> str:
    """The next step quotes the first sentence of a finding. The page has room for all of it."""
    for message in (text for g in groups if g.severity == "advice" for text in g.messages):
        first = message.partition(". ")[0].rstrip(".") + "."
        if next_step.startswith(first):
            return message + next_step.removeprefix(first)
    return next_step


def _not_yet_said(groups: Sequence[FindingGroup], said: str) -> Iterator[FindingGroup]:
    for group in groups:
        messages = tuple(text for text in group.messages if text not in said)
        remedies = tuple(text for text in group.remedies if text not in said)
        if messages or remedies:
            yield replace(group, messages=messages, remedies=remedies)


def _remedies(told: Sequence[FindingGroup], said: str) -> Iterator[str]:
    for group in told:
        # The answer itself says how to find a GPU.
        if group.code != "gpu-fallback" and not any(text in said for text in group.remedies):
            yield from group.remedies


def _is_said(report: Report, line: Line) -> bool:
    """With several targets, each one's answer stays, as the heading of its lines."""
    is_heading = line.kind == "answer" and report.tuning and len(report.tuning.targets) > 1
    return line.text in report.answer.sentences and not is_heading
