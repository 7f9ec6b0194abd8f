"""One target in one case: the evidence that figures and findings are drawn from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from runner.analysis.runs.alignment import Program, aligned, fits_covered, program_at
from runner.analysis.runs.merge import Merged, Point, Pool, Share
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.warmup import find_warmup
from runner.analysis.statistics import average
from runner.results.events import Device, Diagnosis, Epoch, Settings
from runner.results.journal import Status, TargetFacts
from runner.results.manifest import StoredLaunch
from runner.results.model import Run


@dataclass(frozen=True)
class Side:
    name: str
    pool: Pool
    point: Point
    price: float | None
    runs: Sequence[TimedRun]
    """Those that count: timed, and not set aside."""
    untrained: bool = False
    """An `ok` run of it finished no epoch, although the same program did in another run."""

    @property
    def share(self) -> Share:
        return self.pool.shares[self.point]

    @cached_property
    def ok(self) -> list[TimedRun]:
        return [run for run in self.runs if run.stored.ended.status == "ok"]

    @property
    def status(self) -> Status:
        statuses = (run.stored.ended.status for run in self.runs)
        finished = self.runs and not self.share.unfinished
        return next((s for s in statuses if s != "ok"), "ok" if finished else "interrupted")

    @property
    def misplaced(self) -> list[TimedRun]:
        return [run for run in self.runs if run.stored.ended.status == "wrong-device"]

    @property
    def valid(self) -> bool:
        """Whether it may be in a ratio."""
        return bool(self.ok) and not self.misplaced and not self.untrained

    @property
    def projected(self) -> bool:
        return any(run.projected for run in self.ok)

    @property
    def two_stage(self) -> bool:
        return self.share.two_stage

    @property
    def label(self) -> str:
        return f"{self.name} (on CPU)" if self.facts.fell_back else self.name

    @property
    def facts(self) -> TargetFacts:
        return self.pool.facts

    @property
    def imported(self) -> bool:
        return self.pool.manifest.imported

    @property
    def launch(self) -> StoredLaunch:
        return self.share.launch

    @property
    def job_params(self) -> Mapping[str, str]:
        return {**self.share.case.params, **dict(self.point)}

    @property
    def every_run(self) -> Sequence[Run]:
        return self.share.runs

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        runs = (run for run in self.every_run if run.started.purpose == "diagnose")
        return [found for run in runs if not run.ended.set_aside for found in run.all(Diagnosis)]

    @cached_property
    def settings(self) -> Settings:
        found = (run.last(Settings) for run in (*self.ok, *self.runs))
        return next(filter(None, found), Settings())

    @property
    def versions(self) -> Mapping[str, str]:
        return {**self.facts.versions, **self.settings.versions}

    @property
    def given_gpu(self) -> bool:
        asked = self.pool.stored.device not in (None, "cpu")
        return not self.facts.fell_back and (asked or self.facts.gpu is not None)

    @cached_property
    def seen_device(self) -> Device | None:
        """Where the weights lived. A job that trained any model on a GPU used that GPU."""
        seen = [d for run in self.misplaced or self.ok or self.runs for d in run.all(Device)]
        return next((d for d in reversed(seen) if d.kind == "gpu"), seen[-1] if seen else None)

    @property
    def used(self) -> Literal["cpu", "gpu"] | None:
        if self.facts.fell_back:
            return "cpu"
        if self.seen_device:
            return self.seen_device.kind
        # A CPU target is shown no GPU, so it needs no proof.
        return "cpu" if self.ok and self.pool.stored.device == "cpu" else None

    @property
    def gpu_utilisation(self) -> float | None:
        return average(run.usage.gpu.utilisation_percent for run in self.ok if run.usage.gpu)

    @cached_property
    def epochs(self) -> list[Epoch]:
        return [epoch for run in self.ok for epoch in run.epochs]

    @cached_property
    def steady_epochs(self) -> list[Epoch]:
        return [epoch for run in self.ok for epoch in run.steady_epochs(run.fits)]

    @property
    def kinds_of_fit(self) -> int:
        """0 if the runs disagree, since then their fits cannot be lined up."""
        counts = {len(run.kinds) for run in self.ok if run.epoch_count}
        return counts.pop() if len(counts) == 1 else 0

    def same_program(self, other: "Side") -> bool:
        """Whether epochs would be captured from both if they are from one."""
        return program_at(self.pool, self.point) == program_at(other.pool, other.point)

    def same_job(self, other: "Side") -> bool:
        """Whether both should do the same work. An imported log is taken to."""
        if self.imported or other.imported:
            return True
        ours, theirs = self.launch, other.launch
        return (ours.command, ours.params) == (theirs.command, theirs.params)


def sides_of(merged: Merged, prices: Mapping[str, float]) -> list[list[Side]]:
    """For each case."""
    covered = fits_covered(merged.pools.values())
    return [_sides_at(point, merged.pools, prices, covered) for point in merged.points]


def _sides_at(
    point: Point,
    pools: Mapping[str, Pool],
    prices: Mapping[str, float],
    covered: Mapping[Program, int],
) -> list[Side]:
    present = {name: pool for name, pool in pools.items() if point in pool.shares}
    counted = aligned(present, point, covered)
    asked = [p.manifest.warmup for p in present.values() if p.manifest.warmup is not None]
    ok = ([r.kinds for r in runs if r.stored.ended.status == "ok"] for runs in counted.values())
    lengths = [] if asked else find_warmup(ok)
    sides = [
        Side(
            name,
            pool,
            point,
            prices.get(name, pool.price),
            [run.with_warmup(lengths, otherwise=max(asked, default=1)) for run in counted[name]],
        )
        for name, pool in present.items()
    ]
    return [replace(side, untrained=True) if _untrained(side, sides) else side for side in sides]


def _untrained(side: Side, sides: Iterable[Side]) -> bool:
    if side.imported or all(run.epoch_count for run in side.ok):
        return False
    return any(run.epoch_count for other in sides if side.same_program(other) for run in other.runs)
