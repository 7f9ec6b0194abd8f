"""Findings, which docs/findings.md describes. Each module lists its own in `CHECKS`."""

from collections.abc import Sequence
from typing import get_args

from runner.analysis.findings import bottlenecks, device, fairness, growth, noise, settings
from runner.analysis.findings.context import Context
from runner.analysis.model.values import Finding, Severity
from runner.analysis.runs.side import Side

_CHECKS = [
    c for module in (device, fairness, settings, noise, bottlenecks, growth) for c in module.CHECKS
]


def find_all(sides: Sequence[Side], baseline: Side) -> tuple[Finding, ...]:
    """The gravest come first."""
    context = Context(baseline, sides)
    found = filter(None, (check(side, context) for check in _CHECKS for side in sides))
    return tuple(sorted(found, key=lambda finding: get_args(Severity).index(finding.severity)))
