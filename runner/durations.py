"""Durations as people and clocks write them: `394s`, `6m34s`, `2.5h`, `1:02:03`."""

import re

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


def parse_duration(text: str, bare_unit_seconds: float = 1.0) -> float | None:
    """Returns seconds, or None if the text is not a duration. `6:34` is minutes and seconds."""
    text = " ".join(text.lower().split())
    if re.fullmatch(NUMBER, text):
        return float(text) * bare_unit_seconds
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    total, position, last_unit = 0.0, 0, float("inf")
    while part := _PART.match(text, position):
        unit = UNIT_SECONDS.get(part[2])
        if unit is None or unit >= last_unit:
            return None
        total, position, last_unit = total + float(part[1]) * unit, part.end(), unit
    return total if text and position == len(text) else None


def as_clock(seconds: float) -> str:
    """Writes a duration as `6:34` or `1:02:03`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
