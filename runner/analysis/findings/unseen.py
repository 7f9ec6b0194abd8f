"""Did `--quick` stop the job before work that it knows to be coming?"""

from runner.analysis import wording
from runner.analysis.model.values import Finding
from runner.analysis.runs.target_case import Case, TargetCase
from runner.results.events import Unseen

_NAMES = {
    "branch": "the branch at {}",
    "evaluation": "the evaluation that {} sets",
    "saving": "the checkpoints that {} sets",
    "between-epochs": "the work between the epochs of the loop at {}",
    "cache": "an epoch with a full cache in {}, whose items come sooner the second time",
}
_FILL_CACHE = "Set `warmup: 1` in the job, so that a later epoch is timed."
_RUN_WHOLE = "To time all the work, shorten the job and run it without --quick."


def unseen_work(target: TargetCase, _: Case) -> Finding | None:
    if not (found := target.unseen):
        return None
    remedies = dict.fromkeys(_FILL_CACHE if each.kind == "cache" else _RUN_WHOLE for each in found)
    return Finding(
        "unseen-work",
        "warning",
        {"unseen": [{"kind": x.kind, "place": x.place, "times": x.times} for x in found]},
        f"The short runs of {target.label} left out {wording.listing(map(_describe, found), 4)}, "
        "so its projected time and cost may be far off.",
        " ".join(remedies),
    )


def untimed_work(finding: Finding) -> str:
    """Names the work that this module's finding is about."""
    found = finding.evidence["unseen"]
    assert isinstance(found, list)
    return wording.listing((_describe(Unseen(**each)) for each in found), 3)


def _describe(unseen: Unseen) -> str:
    name = _NAMES.get(unseen.kind, "the work at {}").format(unseen.place)
    if not unseen.times or unseen.kind == "cache":
        return name
    return f"{name} (due {'once' if unseen.times == 1 else f'{unseen.times:,} times'})"


CHECKS = [unseen_work]
