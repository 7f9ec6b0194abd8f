"""The report's prose, for every format. Its text is raw: each format escapes it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from runner.analysis import Report, wording
from runner.analysis.model.target_values import RunReport, TargetReport
from runner.analysis.model.values import CaseReport, Finding, Severity
from runner.report.table import case_name
from runner.text import without_escape_codes

# A remark is spelt out for this many targets; the rest are only named.
MAX_TARGETS = 3
MAX_LINES = 12
QUOTED_CODE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,:;]?(?:\s|$))")
"""How our own sentences quote a key or a command."""
_SEVERITIES: tuple[Severity, ...] = ("invalid", "warning", "advice")


@dataclass(frozen=True)
class Failure:
    heading: str
    cause: str | None
    last_lines: tuple[str, ...]
    remedy: str | None
    log: Path | None


@dataclass(frozen=True)
class Remark:
    """One finding code, over all targets and cases."""

    code: str
    severity: Severity
    messages: tuple[str, ...]
    remedies: tuple[str, ...]


def title(report: Report) -> str:
    """An import has no job, and so no name of its own."""
    return "Imported results" if all(source.imported for source in report.sources) else report.job


def failures(report: Report) -> Iterator[Failure]:
    """Runs of a target that ended in the same way are told once."""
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
            heading += f", at {_cases([case for case, _, _ in group])}"
        lines = tuple(without_escape_codes(line).expandtabs(4) for line in run.last_lines)
        # The finding of that name already gives a wrong device's cause and remedy.
        cause, remedy = (None, None) if run.status == "wrong-device" else (run.cause, run.remedy)
        yield Failure(heading, cause, lines[-MAX_LINES:], remedy, run.log)
    yield from _unfinished(report)


def _unfinished(report: Report) -> Iterator[Failure]:
    """A comparison that was stopped between two runs has no run to show for it."""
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
        yield Failure(
            "The comparison is unfinished", f"{wording.listing(counts)}.", (), remedy, None
        )


def _cases(cases: list[CaseReport]) -> str:
    names = list(dict.fromkeys(map(case_name, cases)))
    return "; ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more cases"


def remarks(report: Report) -> Iterator[Remark]:
    """The gravest first. In a sweep, a target's first case stands for the others."""
    groups: dict[tuple[Severity, str], dict[str | None, list[tuple[CaseReport, Finding]]]] = {}
    for case in report.cases:
        for finding in case.findings:
            by_target = groups.setdefault((finding.severity, finding.code), {})
            by_target.setdefault(finding.target, []).append((case, finding))
    for severity, code in sorted(groups, key=lambda key: _SEVERITIES.index(key[0])):
        by_target = groups[severity, code]
        shown = list(by_target.values())[:MAX_TARGETS]
        messages = [_placed(report, [(case, f.message) for case, f in found]) for found in shown]
        if rest := list(by_target)[MAX_TARGETS:]:
            messages.append(f"Also on {wording.listing(map(str, rest), 12)}.")
        remedies = dict.fromkeys(filter(None, (found[0][1].remedy for found in shown)))
        yield Remark(code, severity, tuple(messages), tuple(remedies))


def _placed(report: Report, found: list[tuple[CaseReport, str]]) -> str:
    (case, text), others = found[0], found[1:]
    if len(found) == len(report.cases) and all(other == text for _, other in others):
        return text
    also = f" Also at {_cases([case for case, _ in others])}." if others else ""
    return f"At {case_name(case)}: {text}{also}"


def notes(report: Report) -> Iterator[str]:
    yield from (note.text for note in report.notes)
    topics: dict[str, dict[str | None, list[tuple[CaseReport, str]]]] = {}
    for case in report.cases:
        for note in case.notes:
            topics.setdefault(note.topic, {}).setdefault(note.target, []).append((case, note.text))
    for by_target in topics.values():
        texts: dict[str, str | None] = {_placed(report, v): k for k, v in by_target.items()}
        shown, rest = list(texts)[:MAX_TARGETS], list(texts.values())[MAX_TARGETS:]
        if rest:
            shown[-1] += f" Likewise for {wording.listing(map(str, rest), 12)}."
        yield from shown


def setups(report: Report) -> dict[str, list[str]]:
    """Lines on each target's hardware and software, by label. What all share is under "all"."""
    targets: dict[str, TargetReport] = {}
    for case in report.cases:
        for target in case.targets.values():
            if target.label not in targets or not targets[target.label].ok_runs:
                targets[target.label] = target
    lines = {label: [_hardware(t), _software(t)] for label, t in targets.items()}
    lines = {label: both for label, both in lines.items() if any(both)}
    software = {software for _, software in lines.values()}
    if len(lines) > 1 and len(software) == 1 and "all" not in lines:
        lines = {label: both[:1] for label, both in lines.items()} | {"all": list(software)}
    return {label: found for label, both in lines.items() if (found := list(filter(None, both)))}


def _hardware(target: TargetReport) -> str:
    setup, parts = target.setup, []
    if target.device.used != "cpu" and target.device.name:
        several = f" (1 of {setup.machine_gpus} GPUs)" if (setup.machine_gpus or 0) > 1 else ""
        parts.append(target.device.name + several)
    parts.append(setup.cpu_model or "")
    if setup.cores and setup.machine_cores and setup.cores < setup.machine_cores:
        parts.append(f"{setup.cores} of {setup.machine_cores} cores")
    elif setup.cores:
        parts.append(wording.count(setup.cores, "core"))
    if setup.threads:
        parts.append(wording.count(setup.threads, "thread"))
    if setup.memory_limit_bytes:
        parts.append(f"at most {wording.binary_size(setup.memory_limit_bytes)}")
    return ", ".join(filter(None, parts))


def _software(target: TargetReport) -> str:
    setup = target.setup
    frameworks = [setup.backend] if setup.backend else ["tensorflow", "torch", "jax"]
    names = [name for name in ("python", *frameworks, "keras") if name in setup.versions]
    parts = [target.engine, *(f"{name} {setup.versions[name]}" for name in names)]
    parts += [setup.dtype_policy, "XLA" if setup.xla else None, "TF32" if setup.tf32 else None]
    return ", ".join(filter(None, parts))


def invocations(report: Report) -> list[str]:
    """The commands that repeat the comparison."""
    commands = (shlex.join(source.invocation) for source in report.sources)
    return list(dict.fromkeys(filter(None, commands)))
