"""Sums up one side as the report shows it."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from statistics import fmean
from typing import TypeVar

from runner.analysis.figures.intervals import bounds, error_of, projected_mean
from runner.analysis.figures.prices import successor
from runner.analysis.figures.rounding import resolution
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
)
from runner.analysis.runs.side import Side
from runner.analysis.runs.split import split_time
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.work import steady_pace
from runner.analysis.statistics import average, known, mean_of, total
from runner.results.events import Device, GpuUsage

Figures = TypeVar("Figures", Split, Telemetry)


def summarise(side: Side, sides: Sequence[Side]) -> TargetReport:
    runs = tuple(map(_run, side.runs))
    ok = [run for run in runs if run.status == "ok"]
    wall = projected_mean(mean_of(run.wall for run in side.ok), side, "wall")
    train = projected_mean(mean_of(run.train for run in side.ok), side, "train")
    paid = (wall or train) if side.valid else None
    return TargetReport(
        status=side.status,
        engine=side.facts.engine,
        price_per_hour=side.price,
        cost=paid.seconds / 3600 * side.price if paid and side.price is not None else None,
        device=_device(side),
        wall=wall,
        train=train,
        first_epoch=mean_of(run.epochs[0].seconds for run in side.ok if run.epochs),
        steady=projected_mean(mean_of(run.steady for run in side.ok), side, "steady"),
        resolution_seconds=resolution(side.epochs),
        steady_resolution_seconds=resolution(side.steady_epochs),
        fits=tuple(filter(None, (_fit(side, at) for at in range(side.kinds_of_fit)))),
        phases=_phases(side),
        split=_mean_figures(run.split for run in ok),
        telemetry=_mean_figures(run.telemetry for run in ok),
        setup=_setup(side),
        runs=runs,
        label=side.label,
        imported=side.imported,
        untrained=side.untrained,
        superseded_by=successor(side, sides),
        planned_runs=max(side.share.planned, len(runs)),
        unfinished=tuple(side.share.unfinished),
    )


def _run(run: TimedRun) -> RunReport:
    ended = run.stored.ended
    return RunReport(
        status=ended.status,
        projected=run.projected,
        projection=_projection(run),
        wall_seconds=run.wall,
        train_seconds=run.train,
        steady_epoch_seconds=run.steady,
        epoch_seconds=tuple(epoch.seconds for epoch in run.epochs),
        warmup_epochs=tuple(sorted(run.warmup)),
        loss=tuple(epoch.loss for epoch in run.epochs),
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
    )


def _projection(run: TimedRun) -> ProjectionReport | None:
    if not run.projected:
        return None
    low, high = bounds(run.wall, error_of([run], "wall")) if run.wall else (None, None)
    caveats = run.projection.caveats if run.projection else ()
    return ProjectionReport(run.measured_wall, run.epoch_count, low, high, caveats)


def _telemetry(run: TimedRun) -> Telemetry | None:
    usage, gpu = run.usage, run.usage.gpu or GpuUsage()
    # The driver's figure is mostly what TensorFlow reserved, so the framework's own comes first.
    held = known(device.peak_memory_bytes for device in run.all(Device) if device.kind == "gpu")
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


def _device(side: Side) -> DeviceReport:
    name = side.facts.cpu_model
    if side.used != "cpu":
        seen, given = side.seen_device, side.facts.gpu
        name = seen.name if seen else None
        if given and not side.misplaced:
            name = given.name or name
    return DeviceReport(side.pool.stored.device, side.used, name, side.facts.fell_back)


def _fit(side: Side, at: int) -> FitReport | None:
    kinds = [(run, run.kinds[at]) for run in side.ok if run.epoch_count]
    train = mean_of(sum(fit.seconds for fit in kind) for _, kind in kinds)
    if train is None:
        return None
    steady = mean_of(steady_pace(run, kind, "epoch") for run, kind in kinds)
    projected = any(fit.projection for _, kind in kinds for fit in kind)
    return FitReport(
        calls=fmean(sum(fit.is_call for fit in kind) for _, kind in kinds),
        epochs=fmean(sum(fit.epoch_count for fit in kind) for _, kind in kinds),
        train=replace(train, projected=projected),
        steady=steady and replace(steady, projected=projected),
    )


def _phases(side: Side) -> dict[str, PhaseReport]:
    phases = {}
    for name in dict.fromkeys(name for run in side.ok for name in run.phases):
        if time := mean_of(run.phase_seconds(name) for run in side.ok):
            read = (total(p.disk_read_bytes for p in run.phases.get(name, ())) for run in side.ok)
            phases[name] = PhaseReport(time, average(read))
    return phases


def _setup(side: Side) -> Setup:
    facts, settings, gpu = side.facts, side.settings, side.facts.gpu
    return Setup(
        command=side.launch.command,
        params=side.launch.params,
        env=side.launch.env,
        code_hash=side.pool.manifest.code_hash,
        seed=side.pool.manifest.seed,
        machine_type=facts.machine_type,
        cpu_model=facts.cpu_model,
        cores=facts.cores,
        machine_cores=facts.machine_cores,
        threads=settings.threads,
        memory_limit_bytes=side.pool.stored.memory_bytes,
        machine_gpus=facts.machine_gpus,
        gpu_uuid=gpu.uuid if gpu else None,
        driver_version=gpu.driver_version if gpu else None,
        image=facts.image,
        image_id=facts.image_id,
        interpreter=facts.interpreter,
        backend=settings.backend,
        xla=settings.xla,
        tf32=settings.tf32,
        dtype_policy=settings.dtype_policy,
        versions=side.versions,
    )
