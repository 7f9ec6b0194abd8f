"""Tells what each of a target's several GPUs did, and what they did together."""

from collections.abc import Iterable, Sequence

from runner.analysis.model.target_values import GpuReport
from runner.analysis.statistics import Samples, average, known, total
from runner.results.events import Device, GpuUsage, Usage, UsedGpu
from runner.results.journal import GpuFacts
from runner.results.model import Run

# Judgements: a GPU below the first utilisation runs next to nothing. One above the second works.
IDLE_PERCENT = 1
WORKING_PERCENT = 10


def together(gpus: Sequence[GpuUsage]) -> GpuUsage:
    """Returns the mean utilisation, the sums of power and energy, and the most of the rest."""

    def most(values: Iterable[int | None]) -> int | None:
        return max((value for value in values if value is not None), default=None)

    def of_all(values: Samples) -> list[float]:
        found = known(values)
        return found if len(found) == len(gpus) else []

    before = known(gpu.utilisation_before_percent for gpu in gpus)
    return GpuUsage(
        utilisation_percent=average(of_all(gpu.utilisation_percent for gpu in gpus)),
        utilisation_before_percent=max(before, default=None),
        memory_before_bytes=most(gpu.memory_before_bytes for gpu in gpus),
        peak_memory_bytes=most(gpu.peak_memory_bytes for gpu in gpus),
        power_watts=total(of_all(gpu.power_watts for gpu in gpus)),
        energy_joules=total(of_all(gpu.energy_joules for gpu in gpus)),
        lost=next(filter(None, (gpu.lost for gpu in gpus)), None),
    )


def used_gpus(run: Run) -> list[UsedGpu]:
    """Returns each sighting of a GPU that a process of the run trained on."""
    return [gpu for device in run.all(Device) for gpu in device.used_gpus]


def report_each(gpus: Sequence[GpuFacts], runs: Sequence[Run], whole: bool) -> list[GpuReport]:
    """Describes each GPU over the runs. Energy is given only if the runs were `whole`."""
    reports = []
    for position, gpu in enumerate(gpus):
        usages = [_usages(run, len(gpus))[position] for run in runs]
        trained = [_trained(run, gpus, position) for run in runs]
        peaks = (_peak_memory(run, gpu, usage) for run, usage in zip(runs, usages, strict=True))
        reports.append(
            GpuReport(
                index=gpu.index,
                uuid=gpu.uuid,
                name=gpu.name,
                trained=False if False in trained else (trained and all(trained)) or None,
                utilisation_percent=average(usage.utilisation_percent for usage in usages),
                peak_memory_bytes=average(peaks),
                power_watts=average(usage.power_watts for usage in usages),
                energy_joules=average(usage.energy_joules for usage in usages if whole),
            )
        )
    return reports


def _usages(run: Run, count: int) -> Sequence[GpuUsage]:
    found = (run.last(Usage) or Usage()).gpus or ()
    return found if len(found) == count else [GpuUsage()] * count


def _peak_memory(run: Run, gpu: GpuFacts, usage: GpuUsage) -> float | None:
    held = known(used.peak_memory_bytes for used in used_gpus(run) if used.uuid == gpu.uuid)
    return max(held, default=usage.peak_memory_bytes)


def _trained(run: Run, gpus: Sequence[GpuFacts], position: int) -> bool | None:
    """Tells whether the run trained on this GPU. Returns None if the evidence does not say."""
    usages = _usages(run, len(gpus))
    busy, before = usages[position].utilisation_percent, usages[position].utilisation_before_percent
    busiest = max(known(usage.utilisation_percent for usage in usages), default=0)
    if busy is not None and busy < IDLE_PERCENT and busiest >= WORKING_PERCENT:
        return False  # It may hold a copy of the model that nothing uses.
    seen = {used.uuid for used in used_gpus(run)}
    if gpus[position].uuid in seen:
        return True
    # A part of the job that the probe cannot see may work there, such as a server for sampling.
    woke_up = (busy or 0) - (before or 0) >= WORKING_PERCENT
    return None if woke_up or not seen or None in seen else False
