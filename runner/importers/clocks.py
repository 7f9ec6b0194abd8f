"""Tells each epoch's own time from a running total, and from the time of day."""

from collections.abc import Sequence
from itertools import pairwise

from runner.importers.reading import rounding_of

_DAY_SECONDS = 86400


def only_grows(seconds: Sequence[float]) -> bool:
    """True if the times rise and never fall. That is odd, as a first epoch is usually slowest."""
    return len(seconds) > 1 and seconds[-1] > seconds[0] and list(seconds) == sorted(seconds)


def rises_evenly(seconds: Sequence[float]) -> bool:
    """True if each time exceeds the last by about the same amount, as in a total's later rows."""
    rises = [after - before for before, after in pairwise(seconds)]
    # Judgements: a rise of one or two last digits may be noise, and epochs differ by under 15%.
    noise = 2.5 * (rounding_of(seconds) or 0)
    return len(rises) > 1 and noise < min(rises) and max(rises) <= 1.15 * min(rises)


def looks_cumulative(seconds: Sequence[float]) -> bool:
    """True if the times grow too much, or for too long, to be anything but a running total."""
    if not only_grows(seconds):
        return False
    # The limits are judgements. After a slow first epoch a total grows little, but in every row.
    # Six different times are in rising order by chance once in 720 files.
    if len(set(seconds)) == len(seconds) > 2 and seconds[-1] > 1.05 * seconds[0]:
        return True
    return seconds[-1] >= 1.5 * seconds[0] or len(set(seconds)) >= 6


def is_running_total(seconds: Sequence[float], min_length: int = 3) -> bool:
    """True if most times lie in stretches that climb like a total, which may start again."""
    stretches: list[list[float]] = []
    for value in seconds:
        if not stretches or value <= stretches[-1][-1]:
            stretches.append([])
        stretches[-1].append(value)
    # Judgements: noise seldom climbs by half in an unbroken row, nor through ten epochs at all.
    climbing = (s for s in stretches if len(s) >= (min_length if s[-1] >= 1.5 * s[0] else 10))
    return sum(map(len, climbing)) > len(seconds) / 2


def are_times_of_day(texts: Sequence[str], seconds: Sequence[float]) -> bool:
    """True for times such as `23:59:52` that rise, except at midnight or after a long pause."""
    if len(seconds) < 2 or not all(":" in text for text in texts) or max(seconds) >= _DAY_SECONDS:
        return False
    if min(seconds) >= 3600 and len(seconds) > 3 and _rise_except_for_pauses(seconds):
        return True
    falls = [(before, after) for before, after in pairwise(seconds) if after <= before]
    if not falls:
        return len(seconds) > 2 or seconds[0] >= 3600
    # A clock falls from near 12:00 or 24:00 to near its start. `23:59` was read as minutes.
    hour = 3600 if texts[0].count(":") > 1 else 60
    if not all(before >= 12 * hour and after < before / 2 for before, after in falls):
        return False
    # One fall at the very start could be a slow first epoch, unless it is from the day's last hour.
    return seconds[1] > seconds[0] or 23 * hour <= seconds[0] < 24 * hour


def _rise_except_for_pauses(seconds: Sequence[float]) -> bool:
    """True if the times mostly rise, and each fall is far larger than any rise.

    A clock repeats itself if epochs are short, and falls if a job goes on the next morning.
    """
    changes = [after - before for before, after in pairwise(seconds)]
    rises, falls = [c for c in changes if c > 0], [-c for c in changes if c < 0]
    # Judgements. A fall at the very start is a slow first epoch.
    mostly = len(rises) >= max(2, 3 * len(falls)) and changes[0] >= 0
    return mostly and all(fall > 5 * max(rises) for fall in falls)
