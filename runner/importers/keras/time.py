"""The best time that an epoch's line gives. Keras prints whole seconds, and a rounded rate."""

from typing import NamedTuple

from runner.importers.keras.lines import Draw, Rate


class Time(NamedTuple):
    seconds: float
    resolution_seconds: float
    lacks_first_step: bool = False
    """It is from a rate that may leave out the first step, and the log does not show that step."""


def epoch_time(result: Draw, first_step: Draw | None, samples: bool, warm: bool) -> Time | None:
    """None if the line says only `0s`. `warm` is false in a fit's first epoch, which compiles."""
    printed = result.seconds or 0.0
    estimates = (_estimate(result, rate, first_step, samples, warm) for rate in result.rates)
    usable = [time for time in estimates if time.seconds > 0]
    finest = min(usable, key=lambda time: time.resolution_seconds, default=None)
    if finest and not printed:
        return finest._replace(seconds=min(finest.seconds, 0.5))
    if finest and finest.resolution_seconds < 1 and abs(finest.seconds - printed) <= 0.5:
        return finest
    return Time(printed, 1.0) if printed else None


def shows_time_left(draw: Draw) -> bool:
    """Keras 3 draws a full bar before validation too, with `0s` left. Its rate can give it away."""
    if draw.style != "keras3" or draw.seconds or not draw.rate:
        return False
    shortest_step = draw.rate.seconds - draw.rate.resolution_seconds / 2
    return max((draw.total or 1) - 1, 1) * shortest_step > 0.5


def _estimate(result: Draw, rate: Rate, first_step: Draw | None, samples: bool, warm: bool) -> Time:
    count = 1 if rate.per == "epoch" else result.done or 0
    seconds, resolution = count * rate.seconds, count * rate.resolution_seconds
    if samples or count <= 1 or result.style == "verbose2":
        return Time(seconds, resolution)
    # In a bar, the rate is of all that follows the first step, validation included.
    first = _first_step_time(first_step, count) if first_step else None
    if first and result.style == "keras3":
        return Time(
            seconds - rate.seconds + first.seconds,
            resolution - rate.resolution_seconds + first.resolution_seconds,
        )
    # Some versions of Keras 2 count the first step and some do not, so it only adds to the doubt.
    doubt = rate.seconds if warm else 1.0
    if first:
        doubt = max(rate.seconds, first.seconds + first.resolution_seconds)
    return Time(seconds, min(resolution + doubt, 1.0), lacks_first_step=True)


def _first_step_time(draw: Draw, steps: int) -> Time | None:
    """The first drawing's rate is that step's time, and the time left is a multiple of it."""
    times = [Time(draw.rate.seconds, draw.rate.resolution_seconds)] if draw.rate else []
    if draw.total == steps and draw.seconds is not None:
        times.append(Time((draw.seconds + 0.5) / (steps - 1), 1 / (steps - 1)))
    return min(times, key=lambda time: time.resolution_seconds, default=None)
