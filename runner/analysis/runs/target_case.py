"""One target in one case, from which all figures and findings are worked out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from runner.analysis.model.target_values import GpuReport
from runner.analysis.model.values import Measure
from runner.analysis.runs.alignment import FitCounts, aligned, fits_covered, program_at
from runner.analysis.runs.devices import trained_on_cpu
from runner.analysis.runs.gpus import report_each
from runner.analysis.runs.impossible import Contradiction, find_contradiction
from runner.analysis.runs.merge import CaseRuns, MergedResults, MergedTarget, Point
from runner.analysis.runs.rounding import rounding_share, timings_of
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.runs.warmup import find_warmup
from runner.analysis.statistics import average, total
from runner.prices import currency_of, one_currency
from runner.results.events import Device, Diagnosis, Epoch, Settings, Unseen, Untimed
from runner.results.journal import GpuFacts, Status, TargetFacts
from runner.results.manifest import SettingValue, StoredLaunch

IDLE_GPU_PERCENT = 50  # A judgement: a GPU below this utilisation waits more than it works.


@dataclass(frozen=True)
class TargetCase:
    name: str
    merged: MergedTarget
    point: Point
    price: float | None
    runs: Sequence[TimedRun]
    """The runs that count: they were timed, and not set aside."""
    untrained: bool = False
    """True if an `ok` run trained nothing, although the same program did in another run."""
    contradiction: Contradiction | None = None
    """Why the times of the `ok` runs cannot all be true."""
    currency: str = ""

    @property
    def case_runs(self) -> CaseRuns:
        return self.merged.cases[self.point]

    @cached_property
    def ok(self) -> list[TimedRun]:
        return [run for run in self.runs if run.stored.ended.status == "ok"]

    @cached_property
    def trained(self) -> list[TimedRun]:
        """The `ok` runs that have at least one epoch or step, measured or projected."""
        return [run for run in self.ok if run.trained]

    @property
    def status(self) -> Status:
        statuses = (run.stored.ended.status for run in self.runs)
        finished = self.runs and not self.case_runs.unfinished
        return next((s for s in statuses if s != "ok"), "ok" if finished else "interrupted")

    @property
    def wrong_device_runs(self) -> list[TimedRun]:
        return [run for run in self.runs if run.stored.ended.status == "wrong-device"]

    @property
    def valid(self) -> bool:
        """True if the target's times may be used in a ratio."""
        return bool(self.ok) and not self.wrong_device_runs and not self.untrained

    @property
    def projected(self) -> bool:
        return any(run.projected for run in self.ok)

    @property
    def unseen(self) -> list[Unseen]:
        """The work that the projections are known to leave out, each place once."""
        stops = (run.stop for run in self.ok if run.stop and run.projected)
        return list({(x.kind, x.place): x for stop in stops for x in stop.unseen}.values())

    @property
    def label(self) -> str:
        if self.facts.fell_back:
            return f"{self.name} (on CPU)"
        return f"{self.name} (partly on CPU)" if self.partly_on_cpu_runs else self.name

    @property
    def facts(self) -> TargetFacts:
        return self.merged.facts

    @property
    def imported(self) -> bool:
        return self.merged.manifest.imported

    @property
    def gpus(self) -> Sequence[GpuFacts]:
        """The GPUs that the target was given."""
        return self.facts.gpus or ([self.facts.gpu] if self.facts.gpu else [])

    @cached_property
    def each_gpu(self) -> list[GpuReport]:
        """What each GPU did, if the target has several."""
        return report_each(self.facts.gpus or (), [r.stored for r in self.ok], not self.projected)

    @cached_property
    def launch(self) -> StoredLaunch:
        """The launch as it ran. Under `all` and `auto` it was stored before `${gpus}` was known."""
        launch = self.case_runs.launch
        if self.merged.stored.device not in ("all", "auto") or not self.runs:
            return launch
        count = str(len(self.gpus))
        command = tuple(word.replace("${gpus}", count) for word in launch.command)
        params = {name: text.replace("${gpus}", count) for name, text in launch.params.items()}
        return launch.model_copy(update={"command": command, "params": params})

    @property
    def job_params(self) -> Mapping[str, str]:
        return {**self.case_runs.case.params, **dict(self.point)}

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        runs = (run for run in self.case_runs.runs if run.started.purpose == "diagnose")
        return [found for run in runs if not run.ended.set_aside for found in run.all(Diagnosis)]

    @cached_property
    def settings(self) -> Settings:
        found = (run.stored.last(Settings) for run in (*self.ok, *self.runs))
        return next(filter(None, found), Settings())

    @property
    def asked_settings(self) -> Mapping[str, SettingValue]:
        """The job key `settings`, as it is in this case."""
        return self.merged.stored.settings | self.case_runs.launch.settings

    @property
    def versions(self) -> Mapping[str, str]:
        return {**self.facts.versions, **self.settings.versions}

    @property
    def given_gpu(self) -> bool:
        asked = self.merged.stored.device not in (None, "cpu")
        return not self.facts.fell_back and (asked or self.facts.gpu is not None)

    @cached_property
    def seen_device(self) -> Device | None:
        """The device that held the weights. If any model trained on a GPU, it is that GPU."""
        runs = self.wrong_device_runs or self.ok or self.runs
        seen = [device for run in runs for device in run.stored.all(Device)]
        return next((d for d in reversed(seen) if d.kind == "gpu"), seen[-1] if seen else None)

    @cached_property
    def partly_on_cpu_runs(self) -> list[TimedRun]:
        """The `ok` runs in which one fit trained on a GPU and another on the CPU."""
        on_gpu = (r for r in self.ok if any(d.kind == "gpu" for d in r.stored.all(Device)))
        return [run for run in on_gpu if trained_on_cpu(run.stored)]

    @property
    def used_device(self) -> Literal["cpu", "gpu"] | None:
        """The device of all the training. It is None if that is unknown, or if both were used."""
        if self.facts.fell_back:
            return "cpu"
        if self.partly_on_cpu_runs and not self.wrong_device_runs:
            return None
        if self.seen_device:
            return self.seen_device.kind
        # A CPU target is shown no GPU, so it needs no proof.
        return "cpu" if self.ok and self.merged.stored.device == "cpu" else None

    @property
    def gpu_utilisation(self) -> float | None:
        return average(run.usage.gpu.utilisation_percent for run in self.ok if run.usage.gpu)

    @property
    def input_wait_share(self) -> float | None:
        return average(run.input_wait_share for run in self.ok)

    @property
    def untimed_reasons(self) -> list[str]:
        """The probe's reasons why it could not tell what a step is."""
        events = (event for run in self.ok for event in run.stored.all(Untimed))
        return list(dict.fromkeys(event.reason.rstrip(".") for event in events))

    @cached_property
    def epochs(self) -> list[Epoch]:
        return [epoch for run in self.ok for epoch in run.epochs]

    @cached_property
    def steady_epochs(self) -> list[Epoch]:
        return [epoch for run in self.ok for epoch in run.steady_epochs(run.fits)]

    def rounding(self, measure: Measure) -> float:
        """Returns the step to which typed or printed times were rounded, as a share of them."""
        if measure == "wall":
            step, wall = total(r.wall_resolution for r in self.ok), total(r.wall for r in self.ok)
            return step / wall if step and wall else 0.0
        if measure == "train":
            return rounding_share(timings_of(fit for run in self.ok for fit in run.fits))
        return rounding_share(self.steady_epochs)

    @property
    def kind_count(self) -> int:
        """The number of kinds of fit in a run, or 0 if the runs disagree on it."""
        counts = {len(run.kinds) for run in self.trained}
        return counts.pop() if len(counts) == 1 else 0

    def same_program(self, other: "TargetCase") -> bool:
        """True if both run the same script, so that both should train if either does."""
        return program_at(self.merged, self.point) == program_at(other.merged, other.point)

    def same_job(self, other: "TargetCase") -> bool:
        """True if both should do the same work. That is assumed for an imported log."""
        if self.imported or other.imported:
            return True
        if self.merged.stored.commit != other.merged.stored.commit:
            return False
        ours, theirs = self.launch, other.launch
        if (ours.command, ours.params) == (theirs.command, theirs.params):
            return True
        counts = str(len(self.gpus)), str(len(other.gpus))
        several = bool(self.facts.gpus or other.facts.gpus)
        return several and _differ_only_in(counts, ours, theirs)


def _differ_only_in(counts: tuple[str, str], *launches: StoredLaunch) -> bool:
    """True if two launches are equal, except that each has its own count where the other does."""
    texts = (repr((each.command, sorted(each.params.items()))) for each in launches)
    ours, theirs = (re.split(r"(\d+)", text) for text in texts)
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(a == b or (a, b) == counts for a, b in pairs)


Pair = tuple[TargetCase, TargetCase]  # The baseline, then the target.


@dataclass(frozen=True)
class Case:
    baseline: TargetCase
    targets: Sequence[TargetCase]

    def compared_with(self, target: TargetCase) -> TargetCase | None:
        """Returns the baseline if the target can be compared with it, else None."""
        comparable = target is not self.baseline and target.valid and self.baseline.valid
        return self.baseline if comparable else None


def targets_by_case(merged: MergedResults, prices: Mapping[str, float]) -> list[list[TargetCase]]:
    """Returns the targets of each case, with their runs aligned and their warm-up marked."""
    covered = fits_covered(merged.targets.values())
    return [_targets_at(point, merged, prices, covered) for point in merged.points]


def _targets_at(
    point: Point, results: MergedResults, prices: Mapping[str, float], covered: FitCounts
) -> list[TargetCase]:
    present = {name: merged for name, merged in results.targets.items() if point in merged.cases}
    counted = aligned(present, point, covered)
    asked = [t.manifest.warmup for t in present.values() if t.manifest.warmup is not None]
    ok = ([r.kinds for r in runs if r.stored.ended.status == "ok"] for runs in counted.values())
    lengths = [] if asked else find_warmup(ok)
    signs = (currency_of(prices.get(name)) or t.currency for name, t in results.targets.items())
    currency = one_currency(signs)
    targets = []
    for name, merged in present.items():
        runs = [run.with_warmup(lengths, otherwise=max(asked, default=1)) for run in counted[name]]
        price = float(prices[name]) if name in prices else merged.price
        target = TargetCase(name, merged, point, price, runs, currency=currency)
        if found := find_contradiction(target.ok, bool(merged.manifest.epoch_pattern)):
            runs = [replace(run, distrusted=True) for run in runs]
            target = replace(target, runs=runs, contradiction=found)
        targets.append(target)
    return [replace(t, untrained=True) if _untrained(t, targets) else t for t in targets]


def _untrained(target: TargetCase, targets: Iterable[TargetCase]) -> bool:
    if target.imported or all(run.trained or run.stored.all(Untimed) for run in target.ok):
        return False
    # Another folder may be from a release that could not see an unedited loop.
    return any(
        fit.trained and (not fit.inferred or other.merged.manifest is target.merged.manifest)
        for other in targets
        if target.same_program(other)
        for run in other.runs
        for fit in run.fits
    )
