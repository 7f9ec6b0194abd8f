"""Decides which runs a comparison makes, and in what order."""

from collections.abc import Mapping, Sequence

from runner.analysis.figures.repeats import MAX_RUNS, runs_needed
from runner.job.model import Job
from runner.machines.holding import HeldMachine
from runner.observer import Observer
from runner.progress import PlannedRun, Series
from runner.results.journal import RepeatsFixed
from runner.results.model import Results
from runner.results.reader import read_results
from runner.results.writer import ResultsWriter


class Planner:
    """Plans a new comparison. Each machine's session asks it for runs, from its own thread."""

    def __init__(
        self, job: Job, diagnose: bool, results: ResultsWriter, observer: Observer
    ) -> None:
        self.job = job
        self._diagnose = diagnose
        self._results = results
        self._observer = observer

    def accept(self, machine: HeldMachine) -> None:
        """Stores the facts of the machine's targets before they run. Raises to refuse it."""
        for ready in machine.targets.values():
            self._results.record(ready.facts)

    def first_runs(self, targets: Sequence[str]) -> list[PlannedRun]:
        return plan_runs(self.job, targets, self._diagnose)

    def more_runs(self, targets: Sequence[str]) -> list[PlannedRun]:
        """Returns the runs that follow the finished pilots of `repeats: auto`, or an empty list.

        Each number is fixed only once: deciding again on later runs would spoil the interval.
        """
        if not self.job.auto_repeats:
            return []
        fixed = unrecorded_repeats(read_results(self._results.folder), targets)
        for (case, target), repeats in fixed.items():
            self._results.record(RepeatsFixed(case=case, target=target, repeats=repeats))
            pilot = f"The first {self.job.repeats} runs of {_label(self.job, case, target)}"
            self._observer.note(
                f"{pilot} vary widely, so it gets {repeats}, the maximum for `repeats: auto`."
                if repeats == MAX_RUNS
                else f"{pilot} show that it needs {repeats} in all."
            )
        runs = plan_runs(self.job, targets, repeats=fixed)
        return [run for run in runs if run.repeat >= self.job.repeats]


def unrecorded_repeats(stored: Results, targets: Sequence[str]) -> dict[Series, int]:
    """Returns the number of runs that each finished pilot needs, unless the journal has it."""
    if not stored.manifest.auto_repeats:
        return {}
    needed = runs_needed(stored).items()
    return {key: runs for key, runs in needed if key[1] in targets and key not in stored.repeats}


def plan_runs(
    job: Job,
    targets: Sequence[str],
    diagnose: bool = False,
    repeats: Mapping[Series, int] | None = None,
) -> list[PlannedRun]:
    """Lets the targets take turns, rotated at each repeat, so that drift favours none of them.

    `repeats` holds the numbers that `repeats: auto` has fixed. They replace the job's own.
    """
    repeats = repeats or {}
    runs = []
    for repeat in range(max([job.repeats, *repeats.values()])):
        turn = repeat % len(targets)
        for case in range(len(job.cases)):
            for name in (*targets[turn:], *targets[:turn]):
                if repeat < repeats.get((case, name), job.repeats):
                    runs.append(PlannedRun(case, name, repeat, _label(job, case, name)))
    if diagnose:
        runs += [
            PlannedRun(case, name, 0, _label(job, case, name), "diagnose")
            for case in range(len(job.cases))
            for name in targets
        ]
    return runs


def _label(job: Job, case: int, target: str) -> str:
    return " ".join([target, *(f"{name}={value}" for name, value in job.cases[case].sweep.items())])
