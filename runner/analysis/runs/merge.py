"""Joins results folders: runs are pooled only where they measured the same thing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from runner.analysis.model.values import Note
from runner.analysis.wording import listing
from runner.results.events import Settings
from runner.results.journal import TargetFacts
from runner.results.manifest import Manifest, StoredCase, StoredLaunch, StoredTarget
from runner.results.model import Results, Run

Point = tuple[tuple[str, str], ...]
"""A case's place in the sweep."""


@dataclass
class Share:
    """What one target has of one case."""

    case: StoredCase
    launch: StoredLaunch
    runs: list[Run]
    """With those that do not count."""
    planned: int = 0
    """The repeats that its folders were to make. An import has no plan."""
    unfinished: list[Path] = field(default_factory=list)
    """The folders that hold fewer."""
    two_stage: bool = False
    """A pilot decided how many runs it has."""

    @property
    def counted(self) -> list[Run]:
        return [r for r in self.runs if r.started.purpose == "timed" and not r.ended.set_aside]


@dataclass
class Pool:
    """One target, over all the folders that measured it."""

    own_name: str
    manifest: Manifest
    stored: StoredTarget
    facts: TargetFacts
    price: float | None
    machines: set[str]
    shares: dict[Point, Share]

    @property
    def runs(self) -> list[Run]:
        return [run for share in self.shares.values() for run in share.runs]


@dataclass
class Merged:
    pools: dict[str, Pool] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def distinct(results: Iterable[Results]) -> list[Results]:
    """Leaves out a folder that was given twice, copied, or copied before it was finished."""
    kept: list[Results] = []
    for new in results:
        twin = next((at for at, old in enumerate(kept) if _same_comparison(old, new)), None)
        if twin is None:
            kept.append(new)
        elif len(new.runs) > len(kept[twin].runs):
            kept[twin] = new
    return kept


def _same_comparison(one: Results, other: Results) -> bool:
    return one.manifest == other.manifest and all(
        a.started == b.started and (a.events == b.events or a.ended.status == "interrupted")
        for a, b in zip(*sorted((one.runs, other.runs), key=len), strict=False)
    )


def merge(results: Sequence[Results]) -> Merged:
    manifests = [folder.manifest for folder in results]
    axes = list(dict.fromkeys(a for m in manifests for case in m.cases for a in case.sweep))
    taken = {name for manifest in manifests for name in manifest.targets}
    merged = Merged()
    for folder in results:
        for pool in _pools(folder, axes):
            _add(merged, pool, folder, taken)
    merged.points = list(dict.fromkeys(_point(c, axes) for m in manifests for c in m.cases))
    return merged


def _point(case: StoredCase, axes: Sequence[str]) -> Point:
    # `--set` turns an axis into a plain param; such a folder still belongs to that point.
    values = {**case.params, **case.sweep}
    return tuple((axis, values[axis]) for axis in axes if axis in values)


def _pools(folder: Results, axes: Sequence[str]) -> Iterator[Pool]:
    manifest = folder.manifest
    for name, stored in manifest.targets.items():
        facts = folder.facts.get(name) or TargetFacts(target=name)
        points = [_point(case, axes) for case in manifest.cases]
        shares = {
            point: Share(case, case.launches.get(name) or StoredLaunch(), [])
            for point, case in zip(points, manifest.cases, strict=True)
        }
        for run in folder.runs:
            if run.started.target == name:
                shares[points[run.started.case]].runs.append(run)
        for case, point in enumerate(points):
            _plan(shares[point], folder, folder.repeats.get((case, name)))
        price = facts.price_per_hour if stored.price_per_hour is None else stored.price_per_hour
        machines = {facts.machine_id} if facts.machine_id else set()
        yield Pool(name, manifest, stored, facts, price, machines, shares)


def _plan(share: Share, folder: Results, fixed: int | None) -> None:
    share.two_stage = folder.manifest.auto_repeats
    share.planned = fixed or folder.manifest.repeats or 0
    worked = sum(run.ended.status == "ok" for run in share.counted)
    undecided = share.two_stage and fixed is None and worked == share.planned
    if undecided or len(share.counted) < share.planned:
        share.unfinished = [folder.folder]


def _add(merged: Merged, new: Pool, folder: Results, taken: set[str]) -> None:
    namesakes = {name: old for name, old in merged.pools.items() if old.own_name == new.own_name}
    for name, old in namesakes.items():
        if old.runs and new.runs and _differences(old, new):
            continue
        kept, other = (new, old) if new.runs and not old.runs else (old, new)
        if _prices_differ(kept, other):
            text = (
                f"{name} is priced at {kept.price:g} an hour, not at the {other.price:g} of a "
                "folder that has no run of it."
            )
            merged.notes.append(Note("price", name, text))
        if kept is old:
            _absorb(old, new)
        merged.pools[name] = kept
        return
    name = new.own_name
    if namesakes:
        name = next(n for k in count(2) if (n := f"{new.own_name}#{k}") not in taken)
        taken.add(name)
        why = _why_apart(namesakes[new.own_name], new)
        text = f"{name} is the {new.own_name} of {folder.folder.name}, kept apart {why}."
        merged.notes.append(Note("kept-apart", name, text))
    merged.pools[name] = new


def _why_apart(old: Pool, new: Pool) -> str:
    if old.manifest.imported and new.manifest.imported:
        return (
            "since nothing shows that two imports ran on the same hardware. To pool runs, "
            "repeat the NAME in one `runner import`"
        )
    return f"for its {listing(_differences(old, new))}"


def _absorb(old: Pool, new: Pool) -> None:
    old.machines |= new.machines
    if old.price is None:
        old.price = new.price
    for point, share in new.shares.items():
        ours = old.shares.setdefault(point, share)
        if ours is share:
            continue
        # A folder that never got to this share leaves nothing unfinished if another did.
        if share.counted and not ours.counted:
            ours.planned, ours.unfinished = share.planned, share.unfinished
        elif share.counted:
            ours.planned += share.planned
            ours.unfinished += share.unfinished
        ours.runs += share.runs
        ours.two_stage |= share.two_stage


def _prices_differ(one: Pool, other: Pool) -> bool:
    return None not in (one.price, other.price) and one.price != other.price


def _differences(one: Pool, other: Pool) -> list[str]:
    shared = [point for point in one.shares if point in other.shares]
    ours, theirs = _identity(one, shared), _identity(other, shared)
    differences = [aspect for aspect in ours if ours[aspect] != theirs[aspect]]
    resolved = [(_resolved(one.shares[p]), _resolved(other.shares[p])) for p in shared]
    if "settings" not in differences and any(a and b and a != b for a, b in resolved):
        differences.append("settings")
    if _prices_differ(one, other):
        differences.append("price")
    if one.manifest.imported and other.manifest.imported:
        differences.append("unknown hardware")
    return differences


def _identity(pool: Pool, points: Sequence[Point]) -> Mapping[str, object]:
    """Ids of machines, cards and images are left out: they change between equal rented VMs."""
    facts, manifest, gpu = pool.facts, pool.manifest, pool.facts.gpu
    asked = pool.stored.model_dump(exclude={"device", "engine", "price_per_hour"})
    return {
        "hardware": (facts.machine_type, facts.cpu_model, facts.cores, facts.fell_back)
        + ((gpu.name, gpu.memory_bytes) if gpu else ()),
        "code": (manifest.imported, manifest.code_hash or manifest.job),
        "params": [pool.shares[point].launch for point in points],
        "settings": (asked, facts.engine, facts.versions, manifest.epoch_pattern),
        "use of --quick": manifest.quick,
    }


def _resolved(share: Share) -> Mapping[str, object] | None:
    settings = (run.last(Settings) for run in share.runs if run.ended.status == "ok")
    return next((found.model_dump(exclude={"seq", "t"}) for found in settings if found), None)
