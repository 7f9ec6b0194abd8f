"""The report as one tidy table: a row for each epoch. docs/reports.md lists the columns."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from runner.analysis import Report
from runner.analysis.model.target_values import RunReport, TargetReport
from runner.analysis.model.values import CaseReport
from runner.text import printable

RUN_COLUMNS = (
    *("job", "case", "target", "device", "device_name", "fell_back", "price_per_hour"),
    *("run", "status", "projected", "wall_seconds", "train_seconds", "steady_epoch_seconds"),
)
EPOCH_COLUMNS = ("epoch", "fit", "warmup", "epoch_seconds", "steps", "loss")
# These follow the params and metrics, so that no older column moves.
STEP_COLUMNS = (
    *("framework", "ranks", "run_steps", "steady_step_seconds", "samples_per_second"),
    *("input_wait_share", "run_warmup_seconds", "run_validation_seconds", "gpu_peak_memory_bytes"),
)
# These are there only if a target has several GPUs.
SCALING_COLUMNS = (
    *("gpus", "scaling_reference", "fixed_batch", "same_work", "scaling_speedup"),
    *("scaling_efficiency", "steady_scaling_efficiency", "scaling_cost_ratio"),
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def render_csv(report: Report) -> str:
    pairs = [(case, target) for case in report.cases for target in case.targets.values()]
    params = list(dict.fromkeys(name for pair in pairs for name in _params(*pair)))
    epochs = (epoch for _, target in pairs for run in target.runs for epoch in run.epochs)
    metrics = list(dict.fromkeys(name for epoch in epochs for name in epoch.metrics))
    header = [*RUN_COLUMNS, *EPOCH_COLUMNS]
    header += [f"param_{name}" for name in params] + [f"metric_{name}" for name in metrics]
    warnings = _import_warnings(report)
    header += [*STEP_COLUMNS, *(["import_warnings"] if warnings else [])]
    header += [gate.flag.removeprefix("--").replace("-", "_") for gate in report.gates]
    has_several_gpus = any(target.gpus for _, target in pairs)
    header += SCALING_COLUMNS if has_several_gpus else ()

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_cells(header))
    for number, case in enumerate(report.cases, 1):
        for name, target in case.targets.items():
            device = target.device
            target_cells = [report.job, number, name, device.used, device.name, device.fell_back]
            values = _cells(map(_params(case, target).get, params))
            for run_cells, run in _run_rows(target):
                start = _cells([*target_cells, target.price_per_hour, *run_cells])
                end = _cells(_step_figures(target, run))
                end += _cells([warnings.get(name)] if warnings else [])
                end += [gate.outcome for gate in report.gates]
                end += _cells(_scaling_figures(case, name) if has_several_gpus else [])
                for epoch_cells, metric_cells in _epoch_rows(run, metrics):
                    writer.writerow([*start, *epoch_cells, *values, *metric_cells, *end])
    return output.getvalue()


def _import_warnings(report: Report) -> dict[str | None, str]:
    notes = [note for note in report.notes if note.topic == "import"]
    return {n.target: " ".join(o.text for o in notes if o.target == n.target) for n in notes}


def _params(case: CaseReport, target: TargetReport) -> dict[str, str]:
    return {**case.sweep, **target.setup.params}


def _run_rows(target: TargetReport) -> Iterator[tuple[list[object], RunReport | None]]:
    """Yields each run with its cells. A target that never ran still gets one row."""
    if not target.runs:
        yield [None, target.status, None, None, None, None], None
    for number, run in enumerate(target.runs, 1):
        measures = [run.wall_seconds, run.train_seconds, run.steady_epoch_seconds]
        yield [number, run.status, run.projected, *measures], run


def _step_figures(target: TargetReport, run: RunReport | None) -> list[object]:
    if run is None:
        return [None] * len(STEP_COLUMNS)
    pace = [run.steady_step_seconds, run.samples_per_second, run.input_wait_share]
    parts = [run.split and run.split.warmup, run.split and run.split.validation]
    memory = run.telemetry and run.telemetry.gpu_peak_memory_bytes
    return [target.setup.framework, run.ranks, run.steps, *pace, *parts, memory]


def _scaling_figures(case: CaseReport, name: str) -> list[object]:
    gpus = case.targets[name].setup.gpu_count
    row = next((row for row in case.scaling if row.target == name), None)
    if row is None:
        return [gpus, *[None] * (len(SCALING_COLUMNS) - 1)]
    ratios = [row.speedup and row.speedup.ratio, row.efficiency, row.steady_efficiency]
    return [gpus, row.reference, row.fixed_batch, row.same_work, *ratios, row.cost_ratio]


def _epoch_rows(run: RunReport | None, metrics: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yields each epoch's cells and its metrics' cells. A run without epochs still gets a row."""
    if run is None or not run.epochs:
        yield [""] * len(EPOCH_COLUMNS), [""] * len(metrics)
        return
    warmup = set(run.warmup_epochs)
    # Each rank's fit has a number of its own, so a training that ranks share is numbered anew.
    order = {fit: at for at, fit in enumerate(dict.fromkeys(epoch.fit for epoch in run.epochs))}
    for index, epoch in enumerate(run.epochs):
        fit = None if epoch.fit is None else 1 + (order[epoch.fit] if epoch.ranks else epoch.fit)
        figures = [index + 1, fit, index in warmup, epoch.seconds, epoch.steps, epoch.loss]
        yield _cells(figures), _cells(map(epoch.metrics.get, metrics))


def _cells(values: Iterable[object]) -> list[str]:
    return ["" if v is None else _text(v) if isinstance(v, str) else str(v).lower() for v in values]


def _text(text: str) -> str:
    """Escapes text. A leading apostrophe stops a spreadsheet from running it as a formula."""
    text = printable(text)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if formula else text
