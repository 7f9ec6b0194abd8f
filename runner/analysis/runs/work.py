"""Tells whether two targets did the same amount of work, and how to compare them if not."""

from collections.abc import Sequence

from runner.analysis.model.values import Unit
from runner.analysis.runs.target_case import TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Kind
from runner.analysis.statistics import Samples, average


def runs_with_known_work(target: TargetCase) -> list[TimedRun]:
    """Returns the runs whose work is known: not an imported total, nor a job with no epochs."""
    return target.ok if target.with_epochs and not target.imported else target.with_epochs


def repeats_differ(target: TargetCase) -> bool:
    return _work_differs([target])


def targets_differ(one: TargetCase, other: TargetCase) -> bool:
    return one.same_job(other) and _work_differs([one, other])


def unequal(one: TargetCase, other: TargetCase) -> bool:
    return repeats_differ(one) or repeats_differ(other) or targets_differ(one, other)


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
    if len({run.epoch_count for run in runs}) > 1:
        return True
    # A log's counter may count samples or steps, of any batch size.
    if any(target.imported for target in targets):
        return False
    projected = any(run.projection for run in runs)
    return len({run.planned_steps if projected else run.steps for run in runs} - {None}) > 1


def steady_unit(one: TargetCase, other: TargetCase) -> Unit:
    """Returns the unit of the steady pace. It is a step only if steps are known to be alike."""
    runs = one.with_epochs + other.with_epochs
    if one.imported or other.imported or not one.same_job(other):
        return "epoch"
    if not compared_by_pace(one, other) or not all(run.steps for run in runs):
        return "epoch"
    sizes = {frozenset(fit.batch_size for fit in run.fits if fit.epoch_count) for run in runs}
    return "sample" if len(sizes) > 1 and all(map(all, sizes)) else "step"


def steady_times(one: TargetCase, other: TargetCase) -> list[Samples]:
    """Returns the steady pace of each run of the two targets, in seconds per `steady_unit`."""
    unit = steady_unit(one, other)
    weights = None
    if unequal(one, other) and one.kind_count == other.kind_count > 1:
        # More epochs of a cheap kind of fit must not look like speed, so both get the mix of `one`.
        weights = [
            average(_steady_seconds_and_units(r, r.kinds[i], unit)[1] for r in one.with_epochs) or 0
            for i in range(one.kind_count)
        ]
    return [[_mixed_pace(run, unit, weights) for run in target.ok] for target in (one, other)]


def steady_pace(run: TimedRun, kind: Kind, unit: Unit) -> float | None:
    seconds, units = _steady_seconds_and_units(run, kind, unit)
    return seconds / units if units else None


def _mixed_pace(run: TimedRun, unit: Unit, weights: Sequence[float] | None) -> float | None:
    if not weights or not any(weights) or not run.epoch_count:
        return steady_pace(run, run.fits, unit)
    mixed = 0.0
    for kind, weight in zip(run.kinds, weights, strict=True):
        pace = steady_pace(run, kind, unit)
        if weight and pace is None:
            return None
        mixed += weight * (pace or 0)
    return mixed / sum(weights)


def _steady_seconds_and_units(run: TimedRun, kind: Kind, unit: Unit) -> tuple[float, int]:
    seconds, units = 0.0, 0
    for fit in kind:
        per_step = (fit.batch_size or 0) if unit == "sample" else 1
        steady_seconds, epochs, steps = run.steady_totals(fit)
        seconds += steady_seconds
        units += epochs if unit == "epoch" else steps * per_step
    return seconds, units
