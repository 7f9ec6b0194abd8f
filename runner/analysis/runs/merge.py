"""Joins results folders. Runs are pooled only if they measured the same thing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from runner.analysis.model.values import Note
from runner.analysis.wording import listing
from runner.prices import RENT_CURRENCY
from runner.results.events import Settings
from runner.results.journal import TargetFacts
from runner.results.manifest import Manifest, StoredCase, StoredLaunch, StoredTarget
from runner.results.model import Results, Run

Point = tuple[tuple[str, str], ...]
"""A case's place in the sweep, as the name and value of each swept param."""


@dataclass
class CaseRuns:
    """The runs of one target in one case."""

    case: StoredCase
    launch: StoredLaunch
    runs: list[Run]
    """All runs, including those that were set aside and those of `--diagnose`."""
    planned: int = 0
    """The number of runs that the folders were to make. It is 0 for an import."""
    unfinished: list[Path] = field(default_factory=list)
    """The folders that hold fewer runs than they were to make."""
    two_stage: bool = False
    """True if a pilot decided the number of runs (`repeats: auto`)."""

    @property
    def counted(self) -> list[Run]:
        return [r for r in self.runs if r.started.purpose == "timed" and not r.ended.set_aside]


@dataclass
class MergedTarget:
    """One target, over all the folders that measured it."""

    given_name: str
    """The name in the job file. The report may add a suffix to it, as in `gpu#2`."""
    manifest: Manifest
    stored: StoredTarget
    facts: TargetFacts
    price: float | None
    machines: set[str]
    cases: dict[Point, CaseRuns]
    currency: str | None = None

    @property
    def runs(self) -> list[Run]:
        return [run for case_runs in self.cases.values() for run in case_runs.runs]


@dataclass
class MergedResults:
    targets: dict[str, MergedTarget] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def distinct(results: Iterable[Results]) -> list[Results]:
    """Leaves out a folder that was given twice, copied, or copied before it was finished."""
    kept: list[Results] = []
    for new in results:
        copy = next((i for i, old in enumerate(kept) if _same_comparison(old, new)), None)
        if copy is None:
            kept.append(new)
        elif len(new.runs) > len(kept[copy].runs):
            kept[copy] = new
    return kept


def _same_comparison(one: Results, other: Results) -> bool:
    return one.manifest == other.manifest and all(
        a.started == b.started and (a.events == b.events or a.ended.status == "interrupted")
        for a, b in zip(*sorted((one.runs, other.runs), key=len), strict=False)
    )


def merge(results: Sequence[Results]) -> MergedResults:
    manifests = [folder.manifest for folder in results]
    axes = list(dict.fromkeys(a for m in manifests for case in m.cases for a in case.sweep))
    taken = {name for manifest in manifests for name in manifest.targets}
    merged = MergedResults()
    for folder in results:
        for target in _targets_in(folder, axes):
            _add(merged, target, folder, taken)
    merged.notes += (
        Note("import", name, f"When {name} was imported: {warning.removeprefix(f'{name}: ')}.")
        for manifest in manifests
        for name, warnings in manifest.import_warnings.items()
        for warning in warnings
    )
    merged.points = list(dict.fromkeys(_point(c, axes) for m in manifests for c in m.cases))
    return merged


def _point(case: StoredCase, axes: Sequence[str]) -> Point:
    # `--set` turns an axis into a plain param; such a folder still belongs to that point.
    values = {**case.params, **case.sweep}
    return tuple((axis, values[axis]) for axis in axes if axis in values)


def _targets_in(folder: Results, axes: Sequence[str]) -> Iterator[MergedTarget]:
    manifest = folder.manifest
    for name, stored in manifest.targets.items():
        facts = folder.facts.get(name) or TargetFacts(target=name)
        points = [_point(case, axes) for case in manifest.cases]
        cases = {
            point: CaseRuns(case, case.launches.get(name) or StoredLaunch(), [])
            for point, case in zip(points, manifest.cases, strict=True)
        }
        for run in folder.runs:
            if run.started.target == name:
                cases[points[run.started.case]].runs.append(run)
        for case, point in enumerate(points):
            _set_planned_runs(cases[point], folder, folder.repeats.get((case, name)))
        price, currency = stored.price_per_hour, stored.currency
        if price is None and facts.price_per_hour is not None:
            price, currency = facts.price_per_hour, RENT_CURRENCY
        machines = {facts.machine_id} if facts.machine_id else set()
        yield MergedTarget(name, manifest, stored, facts, price, machines, cases, currency)


def _set_planned_runs(case_runs: CaseRuns, folder: Results, fixed: int | None) -> None:
    case_runs.two_stage = folder.manifest.auto_repeats
    case_runs.planned = fixed or folder.manifest.repeats or 0
    worked = sum(run.ended.status == "ok" for run in case_runs.counted)
    undecided = case_runs.two_stage and fixed is None and worked == case_runs.planned
    if undecided or len(case_runs.counted) < case_runs.planned:
        case_runs.unfinished = [folder.folder]


def _add(merged: MergedResults, new: MergedTarget, folder: Results, taken: set[str]) -> None:
    """Pools `new` with an equal target of the same name, or else adds it under a free name."""
    same_name = {n: old for n, old in merged.targets.items() if old.given_name == new.given_name}
    for name, old in same_name.items():
        if old.runs and new.runs and _differences(old, new):
            continue
        kept, other = (new, old) if new.runs and not old.runs else (old, new)
        if _prices_differ(kept, other):
            text = (
                f"{name} is priced at {kept.price:g} an hour. Another folder gives "
                f"{other.price:g}, but has no run of it."
            )
            merged.notes.append(Note("price", name, text))
        if kept is old:
            _pool_runs(old, new)
        merged.targets[name] = kept
        return
    name = new.given_name
    if same_name:
        name = next(n for k in count(2) if (n := f"{new.given_name}#{k}") not in taken)
        taken.add(name)
        why = _why_apart(same_name[new.given_name], new)
        text = f"{name} is {new.given_name} from {folder.folder.name}. It is listed apart {why}."
        merged.notes.append(Note("kept-apart", name, text))
    merged.targets[name] = new


def _why_apart(old: MergedTarget, new: MergedTarget) -> str:
    if old.manifest.imported and new.manifest.imported:
        return (
            "since nothing shows that two imports ran on the same hardware. To pool runs, "
            "repeat the NAME in one `runner import`"
        )
    return f"because it differs in its {listing(_differences(old, new))}"


def _pool_runs(old: MergedTarget, new: MergedTarget) -> None:
    old.machines |= new.machines
    if old.price is None:
        old.price, old.currency = new.price, new.currency
    for point, case_runs in new.cases.items():
        ours = old.cases.setdefault(point, case_runs)
        if ours is case_runs:
            continue
        # A folder that never reached this case leaves nothing unfinished if another did.
        if case_runs.counted and not ours.counted:
            ours.planned, ours.unfinished = case_runs.planned, case_runs.unfinished
        elif case_runs.counted:
            ours.planned += case_runs.planned
            ours.unfinished += case_runs.unfinished
        ours.runs += case_runs.runs
        ours.two_stage |= case_runs.two_stage


def _prices_differ(one: MergedTarget, other: MergedTarget) -> bool:
    return None not in (one.price, other.price) and one.price != other.price


def _differences(one: MergedTarget, other: MergedTarget) -> list[str]:
    shared = [point for point in one.cases if point in other.cases]
    ours, theirs = _identity(one, shared), _identity(other, shared)
    differences = [aspect for aspect in ours if ours[aspect] != theirs[aspect]]
    used = [(_used_settings(one.cases[p]), _used_settings(other.cases[p])) for p in shared]
    if "settings" not in differences and any(a and b and a != b for a, b in used):
        differences.append("settings")
    if _prices_differ(one, other):
        differences.append("price")
    if one.manifest.imported and other.manifest.imported:
        differences.append("unknown hardware")
    return differences


def _identity(target: MergedTarget, points: Sequence[Point]) -> Mapping[str, object]:
    """Returns what must be equal to pool runs. It has no ids: they differ between equal VMs."""
    facts, manifest, gpu = target.facts, target.manifest, target.facts.gpu
    asked = target.stored.model_dump(exclude={"device", "engine", "price_per_hour", "currency"})
    return {
        "hardware": (facts.machine_type, facts.cpu_model, facts.cores, facts.fell_back)
        + ((gpu.name, gpu.memory_bytes) if gpu else ())
        + tuple(each.name for each in facts.gpus or ()),
        "code": (manifest.imported, manifest.code_hash or manifest.job),
        "params": [target.cases[point].launch for point in points],
        "settings": (asked, facts.engine, facts.versions, manifest.epoch_pattern),
        "use of --quick": manifest.quick,
    }


def _used_settings(case_runs: CaseRuns) -> Mapping[str, object] | None:
    settings = (run.last(Settings) for run in case_runs.runs if run.ended.status == "ok")
    # Older releases stored no `in_effect`, and `setting-ignored` looks at it in every run.
    exclude = {"seq", "t", "in_effect", "not_applied"}
    return next((found.model_dump(exclude=exclude) for found in settings if found), None)
