"""The result of `runner tune`, as lines that each format lays out. Their text is not escaped."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runner.analysis import Report, wording
from runner.analysis.model.tuning_values import Best, TrialReport, Tuning
from runner.analysis.text import tuning as sentences
from runner.report import prose

_NOTABLE_SPEEDUP = 1.1  # A judgement: a smaller gain in one trial may be noise.
_MAX_WARNINGS = 2  # A judgement: more would hide the lines to paste.


@dataclass(frozen=True)
class Line:
    kind: Literal["answer", "text", "item", "code", "command"]
    text: str
    """Code and commands are never wrapped, so that they can be copied."""


def sections(tuning: Tuning) -> list[list[Line]]:
    """Returns the answer for the fastest target, what to change, and then the other targets."""
    first, *others = tuning.targets
    found = [_answer(sentences.first_verdict(tuning)), *_explanation(tuning, first)]
    for name in others:
        best = tuning.targets[name].best
        found.append(
            [*_answer(sentences.target_verdict(tuning, name)), *(_edits(best) if best else ())]
        )
    return [lines for lines in found if lines]


def cautions(report: Report, tuning: Tuning) -> Iterator[str]:
    """Yields what could make the answer wrong."""
    if not tuning.finished:
        yield sentences.STOPPED_EARLY
    bests = {name: target.best for name, target in tuning.targets.items() if target.best}
    for name, best in bests.items():
        where = f"On {name}: " if len(tuning.targets) > 1 else ""
        yield from (where + text for text in sentences.training_check(best))
    is_busy = any("other_cpu_share" in f.evidence for f in report.cases[0].findings)
    if is_busy and any("threads" in best.settings for best in bests.values()):
        yield "The machine was busy. On an idle one, the change of threads may not help."
    if any(best.speedup.projected for best in bests.values()):
        yield f"{wording.PROJECTED} is projected from the first steps, without any later training."
    warnings = [text for text in prose.warnings(report, "") if text not in report.answer.cautions]
    yield from warnings[:_MAX_WARNINGS]
    if left_out := warnings[_MAX_WARNINGS:]:
        yield f"--details shows {wording.count(len(left_out), 'more warning')}."


def repeat_command(job_file: Path) -> str:
    return f"runner compare {shlex.quote(_shown(job_file))} --quick"


def paragraphs(report: Report, tuning: Tuning) -> list[list[Line]]:
    """Returns the whole result, for Markdown."""
    warnings = [Line("item", text) for text in cautions(report, tuning)]
    return [
        *sections(tuning),
        *map(_failure, prose.failures(report)),
        [Line("text", "Keep in mind:"), *warnings] if warnings else [],
        _how_to_repeat(tuning.job_file),
    ]


def details(tuning: Tuning) -> list[Line]:
    """Returns the part for the HTML page, which shows the failures and findings itself."""
    found = []
    for name, target in tuning.targets.items():
        found += _answer(sentences.target_verdict(tuning, name))
        found += (line for lines in _explanation(tuning, name) for line in lines)
        if target.best:
            found += (Line("text", text) for text in sentences.training_check(target.best))
        found += _how_to_repeat(target.job_file)
    return found


def _answer(verdict: list[str]) -> list[Line]:
    return [Line("answer", verdict[0]), *(Line("text", text) for text in verdict[1:])]


def _explanation(tuning: Tuning, name: str) -> Iterator[list[Line]]:
    target = tuning.targets[name]
    if target.best:
        yield list(_edits(target.best))
    yield [Line("text", text) for text in sentences.sweep_sentences(target)]
    trials = [each for each in (*tuning.trials, *tuning.skipped) if each.target == name]
    if items := [Line("item", text) for text in _trials(trials, target.best)]:
        yield [Line("text", "What each setting gave:"), *items]


def _how_to_repeat(job_file: Path | None) -> list[Line]:
    if not job_file:
        return []
    return [Line("text", "To measure it again:"), Line("command", repeat_command(job_file))]


def _edits(best: Best) -> Iterator[Line]:
    if best.lines:
        yield Line("text", "Put these lines into your script:")
    places = defaultdict(list)
    for edit in best.lines:
        places[edit.where].append(edit.code)
    for where, codes in places.items():
        yield Line("item", f"{where[:1].upper()}{where[1:]}:")
        yield Line("code", (", " if where.startswith("in the call") else "\n").join(codes))


def _trials(trials: list[TrialReport], best: Best | None) -> Iterator[str]:
    """Yields a line for each kept setting, and then one for all others that ended alike."""
    for name, gain in best.gains.items() if best else ():
        assert best
        about = "about " * (len(best.gains) > 1 or not best.confirmed)
        yield f"{sentences.label_of({name: best.settings[name]})}: {about}{wording.times(gain)}"
    alike = defaultdict(list)
    for trial in trials:
        if trial.outcome == "kept" and best:
            continue
        outcome = sentences.outcome_of(trial.outcome, trial.reason)
        if trial.outcome == "kept":
            outcome = "not confirmed"
        elif trial.outcome == "unchecked" and (trial.speedup or 0) > _NOTABLE_SPEEDUP:
            outcome = f"looked {wording.times(trial.speedup)} faster, but {outcome}"
        alike[outcome].append(sentences.label_of({trial.setting: trial.settings[trial.setting]}))
    yield from (f"{', '.join(labels)}: {outcome}" for outcome, labels in alike.items())


def _failure(failure: prose.Failure) -> list[Line]:
    lines = [Line("text", ": ".join(filter(None, [failure.heading, failure.cause])))]
    lines += [Line("code", "\n".join(failure.last_lines))] if failure.last_lines else []
    lines += [Line("text", text) for text in (failure.remedy or "").splitlines()]
    return lines + ([Line("command", f"Log: {_shown(failure.log)}")] if failure.log else [])


def _shown(path: Path) -> str:
    try:
        return str(path.relative_to(os.getcwd()))
    except (ValueError, OSError):
        return str(path)
