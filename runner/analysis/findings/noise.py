"""Did something other than the job decide the times?"""

from functools import partial
from statistics import fmean, stdev

from runner.analysis import wording
from runner.analysis.model.values import Finding
from runner.analysis.runs import work
from runner.analysis.runs.target_case import Case, TargetCase
from runner.analysis.statistics import average, known, median_or_none

# Healthy runs on a shared machine vary by up to 30%, and the interval already shows that.
WIDE_DEVIATION = 0.3
WIDE_RANGE = 1.75
MIN_SECONDS = 0.5  # A judgement: shorter times vary widely even on a quiet machine.
# Judgements: more load from other work than a machine's background services cause.
OTHER_CPU_SHARE = 0.25
OTHER_GPU_PERCENT = 20
CROWDED_SHARE = 0.5  # A judgement: this much other work can double a time, and change the winner.
# Judgements: a cold run reads this much, this many times another's, and loses this share of time.
COLD_BYTES = 100e6
COLD_FACTOR = 4
COLD_SHARE = 0.1
DISK_BYTES_PER_SECOND = 200e6  # An assumed speed, for a target with no second run to compare.

_QUIET = "Stop other work on the machine, or use one of your own."
_noisy = partial(Finding, "noisy", "warning")


def noisy(target: TargetCase, case: Case) -> Finding | None:
    """Joins all causes of noise into one finding."""
    checked = (_spread(target), _cpu_load(target), _gpu_load(target), _cold_cache(target, case))
    if not (causes := [cause for cause in checked if cause]):
        return None
    return _noisy(
        {key: value for cause in causes for key, value in cause.evidence.items()},
        " ".join(cause.message for cause in causes),
        # The last is the most specific. More repeats do not fix a spread whose cause is known.
        causes[-1].remedy,
    )


def is_crowded(finding: Finding) -> bool:
    """True if the finding says that other work took most of a target's cores or GPU."""
    wholes = {"other_cpu_share": 1, "gpu_utilisation_before_percent": 100}
    loads = ((finding.evidence.get(key), whole) for key, whole in wholes.items())
    return any(isinstance(x, int | float) and x >= CROWDED_SHARE * whole for x, whole in loads)


def _spread(target: TargetCase) -> Finding | None:
    """Reports runs whose times differ widely. Idle waits are left out: they have their own note."""
    by_step, took = False, "took"
    if work.repeats_differ(target):
        steady = [run.steady_epochs(run.fits) for run in target.ok]
        same_epochs = len({epoch.steps for epochs in steady for epoch in epochs}) == 1
        times = known(average(e.busy_seconds for e in epochs) for epochs in steady if same_epochs)
        what = "A steady epoch"
        if by_step := not times and not work.step_sizes_differ(target.trained):
            times, what = known(run.steady_step for run in target.ok), "A steady step"
    else:
        runs = [run for run in target.ok if run.wall is not None] or target.ok
        times = [
            max(0.0, run.wall_or_train - (run.waiting or 0)) for run in runs if run.wall_or_train
        ]
        what, took = ("A full run", "would take") if target.projected else ("A run", took)
    if len(times) < 2 or max(times) <= WIDE_RANGE * min(times):
        return None
    # A step may be short, but it is the mean of many.
    if max(known(run.train for run in target.ok) if by_step else times, default=0) < MIN_SECONDS:
        return None
    if (deviation := stdev(times) / fmean(times)) <= WIDE_DEVIATION:
        return None
    return _noisy(
        {"deviation_share": deviation, "least_seconds": min(times), "most_seconds": max(times)},
        f"{what} of {target.label} {took} from {wording.seconds(min(times))} to "
        f"{wording.seconds(max(times))}.",
        "Run it again with more `--repeats`, to narrow the interval.",
    )


def _cpu_load(target: TargetCase) -> Finding | None:
    share = average(
        run.usage.other_cpu_seconds / (run.measured_wall * target.facts.cores)
        for run in target.ok
        if run.usage.other_cpu_seconds is not None
        and target.facts.cores
        and run.measured_wall
        and run.measured_wall >= MIN_SECONDS
    )
    if share is None or share < OTHER_CPU_SHARE:
        return None
    text = f"Other work took {wording.percent(min(share, 1))} of the cores of {target.label}."
    return _noisy({"other_cpu_share": share}, text, _QUIET)


def _gpu_load(target: TargetCase) -> Finding | None:
    gpus = filter(None, (run.usage.gpu for run in target.ok))
    before = median_or_none(gpu.utilisation_before_percent for gpu in gpus)
    if before is None or before < OTHER_GPU_PERCENT:
        return None
    text = f"On {target.label}, the GPU was {before:.0f}% busy before the job started."
    return _noisy({"gpu_utilisation_before_percent": before}, text, _QUIET)


def _cold_cache(target: TargetCase, case: Case) -> Finding | None:
    coldest = max(target.ok, key=lambda run: run.usage.disk_read_bytes or 0, default=None)
    if coldest is None or not (read := coldest.usage.disk_read_bytes) or not coldest.measured_wall:
        return None
    siblings = [run for run in target.ok if run is not coldest]
    peers = siblings or [
        run
        for t in case.targets
        if t is not target and t.same_job(target) and t.merged.machines & target.merged.machines
        for run in t.ok
    ]
    least = min(known(run.usage.disk_read_bytes for run in peers), default=read)
    if read < max(COLD_BYTES, COLD_FACTOR * least):
        return None
    usual = median_or_none(run.measured_wall for run in siblings)
    reading_seconds = (read - least) / DISK_BYTES_PER_SECOND
    lost = reading_seconds if usual is None else coldest.measured_wall - usual
    if lost < COLD_SHARE * coldest.measured_wall:
        return None
    return _noisy(
        {"most_disk_read_bytes": read, "least_disk_read_bytes": least},
        f"One run of {target.label} was slowed by a cold disk cache: it read {wording.size(read)} "
        f"from disk, and another read only {wording.size(least)}.",
        "Run again, now that the files are cached.",
    )


CHECKS = [noisy]
