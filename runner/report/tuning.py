"""The result of `runner tune`, for a terminal and as Markdown: the answer, then what to do."""

import os
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from runner.analysis import Report, wording
from runner.analysis.model.tuning_values import Best, TrialReport, Tuning
from runner.analysis.text import tuning as sentences
from runner.report import prose
from runner.text import printable

_NOTABLE_SPEEDUP = 1.1  # A judgement: a smaller gain in one trial may be noise.
_DOUBTFUL_FINDINGS = ("unseen-work", "noisy")
_MAX_COMPARISON = 2  # These sentences hold the answer, and the HTML report has the rest.
_ANSI = {"answer": "1", "code": "36", "command": "36"}


@dataclass(frozen=True)
class Line:
    kind: Literal["answer", "text", "item", "code", "command"]
    text: str
    """Code and commands are never wrapped, so that they can be copied."""


def paragraphs(report: Report, tuning: Tuning) -> list[list[Line]]:
    """Returns the result in a form that each format can lay out. Its text is not escaped."""
    first, *others = tuning.targets
    found = list(_target(tuning, first))
    if tuning.comparison:
        sentences_shown = tuning.comparison[:_MAX_COMPARISON]
        found.append(_answer(["With each target at its best:", *sentences_shown]))
    for name in others:
        found.append([line for lines in _target(tuning, name, briefly=True) for line in lines])
    found += map(_failure, prose.failures(report))
    found.append([Line("text", text) for text in _cautions(report, tuning)])
    return [lines for lines in found if lines]


def details(tuning: Tuning) -> list[Line]:
    """Returns the part for the HTML page, which shows the failures and findings itself."""
    return [line for name in tuning.targets for lines in _target(tuning, name) for line in lines]


def render_tuning(report: Report, tuning: Tuning, *, colour: bool, width: int) -> str:
    blocks = [
        "\n".join(_for_terminal(line, colour, width) for line in lines)
        for lines in paragraphs(report, tuning)
    ]
    return "\n\n".join(blocks) + f"\nResults: {printable(_shown(report.results_dirs[0]))}\n"


def _for_terminal(line: Line, colour: bool, width: int) -> str:
    if line.kind in ("code", "command"):
        indent = "    " if line.kind == "code" else "  "
        text = "\n".join(indent + printable(each) for each in line.text.split("\n"))
    else:
        first, rest = ("  ", "    ") if line.kind == "item" else ("", "")
        text = textwrap.fill(
            printable(line.text),
            max(width, 40),
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return f"\x1b[{_ANSI[line.kind]}m{text}\x1b[0m" if colour and line.kind in _ANSI else text


def _answer(verdict: list[str]) -> list[Line]:
    return [Line("answer", verdict[0]), *(Line("text", text) for text in verdict[1:])]


def _target(tuning: Tuning, name: str, briefly: bool = False) -> Iterator[list[Line]]:
    target = tuning.targets[name]
    best = target.best
    yield [*_answer(sentences.target_verdict(tuning, name)), *(_edits(best) if best else ())]
    yield [Line("text", text) for text in sentences.sweep_sentences(target)]
    trials = [each for each in (*tuning.trials, *tuning.skipped) if each.target == name]
    if not briefly and (items := [Line("item", text) for text in _trials(trials, best)]):
        yield [Line("text", "What each setting gave:"), *items]
    lines = [Line("text", text) for text in sentences.training_check(best)] if best else []
    if target.job_file and not briefly:
        command = f"runner compare {shlex.quote(_shown(target.job_file))} --quick"
        lines += [Line("text", "To measure it again:"), Line("command", command)]
    yield lines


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


def _cautions(report: Report, tuning: Tuning) -> Iterator[str]:
    if not tuning.finished:
        yield "The tuning was stopped early, so a faster setting may be missing."
    if any(t.best and t.best.speedup.projected for t in tuning.targets.values()):
        yield f"{wording.PROJECTED} is projected from the first steps, without any later training."
    for group in prose.finding_groups(report):
        if group.severity == "invalid" or group.code in _DOUBTFUL_FINDINGS:
            yield f"Warning: {group.messages[0]}"


def _shown(path: Path) -> str:
    try:
        return str(path.relative_to(os.getcwd()))
    except (ValueError, OSError):
        return str(path)
