"""What a benchmark gives, and how a figure is held against its goal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    figure: str
    goal: str = ""
    met: bool | None = None
    """None for a figure that has no goal."""


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    raw: dict[str, object]


def at_least(measure: str, value: float, least: float, unit: str) -> Row:
    figure = _shown(value, least) + unit
    return Row(measure, figure, f"{least:g}{unit} or more", value >= least)


def at_most(measure: str, value: float, most: float, unit: str) -> Row:
    return Row(measure, _shown(value, most) + unit, f"{most:g}{unit} at most", value <= most)


def under(measure: str, value: float, limit: float, unit: str) -> Row:
    return Row(measure, _shown(value, limit) + unit, f"under {limit:g}{unit}", value < limit)


def within(measure: str, value: float, truth: float, share: float) -> Row:
    error = value / truth - 1
    return Row(measure, f"{error:+.2%}", f"within {100 * share:.3g}%", abs(error) <= share)


def _shown(value: float, limit: float) -> str:
    """Writes three digits, or more if rounding would make a near miss look like the limit."""
    digits = 3
    while value != limit and float(f"{value:.{digits}g}") == limit:
        digits += 1
    return f"{float(f'{value:.{digits}g}'):.15g}"
