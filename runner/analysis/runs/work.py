"""Whether two sides did the same amount of work, and how to compare them if not."""

from collections.abc import Sequence

from runner.analysis.model.values import Unit
from runner.analysis.runs.side import Side
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Kind
from runner.analysis.statistics import average


def trained(side: Side) -> list[TimedRun]:
    """The runs whose work is known. A plain total, or a job with nothing captured, has none."""
    with_epochs = [run for run in side.ok if run.epoch_count]
    return side.ok if with_epochs and not side.imported else with_epochs


def repeats_differ(side: Side) -> bool:
    return _work_differs([side])


def targets_differ(one: Side, other: Side) -> bool:
    return one.same_job(other) and _work_differs([one, other])


def unequal(one: Side, other: Side) -> bool:
    return repeats_differ(one) or repeats_differ(other) or targets_differ(one, other)


def cover_alike(one: Side, other: Side) -> bool:
    """Of two programs, one may be stopped in the first of its folds while the other does all."""
    fits = {len(run.fits) for side in (one, other) for run in side.ok}
    return len(fits) == 1 or not (one.projected or other.projected)


def goes_by_pace(one: Side, other: Side) -> bool:
    """Whether `steady` is the headline."""
    by_pace = one.projected or other.projected or unequal(one, other)
    return by_pace and bool(trained(one) and trained(other))


def _work_differs(sides: Sequence[Side]) -> bool:
    runs = [run for side in sides for run in trained(side)]
    if len({run.epoch_count for run in runs}) > 1:
        return True
    # A log's counter may count samples or steps, of any batch size.
    if any(side.imported for side in sides):
        return False
    projected = any(run.projection for run in runs)
    return len({run.planned_steps if projected else run.steps for run in runs} - {None}) > 1


def steady_unit(one: Side, other: Side) -> Unit:
    """A step is a fair unit only where it is known to be the same step on both sides."""
    runs = [run for side in (one, other) for run in side.ok if run.epoch_count]
    if one.imported or other.imported or not one.same_job(other) or not goes_by_pace(one, other):
        return "epoch"
    if not all(run.steps for run in runs):
        return "epoch"
    sizes = {frozenset(fit.batch_size for fit in run.fits if fit.epoch_count) for run in runs}
    return "sample" if len(sizes) > 1 and all(map(all, sizes)) else "step"


def steady_times(one: Side, other: Side) -> tuple[list[float | None], list[float | None]]:
    """Each run's steady time for one `steady_unit`."""
    unit = steady_unit(one, other)
    weights = None
    if unequal(one, other) and one.kinds_of_fit == other.kinds_of_fit > 1:
        # More epochs of a cheap kind of fit must not read as speed: both get the first one's mix.
        weights = [
            average(_steady(run, run.kinds[at], unit)[1] for run in one.ok if run.epoch_count)
            or 0.0
            for at in range(one.kinds_of_fit)
        ]
    ours, theirs = ([_pace(run, unit, weights) for run in side.ok] for side in (one, other))
    return ours, theirs


def steady_pace(run: TimedRun, kind: Kind, unit: Unit) -> float | None:
    seconds, units = _steady(run, kind, unit)
    return seconds / units if units else None


def _pace(run: TimedRun, unit: Unit, weights: Sequence[float] | None) -> float | None:
    if not weights or not any(weights) or not run.epoch_count:
        return steady_pace(run, run.fits, unit)
    mixed = 0.0
    for kind, weight in zip(run.kinds, weights, strict=True):
        pace = steady_pace(run, kind, unit)
        if weight and pace is None:
            return None
        mixed += weight * (pace or 0)
    return mixed / sum(weights)


def _steady(run: TimedRun, kind: Kind, unit: Unit) -> tuple[float, int]:
    seconds, units = 0.0, 0
    for fit in kind:
        per_step = (fit.batch_size or 0) if unit == "sample" else 1
        steady_seconds, epochs, steps = run.steady_share(fit)
        seconds += steady_seconds
        units += epochs if unit == "epoch" else steps * per_step
    return seconds, units
