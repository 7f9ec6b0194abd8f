"""Builds the TargetReport of one target in one case."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from statistics import fmean, harmonic_mean
from typing import TypeVar

from runner.analysis.figures.intervals import projected_mean, range_around, uncertainty_of
from runner.analysis.figures.ranking import successor
from runner.analysis.model.target_values import (
    DeviceReport,
    FitReport,
    PhaseReport,
    ProjectionReport,
    RunReport,
    Setup,
    Split,
    TargetReport,
    Telemetry,
    WindowReport,
)
from runner.analysis.runs.gpus import used_gpus
from runner.analysis.runs.rounding import timings_of
from runner.analysis.runs.split import split_time
from runner.analysis.runs.target_case import TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.training import sum_if_known
from runner.analysis.runs.work import Pace, steady_pace
from runner.analysis.statistics import average, known, mean_of, total
from runner.results.events import Epoch, FitEnd, GpuUsage

Figures = TypeVar("Figures", Split, Telemetry)
# A judgement: the resolution of a total is worth showing from this share of it.
COARSE_TOTAL = 0.01


def summarise(target: TargetCase, targets: Sequence[TargetCase]) -> TargetReport:
    runs = tuple(_run(run, measured=not target.imported) for run in target.runs)
    ok = [run for run in runs if run.status == "ok"]
    wall = projected_mean(mean_of(run.wall for run in target.ok), target, "wall")
    train = projected_mean(mean_of(run.train for run in target.ok), target, "train")
    rounded = timings_of(fit for run in target.ok for fit in run.fits)
    totals = [run.wall_resolution for run in target.ok if target.rounding("wall") >= COARSE_TOTAL]
    kinds = 0 if target.contradiction else target.kind_count
    paid = (wall or train) if target.valid else None
    # The harmonic mean of rates agrees with the mean of the step times.
    rates = known(run.samples_per_second for run in ok)
    return TargetReport(
        status=target.status,
        engine=target.facts.engine,
        price_per_hour=target.price,
        currency=target.currency,
        cost=paid.seconds / 3600 * target.price if paid and target.price is not None else None,
        device=_device(target),
        wall=wall,
        train=train,
        first_epoch=mean_of(map(_first_epoch, target.ok)),
        steady=projected_mean(mean_of(run.steady for run in target.ok), target, "steady"),
        steps=average(run.steps for run in ok),
        steady_step=mean_of(run.steady_step_seconds for run in ok),
        samples_per_second=harmonic_mean(rates) if rates else None,
        input_wait_share=average(run.input_wait_share for run in ok),
        ranks=max((run.ranks for run in ok if run.ranks), default=None),
        resolution_seconds=max(known([_resolution(rounded), *totals]), default=None),
        steady_resolution_seconds=_resolution(target.steady_epochs),
        fits=tuple(_fit(target, index) for index in range(kinds)),
        phases=_phases(target),
        split=_mean_figures(run.split for run in ok),
        telemetry=_mean_figures(run.telemetry for run in ok),
        gpus=tuple(target.each_gpu),
        setup=_setup(target),
        runs=runs,
        label=target.label,
        imported=target.imported,
        untrained=target.untrained,
        superseded_by=successor(target, targets),
        planned_runs=max(target.case_runs.planned, len(runs)),
        unfinished=tuple(target.case_runs.unfinished),
    )


def _first_epoch(run: TimedRun) -> float | None:
    return run.epochs[0].seconds if run.epochs and not run.distrusted else None


def _resolution(timings: Sequence[Epoch | FitEnd]) -> float | None:
    return max(known(timing.resolution_seconds for timing in timings), default=None)


def _run(run: TimedRun, measured: bool) -> RunReport:
    ended = run.stored.ended
    return RunReport(
        status=ended.status,
        projected=run.projected,
        projection=_projection(run),
        wall_seconds=run.wall,
        train_seconds=run.train,
        steady_epoch_seconds=run.steady,
        steps=run.step_count,
        samples=run.samples if run.counted_samples or not run.step_size else None,
        steady_step_seconds=run.steady_step,
        samples_per_second=run.samples_per_second,
        input_wait_share=run.input_wait_share,
        ranks=run.ranks if measured else None,
        epoch_seconds=tuple(epoch.seconds for epoch in run.epochs),
        warmup_epochs=tuple(sorted(run.warmup)),
        loss=tuple(epoch.loss for epoch in run.epochs),
        final_loss=run.final_loss,
        final_metrics=run.epochs[-1].metrics if run.epochs else {},
        phase_seconds={name: run.phase_seconds(name) or 0.0 for name in run.phases},
        split=split_time(run),
        telemetry=_telemetry(run),
        log=run.stored.log,
        outputs=run.stored.outputs,
        source=run.stored.started.source,
        cause=ended.cause,
        remedy=ended.remedy,
        last_lines=ended.last_lines,
        epochs=tuple(run.epochs),
        windows=tuple(_windows(run)) or tuple(_laps(run)),
        gpu_timelines=tuple(gpu.timeline for gpu in run.usage.gpus or [run.usage.gpu] if gpu),
        distrusted=run.distrusted,
    )


def _windows(run: TimedRun) -> Iterator[WindowReport]:
    done = 0
    for own in run.stepped:
        for index, window in enumerate(own.fit.windows):
            done += window.steps
            flags = index in own.warmup, bool(window.approximate)
            yield WindowReport(done, window.steps, window.seconds, window.loss, *flags)


def _laps(run: TimedRun) -> Iterator[WindowReport]:
    """Yields the steps that `--quick` timed in the epochs that it cut short."""
    done = sum(epoch.steps or 0 for epoch in run.epochs)
    for stretch in run.stop.stretches if run.stop else ():
        for index, (seconds, steps) in enumerate(stretch.laps):
            done += steps
            yield WindowReport(done, steps, seconds, None, index < stretch.lead, False)


def _projection(run: TimedRun) -> ProjectionReport | None:
    if not run.projected:
        return None
    wall = run.wall
    low, high = range_around(wall, uncertainty_of([run], "wall")) if wall else (None, None)
    caveats = run.projection.caveats if run.projection else ()
    plan = run.stop and run.stop.by_steps
    source = plan.source if plan else None
    quoted = run.projection.train_left if run.projection and run.is_open_ended else None
    return ProjectionReport(run.measured_wall, run.epoch_count, low, high, caveats, source, quoted)


def _telemetry(run: TimedRun) -> Telemetry | None:
    usage, gpu = run.usage, run.usage.gpu or GpuUsage()
    # Prefer the framework's figure: the driver's includes memory that is reserved but unused.
    held = known(used.peak_memory_bytes for used in used_gpus(run.stored))
    wall = run.measured_wall
    figures = (
        usage.cpu_seconds / wall if usage.cpu_seconds is not None and wall else None,
        usage.peak_memory_bytes,
        usage.disk_read_bytes,
        gpu.utilisation_percent,
        max(held, default=gpu.peak_memory_bytes),
        gpu.power_watts,
        None if run.projected else gpu.energy_joules,  # It would be read as the whole job's.
    )
    return Telemetry(*figures) if known(figures) else None


def _mean_figures(of_runs: Iterable[Figures | None]) -> Figures | None:
    if not (found := [figures for figures in of_runs if figures]):
        return None
    names = (field.name for field in fields(found[0]))
    return type(found[0])(*(average(getattr(each, name) for each in found) for name in names))


def _device(target: TargetCase) -> DeviceReport:
    facts, used = target.facts, target.used_device
    name = facts.cpu_model
    if used != "cpu":
        name = target.seen_device.name if target.seen_device else None
        if facts.gpu and not target.wrong_device_runs:
            name = " + ".join(dict.fromkeys(gpu.name for gpu in target.gpus if gpu.name)) or name
    return DeviceReport(target.merged.stored.device, used, name, facts.fell_back)


def _fit(target: TargetCase, index: int) -> FitReport:
    kinds = [(run, run.kinds[index]) for run in target.trained]
    train = mean_of(sum(fit.seconds for fit in kind) for _, kind in kinds)
    assert train is not None
    steady = mean_of(steady_pace(run, kind, Pace("epoch")) for run, kind in kinds)
    projected = any(fit.projection for _, kind in kinds for fit in kind)
    return FitReport(
        calls=fmean(sum(fit.is_fit_call for fit in kind) for _, kind in kinds),
        epochs=fmean(sum(fit.epoch_count for fit in kind) for _, kind in kinds),
        train=replace(train, projected=projected),
        steady=steady and replace(steady, projected=projected),
        steps=average(sum_if_known(fit.steps for fit in kind) for _, kind in kinds),
        steady_step=mean_of(steady_pace(run, kind, Pace("step", True)) for run, kind in kinds),
    )


def _phases(target: TargetCase) -> dict[str, PhaseReport]:
    phases = {}
    for name in dict.fromkeys(name for run in target.ok for name in run.phases):
        if time := mean_of(run.phase_seconds(name) for run in target.ok):
            read = (total(p.disk_read_bytes for p in run.phases.get(name, ())) for run in target.ok)
            phases[name] = PhaseReport(time, average(read))
    return phases


def _setup(target: TargetCase) -> Setup:
    facts, settings, gpu = target.facts, target.settings, target.facts.gpu
    return Setup(
        command=target.launch.command,
        params=target.launch.params,
        env=target.launch.env,
        code_hash=target.merged.manifest.code_hash,
        ref=target.merged.stored.ref,
        commit=target.merged.stored.commit,
        seed=target.merged.manifest.seed,
        machine_type=facts.machine_type,
        cpu_model=facts.cpu_model,
        cores=facts.cores,
        machine_cores=facts.machine_cores,
        threads=settings.threads,
        memory_limit_bytes=target.merged.stored.memory_bytes,
        machine_gpus=facts.machine_gpus,
        gpu_count=None if target.imported or not facts.engine else len(target.gpus),
        gpu_uuid=gpu.uuid if gpu else None,
        driver_version=gpu.driver_version if gpu else None,
        image=facts.image,
        image_id=facts.image_id,
        interpreter=facts.interpreter,
        framework=settings.framework,
        backend=settings.backend,
        xla=settings.xla,
        tf32=settings.tf32,
        dtype_policy=settings.dtype_policy,
        settings=target.asked_settings,
        in_effect=settings.in_effect,
        versions=target.versions,
    )
