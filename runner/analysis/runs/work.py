"""Tells whether two targets did the same amount of work, and how to compare them if not."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis.model.values import Unit
from runner.analysis.runs import steps
from runner.analysis.runs.target_case import TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Kind
from runner.analysis.statistics import Samples, average, known

# A judgement: counts of samples this close are the same work. A sampler pads each rank's share, a
# loader may drop a last batch, and one that reads ahead is counted for batches that go unused.
ALIKE_SAMPLES = 1.02


@dataclass(frozen=True)
class Pace:
    """Says how the steady pace of two targets is compared."""

    unit: Unit
    of_steps: bool = False
    """True if it comes from the steady step, and false if it comes from the steady epochs."""


def runs_with_known_work(target: TargetCase) -> list[TimedRun]:
    """Returns the runs whose work is known: not an imported total, nor a job that was not timed."""
    if target.trained and not target.imported and not target.untimed_reasons:
        return target.ok
    return target.trained


def repeats_differ(target: TargetCase) -> bool:
    return _work_differs([target])


def targets_differ(one: TargetCase, other: TargetCase) -> bool:
    if one.same_job(other):
        return _work_differs([one, other])
    # A job that asks for more of the same epochs on one target wants their totals compared.
    runs = one.trained + other.trained
    lengths = _epoch_lengths(runs)
    same_epochs = len(lengths) == 1 and all(lengths.pop()) and not step_sizes_differ(runs)
    more_epochs = same_epochs and len({run.epoch_count for run in runs}) > 1
    return not more_epochs and samples_differ(one, other)


def _epoch_lengths(runs: Sequence[TimedRun]) -> set[tuple[int | None, ...]]:
    return {tuple(kind[0].epoch_steps for kind in run.kinds) for run in runs}


def unequal(one: TargetCase, other: TargetCase) -> bool:
    return repeats_differ(one) or repeats_differ(other) or targets_differ(one, other)


def samples_differ(*targets: TargetCase) -> bool:
    """True if the runs are known to have trained on different numbers of samples."""
    runs = [run for target in targets for run in target.trained]
    if not runs or any(t.imported for t in targets) or not all(run.samples for run in runs):
        return False
    return max(map(_fewest_samples, runs)) > ALIKE_SAMPLES * min(run.samples or 0 for run in runs)


def _fewest_samples(run: TimedRun) -> float:
    """Returns the run's samples, less the last batch of each epoch if its size is not known."""
    unsure = 0 if run.counted_samples and not run.projected else run.epoch_count
    return (run.samples or 0) - unsure * (run.step_size or 0)


def step_sizes_differ(runs: Sequence[TimedRun]) -> bool:
    """True if a step of one run is not the work of a step of another, or may not be."""
    sizes = known(run.step_size for run in runs)
    if len(sizes) < len(runs):
        return len({run.replicas for run in runs}) > 1
    return bool(sizes) and max(sizes) > ALIKE_SAMPLES * min(sizes)


def cover_same_fits(one: TargetCase, other: TargetCase) -> bool:
    """False if `--quick` stopped one target after fewer fits than the other one covers."""
    fits = {len(run.fits) for target in (one, other) for run in target.ok}
    return len(fits) == 1 or not (one.projected or other.projected)


def compared_by_pace(one: TargetCase, other: TargetCase) -> bool:
    """True if the headline is the steady pace, because a run is projected or the work differs."""
    by_pace = one.projected or other.projected or unequal(one, other)
    return by_pace and bool(runs_with_known_work(one) and runs_with_known_work(other))


def _work_differs(targets: Sequence[TargetCase]) -> bool:
    runs = [run for target in targets for run in runs_with_known_work(target)]
    runs = [run for run in runs if not run.is_open_ended]
    if len({run.epoch_count for run in runs}) > 1 or samples_differ(*targets):
        return True
    # A log's counter may count samples or steps, of any batch size.
    if any(target.imported for target in targets) and any(run.epoch_count for run in runs):
        return False
    # Twice the ranks make half the steps of the same samples.
    if step_sizes_differ(runs) and all(r.samples or r.epoch_count for r in runs):
        return False
    projected = any(run.projection for run in runs)
    return len({run.planned_steps if projected else run.step_count for run in runs} - {None}) > 1


def pace_of(one: TargetCase, other: TargetCase) -> Pace:
    """Chooses an epoch where epochs are alike, else a step where steps are, else a sample."""
    runs = one.trained + other.trained
    timed_steps = bool(one.trained and other.trained) and all(run.steady_step for run in runs)
    # A steady epoch says nothing about another stage that has only steps.
    steps_alone = any(not own.fit.epochs and not own.is_trial for r in runs for own in _whole(r))
    of_steps = timed_steps and (steps_alone or any(run.steady is None for run in runs))
    if one.imported or other.imported:
        return Pace("step", of_steps) if of_steps else Pace("epoch")
    same_job = one.same_job(other)
    needed = compared_by_pace(one, other) if same_job else targets_differ(one, other)
    if not of_steps and not (needed and all(run.step_count for run in runs)):
        return Pace("epoch")
    of_steps = of_steps or any(run.steps_only for run in runs)
    # If the size of a step is unknown, more steps in an epoch may well be smaller ones.
    if not same_job and not all(run.step_size for run in runs) and len(_epoch_lengths(runs)) > 1:
        return Pace("epoch")
    by_sample = step_sizes_differ(runs) or (not same_job and samples_differ(one, other))
    if by_sample and not all(run.step_size for run in runs):
        return Pace("epoch")
    return Pace("sample" if by_sample else "step", of_steps)


def _whole(run: TimedRun) -> list[steps.FitSteps]:
    return run.stepped_in([fit for fit in run.fits if not fit.projection])


def steady_times(one: TargetCase, other: TargetCase) -> list[Samples]:
    """Returns the steady pace of each run of the two targets, in seconds per unit of `pace_of`.

    Where the pace decides the comparison, trainings that ran at once count by the clock.
    """
    pace, weights = pace_of(one, other), None
    differ = unequal(one, other)
    if differ and one.kind_count == other.kind_count > 1:
        # More epochs of a cheap kind of fit must not look like speed, so both get the mix of `one`.
        weights = [
            average(_steady_seconds_and_units(r, r.kinds[i], pace)[1] for r in one.trained) or 0
            for i in range(one.kind_count)
        ]
    by_clock = differ or samples_differ(one, other)

    def seconds(run: TimedRun) -> float | None:
        found = _mixed_pace(run, pace, weights)
        return found / run.concurrency if found and by_clock else found

    return [[seconds(run) for run in target.ok] for target in (one, other)]


def steady_pace(run: TimedRun, kind: Kind, pace: Pace) -> float | None:
    seconds, units = _steady_seconds_and_units(run, kind, pace)
    return seconds / units if units else None


def _mixed_pace(run: TimedRun, pace: Pace, weights: Sequence[float] | None) -> float | None:
    if not weights or not any(weights) or not run.trained:
        fits = [] if run.has_unlike_fits else [*run.fits, *run.steps_only]
        return steady_pace(run, fits, pace)
    mixed = 0.0
    for kind, weight in zip(run.kinds, weights, strict=True):
        own = steady_pace(run, kind, pace)
        if weight and own is None:
            return None
        mixed += weight * (own or 0)
    return mixed / sum(weights)


def _steady_seconds_and_units(run: TimedRun, kind: Kind, pace: Pace) -> tuple[float, float]:
    if pace.of_steps and not run.distrusted:
        seconds, count, samples = steps.steady_totals(run.stepped_in(kind))
        return seconds, (samples or 0) if pace.unit == "sample" else count
    seconds, units = 0.0, 0.0
    for fit in kind:
        per_step = (fit.step_size or 0) if pace.unit == "sample" else 1
        steady_seconds, epochs, count = run.steady_totals(fit)
        seconds += steady_seconds
        units += epochs if pace.unit == "epoch" else count * per_step
    return seconds, units
