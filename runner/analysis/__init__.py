"""Pure functions from stored results to a Report. docs/method.md gives the method."""

from runner.analysis.assemble import analyse
from runner.analysis.model.values import Report
from runner.analysis.text.verdict import missed_speedups

__all__ = ["Report", "analyse", "missed_speedups"]
