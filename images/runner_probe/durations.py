"""Durations as people and programs write them: `394s`, `6m34s`, `2.5h`, `1:02:03`.

The runner reads them with this module too, so a text means the same in a run and in an import.
"""

import re
from typing import NamedTuple, Optional

UNIT_SECONDS = {
    name: seconds
    for seconds, names in (
        (1e-9, "ns nanosecond nanoseconds"),
        (1e-6, "us µs μs microsecond microseconds"),
        (1e-3, "ms msec msecs millis millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
    )
    for name in names.split()
}
NUMBER = r"(?:\d{1,30}(?:\.\d{0,40})?|\.\d{1,40})(?:e[-+]?\d{1,3})?"
_PART = re.compile(rf"({NUMBER}) ?([a-zµμ]+) ?")
_CLOCK = re.compile(r"(?:(\d{1,6}) days?,? )?(?:(\d{1,6}):(?=\d\d:))?(\d{1,6}):([0-5]\d(?:\.\d+)?)")


class Duration(NamedTuple):
    seconds: float
    resolution_seconds: float
    """What the last written digit is worth: 60 for `3m`, and 0.1 for `2.5s`."""


def read_duration(text: str, bare_unit_seconds: float = 1.0) -> Optional[Duration]:
    """Returns None if the text is not a duration. `6:34` is minutes and seconds."""
    text = " ".join(text.lower().split())
    if re.fullmatch(NUMBER, text):
        return Duration(float(text) * bare_unit_seconds, _last_digit(text, bare_unit_seconds))
    clock = _CLOCK.fullmatch(text)
    if clock:
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return Duration(total, _last_digit(clock.group(4), 1.0))
    total, position, last_unit = 0.0, 0, float("inf")
    for part in _PART.finditer(text):
        unit = UNIT_SECONDS.get(part.group(2))
        if part.start() != position or unit is None or unit >= last_unit:
            return None
        total, position, last_unit = total + float(part.group(1)) * unit, part.end(), unit
        if position == len(text):
            return Duration(total, _last_digit(part.group(1), unit))
    return None


def _last_digit(number: str, unit_seconds: float) -> float:
    """Returns the seconds that the last digit of `number` stands for."""
    digits, _, exponent = number.partition("e")
    return float(f"{unit_seconds:.9f}e{int(exponent or 0) - len(digits.partition('.')[2])}")
