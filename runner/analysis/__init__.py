"""Pure functions from stored results to a Report. docs/method.md gives the method."""

from runner.analysis.assemble import analyse
from runner.analysis.model.values import Report
from runner.analysis.text.gates import missed_speedups, with_gates

__all__ = ["Report", "analyse", "missed_speedups", "with_gates"]
