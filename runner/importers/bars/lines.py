"""Parses one drawing of a progress bar: tqdm's, Ultralytics' own, or Lightning's Rich bar."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runner.durations import Duration, read_duration

_COUNTS = r"(?P<done>\d{1,12})/(?P<total>\d{1,12})"
_CLOCK = r"\d{1,6}(?::\d\d){1,2}"
_RATE = r"(?P<rate>\d{1,12}\.\d{1,4}) ?(?:s/(?P<slow_unit>\w{1,12})|(?P<unit>[a-z]\w{0,11})/s)"
# The bar's own characters are often mangled or lost, so anything may stand for them.
_PERCENT = r"(?<![\d.])\d{1,3}%(?:\|[^|]{0,2000}\|| ?\S{0,400}?) {0,9}(?<![\d.])"
_STYLES = {
    "tqdm": re.compile(
        rf"{_PERCENT}{_COUNTS} \[(?P<elapsed>{_CLOCK})<(?P<left>[\d:?]+)(?:, *{_RATE})?"
        r"(?P<postfix>[^\]]{0,2000})"
    ),
    "ultralytics": re.compile(
        rf"{_PERCENT}{_COUNTS} (?:\S{{1,20}}/\w{{1,2}} )?(?P<elapsed>\d\d?\.\ds|{_CLOCK})"
    ),
    "rich": re.compile(
        rf"(?<= ){_COUNTS} +(?P<elapsed>{_CLOCK}) \S{{1,9}} [-\d:]{{7,9}} +{_RATE}(?P<postfix>.*)"
    ),
}
_EPOCH = re.compile(r"(?i)epoch[\s:#=\[(]*(\d{1,9})(?:\s*(?:/|of)\s*(\d{1,9}))?(?![\d.]?\d)")
# Ultralytics' row starts with the epoch, and then the GPU's memory: `3/100  2.34G`.
_ULTRALYTICS_EPOCH = re.compile(r"(?<![\d/])(\d{1,9})/(\d{1,9}) +\d[\d.]{0,9}G ")
_VALIDATION = re.compile(
    r"(?i)\b(?:val|valid|validat(?:e|ion|ing)|eval|evaluat(?:e|ion|ing)|test|testing)\b"
    r"(?![ -]*(?:loss|acc)|\s*[:=]\s*\d*\.\d)|\bclass +images\b|\bclasses +top1_acc"
)
_LOSS = re.compile(
    r"(?<![\w/])(?:train[_/])?loss(?:_epoch)?=(-?\d{1,9}(?:\.\d+)?(?:e[-+]\d+)?|nan)"
)


class Bar(NamedTuple):
    line: int
    style: str
    label: str
    done: int
    total: int
    elapsed: Duration
    under_a_second_left: bool
    rate: str | None
    rate_is_per_second: bool
    counts_steps: bool
    loss: float | None
    from_trainer: bool
    """True for a bar of Lightning or Ultralytics, which always spans one epoch."""
    version: str | None
    """Lightning's `v_num`, which differs from one Trainer to the next."""

    @property
    def finished(self) -> bool:
        """True if the bar is full, or nearly: one that is erased may never be drawn full."""
        return self.done >= self.total * (0.9 if self.under_a_second_left else 1)

    @property
    def epoch(self) -> tuple[int, int | None] | None:
        """The epoch's number and the planned epochs, as far as the label gives them."""
        found = _ULTRALYTICS_EPOCH.search(self.label) or _EPOCH.search(self.label)
        return (int(found[1]), int(found[2]) if found[2] else None) if found else None

    @property
    def validates(self) -> bool:
        return bool(_VALIDATION.search(self.label))

    @property
    def time(self) -> Duration:
        """The whole bar's time. Its clock is cut to whole seconds, so the rate may be finer."""
        printed, rate = self.elapsed.seconds, read_duration(self.rate or "")
        if not rate or not rate.seconds:
            return self.elapsed
        seconds = self.total * (1 / rate.seconds if self.rate_is_per_second else rate.seconds)
        resolution = seconds * rate.resolution_seconds / rate.seconds
        full = self.done >= self.total
        if not printed <= round(seconds, 9) < printed + (1 if full else 2) or resolution >= 1:
            return self.elapsed
        # Only tqdm's last drawing has the rate of the whole bar. Others have a recent one.
        return Duration(seconds, resolution if full and self.style == "tqdm" else 1.0)


def parse_bars(line: int, text: str) -> Iterator[Bar]:
    """Yields the bars in a line: several if the returns between redraws were lost."""
    for style, pattern in _STYLES.items():
        start = 0
        for match in pattern.finditer(text):
            yield _bar(line, style, text[start : match.start()].strip("]: "), match.groupdict())
            start = match.end()
        if start:
            return


def _bar(line: int, style: str, label: str, parts: dict[str, str]) -> Bar:
    # Ultralytics can print `1:60`, which is no time on a clock.
    clock = reversed(parts["elapsed"].rstrip("s").split(":"))
    seconds = sum(float(part) * 60**place for place, part in enumerate(clock))
    losses = _LOSS.findall(parts.get("postfix", ""))
    version = re.search(r"v_num[=:] ?([\w.-]+)[, ]", parts.get("postfix", "") + " ")
    return Bar(
        line,
        style,
        label,
        int(parts["done"]),
        int(parts["total"]),
        Duration(seconds, 0.1 if "." in parts["elapsed"] else 1.0),
        parts.get("left") == "00:00",
        parts.get("rate"),
        bool(parts.get("unit")),
        (parts.get("unit") or parts.get("slow_unit") or "it") in ("it", "batch", "step"),
        float(losses[-1]) if losses else None,
        style != "tqdm" or "v_num" in parts["postfix"] or bool(_ULTRALYTICS_EPOCH.search(label)),
        version[1] if version else None,
    )
