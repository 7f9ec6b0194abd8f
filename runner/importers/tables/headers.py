"""What the name of a column says about the times in it."""

import re
from typing import Literal, NamedTuple

from runner.durations import UNIT_SECONDS

Kind = Literal["each", "cumulative", "either"]

_TIME = {"time", "times", "elapsed", "duration", "durations", "runtime", "walltime", "epochtime"}
_EACH = {"epoch", "epochs", "duration", "durations", "epochtime"}
_CUMULATIVE = {"cumulative", "cumulated", "cum"}
_NEUTRAL = {"per", "in", "of", "wall", "clock", "total", "train", "training", "fit", "run", "taken"}
_KNOWN = _TIME | _EACH | _CUMULATIVE | _NEUTRAL | set(UNIT_SECONDS)
# Alone, these are more often a date or a statistic than a unit of time.
_VAGUE_UNITS = {"d", "day", "days", "h", "hour", "m", "min", "minute", "second", "ns", "us"}


class TimeColumn(NamedTuple):
    unit_seconds: float
    kind: Kind


def words_of(name: str) -> tuple[str, ...]:
    """`epochTime (ms)`, `EPOCH_TIME_MS` and `epoch time [ms]` are the same name."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))


def time_column(name: str) -> TimeColumn | None:
    """None for any name with a word that might change its meaning, such as `step_time`."""
    words = set(words_of(name))
    units = {UNIT_SECONDS[word] for word in words if word in UNIT_SECONDS}
    timed = words & _TIME or (words & set(UNIT_SECONDS)) - _VAGUE_UNITS
    # `min_time` is a minimum, and `epochs/s` a rate.
    misleading = words_of(name)[:1] == ("min",) or re.match(r"\W*epochs?\W*(/|_?per|\(s\))", name)
    if not timed or not words <= _KNOWN or len(units) > 1 or misleading:
        return None
    kind: Kind = "cumulative" if words & _CUMULATIVE else "each" if words & _EACH else "either"
    return TimeColumn(units.pop() if units else 1.0, kind)
