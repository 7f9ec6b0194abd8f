"""The one table that goes with the answer, and a line on what was measured."""

from collections.abc import Sequence

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Contest
from runner.analysis.text.verdict import is_second_cpu
from runner.analysis.wording import UNKNOWN
from runner.report import prose, scaling
from runner.report.table_model import Row, Table, case_name, tabulate

# Judgements of what a reader takes in at once. `--details` has every row.
MAX_ROWS = 10
MAX_TARGET_COLUMNS = 3
MAX_DEVICES = 3
MINOR_COLUMNS = ("samples/s", "epoch", "step", "speedup")
"""The columns that a narrow screen can do without. The least important comes first."""


def overview_table(report: Report, max_rows: int = MAX_ROWS) -> Table | None:
    if len(report.cases) == 1:
        table = _by_target(report, report.cases[0])
    else:
        timed = (name for c in report.cases for name in c.targets if _is_shown(report, c, name))
        names = list(dict.fromkeys(timed))
        table = _one_target(report, names[0]) if len(names) == 1 else _by_case(report, names)
    if table is None or len(table.rows) <= max_rows:
        return table
    rest = Row(f"and {len(table.rows) - max_rows + 1} more")
    return Table(table.title, table.columns, [*table.rows[: max_rows - 1], rest])


def _is_valid(target: TargetReport) -> bool:
    wrong_device = any(run.status == "wrong-device" for run in target.runs)
    return bool(target.ok_runs) and not target.untrained and not wrong_device


def _is_shown(report: Report, case: CaseReport, name: str) -> bool:
    """False for a target that found no GPU, and so only repeated the job of the baseline."""
    target, baseline = case.targets[name], case.targets.get(report.baseline)
    repeats = baseline and _is_valid(baseline) and is_second_cpu(target, baseline)
    return _is_valid(target) and (bool(case.revisions) or not repeats)


def _figures(targets: Sequence[TargetReport]) -> dict[str, list[str]]:
    """Returns the cells of each column. A pace is shown only if every target has it."""
    columns = {"whole job": [wording.mean(target.wall) for target in targets]}
    if not all(target.wall for target in targets):
        columns["training"] = [wording.mean(target.train) for target in targets]
    paces = {
        "epoch": [wording.mean(target.steady) for target in targets],
        "step": [wording.mean(target.steady_step) for target in targets],
        "samples/s": [wording.rate(target.samples_per_second) for target in targets],
    }
    columns |= {name: cells for name, cells in paces.items() if UNKNOWN not in cells}
    columns["cost"] = [_cost(target, target.cost) for target in targets]
    columns["cost of 1,000 steps"] = [_cost(t, t.cost_per_1000_steps) for t in targets]
    return columns


def _cost(target: TargetReport, cost: float | None) -> str:
    # The price of a target that fell back to the CPU is not that of the machine it ran on.
    cost = None if target.device.fell_back else cost
    return wording.marked(wording.money(cost, target.currency), target.projected)


def _table(report: Report, names: Sequence[str], columns: dict[str, list[str]]) -> Table | None:
    rows = [Row(name, cells) for name, *cells in zip(names, *columns.values(), strict=True)]
    return tabulate(prose.title(report), list(columns), rows)


def _by_target(report: Report, case: CaseReport) -> Table | None:
    names = [name for name in case.targets if _is_shown(report, case, name)]
    if len(names) > MAX_ROWS:
        names.sort(key=lambda name: _place(case, report.baseline, name))
    targets = [case.targets[name] for name in names]
    columns = _figures(targets)
    # With two targets, the answer has already given the only speedup.
    if len(names) > 2:
        columns["speedup"] = [_speedup(case, report.baseline, name) for name in names]
        if set(columns["speedup"]) <= {"baseline", UNKNOWN}:
            del columns["speedup"]
    efficiencies = {row.target: scaling.efficiency(row) for row in case.scaling}
    columns["efficiency"] = [efficiencies.get(name, UNKNOWN) for name in names]
    return _table(report, [target.label for target in targets], columns)


def _place(case: CaseReport, baseline: str, name: str) -> tuple[bool, float]:
    """Sorts the baseline and the cheapest target first, and then the others by their speed."""
    ratio = case.speedups[name].overall if name in case.speedups else None
    is_named = name in (baseline, case.cheapest and case.cheapest.target)
    return not is_named, -ratio.ratio if ratio else 0.0


def _speedup(case: CaseReport, baseline: str, name: str) -> str:
    if name == baseline or any(name == earlier for earlier, _ in case.revisions.values()):
        return "baseline"
    speedup = case.revisions[name][1] if name in case.revisions else case.speedups.get(name)
    if speedup is None:
        return UNKNOWN
    by_pace = speedup.basis == "steady" and speedup.overall
    return wording.ratio(speedup.overall) + (f" per {speedup.steady_per}" if by_pace else "")


def _one_target(report: Report, name: str) -> Table | None:
    cases = [c for c in report.cases if name in c.targets and _is_valid(c.targets[name])]
    ranks = {tuple(each.sweep.items()): each for each in report.ranked_cases}
    places = {point: place for place, point in enumerate(ranks)}
    cases.sort(key=lambda case: places.get(tuple(case.sweep.items()), len(places)))
    columns = _figures([case.targets[name] for case in cases])
    rates = [each.samples_per_second for each in ranks.values()]
    if len(rates) == len(cases) and all(rates):
        columns["samples/s"] = list(map(wording.rate, rates))
    return _table(report, list(map(case_name, cases)), columns)


def _by_case(report: Report, names: Sequence[str]) -> Table | None:
    def time(case: CaseReport, name: str) -> str:
        target = case.targets.get(name)
        if not target or not _is_valid(target):
            return UNKNOWN
        return wording.mean(target.wall or target.train or target.steady_step)

    def winner(case: CaseReport, contest: Contest) -> str:
        if name := case.clear_winner(contest):
            return case.targets[name].label
        return "unclear" if getattr(case, contest) else UNKNOWN

    cases, columns = report.cases, {}
    labels = {name: target.label for case in cases for name, target in case.targets.items()}
    for name in names if len(names) <= MAX_TARGET_COLUMNS else ():
        columns[f"time on {labels[name]}"] = [time(case, name) for case in cases]
    if len(names) == 2 and report.baseline in names:
        (other,) = set(names) - {report.baseline}
        columns["speedup"] = [_speedup(case, report.baseline, other) for case in cases]
    else:
        columns["fastest"] = [winner(case, "fastest") for case in cases]
    columns["cheapest"] = [winner(case, "cheapest") for case in cases]
    return _table(report, list(map(case_name, cases)), columns)


def measured_on(report: Report) -> str:
    """Returns a sentence such as "Means of 3 runs. cpu: 16 cores. gpu: Tesla T4, TF32."."""
    targets = [t for c in report.cases for n, t in c.targets.items() if _is_shown(report, c, n)]
    if not targets or any(target.imported for target in targets):
        return ""
    runs = wording.counts((len(target.ok_runs) for target in targets), "run")
    parts = ["One run each" if runs == "1 run" else f"Means of {runs}"]
    switches = {"TF32": {t.setup.tf32 for t in targets}, "XLA": {t.setup.xla for t in targets}}
    devices: dict[str, dict[str, None]] = {}
    for target in targets:
        on = {"TF32": target.setup.tf32, "XLA": target.setup.xla}
        own = [name for name, value in on.items() if value and len(switches[name]) > 1]
        if device := _device(target):
            devices.setdefault(", ".join([device, *own]), {})[target.label] = None
    if len(devices) <= MAX_DEVICES:
        parts += (f"{wording.listing(labels, 3)}: {device}" for device, labels in devices.items())
    return ". ".join(parts) + "."


def _device(target: TargetReport) -> str | None:
    setup = target.setup
    if target.device.used != "cpu" and target.device.name:
        several = f"{setup.gpu_count} x " if (setup.gpu_count or 0) > 1 else ""
        return several + target.device.name
    return wording.count(setup.cores, "core") if setup.cores else None
