"""The findings that docs/findings.md describes. Each module lists its checks in `CHECKS`."""

from dataclasses import replace
from typing import get_args

from runner.analysis.findings import (
    bottlenecks,
    device,
    fairness,
    growth,
    noise,
    scaling,
    settings,
    times,
    unseen,
)
from runner.analysis.model.values import Finding, Severity
from runner.analysis.runs.target_case import Case


def find_all(case: Case) -> tuple[Finding, ...]:
    """Runs every check on every target. The most severe findings come first."""
    of_times = (noise, scaling, bottlenecks, growth)
    results = (
        (check(target, case), target.name)
        for module in (device, times, unseen, fairness, settings, *of_times)
        for check in module.CHECKS
        for target in case.targets
        if not (target.contradiction and module in of_times)
    )
    found = (replace(finding, target=name) for finding, name in results if finding)
    return tuple(sorted(found, key=lambda finding: get_args(Severity).index(finding.severity)))
