"""Chooses the one thing that the reader should do next."""

from runner.analysis import wording
from runner.analysis.model.values import CaseReport, Finding, Report
from runner.analysis.text import money
from runner.analysis.text.pairs import direction, is_level

# A judgement: with ten runs, an interval is about a third as wide as with three.
MORE_REPEATS = 10
# The advice that tends to gain the most comes first.
_ADVICE = ("input-bound", "straggling-rank", "fit-in-loop", "rnn-without-cudnn", "small-steps")
_TUNABLE = ("input-bound", "small-steps")


def next_step(report: Report) -> str | None:
    """Returns None if nothing is left to do, or if a failure or the answer already says what."""
    failed = any(run.status != "ok" for target in report.targets for run in target.runs)
    if failed or "gpu-fallback" in report.answer.told:
        return None
    findings = [f for case in report.cases for f in case.findings if f.remedy]
    warnings = [f for f in findings if f.severity != "advice" and f.code != "gpu-fallback"]
    if warnings:
        return min(warnings, key=lambda finding: finding.severity != "invalid").remedy
    if not report.all_ok:
        return None
    return _more_runs(report) or _best_advice(report) or _prices(report)


def _more_runs(report: Report) -> str | None:
    ratios = [ratio for case in report.cases for s in case.speedups.values() if (ratio := s.main)]
    imported = any(target.imported for target in report.targets)
    if any(ratio.low is None for ratio in ratios) and not imported:
        return "Run it again with `--repeats 3`, to see how much the times vary."
    runs = min((len(target.ok_runs) for target in report.targets), default=0)
    if not ratios or any(direction(r) or is_level(r) for r in ratios) or runs >= MORE_REPEATS:
        return None
    if imported:
        return "Import more runs of each target: a repeated NAME is a repeat."
    return f"Run it again with `--repeats {MORE_REPEATS}`. These runs vary too much to tell."


def _best_advice(report: Report) -> str | None:
    """Prefers advice about a GPU, and then about the fastest target."""

    def rank(found: tuple[CaseReport, Finding]) -> tuple[bool, bool, int]:
        case, finding = found
        on_gpu = case.targets[finding.target or ""].device.used == "gpu"
        order = _ADVICE.index(finding.code) if finding.code in _ADVICE else len(_ADVICE)
        return not on_gpu, case.clear_winner("fastest") != finding.target, order

    advice = [
        (c, f) for c in report.cases for f in c.findings if f.severity == "advice" and f.remedy
    ]
    if not advice:
        return None
    case, best = min(advice, key=rank)
    place = f"At {wording.assignments(case.sweep)}: " if case.sweep else ""
    problem = best.message.partition(". ")[0].rstrip(".")
    tune = " `runner tune` tries such settings for you." if best.code in _TUNABLE else ""
    return f"{place}{problem}. {best.remedy}{tune}"


def _prices(report: Report) -> str | None:
    pairs = ((case, name) for case in report.cases for name in case.speedups)
    if any(money.price_limit(case, report.baseline, name) for case, name in pairs):
        return "To compare costs, give each target its price: `--price TARGET=PER_HOUR`."
    return None
