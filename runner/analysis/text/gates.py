"""Judges `--min-speedup` and `--max-slowdown`, and says how each came out."""

from collections.abc import Iterator
from dataclasses import replace

from runner.analysis import wording
from runner.analysis.model.values import CaseReport, Gate, Measure, Outcome, Ratio, Report
from runner.analysis.text.pairs import NOTABLE_ROUNDING, why_no_speedup

_MEASURES = {"wall": "wall time", "train": "training time", "steady": "steady pace"}


def with_gates(report: Report, min_speedup: float | None, max_slowdown: float | None) -> Report:
    """Returns the report with the outcome of each limit that is given."""
    gates = []
    if min_speedup is not None:
        missed = missed_speedups(report, min_speedup)
        reached = f"Every target has a speedup of at least {min_speedup:g}x over {report.baseline}."
        outcome: Outcome = "failed" if missed else "passed"
        gates.append(Gate("--min-speedup", min_speedup, outcome, tuple(missed or [reached])))
    if max_slowdown is not None:
        gates.append(_slowdown_gate(report, max_slowdown))
    return replace(report, gates=tuple(gates))


def _slowdown_gate(report: Report, percent: float) -> Gate:
    """The worst outcome of any target and case is the gate's, and only that one is explained."""
    judged = list(_slowdowns(report, percent))
    outcomes: tuple[Outcome, ...] = ("failed", "undecided", "passed")
    for outcome in outcomes:
        if reasons := [reason for own, reason in judged if own == outcome]:
            return Gate("--max-slowdown", percent, outcome, tuple(reasons))
    reason = f"There is no target to compare with {report.baseline}."
    return Gate("--max-slowdown", percent, "undecided", (reason,))


def _slowdowns(report: Report, percent: float) -> Iterator[tuple[Outcome, str]]:
    for case in report.cases:
        # Between revisions, each target is compared with itself, and not with another device.
        pairs = case.revisions or {
            name: (report.baseline, case.speedups.get(name))
            for name in case.targets
            if name != report.baseline
        }
        for name, (baseline, speedup) in pairs.items():
            pair = replace(case, speedups={name: speedup} if speedup else {})
            outcome, reason = _slowdown(pair, baseline, name, percent)
            yield outcome, f"{_in_case(name, case)} {reason}."


def _slowdown(case: CaseReport, baseline: str, name: str, percent: float) -> tuple[Outcome, str]:
    if reason := why_no_speedup(case, baseline, name):
        return "undecided", f"cannot be judged: {reason}"
    speedup = case.speedups[name]
    assert speedup.main is not None
    outcome, reason = _judge(speedup.main, speedup.headline, baseline, percent)
    # In a short job, start-up hides a slower training. But work may also have moved between them.
    is_faster = speedup.main.ratio > 1 and speedup.main.rules_out(1)
    if outcome != "failed" and speedup.headline == "wall" and speedup.train and not is_faster:
        of_training = _judge(speedup.train, "train", baseline, percent)
        if of_training[0] == "failed":
            return of_training
    return outcome, reason


def _judge(ratio: Ratio, measure: Measure, baseline: str, percent: float) -> tuple[Outcome, str]:
    limit = 1 / (1 + percent / 100)

    def change(value: float) -> str:
        return f"{1 / value - 1:+.1%}"

    found = (
        f"changes {_MEASURES[measure]} by "
        f"{wording.marked(change(ratio.ratio), ratio.projected)} against {baseline}"
    )
    if ratio.low is None or ratio.high is None:
        return "undecided", f"{found}, but one run gives no interval. Use --repeats 3 or more"
    found += f" (95%: {change(ratio.high)} to {change(ratio.low)})"
    if ratio.may_be(limit):
        return "undecided", f"{found}. The runs cannot tell if it is over {percent:g}% slower"
    if ratio.ratio < limit:
        return "failed", f"{found}, so it is clearly over {percent:g}% slower"
    return "passed", found


def _in_case(name: str, case: CaseReport) -> str:
    return f"{name} at {wording.assignments(case.sweep)}" if case.sweep else name


def missed_speedups(report: Report, minimum: float) -> list[str]:
    """Returns a sentence for each target, in each case, that fails `--min-speedup`."""
    pairs = [(case, name) for case in report.cases for name in case.targets]
    others = [(case, name) for case, name in pairs if name != report.baseline]
    if not others:
        return [f"There is no target to compare with {report.baseline}."]
    return [
        f"{_in_case(name, case)} {miss}."
        for case, name in others
        if (miss := _why_missed(case, report.baseline, name, minimum))
    ]


def _why_missed(case: CaseReport, baseline: str, name: str, minimum: float) -> str | None:
    if case.targets[name].device.fell_back:
        return "fell back to the CPU"
    if reason := why_no_speedup(case, baseline, name):
        return f"has no speedup: {reason}"
    if case.targets[baseline].device.fell_back:
        return f"is compared with {baseline}, which fell back to the CPU"
    main = case.speedups[name].main
    assert main is not None
    low, high = main.rounding or (main.ratio, main.ratio)
    if low <= 1 <= high and low < minimum <= main.ratio and low * NOTABLE_ROUNDING < main.ratio:
        return (
            f"has times too coarsely rounded to tell it from {baseline}: they allow "
            f"{wording.interval(low, high)}, and the minimum is {minimum:g}x"
        )
    # 0.3 s over 0.1 s is just under 3 in floating point.
    if main.ratio >= minimum * (1 - 1e-12):
        return None
    shown = wording.number(main.ratio)
    if float(shown) >= minimum:
        shown = f"{main.ratio:.6g}"
    shown = wording.marked(shown, main.projected)
    return f"has a speedup of {shown}x over {baseline}, below the minimum of {minimum:g}x"
