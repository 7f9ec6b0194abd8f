"""Decides when a pace is known."""

import math
from typing import List, Optional, Sequence, Tuple

from runner_probe import variables
from runner_probe.job.startup import options

Lap = Tuple[float, int]
"""Seconds, and the steps or epochs done in them."""

WINDOW_SECONDS = float(options.get(variables.QUICK, 0))
"""The least time over which a pace is taken. 0 without `--quick`."""
_MIN_LAPS = 3
_GROUPS = 8
_LEAD_SHARE = 0.25
_CLEARLY_SLOW = 1.25
_PRECISE = 0.015
_MAX_WINDOWS = 4
# Of the whole fit: what may be spent on a pace that is not yet precise.
_STEP_PATIENCE, _EPOCH_PATIENCE = 0.03, 0.05
# A trend counts if it is steep across the laps, or if it is very sure and would add up.
_STEEP, _STEEP_T = 0.1, 4
_ADDS_UP, _SURE_T = 0.04, 8


def pace_of(laps: Sequence[Lap]) -> float:
    return sum(seconds for seconds, _ in laps) / sum(units for _, units in laps)


def seconds_of(laps: Sequence[Lap]) -> float:
    return sum(seconds for seconds, _ in laps)


def longest_seconds() -> float:
    """Beyond this, a pace is not timed further for precision's sake."""
    return _MAX_WINDOWS * WINDOW_SECONDS


def is_worth_stopping(seconds_left: float) -> bool:
    """A measured end is better than a projected one, if it is near."""
    return seconds_left > WINDOW_SECONDS


def lead_of(laps: Sequence[Lap], least: int = 1, share: float = _LEAD_SHARE) -> int:
    """How many laps come before the steady ones.

    The first compiles. Meanwhile buffers fill, so those after it may be too fast as well as slow.
    """
    if len(laps) <= least + 1:
        return min(least, len(laps))
    later = sorted(seconds / units for seconds, units in laps[(len(laps) + least) // 2 :])
    usual = later[(len(later) - 1) // 2]
    lead, spare = least, share * seconds_of(laps[least:])
    for seconds, units in laps[least:-1]:
        spare -= seconds
        if seconds / units <= _CLEARLY_SLOW * usual and (
            spare < 0 or len(laps) - lead <= _MIN_LAPS
        ):
            break
        lead += 1
    return lead


def settled_steps(laps: Sequence[Lap], left: int, share: float) -> Optional[int]:
    """The lead, if the laps after it tell the pace of `left` more steps. `share` of a window."""
    lead = lead_of(laps)
    steady, timed = laps[lead:], seconds_of(laps[1:])
    if timed < share * WINDOW_SECONDS or not _is_level(steady, left):
        return None
    patience = share * min(_STEP_PATIENCE * pace_of(steady) * left, longest_seconds())
    return lead if timed >= patience or _is_precise(steady) else None


def settled_epochs(
    laps: Sequence[Lap], busy: Sequence[Lap], left: int, least: int
) -> Optional[int]:
    """Likewise. `busy` are the laps less their idle waits, which are no warm-up and no trend."""
    lead = lead_of(busy, least, share=0)
    steady, timed = laps[lead:], seconds_of(laps[least:])
    if timed < WINDOW_SECONDS:
        return None
    if not _is_level(busy[lead:], left):
        lead = lead_of(busy, least)
        steady = laps[lead:]
        if not _is_level(busy[lead:], left):
            return None
    spent = seconds_of(laps) >= _EPOCH_PATIENCE * pace_of(steady) * (left + len(laps))
    # A few epochs that happened not to stall agree too well.
    sure = _is_precise(steady) and (len(steady) >= _GROUPS or not _has_waits(laps, busy))
    return lead if spent or sure or timed >= longest_seconds() else None


def _has_waits(laps: Sequence[Lap], busy: Sequence[Lap]) -> bool:
    return seconds_of(laps) > (1 + _PRECISE) * seconds_of(busy)


def _is_level(laps: Sequence[Lap], left: int) -> bool:
    fewest = 2 if seconds_of(laps) > 2 * longest_seconds() else _MIN_LAPS
    if len(laps) < fewest or not seconds_of(laps):
        return False
    return not _has_trend(_relative_paces(laps), left / sum(units for _, units in laps))


def _is_precise(laps: Sequence[Lap]) -> bool:
    paces = _relative_paces(laps)
    variance = sum((each - 1) ** 2 for each in paces) / (len(paces) - 1)
    return math.sqrt(variance / len(paces)) <= _PRECISE


def _relative_paces(laps: Sequence[Lap]) -> List[float]:
    """Of a few groups: neighbouring laps share their luck, so many would prove any trend."""
    count = min(_GROUPS, len(laps))
    edges = [len(laps) * k // count for k in range(count + 1)]
    return [pace_of(laps[start:end]) / pace_of(laps) for start, end in zip(edges, edges[1:])]


def _has_trend(paces: Sequence[float], windows_left: float) -> bool:
    """By least squares, on paces whose mean is about 1."""
    count = len(paces)
    if count < 3:
        return abs(paces[1] - paces[0]) > _STEEP
    places = [(k + 0.5) / count - 0.5 for k in range(count)]
    squares, mean = sum(x * x for x in places), sum(paces) / count
    slope = sum(x * y for x, y in zip(places, paces)) / squares
    scatter = sum((y - mean - slope * x) ** 2 for x, y in zip(places, paces))
    error, change = math.sqrt(scatter / (count - 2) / squares), abs(slope)
    adds_up = change * (1 + windows_left) / 2 > _ADDS_UP
    return (change > _STEEP and change > _STEEP_T * error) or (adds_up and change > _SURE_T * error)
