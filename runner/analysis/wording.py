"""How numbers and names are written, in every sentence and every format."""

import math
from collections.abc import Iterable, Mapping

from runner.analysis.model.target_values import Mean
from runner.analysis.model.values import Ratio
from runner.prices import with_currency

UNKNOWN = "-"
PROJECTED = "≈"
# A judgement: a ratio that rounding may move by this factor is never written without its range.
COARSE_RATIO = 1.1
_NO_SECONDS_FROM = 20 * 60
_ENDINGS = {
    "timeout": "timed out",
    "out-of-memory": "ran out of memory",
    "interrupted": "was interrupted",
    "wrong-device": "trained on the wrong device",
}


def number(value: float) -> str:
    """Writes three significant digits, or all whole digits. Only extremes get an exponent."""
    if value == 0 or not 1e-9 <= abs(value) < 1e15:
        return f"{value:.3g}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:.{max(0, 2 - magnitude)}f}"


def seconds(value: float | None) -> str:
    """Writes a duration as people say it: `22.0 ms`, `14.4 s`, `6 min 34 s`, `1 h 7 min`."""
    if value is None:
        return UNKNOWN
    if 99.95 <= value < 1e12:
        return _long_duration(value)
    if value == 0 or value >= 0.9995:
        return f"{number(value)} s"
    return f"{number(value * 1e3)} ms" if value >= 0.0009995 else f"{number(value * 1e6)} us"


def difference(value: float, whole: float) -> str:
    """Writes a part of a duration. If the whole is written without seconds, so is the part."""
    in_minutes = whole >= _NO_SECONDS_FROM and value >= 2 * 60
    return seconds(60 * round(value / 60) if in_minutes else value)


def _long_duration(value: float) -> str:
    """Uses at most two units. The limits keep the error of rounding under 2.5%."""
    if value < _NO_SECONDS_FROM:
        parts = zip(divmod(round(value), 60), ("min", "s"), strict=True)
    elif value < 48 * 3600 - 30:
        parts = zip(divmod(round(value / 60), 60), ("h", "min"), strict=True)
    else:
        parts = zip(divmod(round(value / 3600), 24), ("days", "h"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def money(value: float | None, currency: str = "") -> str:
    """Writes an amount with its currency: `$4.47`, `$0.526`, `1,200 EUR`."""
    if value is None:
        return UNKNOWN
    digits = number(value)
    if 1 <= value < 1e15 or value == 0:
        digits = f"{value:,.0f}" if value >= 999.995 else f"{value:.2f}"
    elif 0.1 <= value < 1:
        digits = f"{value:.3f}".removesuffix("0")
    return with_currency(digits, currency)


def cost_change(ratio: float) -> str:
    """Writes one cost divided by another as `17% cheaper` or `3.20x the cost`."""
    if ratio == 0:
        return "free"
    if ratio >= 1.995:
        return f"{times(ratio)} the cost"
    if abs(ratio - 1) < 0.005:
        return "the same cost"
    if ratio < 0.005:
        return "over 99% cheaper"
    return f"{abs(ratio - 1):.0%} {'cheaper' if ratio < 1 else 'more expensive'}"


def marked(figure: str, projected: bool) -> str:
    return PROJECTED + figure if projected and figure != UNKNOWN else figure


def mean(value: Mean | None) -> str:
    return marked(seconds(value.seconds), value.projected) if value else UNKNOWN


def mean_with_spread(value: Mean | None) -> str:
    if value is None or value.deviation is None or not value.seconds:
        return mean(value)
    return f"{mean(value)} ± {percent(value.deviation / value.seconds):>3}"


def size(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if value >= 0.9995 * scale:
            return f"{number(value / scale)} {unit}"
    return f"{value:.0f} B"


def binary_size(value: int) -> str:
    """Writes a memory limit in the binary units in which it is typed: `100m` is 100 MiB."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value >= scale and value * 100 % scale == 0:
            return f"{value / scale:g} {unit}"
    return f"{value / 2**30:.4g} GiB" if value >= 2**30 else f"{value / 2**20:.4g} MiB"


def amount(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{number(value)}{unit}"


def rate(value: float | None) -> str:
    """Writes a count for each second, with commas between its thousands."""
    return f"{value:,.0f}" if value and 999.5 <= value < 1e15 else amount(value)


def ending(status: str) -> str:
    """Writes how a run ended, as it follows a target's name."""
    return _ENDINGS.get(status, status)


def percent(share: float) -> str:
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def times(value: float | None) -> str:
    return amount(value, "x")


def _factor(value: float) -> str:
    """Writes a ratio or an end of its interval, where a third decimal would be noise."""
    return f"{value:.2f}" if 0.1 <= value < 1 else number(value)


def interval(low: float, high: float) -> str:
    """Writes the two ends, with more digits if they would otherwise look like one number."""
    if _factor(low) == _factor(high):
        for digits in range(4, 7):
            if len(set(ends := [f"{end:#.{digits}g}".rstrip(".") for end in (low, high)])) == 2:
                return "-".join(ends)
    return f"{_factor(low)}-{_factor(high)}"


def ratio(value: Ratio | None) -> str:
    if value is None:
        return UNKNOWN
    low, high = value.low, value.high
    if high is None and value.rounding and value.rounding[1] > COARSE_RATIO * value.ratio:
        low, high = value.rounding
    if low is None or high is None:
        return marked(times(value.ratio), value.projected)
    return marked(f"{_factor(value.ratio)}x ({interval(low, high)})", value.projected)


def count(value: float, noun: str) -> str:
    return f"{round(value, 1):.10g} {noun}{'' if value == 1 else 's'}"


def span(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return str(ordered[0]) if ordered[0] == ordered[-1] else f"{ordered[0]}-{ordered[-1]}"


def counts(values: Iterable[int], noun: str) -> str:
    """Writes the range of the counts with their noun, such as "3-5 epochs"."""
    written = span(values)
    return f"{written} {noun}{'' if written == '1' else 's'}"


def listing(items: Iterable[str], limit: int = 6) -> str:
    names = list(items)
    if len(names) > limit:
        names[limit - 1 :] = [f"{len(names) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def assignments(params: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


def setting(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value)
