"""`--min-speedup`."""

from runner.analysis import wording
from runner.analysis.model.values import CaseReport, Report
from runner.analysis.text.verdict import why_no_speedup


def missed_speedups(report: Report, minimum: float) -> list[str]:
    """One sentence for each target, in each case, that does not prove the minimum."""
    pairs = [(case, name) for case in report.cases for name in case.targets]
    others = [(case, name) for case, name in pairs if name != report.baseline]
    if not others:
        return [f"There is no target to compare with {report.baseline}."]
    return [
        f"{name}{f' at {wording.assignments(case.sweep)}' if case.sweep else ''} {miss}."
        for case, name in others
        if (miss := _miss(case, report.baseline, name, minimum))
    ]


def _miss(case: CaseReport, baseline: str, name: str, minimum: float) -> str | None:
    if case.targets[name].device.fell_back:
        return "fell back to the CPU"
    if reason := why_no_speedup(case, baseline, name):
        return f"has no speedup: {reason}"
    if case.targets[baseline].device.fell_back:
        return f"is compared with {baseline}, which fell back to the CPU"
    main = case.speedups[name].main
    assert main is not None
    # 0.3 s over 0.1 s is a hair under 3 in floating point.
    if main.ratio >= minimum * (1 - 1e-12):
        return None
    shown = wording.number(main.ratio)
    if float(shown) >= minimum:
        shown = f"{main.ratio:.6g}"
    shown = wording.marked(shown, main.projected)
    return f"has a speedup of {shown}x over {baseline}, below the minimum of {minimum:g}x"
