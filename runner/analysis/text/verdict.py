"""The sentences that answer the user's question about one case."""

from collections.abc import Iterator
from dataclasses import replace

from runner.analysis import wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Measure, Ratio, Speedup
from runner.analysis.text import money
from runner.analysis.text.money import DILUTED

# Both are judgements. With more targets beside the baseline, the table is clearer than text.
MAX_SENTENCES = 3
# Rounding that moves a ratio by less than this is not worth a mention.
NOTABLE_ROUNDING = 1.02
UNSEEN_WORK = (
    "That is only for the work that --quick timed. The job has other work, so the speedup and "
    "the cost of the whole job may be far from this."
)
ONLY_WALL_TIME = (
    "Only wall time is known. It includes start-up, such as imports and loading data, so the "
    "speedup of the training itself may be far from this, and no break-even price is given."
)


def case_verdict(case: CaseReport, baseline: str) -> Iterator[str]:
    if case.cheapest and case.fastest:
        advice = money.rent_advice(case, case.cheapest, case.fastest)
        yield " ".join([advice, *money.price_caveats(case)])
    others = [name for name in case.targets if name != baseline]
    if not others:
        yield _only_target(case.targets[baseline])
    elif reason := _why_unusable(case.targets.get(baseline)):
        yield f"No speedups: the baseline, {baseline}, {reason}."
    else:
        compared = [name for name in others if not why_no_speedup(case, baseline, name)]
        if len(compared) > MAX_SENTENCES and case.fastest:
            best, second = case.fastest.target, case.fastest.runner_up
            rank = "is the fastest"
            if not case.fastest.clear:
                level = "and the next are about level"
                rank = level if case.fastest.close else "looks fastest, but the runs cannot tell"
            yield (
                f"Of {len(compared) + 1 - len(case.fastest.apart)} targets, "
                f"{case.targets[best].label} {rank}; the next is {case.targets[second].label}."
            )
            if not case.cheapest:
                if case.fastest.by_sample:
                    yield "They are ranked by the time for each sample."
                yield from money.left_out(case.fastest)
            compared = [second if best == baseline else best]
        for name in compared:
            yield from speedup_sentences(case, baseline, name)
        if compared and money.only_wall_time(case, baseline, *compared):
            yield ONLY_WALL_TIME
        if compared and money.has_unseen_work(case, *case.targets):
            yield UNSEEN_WORK
        for name in others:
            if reason := why_no_speedup(case, baseline, name):
                yield f"{case.targets[name].label} has no speedup: {reason}."
        for name in compared:
            yield from money.break_even(case, baseline, name)
    for name, (earlier, speedup) in case.revisions.items():
        if earlier != baseline and speedup and speedup.main:
            yield from speedup_sentences(replace(case, speedups={name: speedup}), earlier, name)
    if not case.cheapest:
        yield from money.price_caveats(case)


def in_training_alone(case: CaseReport, baseline: str, name: str) -> str | None:
    """Returns the claim about training time, if it is clear and start-up hides it in wall time."""
    speedup = case.speedups[name]
    main, train = speedup.main, speedup.train
    if speedup.headline != "wall" or not main or not train or train.may_be(1):
        return None
    if 1 / DILUTED < train.ratio / main.ratio < DILUTED and not main.may_be(1):
        return None
    return _claim(train, case.targets[name].label, case.targets[baseline].label)


def speedup_sentences(case: CaseReport, baseline: str, name: str) -> Iterator[str]:
    speedup = case.speedups[name]
    assert speedup.main is not None
    pair = (case.targets[name].label, case.targets[baseline].label)
    yield _claim(speedup.main, *pair) + _measure_suffix(speedup, speedup.headline)
    if speedup.basis != speedup.headline and speedup.overall:
        claim = _claim(speedup.overall, *pair) + _measure_suffix(speedup, speedup.basis)
        yield f"With start-up and warm-up, {claim}."
    if alone := in_training_alone(case, baseline, name):
        yield f"In training alone, {alone}."
    ours, theirs = case.targets[name], case.targets[baseline]
    if amounts := _unequal_amounts(speedup, ours, theirs):
        yield _work_done(speedup, amounts, *pair)
    elif _warm_up_hides_pace(case, speedup):
        assert speedup.steady is not None
        yield f"After warm-up, {_claim(speedup.steady, *pair)}{_measure_suffix(speedup, 'steady')}."
    if speedup.headline == "steady" and ours.imported and ours.fits and not ours.steady:
        yield f"These times are means over unlike fits, each weighted as on {theirs.label}."
    yield from _steps_of_logs(ours, theirs)
    if _batches_unknown(speedup, ours, theirs):
        yield "Their samples were not counted, so check that a step is the same work on both."


def _warm_up_hides_pace(case: CaseReport, speedup: Speedup) -> bool:
    """True if the steady ratio is clear, and far from every ratio that the verdict has given."""
    steady = speedup.steady
    if speedup.headline == "steady" or not steady or not steady.rules_out(1):
        return False
    if any(note.topic == "overlap" for note in case.notes):
        return False
    others = (ratio.ratio for ratio in (speedup.main, speedup.train) if ratio)
    return not any(1 / DILUTED < steady.ratio / other < DILUTED for other in others)


def _unequal_amounts(speedup: Speedup, ours: TargetReport, theirs: TargetReport) -> str | None:
    """Returns a clause that says how much each target did, if that differs."""
    if speedup.basis == "steady" and speedup.steady_per == "sample":
        noun, counts = "sample", (ours.sample_counts, theirs.sample_counts)
        if not all(counts):
            return f"{ours.label} and {theirs.label} trained on different numbers of samples"
    elif money.epochs_differ(ours, theirs):
        noun, counts = "epoch", (ours.epoch_counts, theirs.epoch_counts)
    elif money.steps_differ(ours, theirs) or (speedup.basis == "steady" and not ours.epoch_counts):
        noun, counts = "step", (ours.step_counts, theirs.step_counts)
    else:
        return None
    if not all(counts) or len(counts[0] | counts[1]) == 1:
        return None
    return (
        f"{ours.label} did {wording.counts(counts[0], noun)} and "
        f"{theirs.label} did {wording.span(counts[1])}"
    )


def _work_done(speedup: Speedup, amounts: str, ours: str, theirs: str) -> str:
    if speedup.basis == "steady":
        return f"{amounts}, so their totals are not compared."
    if speedup.steady is None:
        return f"But {amounts}, and no steady pace is left to compare."
    claim = _claim(speedup.steady, ours, theirs)
    return f"But {amounts}. For each steady {speedup.steady_per}, {claim}."


def _batches_unknown(speedup: Speedup, ours: TargetReport, theirs: TargetReport) -> bool:
    """True if jobs with other params or ranks are compared by steps whose size is unknown."""
    jobs = [(target.setup.command, target.setup.params, target.ranks) for target in (ours, theirs)]
    by_steps = speedup.step and not (ours.epoch_counts and theirs.epoch_counts)
    counted = ours.sample_counts and theirs.sample_counts
    return bool(by_steps) and jobs[0] != jobs[1] and not counted


def _steps_of_logs(ours: TargetReport, theirs: TargetReport) -> Iterator[str]:
    """Warns if imported logs differ in steps per epoch. A log does not show its batch size."""
    steps = [
        {epoch.steps for run in target.ok_runs for epoch in run.epochs if epoch.steps}
        for target in (ours, theirs)
    ]
    if not (ours.imported or theirs.imported) or not all(steps) or steps[0] == steps[1]:
        return
    yield (
        f"An epoch has {wording.span(steps[0])} steps on {ours.label} and "
        f"{wording.span(steps[1])} on {theirs.label}: the batch size or the data differ too."
    )


def _claim(ratio: Ratio, ours: str, theirs: str) -> str:
    """Returns a clause such as "gpu is 2.00x faster than cpu (95%: ...): 10 s against 5 s"."""
    means = map(wording.seconds, (ratio.baseline_seconds, ratio.target_seconds))
    times = " against ".join(wording.marked(mean, ratio.projected) for mean in means)
    if ratio.holds(1):
        margin = _interval_text(ratio, invert=False)
        return f"{theirs} and {ours} show no clear difference ({margin}): {times}"
    slower = ratio.ratio < 1
    factor = wording.marked(wording.times(max(ratio.ratio, 1 / ratio.ratio)), ratio.projected)
    claim = f"{factor} {'slower' if slower else 'faster'}"
    gap = f"{claim} than {theirs} ({_interval_text(ratio, slower)})"
    if ratio.may_be(1):
        return f"{ours} looks {gap}, which may be chance among several comparisons: {times}"
    return f"{ours} is {gap}: {times}"


def why_no_speedup(case: CaseReport, baseline: str, name: str) -> str | None:
    if reason := _why_unusable(case.targets[name]):
        return f"it {reason}"
    if reason := _why_unusable(case.targets.get(baseline)):
        return f"the baseline, {baseline}, {reason}"
    speedup = case.speedups[name]
    if speedup.main:
        return None
    if any(f.code == "impossible-times" and f.target in (baseline, name) for f in case.findings):
        return "some of the times cannot be true"
    if _same_but_for_ignored(case, baseline, name) or _same_but_for_ignored(case, name, baseline):
        return f"it differs from {baseline} only in a setting that was not seen to be applied"
    pair = (case.targets[baseline], case.targets[name])
    if all(getattr(target, speedup.headline) for target in pair):
        return "a time is zero, or too coarsely rounded to divide"
    if speedup.headline == "steady":
        return "the runs did unequal work, and no steady epoch or step is left to compare"
    return "a total (wall) and a log's epochs (train) are not the same measure"


def _same_but_for_ignored(case: CaseReport, name: str, other: str) -> bool:
    alike = (f.evidence.get("same_as") for f in case.findings if f.target == name)
    return any(isinstance(names, list) and other in names for names in alike)


def _why_unusable(target: TargetReport | None) -> str | None:
    if target is None or not target.runs:
        return "was not run"
    if any(run.status == "wrong-device" for run in target.runs):
        return "trained on the wrong device"
    if target.untrained:
        return "exited without finishing an epoch or a step"
    return None if target.ok_runs else f"has no finished run ({target.status})"


def _interval_text(ratio: Ratio, invert: bool) -> str:
    def between(low: float, high: float) -> str:
        return wording.interval(1 / high, 1 / low) if invert else wording.interval(low, high)

    if ratio.low is not None and ratio.high is not None:
        return f"95%: {between(ratio.low, ratio.high)}"
    if ratio.bounds and ratio.bounds[1] > NOTABLE_ROUNDING * ratio.ratio:
        cause = "the projection" if ratio.projected else "rounding"
        return f"one run gives no interval; {cause} alone allows {between(*ratio.bounds)}"
    return "one run gives no interval"


def _measure_suffix(speedup: Speedup, measure: Measure) -> str:
    steady = f" for each steady {speedup.steady_per}"
    return {"wall": "", "train": " of training", "steady": steady}[measure]


def _only_target(target: TargetReport) -> str:
    time = target.wall or target.train
    took = f"{'would take' if target.projected else 'took'} {wording.mean(time)}"
    if time and time.low is not None and time.high is not None:
        took += f" (95%: {wording.seconds(time.low)} to {wording.seconds(time.high)})"
    outcome = _why_unusable(target) or (took if time else "has no time that can be used")
    return f"{target.label} {outcome}; there is no other target to compare it with."
