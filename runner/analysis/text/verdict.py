"""The sentences that answer the user's question about one case."""

from collections.abc import Iterator

from runner.analysis import wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Measure, Ratio, Speedup
from runner.analysis.text.money import break_even, epochs_differ, left_out, price_caveats, rent

# With more targets than this beside the baseline, the table says it better than sentences do.
MAX_SENTENCES = 3
# Start-up dilutes every ratio a little. Beyond this factor, the wall time alone would mislead.
DILUTED = 1.25
# Rounding that moves a ratio by less than this is not worth a mention.
NOTABLE_ROUNDING = 1.02


def case_verdict(case: CaseReport, baseline: str) -> Iterator[str]:
    if case.cheapest and case.fastest:
        yield " ".join([rent(case, case.cheapest, case.fastest), *price_caveats(case)])
    others = [name for name in case.targets if name != baseline]
    if not others:
        yield _alone(case.targets[baseline])
    elif fault := _fault(case.targets.get(baseline)):
        yield f"No speedups: the baseline, {baseline}, {fault}."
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
                yield from left_out(case.fastest)
            compared = [second if best == baseline else best]
        for name in compared:
            yield from speedup_sentences(case, baseline, name)
        for name in others:
            if reason := why_no_speedup(case, baseline, name):
                yield f"{case.targets[name].label} has no speedup: {reason}."
        for name in compared:
            yield from break_even(case, baseline, name)
    if not case.cheapest:
        yield from price_caveats(case)


def in_training_alone(case: CaseReport, baseline: str, name: str) -> str | None:
    """The claim for `train`, where it is clear and the wall time waters it down."""
    speedup = case.speedups[name]
    main, train = speedup.main, speedup.train
    if speedup.headline != "wall" or not main or not train or train.may_be(1):
        return None
    if any(note.topic == "more-than-wall" for note in case.notes):
        return None
    if 1 / DILUTED < train.ratio / main.ratio < DILUTED and not main.may_be(1):
        return None
    return _claim(train, case.targets[name].label, case.targets[baseline].label)


def speedup_sentences(case: CaseReport, baseline: str, name: str) -> Iterator[str]:
    speedup = case.speedups[name]
    assert speedup.main is not None
    pair = (case.targets[name].label, case.targets[baseline].label)
    yield _claim(speedup.main, *pair) + _measure(speedup, speedup.headline)
    if speedup.basis != speedup.headline and speedup.overall:
        claim = _claim(speedup.overall, *pair) + _measure(speedup, speedup.basis)
        yield f"With start-up and warm-up, {claim}."
    if alone := in_training_alone(case, baseline, name):
        yield f"In training alone, {alone}."
    ours, theirs = case.targets[name], case.targets[baseline]
    if epochs_differ(ours, theirs):
        yield _epochs_done(speedup, ours, theirs)
    yield from _steps_of_logs(ours, theirs)


def _epochs_done(speedup: Speedup, ours: TargetReport, theirs: TargetReport) -> str:
    done = wording.span(ours.epoch_counts)
    counts = (
        f"{ours.label} did {done} epoch{'' if done == '1' else 's'} and "
        f"{theirs.label} did {wording.span(theirs.epoch_counts)}"
    )
    if speedup.basis == "steady":
        return f"{counts}, so their totals are not compared."
    if speedup.steady is None:
        return f"But {counts}, and no steady epoch is left to compare."
    return (
        f"But {counts}. For each steady epoch, {_claim(speedup.steady, ours.label, theirs.label)}."
    )


def _steps_of_logs(ours: TargetReport, theirs: TargetReport) -> Iterator[str]:
    """A log does not show its batch size, so other step counts may or may not be other work."""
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
    means = map(wording.seconds, (ratio.baseline_seconds, ratio.target_seconds))
    times = " against ".join(wording.marked(mean, ratio.projected) for mean in means)
    if ratio.may_be(1):
        margin = _margin(ratio, invert=False)
        return f"{theirs} and {ours} show no clear difference ({margin}): {times}"
    slower = ratio.ratio < 1
    factor = wording.marked(wording.times(max(ratio.ratio, 1 / ratio.ratio)), ratio.projected)
    claim = f"{factor} {'slower' if slower else 'faster'}"
    return f"{ours} is {claim} than {theirs} ({_margin(ratio, slower)}): {times}"


def why_no_speedup(case: CaseReport, baseline: str, name: str) -> str | None:
    if fault := _fault(case.targets[name]):
        return f"it {fault}"
    if fault := _fault(case.targets.get(baseline)):
        return f"the baseline, {baseline}, {fault}"
    speedup = case.speedups[name]
    if speedup.main:
        return None
    pair = (case.targets[baseline], case.targets[name])
    if all(getattr(target, speedup.headline) for target in pair):
        return "a time is zero, or too coarsely rounded to divide"
    if speedup.headline == "steady":
        return "the runs did unequal work, and no steady epoch is left to compare"
    return "a total (wall) and a log's epochs (train) are not the same measure"


def _fault(target: TargetReport | None) -> str | None:
    if target is None or not target.runs:
        return "was not run"
    if any(run.status == "wrong-device" for run in target.runs):
        return "trained on the wrong device"
    if target.untrained:
        return "exited without finishing an epoch"
    return None if target.ok_runs else f"has no finished run ({target.status})"


def _margin(ratio: Ratio, invert: bool) -> str:
    def between(low: float, high: float) -> str:
        return wording.interval(1 / high, 1 / low) if invert else wording.interval(low, high)

    if ratio.low is not None and ratio.high is not None:
        return f"95%: {between(ratio.low, ratio.high)}"
    if ratio.rounding and ratio.rounding[1] > NOTABLE_ROUNDING * ratio.ratio:
        cause = "the projection" if ratio.projected else "rounding"
        return f"one run gives no interval; {cause} alone allows {between(*ratio.rounding)}"
    return "one run gives no interval"


def _measure(speedup: Speedup, measure: Measure) -> str:
    steady = f" for each steady {speedup.steady_per}"
    return {"wall": "", "train": " of training", "steady": steady}[measure]


def _alone(target: TargetReport) -> str:
    time = target.wall or target.train
    took = f"{'would take' if target.projected else 'took'} {wording.mean(time)}"
    if time and time.low is not None and time.high is not None:
        took += f" (95%: {wording.seconds(time.low)} to {wording.seconds(time.high)})"
    outcome = _fault(target) or took
    return f"{target.label} {outcome}; there is no other target to compare it with."
