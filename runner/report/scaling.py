"""The tables about several GPUs. A function returns None if no target has several."""

from collections.abc import Iterator

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Scaling
from runner.analysis.wording import UNKNOWN
from runner.report.table_model import Row, Table, by_case, headed, tabulate

_UNITS = {"epoch": " an epoch", "step": " a step", "sample": " a sample"}
_TRAINED = {True: "yes", False: "no", None: "unknown"}


def scaling_table(report: Report) -> Table | None:
    def rows(case: CaseReport) -> Iterator[Row]:
        for name in dict.fromkeys(row.reference for row in case.scaling):
            larger = sorted((r for r in case.scaling if r.reference == name), key=lambda r: r.gpus)
            first, reference = larger[0], case.targets[name]
            batch = _samples(first.reference_samples_per_step)
            cost = _cost(reference) if any(row.same_work for row in larger) else ""
            yield Row(reference.label, [str(first.reference_gpus), batch, "1x", "", "", cost])
            for row in larger:
                yield Row(case.targets[row.target].label, _cells(row, case.targets[row.target]))

    columns = ["GPUs", "batch", "speedup", "efficiency", "when steady", "cost"]
    return tabulate("Scaling", columns, by_case(report, rows))


def _cells(row: Scaling, target: TargetReport) -> list[str]:
    by_pace = row.speedup is row.steady
    unit = _UNITS[row.steady_per] if by_pace and row.speedup else ""
    cost = _cost(target) if row.same_work else UNKNOWN
    if row.cost_ratio is not None and not row.same_work:
        cost = wording.marked(wording.cost_change(row.cost_ratio), target.projected) + unit
    return [
        str(row.gpus),
        _batch(row),
        wording.ratio(row.speedup) + unit,
        efficiency(row),
        "" if by_pace else _percent(row.steady_efficiency, row),
        cost,
    ]


def _batch(row: Scaling) -> str:
    size = row.samples_per_step
    if row.fixed_batch == "per-gpu":
        return f"{_samples(size / row.gpus)} per GPU" if size else "same per GPU"
    return f"{_samples(size)} in total" if size else "unknown"


def _samples(mean: float | None) -> str:
    """Formats a mean batch, which an epoch's short last batch makes a fraction."""
    return "unknown" if mean is None else f"{round(mean, 1):.10g}"


def efficiency(row: Scaling) -> str:
    return _percent(row.efficiency, row)


def _percent(share: float | None, row: Scaling) -> str:
    projected = bool(row.speedup and row.speedup.projected)
    return UNKNOWN if share is None else wording.marked(wording.percent(share), projected)


def _cost(target: TargetReport) -> str:
    return wording.marked(wording.money(target.cost, target.currency), target.projected)


def each_gpu_table(report: Report) -> Table | None:
    def gpu_rows(target: TargetReport) -> Iterator[Row]:
        for gpu in target.gpus if target.ok_runs else ():
            busy, joules = gpu.utilisation_percent, gpu.energy_joules
            cells = [
                _TRAINED[gpu.trained],
                UNKNOWN if busy is None else f"{busy:.0f}%",
                wording.size(gpu.peak_memory_bytes),
                wording.amount(gpu.power_watts, " W"),
                wording.amount(None if joules is None else joules / 3600, " Wh"),
            ]
            yield Row(f"GPU {gpu.index}", cells)

    def rows(case: CaseReport) -> list[Row]:
        return [row for t in case.targets.values() for row in headed(t.label, gpu_rows(t))]

    columns = ["trained", "busy", "peak memory", "power", "energy"]
    return tabulate("Each GPU", columns, by_case(report, rows))
