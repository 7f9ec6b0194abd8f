"""The sentences about what `runner tune` found."""

from collections.abc import Iterator, Mapping

from runner.analysis import wording
from runner.analysis.model.tuning_values import Best, TunedTarget, Tuning
from runner.analysis.text.sweep import BATCH_CAUTION
from runner.results.tuning import TrialOutcome

_OUTCOMES: Mapping[TrialOutcome, str] = {
    "kept": "looks faster",
    "unclear": "no clear gain yet",
    "no-gain": "no clear gain",
    "replaced": "another value was faster",
    "needless": "adds nothing to the other settings",
    "trains-differently": "rejected, since it trains differently",
    "unchecked": "not kept, since it changes the arithmetic and cannot be checked",
    "ignored": "could not be applied",
    "failed": "crashed",
    "out-of-memory": "ran out of memory",
    "timeout": "took too long",
    "not-tried": "not tried, since the budget was too short",
}
STOPPED_EARLY = "The tuning was stopped early, so a faster setting may be missing."
_KEEP = "Keep the script as it is."
_MEASURE_AGAIN = "Tune again on an idle machine, or with a larger --budget."


def outcome_of(outcome: TrialOutcome, reason: str | None = None) -> str:
    return f"{_OUTCOMES[outcome]}: {reason}" if reason else _OUTCOMES[outcome]


def label_of(settings: Mapping[str, object]) -> str:
    """Writes settings as `loader_workers=4 tf32=true`."""
    return " ".join(f"{name}={str(value).lower()}" for name, value in settings.items())


def tuning_verdict(tuning: Tuning) -> Iterator[str]:
    yield from first_verdict(tuning)
    for name in list(tuning.targets)[1:]:
        yield from target_verdict(tuning, name)
    yield from tuning.comparison[1:]


def first_verdict(tuning: Tuning) -> list[str]:
    """Returns the verdict for the target that is fastest when tuned, and how it compares."""
    headline, *support = target_verdict(tuning, next(iter(tuning.targets)))
    compared = [f"With each target at its best: {text}" for text in tuning.comparison[:1]]
    return [headline, *compared, *support]


def target_verdict(tuning: Tuning, name: str) -> list[str]:
    """Returns what to do on one target, and then why."""
    target = tuning.targets[name]
    where = f" on {name}" if len(tuning.targets) > 1 else ""
    if not target.ran:
        return [f"Nothing was tuned{where}, since the job did not run to a result."]
    batch = [
        f"{wording.assignments(case.sweep)} trains the most samples a second."
        for case in target.batch_sizes[:1]
    ]
    if target.best:
        return [_speedup(target.best, where), *_saving(target.best, target), *batch]
    answer = f"Nothing clearly faster{where}{'' if tuning.finished else ' so far'}."
    if target.rejected:
        advice = _MEASURE_AGAIN if target.is_undecided else _KEEP
        return [f"{answer} {advice}", *batch, target.rejected]
    return [answer, *batch, _why_nothing(tuning, name)]


def _speedup(best: Best, where: str) -> str:
    ratio, what = best.speedup, "the whole job" if best.whole_job else "each step"
    times = wording.marked(wording.times(ratio.ratio), ratio.projected)
    if ratio.low is None or ratio.high is None:
        return f"Not confirmed: with the changes below, {what} looked {times} faster{where}."
    interval = wording.interval(ratio.low, ratio.high)
    return f"Make the changes below: {what} gets {times} faster{where} (95%: {interval})."


def _saving(best: Best, target: TunedTarget) -> Iterator[str]:
    if not best.confirmed:
        yield "The best of several trials often looks better than it is, so measure it again first."
        return
    ratio = best.speedup
    after, before = wording.seconds(ratio.target_seconds), wording.seconds(ratio.baseline_seconds)
    if best.saved_seconds is None:
        yield f"A step takes {after} instead of {before}. The whole job's time is not known."
    else:
        saved = [wording.difference(best.saved_seconds, ratio.baseline_seconds)]
        saved += [wording.money(best.saved_cost, target.currency)] if best.saved_cost else []
        about, saving = "about " * ratio.projected, " and ".join(saved)
        yield f"It takes {about}{after} instead of {before}, which saves {saving} a run."
    if best.break_even_steps:
        yield f"It starts more slowly, so it gains only after {best.break_even_steps:,} steps."


def _why_nothing(tuning: Tuning, name: str) -> str:
    tried = sum(trial.target == name for trial in tuning.trials)
    if any(each.target == name and each.outcome == "not-tried" for each in tuning.skipped):
        return f"The budget had time for {wording.count(tried, 'trial')}. Raise --budget for more."
    if tried:
        advice = f" {_KEEP}" if tuning.finished else ""
        return f"{wording.count(tried, 'setting')} {'was' if tried == 1 else 'were'} tried.{advice}"
    if not tuning.finished:
        return "No trial had ended yet."
    if not tuning.targets[name].has_steps:
        return "No training steps were seen, so no setting could be tried."
    return "Each setting that could help here is in use already, or does not apply."


def training_check(best: Best) -> Iterator[str]:
    """Says what is known about whether the tuned job still trains the same."""
    if best.compared_steps:
        steps = f"{best.compared_steps:,} steps"
        yield f"The loss matches the original's. Only the first {steps} were compared."
    else:
        yield f"The loss was not compared, since {best.not_compared}."
    if names := best.changes_arithmetic:
        verb = "changes" if len(names) == 1 else "change"
        yield f"{wording.listing(names)} {verb} the arithmetic, so check your final accuracy."


def sweep_sentences(target: TunedTarget) -> Iterator[str]:
    if target.batch_sizes:
        ranking = (
            f"{wording.assignments(case.sweep)} "
            + (
                f"({outcome_of(case.fault)})"
                if case.fault
                else f"({wording.amount(case.samples_per_second)}/s)"
            )
            for case in target.batch_sizes
        )
        yield f"By samples a second, in one run each: {'; '.join(ranking)}."
        yield BATCH_CAUTION
    if target.sweep:
        yield f"The settings were tried at {wording.assignments(target.sweep)}."
