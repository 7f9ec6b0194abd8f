"""The rules for when a pace is known. `window` is the least time to measure it for, in seconds.

The thresholds are judgements, checked on recorded step times by `make bench ONLY=replay`.
"""

import math
from typing import List, Optional, Sequence, Tuple

from runner_probe import variables
from runner_probe.job.startup import options

Lap = Tuple[float, int]
"""Some seconds, and the number of steps or epochs done in them."""

# A pace is timed for at most this many windows to make it precise: 30 s.
MAX_WINDOWS = 15
# `runner tune` allows less, since it must leave time for its other runs.
_PATIENCE_SECONDS = float(options.get(variables.PATIENCE, math.inf))
# A pace is precise once its 95% interval reaches this far either way. The goal is an error of 5%.
_PRECISE = 0.03
# Student's t for that interval, by the number of groups.
_T_QUANTILES = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}
# The share of the whole fit that may be spent on a pace that is not yet precise.
_STEP_BUDGET, _EPOCH_BUDGET = 0.03, 0.05
# Three points are the fewest that can show both a trend and the scatter around it.
_MIN_LAPS = 3
# Consecutive laps are correlated, so many of them would prove any trend. They are put in groups.
GROUPS = 8
# The share of the timed steps that counts as warm-up even if it does not look slow.
_WARMUP_SHARE = 0.25
# So does the first second, up to this share: in 12 real runs it was a median of 6% to 14% slow.
_WARMUP_SECONDS, _MAX_WARMUP_SHARE = 1.0, 0.4
# Steps are timed for this many windows, so that three quarters of one are left after that second.
_MIN_WINDOWS = 1.25
# A lap that takes this many times the usual pace is warm-up, as in the host's rule for epochs.
CLEARLY_SLOW = 1.25
# A trend counts if it changes the pace by 10% across the laps and is 4 standard errors large, or
# if it would change the projection by 4% and is 8 standard errors large.
_STEEP, _STEEP_ERRORS = 0.1, 4
_ADDS_UP, _ADDS_UP_ERRORS = 0.04, 8
# A trend is followed for at most this many times the timed work: some hours, after one window.
_MAX_TIMES_MORE_WORK = 10_000
# Idle waits that take a smaller share of the epochs are the set-up of their input.
_STALL_SHARE = 0.015
# On 2-core VMs TensorFlow stalled after 30% to 46% of epochs. Five then show it in 83% of runs or
# more.
_EPOCHS_TO_SHOW_A_STALL = 5


def pace_of(laps: Sequence[Lap]) -> float:
    return seconds_of(laps) / sum(units for _, units in laps)


def seconds_of(laps: Sequence[Lap]) -> float:
    return sum(seconds for seconds, _ in laps)


def warmup_laps(laps: Sequence[Lap], least: int = 1, share: float = _WARMUP_SHARE) -> int:
    """Returns the number of warm-up laps: `least`, `share` of the rest, and any slow ones next.

    The first lap compiles. Buffers fill meanwhile, so the next laps may also be too fast.
    """
    if len(laps) <= least + 1:
        return min(least, len(laps))
    later = sorted(seconds / units for seconds, units in laps[(len(laps) + least) // 2 :])
    usual = later[(len(later) - 1) // 2]
    warmup, timed = least, seconds_of(laps[least:])
    seconds_to_skip = share and max(share * timed, min(_WARMUP_SECONDS, _MAX_WARMUP_SHARE * timed))
    for seconds, units in laps[least:-1]:
        seconds_to_skip -= seconds
        skipped_enough = seconds_to_skip < 0 or len(laps) - warmup <= _MIN_LAPS
        if skipped_enough and seconds / units <= CLEARLY_SLOW * usual:
            break
        warmup += 1
    return warmup


def settled_steps(laps: Sequence[Lap], left: int, window: float, share: float) -> Optional[int]:
    """Returns the number of warm-up laps once the step time is stable, else None.

    `left` steps are still to be projected, or 0 if that is not known. It needs `share` of the
    least timed laps. A smaller share is for a part of the evidence, which may be less precise.
    """
    warmup, steps_left = warmup_laps(laps), left if left > 0 else math.inf
    steady, timed = laps[warmup:], seconds_of(laps[1:])
    if timed < _MIN_WINDOWS * share * window or not _is_level(steady, steps_left, window):
        return None
    budget = share * min(_STEP_BUDGET * pace_of(steady) * steps_left, _patience(window))
    return warmup if timed >= budget or _margin(steady) * math.sqrt(share) <= _PRECISE else None


def confirms(laps: Sequence[Lap], earlier: Sequence[Lap], left: int, window: float) -> bool:
    """True if a second epoch's laps have the `earlier` ones' pace, and together they are enough.

    Slow steps would otherwise have to show a stable pace twice.
    """
    later = laps[1:]
    if seconds_of(later) < window:
        return False
    change = pace_of(later) / pace_of(earlier[warmup_laps(earlier) :]) - 1
    return abs(change) <= _STEEP and settled_steps([*earlier, *later], left, window, 1) is not None


def settled_epochs(
    laps: Sequence[Lap],
    busy: Sequence[Lap],
    left: int,
    least: int,
    window: float,
    may_stall: bool = False,
) -> Optional[int]:
    """Returns the number of warm-up epochs, `least` or more, once the pace is stable, else None.

    Warm-up and trend are judged on `busy`, which holds the same epochs without their stalls.
    """
    timed = seconds_of(laps[least:])
    if timed < window:
        return None
    warmup = warmup_laps(busy, least, share=0)
    if not _is_level(busy[warmup:], left, window):
        warmup = warmup_laps(busy, least)
        if not _is_level(busy[warmup:], left, window):
            return None
    steady = laps[warmup:]
    over_budget = seconds_of(laps) >= _EPOCH_BUDGET * pace_of(steady) * (left + len(laps))
    has_stalls = seconds_of(laps) > (1 + _STALL_SHARE) * seconds_of(busy)
    # A few epochs that happened not to stall agree too well.
    enough = GROUPS if has_stalls else _EPOCHS_TO_SHOW_A_STALL if may_stall else 0
    sure = _margin(steady) <= _PRECISE and len(steady) >= enough
    return warmup if over_budget or sure or timed >= _patience(window) else None


def _patience(window: float) -> float:
    """Returns the longest time for which a level pace is measured to make it precise."""
    return min(MAX_WINDOWS * window, _PATIENCE_SECONDS)


def _is_level(laps: Sequence[Lap], left: float, window: float) -> bool:
    """True if there are enough laps and they show no trend. Two are enough if they are long."""
    enough = 2 if seconds_of(laps) > 2 * MAX_WINDOWS * window else _MIN_LAPS
    if len(laps) < enough or not seconds_of(laps):
        return False
    times_more_work = min(left / sum(units for _, units in laps), _MAX_TIMES_MORE_WORK)
    return not _has_trend(_group_paces(laps), times_more_work)


def _margin(laps: Sequence[Lap]) -> float:
    """Returns half the 95% interval of the pace, as a share of it."""
    paces = _group_paces(laps)
    variance = sum((each - 1) ** 2 for each in paces) / (len(paces) - 1)
    return _T_QUANTILES[len(paces)] * math.sqrt(variance / len(paces))


def _group_paces(laps: Sequence[Lap]) -> List[float]:
    """Returns the pace of each group of consecutive laps, divided by the pace of all the laps."""
    count = min(GROUPS, len(laps))
    edges = [len(laps) * k // count for k in range(count + 1)]
    return [pace_of(laps[start:end]) / pace_of(laps) for start, end in zip(edges, edges[1:])]


def _has_trend(paces: Sequence[float], times_more_work: float) -> bool:
    """True if a least-squares line through the paces, whose mean is about 1, has a clear slope."""
    count = len(paces)
    if count < 3:
        return abs(paces[1] - paces[0]) > _STEEP
    places = [(k + 0.5) / count - 0.5 for k in range(count)]
    squares, mean = sum(x * x for x in places), sum(paces) / count
    slope = sum(x * y for x, y in zip(places, paces)) / squares
    scatter = sum((y - mean - slope * x) ** 2 for x, y in zip(places, paces))
    error, change = math.sqrt(scatter / (count - 2) / squares), abs(slope)
    is_steep = change > _STEEP and change > _STEEP_ERRORS * error
    adds_up = change * (1 + times_more_work) / 2 > _ADDS_UP and change > _ADDS_UP_ERRORS * error
    return is_steep or adds_up
