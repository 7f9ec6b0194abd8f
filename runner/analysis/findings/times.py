"""Can the times be true?"""

from runner.analysis.model.values import Finding
from runner.analysis.runs.target_case import Case, TargetCase

_CHECK_PATTERN = (
    "Check `epoch_pattern` against the job's log. It must match one line for each epoch, from one "
    "process, with that epoch's own time and not a running total. Name the group for its unit: "
    "`seconds`, `milliseconds` or `minutes`. Without such a group, each line must be printed at "
    "once, when its epoch ends."
)
_CHECK_IMPORT = "Check the units, and that each time is that of one whole epoch of the same job."
_RUN_AGAIN = "Run the comparison again. If this comes back, the probe mistimes this kind of loop."


def impossible_times(target: TargetCase, _: Case) -> Finding | None:
    if (found := target.contradiction) is None:
        return None
    remedy = _CHECK_PATTERN if target.merged.manifest.epoch_pattern else _RUN_AGAIN
    has_wall = any(run.wall is not None for run in target.ok)
    return Finding(
        "impossible-times",
        "warning",
        {"seconds": found.seconds, "limit_seconds": found.limit_seconds},
        f"The times of {target.label} cannot be true: {found.claim}. "
        + ("Only its wall time is used." if has_wall else "None of them is used."),
        _CHECK_IMPORT if target.imported else remedy,
    )


CHECKS = [impossible_times]
