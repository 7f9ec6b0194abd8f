"""Did something other than the job decide the times?"""

from statistics import fmean, stdev
from typing import NamedTuple

from runner.analysis import wording
from runner.analysis.findings.context import Check, Context
from runner.analysis.model.values import Finding
from runner.analysis.quick.stalls import busy_seconds
from runner.analysis.runs import work
from runner.analysis.runs.side import Side
from runner.analysis.statistics import average, known, middle

# Healthy runs on a shared machine vary by up to 30%, and the interval already shows that.
WIDE_DEVIATION = 0.3
WIDE_RANGE = 1.75
SHORTEST_SECONDS = 0.5
OTHER_CPU_SHARE = 0.25
OTHER_GPU_PERCENT = 20
COLD_BYTES = 100e6
COLD_FACTOR = 4
COLD_SHARE = 0.1
DISK_BYTES_PER_SECOND = 200e6

_QUIET = "Stop other work on the machine, or use one of your own."


class _Cause(NamedTuple):
    evidence: dict[str, object]
    message: str
    remedy: str


def noisy(side: Side, context: Context) -> Finding | None:
    checked = (_spread(side), _cpu_load(side), _gpu_load(side), _cold_cache(side, context))
    if not (causes := [cause for cause in checked if cause]):
        return None
    return Finding(
        "noisy",
        "warning",
        side.name,
        {key: value for cause in causes for key, value in cause.evidence.items()},
        " ".join(cause.message for cause in causes),
        # The last is the most particular: repeats do not mend a spread whose cause is known.
        causes[-1].remedy,
    )


def _spread(side: Side) -> _Cause | None:
    """Idle stalls are taken out: they are reported as what they are."""
    if work.repeats_differ(side):
        steady = [run.steady_epochs(run.fits) for run in side.ok]
        same_epochs = len({epoch.steps for epochs in steady for epoch in epochs}) == 1
        times = known(average(map(busy_seconds, epochs)) for epochs in steady if same_epochs)
        what = "A steady epoch"
    else:
        runs = [run for run in side.ok if run.wall is not None] or side.ok
        times = [max(0.0, run.whole - (run.waiting or 0)) for run in runs if run.whole]
        what = "A run"
    if len(times) < 2 or max(times) < max(SHORTEST_SECONDS, WIDE_RANGE * min(times)):
        return None
    if (deviation := stdev(times) / fmean(times)) <= WIDE_DEVIATION:
        return None
    return _Cause(
        {"deviation_share": deviation, "least_seconds": min(times), "most_seconds": max(times)},
        f"{what} of {side.label} took from {wording.seconds(min(times))} to "
        f"{wording.seconds(max(times))}.",
        "More repeats narrow the interval.",
    )


def _cpu_load(side: Side) -> _Cause | None:
    share = average(
        run.usage.other_cpu_seconds / (run.measured_wall * side.facts.cores)
        for run in side.ok
        if run.usage.other_cpu_seconds is not None
        and side.facts.cores
        and run.measured_wall
        and run.measured_wall >= SHORTEST_SECONDS
    )
    if share is None or share < OTHER_CPU_SHARE:
        return None
    text = f"Other work took {wording.percent(min(share, 1))} of the cores of {side.label}."
    return _Cause({"other_cpu_share": share}, text, _QUIET)


def _gpu_load(side: Side) -> _Cause | None:
    before = middle(run.usage.gpu.utilisation_before_percent for run in side.ok if run.usage.gpu)
    if before is None or before < OTHER_GPU_PERCENT:
        return None
    text = f"On {side.label}, the card was {before:.0f}% busy before the job started."
    return _Cause({"gpu_utilisation_before_percent": before}, text, _QUIET)


def _cold_cache(side: Side, context: Context) -> _Cause | None:
    coldest = max(side.ok, key=lambda run: run.usage.disk_read_bytes or 0, default=None)
    if coldest is None or not (read := coldest.usage.disk_read_bytes) or not coldest.measured_wall:
        return None
    siblings = [run for run in side.ok if run is not coldest]
    peers = siblings or [
        run
        for other in context.sides
        if other is not side and other.same_job(side) and other.pool.machines & side.pool.machines
        for run in other.ok
    ]
    least = min(known(run.usage.disk_read_bytes for run in peers), default=read)
    if read < max(COLD_BYTES, COLD_FACTOR * least):
        return None
    usual = middle(run.measured_wall for run in siblings)
    lost = (
        (read - least) / DISK_BYTES_PER_SECOND if usual is None else coldest.measured_wall - usual
    )
    if lost < COLD_SHARE * coldest.measured_wall:
        return None
    return _Cause(
        {"most_disk_read_bytes": read, "least_disk_read_bytes": least},
        f"One run of {side.label} paid for a cold disk cache: it read {wording.size(read)} where "
        f"another read {wording.size(least)}.",
        "Run again, now that the files are cached.",
    )


CHECKS: list[Check] = [noisy]
