"""`repeats: auto`: turns one machine's finished pilots into the rest of its runs."""

from collections.abc import Sequence

from runner.analysis.figures.repeats import MAX_RUNS, runs_needed
from runner.execution.plan import label_of, plan_runs
from runner.job.model import Job
from runner.observer import Observer
from runner.progress import PlannedRun
from runner.results.journal import RepeatsFixed
from runner.results.model import Results
from runner.results.reader import read_results
from runner.results.writer import ResultsWriter


def undecided(stored: Results, targets: Sequence[str]) -> dict[tuple[int, str], int]:
    """The numbers that finished pilots call for, and that the journal does not hold yet."""
    if not stored.manifest.auto_repeats:
        return {}
    needed = runs_needed(stored).items()
    return {key: runs for key, runs in needed if key[1] in targets and key not in stored.repeats}


def second_stage(
    job: Job, targets: Sequence[str], results: ResultsWriter, observer: Observer
) -> list[PlannedRun]:
    """A number is fixed once and for all: deciding again on later runs would spoil the interval."""
    fixed = undecided(read_results(results.folder), targets)
    for (case, target), repeats in fixed.items():
        results.record(RepeatsFixed(case=case, target=target, repeats=repeats))
        most = ", the most that `auto` makes" if repeats == MAX_RUNS else ""
        observer.note(f"The pilot of {label_of(job, case, target)} calls for {repeats} runs{most}.")
    return [run for run in plan_runs(job, targets, fixed=fixed) if run.repeat >= job.repeats]
