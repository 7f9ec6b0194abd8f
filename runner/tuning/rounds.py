"""Runs the rounds of a tuning on a held machine. Each is stored as an ordinary comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from runner.execution.manifest import manifest_of
from runner.execution.plan import Planner
from runner.execution.session import Session
from runner.execution.snapshot import Snapshot
from runner.job.model import Case, Job, Overrides
from runner.machines.holding import HeldMachine
from runner.observer import Observer
from runner.progress import PlannedRun, Progress
from runner.results import layout
from runner.results.folder import slug
from runner.results.model import Results
from runner.results.reader import read_results
from runner.results.writer import ResultsWriter
from runner.tuning.search import Choice

# A judgement: steps that vary would otherwise be timed for 30 s in each run, which leaves a budget
# of 5 minutes no time for trials. The interval of the fresh runs shows what is lost in precision.
_PATIENCE_SHARE = 1 / 60


@dataclass(frozen=True)
class Variant:
    """One of the job's targets, in one case, with some settings added."""

    name: str
    target: str
    case: int
    added: Choice
    label: str
    """What the progress calls it."""
    window_seconds: float


class Rounds:
    """Several machines may use it at once, each from its own thread."""

    def __init__(
        self, folder: Path, code: Snapshot, overrides: Overrides, budget_seconds: float
    ) -> None:
        self._folder = folder / layout.ROUNDS
        self._code = code
        self._overrides = overrides
        self._command = ("runner", "tune", "--budget", f"{budget_seconds:g}s")
        self._patience_seconds = _PATIENCE_SHARE * budget_seconds
        self._numbers = count(1)

    def run(
        self,
        machine: HeldMachine,
        variants: Sequence[Variant],
        repeats: range,
        limit_seconds: float,
        progress: Progress,
        observer: Observer,
    ) -> Results:
        """Runs the variants in turns. The numbers in `repeats` choose the seeds."""
        job = _job_of(self._code.job, variants, len(repeats), limit_seconds)
        job = replace(job, patience_seconds=self._patience_seconds)
        copies = {each.name: self._code.copies[each.target] for each in variants}
        ready = {}
        for variant, target in zip(variants, job.targets, strict=True):
            own = machine.targets[variant.target]
            facts = own.facts.model_copy(update={"target": variant.name})
            ready[variant.name] = replace(own, target=target, facts=facts)
        machine = replace(machine, targets=ready)
        title = "confirm" if len(repeats) > 1 else slug(variants[0].label)
        folder = self._folder / f"{next(self._numbers):03}-{title}"
        manifest = manifest_of(job, self._overrides, False, self._code.code_hash)
        words = (word for word in manifest.invocation[2:] if word != "--quick")
        manifest = manifest.model_copy(update={"invocation": (*self._command, *words)})
        with ResultsWriter.create(folder, manifest, self._code.file_hashes).locked() as results:
            planner = _RoundPlanner(job, variants, repeats, results, observer)
            planner.accept(machine)
            code = replace(self._code, job=job, copies=copies)
            Session(machine, planner, code, results, observer, progress).run()
        return read_results(folder)


class _RoundPlanner(Planner):
    def __init__(
        self,
        job: Job,
        variants: Sequence[Variant],
        repeats: range,
        results: ResultsWriter,
        observer: Observer,
    ) -> None:
        super().__init__(job, False, results, observer)
        self._variants, self._repeats = variants, repeats

    def first_runs(self, targets: Sequence[str]) -> list[PlannedRun]:
        """Reverses the order at each repeat, so that a steady drift favours no variant."""
        return [
            PlannedRun(0, variant.name, repeat, variant.label)
            for repeat in self._repeats
            for variant in self._variants[:: -1 if repeat % 2 else 1]
        ]


def _job_of(job: Job, variants: Sequence[Variant], repeats: int, limit_seconds: float) -> Job:
    by_name = {target.name: target for target in job.targets}
    targets, launches = [], {}
    for variant in variants:
        target, case = by_name[variant.target], job.cases[variant.case]
        settings = {**job.settings_of(target, case), **variant.added}
        targets.append(replace(target, name=variant.name, settings=settings))
        launches[variant.name] = replace(case.launches[variant.target], settings={})
    return replace(
        job,
        targets=tuple(targets),
        cases=(Case({}, job.cases[variants[0].case].params, launches),),
        baseline=variants[0].name,
        checkouts={v.name: job.checkouts[v.target] for v in variants if v.target in job.checkouts},
        repeats=repeats,
        auto_repeats=False,
        quick=True,
        seed=job.seed or 0,  # Two losses can be compared only if they have a seed.
        timeout_seconds=min(limit_seconds, job.timeout_seconds or limit_seconds),
        outputs=(),
        is_trial=True,
        window_seconds=max(variant.window_seconds for variant in variants),
    )
