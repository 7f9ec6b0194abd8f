"""The order of runs."""

from collections.abc import Mapping, Sequence

from runner.job.model import Job
from runner.progress import PlannedRun


def plan_runs(
    job: Job,
    targets: Sequence[str],
    diagnose: bool = False,
    fixed: Mapping[tuple[int, str], int] | None = None,
) -> list[PlannedRun]:
    """Interleaved, and rotated at each repeat, so that a drifting machine favours no target.

    `fixed` holds the numbers that `repeats: auto` has decided, by case and target.
    """
    fixed = fixed or {}
    runs = []
    for repeat in range(max([job.repeats, *fixed.values()])):
        turn = repeat % len(targets)
        for case in range(len(job.cases)):
            for name in (*targets[turn:], *targets[:turn]):
                if repeat < fixed.get((case, name), job.repeats):
                    runs.append(PlannedRun(case, name, repeat, label_of(job, case, name)))
    if diagnose:
        runs += [
            PlannedRun(case, name, 0, label_of(job, case, name), "diagnose")
            for case in range(len(job.cases))
            for name in targets
        ]
    return runs


def label_of(job: Job, case: int, target: str) -> str:
    return " ".join([target, *(f"{name}={value}" for name, value in job.cases[case].sweep.items())])
