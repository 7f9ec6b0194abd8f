"""The sentences that compare one target with another."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis import wording
from runner.analysis.figures.speedups import STARTUP_NOISE_SECONDS
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import MAX_LEVEL_RATIO, CaseReport, Ratio, Speedup
from runner.analysis.text import money
from runner.analysis.text.money import DILUTED

# A judgement: rounding that moves a ratio by less than this is not worth a mention.
NOTABLE_ROUNDING = 1.02


@dataclass(frozen=True)
class Pair:
    """A target and the one that it is compared with. They must have a headline ratio."""

    case: CaseReport
    baseline: str
    name: str

    @property
    def ours(self) -> TargetReport:
        return self.case.targets[self.name]

    @property
    def theirs(self) -> TargetReport:
        return self.case.targets[self.baseline]

    @property
    def speedup(self) -> Speedup:
        return self.case.speedups[self.name]

    @property
    def main(self) -> Ratio:
        assert self.speedup.main is not None
        return self.speedup.main

    @property
    def whole(self) -> Ratio | None:
        """The ratio of the whole job or of all its training, if the totals can be compared."""
        return None if self.speedup.basis == "steady" else self.speedup.overall

    @property
    def deciding(self) -> Ratio:
        return self.whole or self.main

    @property
    def hidden_pace(self) -> Ratio | None:
        """The ratio of the training itself, if it is clear and the total tells another story."""
        speedup, whole = self.speedup, self.whole
        overlap = any(note.topic == "overlap" for note in self.case.notes)
        paces = [None if overlap else speedup.steady, speedup.train]
        pace = next((ratio for ratio in paces if ratio and ratio.rules_out(1)), None)
        if not whole or not pace or pace is whole or self.amounts:
            return None
        alike = 1 / DILUTED < pace.ratio / whole.ratio < DILUTED
        return None if alike and direction(pace) == direction(whole) else pace

    @property
    def depends_on_amount(self) -> bool:
        """True if totals are compared, although the job asks one target for more work."""
        return bool(self.whole and self.amounts)

    @property
    def depends_on_length(self) -> bool:
        """True if the target that trains faster does not win a job as short as this."""
        pace = self.hidden_pace
        return pace is not None and direction(pace) != direction(self.deciding)

    @property
    def short_job_winner(self) -> str | None:
        """The target that finishes this job first, although the other one trains faster."""
        way = direction(self.deciding) if self.depends_on_length else 0
        return {1: self.name, -1: self.baseline}.get(way)

    @property
    def amounts(self) -> str | None:
        """A clause that says how much each target did, if that differs."""
        speedup, ours, theirs = self.speedup, self.ours, self.theirs
        by_pace = speedup.basis == "steady"
        if by_pace and speedup.steady_per == "sample":
            noun, counts = "sample", (ours.sample_counts, theirs.sample_counts)
            if not all(counts):
                return f"{ours.label} and {theirs.label} trained on different numbers of samples"
        elif money.epochs_differ(ours, theirs):
            noun, counts = "epoch", (ours.epoch_counts, theirs.epoch_counts)
        elif money.steps_differ(ours, theirs) or (by_pace and not ours.epoch_counts):
            noun, counts = "step", (ours.step_counts, theirs.step_counts)
        else:
            return None
        if not all(counts) or len(counts[0] | counts[1]) == 1:
            return None
        return (
            f"{ours.label} did {wording.counts(counts[0], noun)} and "
            f"{theirs.label} did {wording.span(counts[1])}"
        )


def direction(ratio: Ratio) -> int:
    """Returns 1 if the target is clearly faster, -1 if it is clearly slower, and else 0."""
    return 0 if not ratio.rules_out(1) else 1 if ratio.ratio > 1 else -1


def is_level(ratio: Ratio) -> bool:
    """True if the interval holds 1, and is too narrow to hide a difference that matters."""
    low, high = ratio.low or 0, ratio.high or 0
    return ratio.holds(1) and 1 / MAX_LEVEL_RATIO <= low <= high <= MAX_LEVEL_RATIO


def claim(pair: Pair) -> str:
    """Returns a clause such as "gpu is 2.00x faster than cpu (95%: 1.90-2.10)".

    Where start-up or warm-up hides the pace of the training, the clause gives both ratios.
    """
    labels = pair.ours.label, pair.theirs.label
    if (pace := pair.hidden_pace) is None or (whole := pair.whole) is None:
        # Under --quick the headline is the pace, which is known better than the whole job.
        by_main = direction(pair.main) == direction(pair.deciding)
        measure = pair.speedup.headline if by_main else pair.speedup.basis
        ratio = pair.main if by_main else pair.deciding
        if direction(ratio) and _may_be_only_startup(pair):
            return f"{labels[0]} looks {factor(ratio)} than {labels[1]}, which may be only start-up"
        return _ratio_clause(ratio, "is" if measure == "wall" else "trains", *labels)
    on_wall = pair.speedup.basis == "wall"
    if direction(pace) == direction(whole):
        when = "after warm-up" if pace is pair.speedup.steady else "in training alone"
        both = _ratio_clause(whole, "is" if on_wall else "trains", *labels)
        return f"{both}, and {factor(pace)} {when}"
    total = "with start-up the whole job" if on_wall else "with warm-up its whole training"
    outcome = f"is {factor(whole)}" if direction(whole) else "shows no clear difference"
    margin = interval(whole, as_factor=bool(direction(whole)))
    return f"{_ratio_clause(pace, 'trains', *labels)}, but {total} {outcome}{margin}"


def _may_be_only_startup(pair: Pair) -> bool:
    """True if single runs with no time of their training differ by what a cold start can add."""
    main = pair.main
    untimed = main.low is None and money.only_wall_time(pair.case, pair.baseline, pair.name)
    return untimed and abs(main.baseline_seconds - main.target_seconds) <= STARTUP_NOISE_SECONDS


def gap(ratio: Ratio) -> float:
    return max(ratio.ratio, 1 / ratio.ratio)


def factor(ratio: Ratio) -> str:
    size = wording.marked(wording.times(gap(ratio)), ratio.projected)
    return f"{size} {'slower' if ratio.ratio < 1 else 'faster'}"


def _ratio_clause(ratio: Ratio, verb: str, ours: str, theirs: str) -> str:
    if ratio.holds(1):
        return f"{theirs} and {ours} show no clear difference{interval(ratio, False)}"
    size = f"{factor(ratio)} than {theirs}{interval(ratio, True)}"
    if ratio.may_be(1):
        return f"{ours} looks {size}, which may be chance among several comparisons"
    if not ratio.rules_out(1):
        return f"{ours} looks {size}, which may be chance in a single run"
    return f"{ours} {verb} {size}"


def interval(ratio: Ratio, as_factor: bool) -> str:
    """Returns the range in brackets, or "". `as_factor` turns 0.5 into 2, as `factor` does."""

    def between(low: float, high: float) -> str:
        turn = as_factor and ratio.ratio < 1
        return wording.interval(1 / high, 1 / low) if turn else wording.interval(low, high)

    if ratio.low is not None and ratio.high is not None:
        return f" (95%: {between(ratio.low, ratio.high)})"
    if not ratio.bounds or ratio.bounds[1] <= NOTABLE_ROUNDING * ratio.ratio:
        return ""
    cause = "the projection" if ratio.projected else "rounding" if ratio.rounding else "start-up"
    return f" ({cause} allows {between(*ratio.bounds)})"


def choice(pair: Pair) -> str:
    """Returns the ending of a claim that says which of the two to use, or ""."""
    way = direction(pair.deciding)
    if pair.depends_on_amount or pair.depends_on_length:
        return ""
    if way:
        return f", so use {pair.ours.label}" if way > 0 else f", so stay with {pair.theirs.label}"
    return ", so use whichever costs less" if is_level(pair.deciding) else ""


def choice_by_length(pair: Pair) -> Iterator[str]:
    """Yields which target to use, if the one that trains faster does not win this short job."""
    way, pace = direction(pair.deciding), pair.hidden_pace
    if not pace or not pair.depends_on_length:
        return
    slow, fast = (pair.theirs, pair.ours) if pace.ratio > 1 else (pair.ours, pair.theirs)
    length = pace.ratio > 1 and money.winning_length(pair.case, pair.baseline, pair.name)
    longer = f"from {length} on" if length else "for a much longer one"
    if not pair.case.cheapest:
        now = slow.label if way else "either"
        counts, noun = slow.epoch_counts, "epoch"
        if pair.speedup.break_even_steps:
            counts, noun = slow.step_counts, "step"
        this = f"this job of {wording.counts(counts, noun)}" if counts else "a job this short"
        yield f"Use {now} for {this}, and {fast.label} {longer}."
    elif length:
        yield f"From {length} on, {fast.label} would finish first."


def times(pair: Pair) -> str:
    """Returns a sentence with the two times behind the ratio, each beside its target's name."""
    ratio = pair.deciding
    measure = pair.speedup.basis if pair.whole else pair.speedup.headline
    subject = {
        "wall": "The whole job",
        "train": "The training",
        "steady": f"After warm-up, each {pair.speedup.steady_per}",
    }[measure]
    ours, theirs = (
        f"{wording.marked(wording.seconds(seconds), ratio.projected)} on {target.label}"
        for seconds, target in (
            (ratio.target_seconds, pair.ours),
            (ratio.baseline_seconds, pair.theirs),
        )
    )
    verb = "would take" if ratio.projected and pair.whole else "takes"
    return f"{subject} {verb} {ours} and {theirs}."


def work_done(pair: Pair) -> Iterator[str]:
    """Yields how much work each target did, if that differs, and what can still be compared."""
    speedup = pair.speedup
    if not (amounts := pair.amounts):
        return
    if speedup.basis == "steady":
        yield f"{amounts}, so their totals are not compared."
    elif speedup.steady is None:
        yield f"But {amounts}, and too little is left after warm-up to compare their pace."
    else:
        pace = _ratio_clause(speedup.steady, "is", pair.ours.label, pair.theirs.label)
        yield f"But {amounts}. For each steady {speedup.steady_per}, {pace}."


def cautions(pair: Pair) -> Iterator[str]:
    """Yields what could make this comparison wrong."""
    speedup, ours, theirs = pair.speedup, pair.ours, pair.theirs
    if speedup.headline == "steady" and ours.imported and ours.fits and not ours.steady:
        yield (
            "The logs hold several kinds of training. Each kind counts as much as it does on "
            f"{theirs.label}."
        )
    yield from _steps_of_logs(ours, theirs)
    if _batches_unknown(speedup, ours, theirs):
        yield "The samples were not counted, so check that a step is the same work on both targets."
    if pair.main.low is None:
        yield "A single run gives no interval, so part of any difference may be chance."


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
        f"{wording.span(steps[1])} on {theirs.label}, so the batch size or the data differ too."
    )


def why_no_speedup(case: CaseReport, baseline: str, name: str) -> str | None:
    if reason := why_unusable(case.targets[name]):
        return f"it {reason}"
    if reason := why_unusable(case.targets.get(baseline)):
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
    return (
        "the total of a whole run and the epochs of a log are not the same measure. Import "
        "totals for both, or logs for both"
    )


def _same_but_for_ignored(case: CaseReport, name: str, other: str) -> bool:
    alike = (f.evidence.get("same_as") for f in case.findings if f.target == name)
    return any(isinstance(names, list) and other in names for names in alike)


def why_unusable(target: TargetReport | None) -> str | None:
    if target is None or not target.runs:
        return "was not run"
    if any(run.status == "wrong-device" for run in target.runs):
        return "trained on the wrong device"
    if target.untrained:
        return "exited without finishing an epoch or a step"
    return None if target.ok_runs else wording.ending(target.status)
