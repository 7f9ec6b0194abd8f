"""Reads and writes durations. The reading is the probe's, which needs it for `epoch_pattern`."""

from runner_probe.durations import NUMBER, UNIT_SECONDS, Duration, read_duration

__all__ = ["NUMBER", "UNIT_SECONDS", "Duration", "as_clock", "parse_duration", "read_duration"]


def parse_duration(text: str) -> float | None:
    """Returns seconds, or None if the text is not a duration. `6:34` is minutes and seconds."""
    duration = read_duration(text)
    return duration.seconds if duration else None


def as_clock(seconds: float) -> str:
    """Writes a duration as `6:34` or `1:02:03`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
