"""Shows the likely line of an unknown log, and proposes a pattern that reads it.

People paste what is proposed, so a pattern must give one time for each epoch of the log.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from runner.durations import UNIT_SECONDS, as_clock
from runner.errors import ResultsError
from runner.importers.bars.lines import Bar, parse_bars
from runner.importers.clocks import looks_cumulative, only_grows
from runner.importers.decoding import console_lines
from runner.importers.patterns import read_pattern
from runner.importers.reading import Origin, quoted

_UNITS = "|".join(sorted((u for u in UNIT_SECONDS if UNIT_SECONDS[u] <= 3600), key=len)[::-1])
_AMOUNT = rf"\d+(?:\.\d+)? ?(?:{_UNITS})"
_JOINER = r"(?:, | and )"
_PRINTED_TIME = re.compile(
    r"(?P<words>(?<![a-z_])(?:[a-z_]{1,30}[ \t:=()]{1,9}){1,2}|[-|,(\[] ?)"
    rf"(?:(?P<clock>\d+(?::\d\d){{1,2}}(?:\.\d+)?)|(?P<parts>{_AMOUNT}(?: ?{_AMOUNT})+)"
    rf"|\d+(?P<joined> ?m(?:in(?:ute)?s?)?{_JOINER})[\d.]+ ?s(?:ec(?:ond)?s?)?"
    rf"|\d+(?:\.\d+)?(?P<unit> ?(?:{_UNITS}))?)(?![\w/:%]|[.,]\d| ?(?:/|per ))",
    re.IGNORECASE,
)
# A number is only a part of a time if it follows `1,` or `1 hour and`, or precedes `, 30 sec`.
_PART_BEFORE = re.compile(rf"(?i)(?:\d,|{_AMOUNT}{_JOINER})$")
_PART_AFTER = re.compile(rf"(?i){_JOINER}{_AMOUNT}\b(?!/)")
_UNKNOWN_UNIT = re.compile(r" ?[^\W\d]+\b(?![ :=]+-?\d)")
_GROUP_BY_UNIT_SECONDS = {1e-3: "milliseconds", 1.0: "seconds", 60.0: "minutes"}
_TIME_WORD = re.compile(r"(?i)time|took|taken|elapsed|duration")
_OTHER_TIME = re.compile(
    r"(?i)eta\b|remain|left|data|load|val|test|avg|average|sav|mem"
    r"|step|batch|iter|infer|predict|forward|backward"
)
_TOTAL_WORD = re.compile(r"(?i)total|elapsed")
_STEP_LINE = re.compile(
    r"(?i)\b(?:step|iter|iteration|batch)(?:es|s)?\b|\] *\[ *\d+/|\[ *\d+/\d+ \("
)
_EPOCH_NUMBER = re.compile(r"(?i)(?<![a-z_])epoch[\s:#=\[(]*(\d{1,9})(?![\d.]*%|\.?\d)")
_TRAINING_LABEL = re.compile(r"(?i)train\w*|epochs?|^\W*$")
_TRAINER_BAR = re.compile(r"\[(\d+)/\1 (\d+(?::\d\d){1,2}), Epoch [\d.]+/\d+\]")
_SHOWN_TIMES = 3
_MAX_TRIED_PATTERNS = 8  # A judgement: each takes one more pass over the text.
_MAX_LONE_LINE_WORDS = 8  # A judgement: a longer line that occurs once is a person's sentence.
_MAX_LINE_LENGTH = 1000  # A judgement: a longer line is data, not a message.


class _Line(NamedTuple):
    number: int
    text: str
    section: int
    """How many epochs the log has named, up to and including this line."""

    @property
    def names_epoch(self) -> bool:
        return bool(re.search(r"(?i)epoch(?!s)", self.text))

    def shown(self) -> str:
        return f"Line {self.number} has a time: {quoted(self.text.strip(), 120)}"


class _Scan:
    """The lines of a log that may time an epoch, by the pattern that would read them."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[_Line]] = defaultdict(list)
        self.sections = 0
        self.bars: list[_Line] = []
        """The last drawing of each run of the likeliest bar. Its text ends with its time."""
        bars: list[tuple[Bar, int]] = []
        epoch = None
        for number, piece in console_lines([text], re.compile(r"\d")):
            if (named := _EPOCH_NUMBER.search(piece)) and int(named[1]) != epoch:
                epoch, self.sections = int(named[1]), self.sections + 1
            line = _Line(number, piece, self.sections)
            if drawn := list(parse_bars(number, piece)):
                bars += [(bar, self.sections) for bar in drawn if _may_train(bar)]
            elif trainer := _TRAINER_BAR.search(piece):
                self.bars.append(line._replace(text=piece[trainer.start() + 1 : trainer.end(2)]))
            elif len(piece) < _MAX_LINE_LENGTH and not _STEP_LINE.search(piece):
                for pattern in filter(None, map(_pattern_for, _PRINTED_TIME.finditer(piece))):
                    self.lines[pattern].append(line)
        if bars and not self.bars:
            self._add_bars(bars)

    def _add_bars(self, bars: list[tuple[Bar, int]]) -> None:
        # The training's bar takes the most time, unless an outer bar counts the epochs.
        inner = [bar for bar, _ in bars if not re.fullmatch(r"(?i)\W*epochs?", bar.label)]
        longest = max(inner or [bar for bar, _ in bars], key=lambda bar: bar.elapsed.seconds)
        bars = [(bar, section) for bar, section in bars if bar.total == longest.total]
        for bar, section in _last_drawings(bars):
            text = f"{bar.label} {bar.total}/{bar.total} {as_clock(bar.elapsed.seconds)}"
            self.bars.append(_Line(bar.line, text, section))
        word = re.search(r"(?i)train\w*", longest.label)
        label = f"{word[0]}.*" if word else ""
        if len(self.bars) > 1:
            self.lines[rf"{label}\b{longest.total}/{longest.total} \[(?P<time>[\d:]+)<"] = self.bars

    def follows_epochs(self, lines: list[_Line]) -> bool:
        """True if there is one of these lines for each epoch, as far as the log shows that."""
        if self.sections < 2:
            if named := _EPOCH_NUMBER.search(lines[0].text):
                # More lines are the epoch's parts, and a later number alone may end a summary.
                return len(lines) == 1 and int(named[1]) <= 1
            if len(lines) == 1:
                return lines[0].names_epoch and len(lines[0].text.split()) <= _MAX_LONE_LINE_WORDS
            timed = lines is self.bars or _TIME_WORD.search(lines[0].text)
            return lines[0].names_epoch or bool(timed)
        once_each = len({line.section for line in lines}) == len(lines) > 1
        return once_each and (lines[0].names_epoch or len(lines) >= self.sections - 1)


def advice_for(text: str) -> str | None:
    """Returns advice that shows a likely line and how to import it, or None if there is none."""
    scan = _Scan(text)
    likely = [(p, lines) for p, lines in scan.lines.items() if scan.follows_epochs(lines)]
    likely.sort(key=lambda item: (item[1][0].names_epoch, len(item[1])), reverse=True)
    proposals, growing = [], None
    for pattern, lines in likely[:_MAX_TRIED_PATTERNS]:
        try:
            epochs = read_pattern([text], re.compile(pattern), Origin("", lambda _: None))
        except ResultsError as error:
            growing = growing or (lines[0] if "only grow" in error.cause else None)
            continue
        times = [epoch.seconds for epoch in epochs]
        if looks_cumulative(times) or (only_grows(times) and _TOTAL_WORD.search(pattern)):
            growing = growing or lines[0]
        # It must match no other lines, such as a total, or a bar that is drawn full twice.
        elif len(epochs) == len(lines):
            proposals.append(((lines[0].names_epoch, sum(times)), pattern, lines[0], times))
    if proposals:
        # A whole epoch takes longer than any of its parts.
        _, pattern, line, times = max(proposals)
        shown = [f"{seconds:g} s" for seconds in times[:_SHOWN_TIMES]]
        shown += ["..."] if len(times) > len(shown) else []
        return (
            f"{line.shown()}\n"
            f"If each such line times one whole epoch, add: --pattern {shlex.quote(pattern)}\n"
            f"That reads {len(times)} epoch{'s' * (len(times) > 1)}: {', '.join(shown)}"
        )
    if growing:
        return (
            f"{growing.shown()}\nThese times only grow, like a running total or times of day. "
            "If they are a running total, import the job's total time."
        )
    return _advice_for_bars(scan.bars)


def _advice_for_bars(bars: list[_Line]) -> str | None:
    if not bars:
        return None
    time = bars[0].text.split()[-1]
    if len(bars) == 1 and time.strip("0:"):
        return (
            f"{bars[0].shown()}\n"
            f"If this bar spans the whole training, import its time as a total: {time}"
        )
    return (
        f"Line {bars[0].number} has a progress bar, but it does not show which epoch it times. "
        "Put the epoch's number in each epoch's label, or import the job's total time."
    )


def _may_train(bar: Bar) -> bool:
    is_named = bool(_TRAINING_LABEL.search(bar.label) or not re.search(r"[^\W\d]{3}", bar.label))
    return bar.style == "tqdm" and bar.counts_steps and is_named and not bar.validates


def _last_drawings(bars: list[tuple[Bar, int]]) -> Iterator[tuple[Bar, int]]:
    """Yields each bar as it becomes full. tqdm draws a full bar again as it closes."""
    shows_progress = any(bar.done < bar.total for bar, _ in bars)
    before = None
    for bar, section in bars:
        again = (
            before and before.done == before.total and (shows_progress or before.line == bar.line)
        )
        if bar.done == bar.total and not again:
            yield bar, section
        before = bar


def _pattern_for(found: re.Match[str]) -> str | None:
    """Returns a pattern for a number and the words before it, if that may be an epoch's time."""
    words, line = found["words"], found.string
    before = line[: found.end("words")]
    clause = re.sub(r"(?i)without \w+", "", re.split(r"[\d,;|]", line[: found.start()])[-1] + words)
    if _OTHER_TIME.search(clause) or _PART_BEFORE.search(before):
        return None
    if "total" in clause.lower() and not _EPOCH_NUMBER.search(before):
        return None
    group = _group_for(found, clause)
    if group is None or _PART_AFTER.match(line, found.end()):
        return None
    pattern = r"\s+".join(map(re.escape, words.split())) + rf"\s*{group}"
    if epoch := re.search(r"(?i)epoch", line[: found.start()]):
        pattern = f"{epoch[0]}.*?{pattern}"
    match = re.search(pattern, line)
    return pattern if match and match.start(1) == found.end("words") else None


def _group_for(found: re.Match[str], clause: str) -> str | None:
    """Returns the part of a pattern that reads the time, or None if its unit is unknown."""
    if found["joined"]:
        return r"(?P<minutes>\d+) ?m[a-z]*(?:,| and) (?P<seconds>[\d.]+)"
    # `12M` is a count, and `1m` a time.
    if found["parts"] or (found["unit"] and found["unit"].strip() not in "MHS"):
        return r"(?P<time>(?:[\d.]+ ?[A-Za-z]+ ?)+)"  # The unit may change: `59s`, then `1m 2s`.
    names = re.findall(r"[a-z]+", clause.lower())
    units = {UNIT_SECONDS[name] for name in names if name in UNIT_SECONDS}
    last = next((name for name in reversed(names) if name not in UNIT_SECONDS), "")
    if not _TIME_WORD.search(last) or found["unit"]:
        return None
    if found["clock"]:
        return r"(?P<time>\d+:[\d:.]+)"
    group = _GROUP_BY_UNIT_SECONDS.get(max(units, default=1.0))
    if group is None or len(units) > 1 or _UNKNOWN_UNIT.match(found.string, found.end()):
        return None
    return rf"(?P<{group}>\d[\d.e+-]*)"
