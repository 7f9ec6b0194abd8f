"""What a check may see beside the target that it judges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runner.analysis.model.values import Finding
from runner.analysis.runs.side import Side


@dataclass(frozen=True)
class Context:
    baseline: Side
    sides: Sequence[Side]
    """All targets of the case."""

    def compared_with(self, side: Side) -> Side | None:
        """The baseline, if this side has a speedup over it."""
        comparable = side is not self.baseline and side.valid and self.baseline.valid
        return self.baseline if comparable else None


Check = Callable[[Side, Context], Finding | None]
