"""Parses the headers and progress bars of Keras 1 to 3, wherever they are in a line of a log."""

import re
from typing import Literal, NamedTuple

from runner.durations import UNIT_SECONDS, parse_duration

Style = Literal["brackets", "keras3", "verbose2"]


class Header(NamedTuple):
    number: int
    planned: int


class Rate(NamedTuple):
    """A printed rate such as `3ms/step`. `per` is `step`, `sample` or `epoch`."""

    seconds: float
    resolution_seconds: float
    per: str


class Drawing(NamedTuple):
    """One drawing of a progress bar, or the one line of `verbose=2`."""

    line: int
    style: Style
    done: int | None
    total: int | None
    seconds: float | None
    """Time spent; but time left after `ETA`, and in a Keras 3 bar before its last drawing."""
    eta: bool
    rate: Rate | None
    metrics_text: str
    """The metrics, and in Keras 2.7 to 2.15 the rates that follow them."""

    @property
    def full(self) -> bool:
        return self.done is None or (self.total is not None and self.done >= self.total)

    @property
    def has_metrics(self) -> bool:
        return ": " in self.metrics_text

    @property
    def has_validation(self) -> bool:
        return " - val_" in self.metrics_text

    @property
    def loss(self) -> float | None:
        found = _LOSS.search(self.metrics_text)
        return float(found[1]) if found else None

    @property
    def rates(self) -> list[Rate]:
        trailing = [_rate(*found) for found in _TRAILING_RATE.findall(self.metrics_text)]
        return [self.rate, *trailing] if self.rate else trailing


_RATE = r"(\d{1,9})(s|ms|us|µs)/(step|sample|epoch)"
_TRAILING_RATE = re.compile(f" - {_RATE}")
# Four decimals at most, since stderr can be glued on: `loss: 0.68172022-02-20 15:30:50`.
_LOSS = re.compile(r" - loss: (-?(?:\d{1,40}\.\d{1,4}(?:e[-+]\d\d)?|nan|inf))")
_METRICS = r"(?P<metrics>(?: - (?:[^\s:][^:]{0,80}: \S{1,60}|\d{1,9}\w{1,2}/\w{4,6})){0,200})"
_HEADER = re.compile(r"Epoch +(\d{1,9})/(\d{1,9})(?=[\s\"',]*$|\s+\d+/[\dU]|\"[,}])")
# The bar is any run without a space: its characters are often mangled, and sometimes lost.
_DRAWING = re.compile(
    r"(?<![\d/])(?P<done>\d{1,12})/(?P<total>\d{1,12}|Unknown)(?P<bar> ?[^\s\d/-]\S{4,400})? +"
    r"(?P<dash>- )?(?P<eta>ETA: )?(?P<time>\d{1,9}s|\d{1,6}(?::\d\d){1,2})(?![/\w])"
    # Without `ETA`, a dash or a rate, this could be a date and a time: `12/21 03:25:17`.
    rf"(?(eta)|(?(dash)(?<=s)|(?= \d{{1,9}}\w{{1,2}}/)))"
    rf"(?: (?:- )?{_RATE})?{_METRICS}"
)
# `verbose=2` had no counter before TensorFlow 2.
_NO_COUNTER = re.compile(rf"(?:^|[\s:\]|>\"])(?<!ETA: )(?P<time>\d{{1,9}})s(?= - \S+: ){_METRICS}")


def parse_line(line: int, text: str) -> list[Header | Drawing]:
    """Returns the headers and drawings in a line, in order: several if line ends were lost."""
    found: list[tuple[int, Header | Drawing]] = [
        (match.start(), _drawing(line, match)) for match in _DRAWING.finditer(text)
    ]
    if not found and "s - " in text and (bare := _NO_COUNTER.search(text)):
        seconds, metrics_text = float(bare["time"]), bare["metrics"]
        drawing = Drawing(line, "verbose2", None, None, seconds, False, None, metrics_text)
        found.append((bare.start(), drawing))
    if "Epoch" in text:
        found += [(m.start(), Header(int(m[1]), int(m[2]))) for m in _HEADER.finditer(text)]
        found.sort(key=lambda item: item[0])
    return [item for _, item in found]


def _drawing(line: int, match: re.Match[str]) -> Drawing:
    done, total, bar, dash, eta, time, amount, unit, per, metrics_text = match.groups()
    style: Style = "keras3" if not dash else "brackets" if bar or total == "Unknown" else "verbose2"
    return Drawing(
        line,
        style,
        int(done),
        None if total == "Unknown" else int(total),
        float(time[:-1]) if time.endswith("s") else parse_duration(time),
        bool(eta),
        _rate(amount, unit, per) if amount else None,
        metrics_text,
    )


def _rate(amount: str, unit: str, per: str) -> Rate:
    return Rate(int(amount) * UNIT_SECONDS[unit], UNIT_SECONDS[unit], per)
