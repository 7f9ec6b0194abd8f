"""The findings that docs/findings.md describes. Each module lists its checks in `CHECKS`."""

from dataclasses import replace
from typing import get_args

from runner.analysis.findings import bottlenecks, device, fairness, growth, noise, settings
from runner.analysis.model.values import Finding, Severity
from runner.analysis.runs.target_case import Case


def find_all(case: Case) -> tuple[Finding, ...]:
    """Runs every check on every target. The most severe findings come first."""
    modules = (device, fairness, settings, noise, bottlenecks, growth)
    checks = [check for module in modules for check in module.CHECKS]
    results = ((check(target, case), target.name) for check in checks for target in case.targets)
    found = (replace(finding, target=name) for finding, name in results if finding)
    return tuple(sorted(found, key=lambda finding: get_args(Severity).index(finding.severity)))
