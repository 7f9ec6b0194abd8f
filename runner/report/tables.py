"""The report's tables, for every format. A function returns None if its table has no data."""

from collections.abc import Iterator
from dataclasses import asdict

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Ratio, Speedup, Unit, Winner
from runner.analysis.statistics import average
from runner.analysis.wording import UNKNOWN
from runner.report.scaling import each_gpu_table
from runner.report.table_model import Row, Table, by_case, by_target, case_name, headed, tabulate

# Judgements of what keeps a report short enough to read. The JSON has everything.
MAX_GROUPS = 8
MAX_DETAILED_ROWS = 12
# A judgement: a part of a run that is below both limits is the clock's noise.
NOISE_SECONDS = 0.05
MIN_SHARE = 0.001
PART_NAMES = {
    "startup": "start-up",
    "warmup": "warm-up",
    "steps": "steps",
    "waiting": "waiting",
    "validation": "validation",
    "rest": "rest",
}
_STEADY_COLUMNS = {
    "epoch": "steady epoch",
    "step": "steady step",
    "sample": "steady, per sample",
    None: "steady",
}


def detail_tables(report: Report) -> list[Table | None]:
    """Returns the minor tables for the terminal and Markdown: only two for a large sweep."""
    wanted = [fits_table, phases_table]
    rows = sum(len(case.targets) for case in report.cases)
    if len(report.cases) == 1 or rows <= MAX_DETAILED_ROWS:
        wanted += [split_table, learning_table, resources_table, gpu_table, each_gpu_table]
    return [table(report) for table in wanted]


def times_table(report: Report) -> Table | None:
    def cells(target: TargetReport) -> list[str]:
        ok = len(target.ok_runs)
        expected = target.planned_runs if target.status == "interrupted" else len(target.runs)
        return [
            str(ok) if ok == expected else f"{ok} of {expected}",
            _epoch_counts(target),
            wording.mean_with_spread(target.wall),
            (wording.mean if target.wall else wording.mean_with_spread)(target.train),
            wording.mean(target.first_epoch),
            wording.mean(target.steady),
            _resolution(target),
        ]

    columns = ["runs", "epochs", "wall", "train", "first epoch", "steady epoch", "resolution"]
    return tabulate(report.job, columns, by_target(report, cells))


def _epoch_counts(target: TargetReport) -> str:
    runs = target.ok_runs
    if not any(run.epoch_count for run in runs):
        return UNKNOWN
    timed = wording.span(len(run.epochs) for run in runs)
    planned = wording.span(run.epoch_count for run in runs)
    return timed if timed == planned else f"{timed} of {planned}"


def steps_table(report: Report) -> Table | None:
    def rows(case: CaseReport) -> Iterator[Row]:
        for name, target in case.targets.items():
            counts = [run.steps for run in target.ok_runs if run.steps]
            if not target.steady_step and (target.epoch_counts or not counts):
                continue
            projected = bool(target.steady_step and target.steady_step.projected)
            wait = target.input_wait_share
            cells = [
                wording.marked(wording.span(counts), target.projected) if counts else UNKNOWN,
                str(target.ranks or UNKNOWN) if has_ranks else UNKNOWN,
                wording.mean(target.steady_step),
                wording.marked(wording.amount(target.samples_per_second), projected),
                UNKNOWN if wait is None else wording.percent(wait),
                _step_ratio(case, report.baseline, name),
            ]
            yield Row(target.label, cells)

    has_ranks = any((t.ranks or 1) > 1 for case in report.cases for t in case.targets.values())
    columns = ["count", "ranks", "steady step", "samples/s", "input wait", "speedup"]
    return tabulate("Steps", columns, by_case(report, rows))


def _step_ratio(case: CaseReport, baseline: str, name: str) -> str:
    """Formats the ratio by the step, where the table of speedups gives the ratio by the epoch."""
    speedup = case.speedups.get(name)
    if speedup is None or speedup.steady_per != "epoch":
        return ""
    # If the same epochs have more steps on one target, those steps are faster for being smaller.
    alike = case.targets[name].steps == case.targets[baseline].steps
    return wording.ratio(speedup.step) if alike else UNKNOWN


def projection_table(report: Report) -> Table | None:
    def cells(target: TargetReport) -> list[str]:
        stopped, wall = [run.projection for run in target.ok_runs if run.projection], target.wall
        if not wall or all(each.wall_low == each.wall_high for each in stopped):
            return []
        ends = (wall.low, wall.high) if wall.low else (stopped[0].wall_low, stopped[0].wall_high)
        ran = wording.seconds(average(each.stopped_after_seconds for each in stopped))
        return [ran, wording.mean(wall), *map(wording.seconds, ends)]

    columns = ["ran for", "wall", "95% from", "to"]
    return tabulate(f"Projected ({wording.PROJECTED})", columns, by_target(report, cells))


def _resolution(target: TargetReport) -> str:
    """Formats how coarsely typed or printed times were rounded."""
    coarsest, steady = target.resolution_seconds, target.steady_resolution_seconds
    # A log with all the digits of a float was not rounded in any way that matters.
    if not coarsest or coarsest < 1e-6:
        return UNKNOWN
    finer = f" (steady {wording.seconds(steady)})" if steady and steady < coarsest / 2 else ""
    return wording.seconds(coarsest) + finer


def speedups_table(report: Report) -> Table | None:
    def rows(case: CaseReport) -> Iterator[Row]:
        for name, speedup in case.speedups.items():
            # The totals of unequal work would be read as speed.
            totals = (None, None) if speedup.basis == "steady" else (speedup.wall, speedup.train)
            cells = [*map(wording.ratio, totals), _steady_ratio(speedup.steady, speedup, unit)]
            yield Row(case.targets[name].label, cells)

    units = {s.steady_per for case in report.cases for s in case.speedups.values() if s.steady}
    unit = units.pop() if len(units) == 1 else None
    title = f"Speedup over {_label(report, report.baseline)}"
    return tabulate(title, ["wall", "train", _STEADY_COLUMNS[unit]], by_case(report, rows))


def _steady_ratio(ratio: Ratio | None, speedup: Speedup, column_unit: Unit | None) -> str:
    other_unit = ratio and speedup.steady_per != column_unit
    return wording.ratio(ratio) + (f" a {speedup.steady_per}" if other_unit else "")


def _label(report: Report, name: str) -> str:
    return next(case.targets[name].label for case in report.cases if name in case.targets)


def sweep_table(report: Report) -> Table | None:
    def winner(found: Winner | None) -> str:
        if found is None:
            return UNKNOWN
        return _label(report, found.target) if found.clear else "no clear difference"

    if len(report.cases) == 1:
        return None
    changes = [{**c.fixed, c.param: c.after} for c in report.crossovers if c.of == "fastest"]
    rows = []
    for case in report.cases:
        remark = "<- the winner changes" if case.sweep in changes else ""
        rows.append(Row(case_name(case), [winner(case.cheapest), winner(case.fastest), remark]))
    return tabulate("Sweep", ["cheapest", "fastest", ""], rows)


def cost_table(report: Report) -> Table | None:
    def rows(case: CaseReport) -> Iterator[Row]:
        for name, target in case.targets.items():
            # The price of a target that fell back to the CPU is for a machine that it never had.
            if target.cost is not None and not target.device.fell_back:
                against = _cost_ratio(case, report.baseline, name)
                amounts = (target.price_per_hour, target.cost)
                price, cost = (wording.money(each, target.currency) for each in amounts)
                yield Row(target.label, [price, wording.marked(cost, target.projected), against])

    return tabulate("Cost", ["an hour", "a run", "against the baseline"], by_case(report, rows))


def _cost_ratio(case: CaseReport, baseline: str, name: str) -> str:
    if name not in case.speedups:
        return "baseline" if name == baseline else UNKNOWN
    if case.targets[baseline].device.fell_back:
        return UNKNOWN
    speedup = case.speedups[name]
    projected = any(case.targets[each].projected for each in (name, baseline))
    if speedup.basis != "steady":
        ratio = speedup.cost_ratio
        return UNKNOWN if ratio is None else wording.marked(wording.cost_change(ratio), projected)
    # The totals of unequal work would contradict the verdict.
    ours, theirs = (case.targets[each].price_per_hour for each in (name, baseline))
    if ours is None or not theirs or speedup.steady is None:
        return UNKNOWN
    change = wording.marked(wording.cost_change(ours / theirs / speedup.steady.ratio), projected)
    return f"{change} a steady {speedup.steady_per}"


def fits_table(report: Report) -> Table | None:
    def fit_rows(case: CaseReport, index: int) -> Iterator[Row]:
        for name, target in case.targets.items():
            if len(target.fits) > max(1, index):
                fit, speedup = target.fits[index], case.speedups.get(name)
                ratio = "" if name == report.baseline else UNKNOWN
                if speedup and speedup.fits:
                    ratio = wording.ratio(speedup.fits[index].train)
                    if speedup.basis == "steady":
                        ratio = _steady_ratio(speedup.fits[index].steady, speedup, "epoch")
                counts = (fit.calls, fit.epochs, None if fit.epochs else fit.steps)
                cells = [f"{round(count, 1):.10g}" if count else UNKNOWN for count in counts]
                times = (fit.train, fit.steady, None if fit.steady else fit.steady_step)
                yield Row(target.label, [*cells, *map(wording.mean, times), ratio])

    def rows(case: CaseReport) -> Iterator[Row]:
        kinds = max(len(target.fits) for target in case.targets.values())
        for index in range(min(kinds, MAX_GROUPS)):
            yield from headed(f"fit {index + 1}", fit_rows(case, index))
        yield from _omitted_groups(kinds)

    columns = ["calls", "epochs", "steps", "train", "steady epoch", "steady step", "speedup"]
    return tabulate("Fit by fit", columns, by_case(report, rows))


def phases_table(report: Report) -> Table | None:
    def phase_rows(case: CaseReport, phase: str) -> Iterator[Row]:
        for name, target in case.targets.items():
            if found := target.phases.get(phase):
                ratio = case.speedups[name].phases.get(phase) if name in case.speedups else None
                speedup = "" if name == report.baseline else wording.ratio(ratio)
                time, read = wording.mean(found.time), wording.size(found.disk_read_bytes)
                yield Row(target.label, [time, read, speedup])

    def rows(case: CaseReport) -> Iterator[Row]:
        phases = list(dict.fromkeys(p for target in case.targets.values() for p in target.phases))
        for phase in phases[:MAX_GROUPS]:
            yield from headed(phase, phase_rows(case, phase))
        yield from _omitted_groups(len(phases))

    return tabulate("Phases", ["time", "read from disk", "speedup"], by_case(report, rows), "0 B")


def _omitted_groups(groups: int) -> list[Row]:
    return [Row(f"{groups - MAX_GROUPS} more in JSON")] if groups > MAX_GROUPS else []


def split_seconds(target: TargetReport) -> dict[str, float | None]:
    """Returns the seconds of each part of the mean run, with 0 for one that is only noise."""
    parts = asdict(target.split) if target.split else {}
    noise = min(NOISE_SECONDS, MIN_SHARE * sum(filter(None, parts.values())))
    return {key: 0.0 if part and part < noise else part for key, part in parts.items()}


def part_text(target: TargetReport, key: str, seconds: float | None) -> str:
    """Formats one part's seconds. Start-up is always measured, so it is never marked projected."""
    return wording.marked(wording.seconds(seconds), target.projected and key != "startup")


def split_table(report: Report) -> Table | None:
    def cells(target: TargetReport) -> list[str]:
        # A log has no wall time. It shows only its epochs, which the table of times already has.
        parts = split_seconds(target) if target.wall else {}
        return [part_text(target, key, seconds) for key, seconds in parts.items()]

    return tabulate("Time spent", list(PART_NAMES.values()), by_target(report, cells), "0 s")


def learning_table(report: Report) -> Table | None:
    runs = [r for case in report.cases for target in case.targets.values() for r in target.ok_runs]
    metrics = list(dict.fromkeys(name for run in runs for name in run.final_metrics))
    metrics = [name for name in metrics if name not in ("loss", "learning_rate", "lr")][:3]

    def cells(target: TargetReport) -> list[str]:
        # Stopped runs end at different epochs, and none at the job's last.
        if not target.ok_runs or target.projected:
            return []
        loss = average(run.final_loss for run in target.ok_runs)
        others = (average(r.final_metrics.get(name) for r in target.ok_runs) for name in metrics)
        return [wording.amount(value) for value in (loss, *others)]

    title = "Last epoch" if any(run.epochs for run in runs) else "Last steps"
    return tabulate(title, ["loss", *metrics], by_target(report, cells))


def resources_table(report: Report) -> Table | None:
    def cells(target: TargetReport) -> list[str]:
        if not (used := target.telemetry):
            return []
        sizes = map(wording.size, (used.peak_memory_bytes, used.disk_read_bytes))
        return [wording.amount(used.busy_cores), *sizes]

    columns = ["busy cores", "peak memory", "read from disk"]
    return tabulate("Resources", columns, by_target(report, cells), "0 B")


def gpu_table(report: Report) -> Table | None:
    def cells(target: TargetReport) -> list[str]:
        if not (used := target.telemetry) or target.device.used == "cpu":
            return []
        busy, joules = used.gpu_utilisation_percent, used.gpu_energy_joules
        return [
            UNKNOWN if busy is None else f"{busy:.0f}%",
            wording.size(used.gpu_peak_memory_bytes),
            wording.amount(used.gpu_power_watts, " W"),
            wording.amount(None if joules is None else joules / 3600, " Wh"),
        ]

    return tabulate("GPU", ["busy", "peak memory", "power", "energy"], by_target(report, cells))
