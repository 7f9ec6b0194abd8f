"""Splits a run's time into start-up, warm-up, steps, waiting, validation and the rest."""

from collections.abc import Callable

from runner.analysis.model.target_values import Split
from runner.analysis.quick.by_steps import StepProjection
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import Fit, Kind
from runner.analysis.statistics import average, known, median_or_none, total
from runner.results.events import Epoch


def split_time(run: TimedRun) -> Split | None:
    if not run.trained or run.distrusted or (whole := run.wall_or_train) is None:
        return None
    slow_steps = total(_slow_steps(run, kind) for kind in run.kinds)
    slow_validation = total(_warmup_excess(run, kind, _validation) for kind in run.kinds)
    validation = total(map(_validation_of_fit, run.fits))
    outside_epochs = sum(window.seconds for fit in run.fits for window in fit.last_windows)
    parts: tuple[float | None, ...] = (
        total([slow_steps, slow_validation]),
        max(0.0, sum(map(_steps, run.epochs)) + outside_epochs - (slow_steps or 0)),
        run.waiting,
        None if validation is None else validation - (slow_validation or 0),
    )
    if fit := next((fit for fit in run.fits if fit.projection), None):
        parts = tuple(total(pair) for pair in zip(parts, _projected(fit), strict=True))
    warmup, steps, waiting, validation = (part and part / run.concurrency for part in parts)
    if any(fit.queued for fit in run.fits):
        steps = validation = None
    startup = None if run.wall is None else _startup(run)
    if run.first_epoch_includes_startup:
        startup, warmup = warmup, None
    rest = whole - sum(known((startup, warmup, steps, waiting, validation)))
    return Split(startup, warmup, steps, waiting, validation, rest if rest > 1e-9 * whole else 0.0)


def _projected(fit: Fit) -> tuple[float | None, ...]:
    """Returns the warm-up, steps, waiting and validation of the projected epochs."""
    assert fit.projection
    projection, stop = fit.projection, fit.projection.stop
    if isinstance(projection, StepProjection):
        validation = projection.validation_seconds or None
        return projection.warmup_seconds, projection.steps_seconds, None, validation
    steady = fit.epochs[len(fit.epochs) - stop.steady_epochs :]
    own_training = projection.training.seconds_each - projection.borrowed_seconds
    steps = average(map(_steps, steady)) or own_training
    return (
        projection.warmup_seconds,
        steps * stop.epochs_left,
        projection.idle_seconds_each * stop.epochs_left or None,
        projection.validation_seconds or None,
    )


def _startup(run: TimedRun) -> float | None:
    starts = [fit.begin.t for fit in run.fits if fit.begin]
    for first in run.epochs[:1]:
        starts.append(None if first.t is None else max(0.0, first.t - first.seconds))
    return min(known(starts), default=None)


def _validation(epoch: Epoch) -> float:
    return epoch.validation_seconds or 0.0


def _validation_of_fit(fit: Fit) -> float | None:
    if fit.end and fit.end.validation_seconds is not None:
        return fit.end.validation_seconds
    if isinstance(fit.projection, StepProjection):
        return fit.projection.plan.validation_seconds
    return total(epoch.validation_seconds for epoch in fit.epochs)


def _steps(epoch: Epoch) -> float:
    if epoch.step_seconds is not None:
        return epoch.step_seconds
    return max(0.0, epoch.busy_seconds - _validation(epoch))


def _warmup_excess(run: TimedRun, kind: Kind, part: Callable[[Epoch], float]) -> float | None:
    """Returns how much longer `part` took in the warm-up epochs than it does in steady ones."""
    usual = median_or_none(map(part, run.steady_epochs(kind)))
    if (
        usual is None
        and (projection := kind[-1].projection)
        and (run.warmup or not kind[-1].inferred)
    ):
        usual = (projection.training if part is _steps else projection.validation).seconds_each
    if usual is None:
        return None
    return sum(max(0.0, part(epoch) - usual) for epoch in run.warmup_epochs(kind))


def _slow_steps(run: TimedRun, kind: Kind) -> float | None:
    """Returns what warm-up added to the steps. With no steady epoch, the first steps tell."""
    if (excess := _warmup_excess(run, kind, _steps)) is not None:
        return excess
    if kind[0].windows or not kind[0].epochs:
        return total(own.warmup_seconds(run.steady_step) for own in run.stepped_in(kind))
    first = kind[0].epochs[0]
    if first.first_step_seconds is None or first.median_step_seconds is None or first.steps == 1:
        return None
    return max(0.0, first.first_step_seconds - first.median_step_seconds)
