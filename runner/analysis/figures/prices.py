"""Whether a target ran on the machine that its price is for."""

from collections.abc import Sequence

from runner.analysis.runs.side import Side


def dearer_host(side: Side, sides: Sequence[Side]) -> Side | None:
    """The dearest target that it shared a machine with, if it never had a cheaper one."""
    if side.price is None or not side.valid:
        return None
    # A fallback on the cheap machine does not make it the dear one, if that was measured too.
    measured = {s.pool.own_name for s in sides if s.ok and not s.facts.fell_back}
    dearer = [
        other
        for other in sides
        if other.ok
        and (other.price or 0) > side.price
        and other.pool.machines & side.pool.machines
        and not (other.facts.fell_back and other.pool.own_name in measured)
    ]
    if side.pool.machines.difference(*(other.pool.machines for other in dearer)):
        return None
    return max(dearer, key=lambda other: other.price or 0, default=None)


def measured_elsewhere(side: Side, sides: Sequence[Side]) -> list[Side]:
    """The namesakes of a target with an assumed price that ran on a machine of their own."""
    if not dearer_host(side, sides):
        return []
    return [
        other
        for other in sides
        if other.pool.own_name == side.pool.own_name
        and other.valid
        and other.same_job(side)
        and not other.facts.fell_back
        and not other.pool.machines & side.pool.machines
        and not dearer_host(other, sides)
    ]


def successor(side: Side, sides: Sequence[Side]) -> str | None:
    """The namesake that takes its place in the ranking by cost."""
    return next((s.name for s in measured_elsewhere(side, sides) if s.price is not None), None)
