"""Reads epochs with the pattern of `--pattern`, and proposes a pattern for an unknown log."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from runner.durations import UNIT_SECONDS, as_clock
from runner.errors import ResultsError
from runner.importers.bars.lines import parse_bars
from runner.importers.clocks import are_times_of_day, is_running_total, looks_cumulative
from runner.importers.decoding import console_lines, terminal_lines
from runner.importers.reading import MAX_EPOCHS, FitCounter, Origin, ReadEpoch, quoted
from runner_probe.pattern import TIME_GROUPS, EpochFinder, EpochLine

_UNITS = "|".join(sorted((u for u in UNIT_SECONDS if UNIT_SECONDS[u] <= 3600), key=len)[::-1])
_AMOUNT = rf"\d+(?:\.\d+)? ?(?:{_UNITS})"
_PRINTED_TIME = re.compile(
    r"(?P<words>(?<![a-z_])(?:[a-z_]{1,30}[ \t:=(]{1,9}){1,2}|[-|,(\[] ?)"
    rf"(?:(?P<clock>\d+(?::\d\d){{1,2}}(?:\.\d+)?)|(?P<parts>{_AMOUNT}(?: ?{_AMOUNT})+)"
    rf"|\d+(?:\.\d+)?(?P<unit> ?(?:{_UNITS}))?)(?![\w/:%]|\.\d| ?(?:/|per ))",
    re.IGNORECASE,
)
_TIME_WORD = re.compile(r"(?i)time|took|taken|elapsed|duration")
_OTHER_TIME = re.compile(r"(?i)total|eta\b|remain|left|data|load|val|test|avg|average|sav|mem")
_STEP_LINE = re.compile(r"(?i)\b(?:step|iter|iteration|batch)(?:es|s)?\b|\]\[ *\d|\[ *\d+/\d+ \(")
_SHOWN_TIMES = 3
_MAX_TRIED_PATTERNS = 8  # A judgement: each takes one more pass over the text.


def read_pattern(
    chunks: Iterable[str], pattern: re.Pattern[str], origin: Origin
) -> list[ReadEpoch]:
    """Returns an epoch for each line that the pattern matches."""
    if not set(TIME_GROUPS) & set(pattern.groupindex):
        raise origin.error(
            "--pattern has no group for the time",
            f"Name a group {', '.join(TIME_GROUPS[:-1])} or time, as in (?P<seconds>[\\d.]+).",
        )
    lines = _matching_lines(chunks, pattern, origin)
    numbers = [number for line in lines if (number := line.number()) is not None]
    numbered, offset = len(numbers) == len(lines), 0 in numbers
    counter, epochs = FitCounter(origin), []
    for index, line in enumerate(lines):
        at = int(line.at)
        try:
            duration = line.duration()
        except ValueError as error:
            raise origin.error(f"{quoted(str(error))} is not a time", line=at) from None
        if duration is None:
            raise origin.error("--pattern matches this line, but finds no time in it", line=at)
        fit = counter.count_epoch(numbers[index] + offset, None, at) if numbered else None
        seconds = origin.checked_seconds(round(duration.seconds, 12), at)
        epochs.append(ReadEpoch(seconds, fit, None, line.loss(), duration.resolution_seconds))
    times = [epoch.seconds for epoch in epochs]
    texts = [line.match.groupdict().get("time") or "" for line in lines]
    if is_running_total(times) or (min(times, default=0) > 0 and _are_clock(texts, times)):
        raise origin.error(
            "the times that --pattern finds only grow, like a running total or times of day",
            "Put them in a table: under `cumulative_seconds` if they are a running total, or under "
            "`epoch_seconds` if each is one epoch's own time.",
        )
    if len(times) > 1 and looks_cumulative(times):
        origin.warn("the times only grow; they are read as each epoch's time, not as a total")
    return epochs


def _are_clock(texts: list[str], times: list[float]) -> bool:
    """True for times of day. A bar's `00:20`, `00:21`, `00:22` are too short to be any."""
    return all(text.count(":") == 2 for text in texts) and are_times_of_day(texts, times)


def _matching_lines(
    chunks: Iterable[str], pattern: re.Pattern[str], origin: Origin
) -> list[EpochLine]:
    finder, lines = EpochFinder(pattern), []
    for number, text in terminal_lines(chunks):
        lines += finder.feed(text, number)
        if len(lines) > MAX_EPOCHS:
            raise origin.error(f"there are more than {MAX_EPOCHS:,} epochs", line=number)
    return lines + finder.close()


def propose_pattern(text: str) -> str | None:
    """Returns advice that shows a likely line, its pattern and what that reads, if any fits."""
    examples: dict[str, tuple[int, str]] = {}
    counts: Counter[str] = Counter()
    for number, line, pattern in _candidates(text):
        examples.setdefault(pattern, (number, line))
        counts[pattern] += 1
    readings = {}
    for pattern, count in counts.most_common(_MAX_TRIED_PATTERNS):
        with suppress(ResultsError):
            epochs = read_pattern([text], re.compile(pattern), Origin("", lambda _: None))
            # It must match no other lines, such as a total. Many lines under one epoch's number
            # time its steps or its parts.
            if 2 <= len(epochs) <= count and not epochs[1].fit:
                readings[pattern] = [epoch.seconds for epoch in epochs]
    if not readings:
        return None
    # A whole epoch takes longer than any of its parts.
    pattern = max(readings, key=lambda p: ("epoch" in examples[p][1].lower(), sum(readings[p])))
    (number, line), times = examples[pattern], readings[pattern]
    shown = [f"{seconds:g} s" for seconds in times[:_SHOWN_TIMES]]
    shown += ["..."] if len(times) > len(shown) else []
    return (
        f"Line {number} has a time: {quoted(line.strip(), 120)}\n"
        f"If each such line times one whole epoch, add: --pattern {shlex.quote(pattern)}\n"
        f"That reads {len(times)} epochs: {', '.join(shown)}"
    )


def _candidates(text: str) -> Iterator[tuple[int, str, str]]:
    """Yields each line that may hold an epoch's time, with its number and a pattern for it."""
    bars = []
    for number, line in console_lines([text], re.compile(r"\d")):
        if drawn := list(parse_bars(number, line)):
            bars += [bar for bar in drawn if bar.style == "tqdm" and bar.counts_steps]
        elif len(line) < 1000 and not _STEP_LINE.search(line):
            patterns = map(_pattern_for, _PRINTED_TIME.finditer(line))
            yield from ((number, line, pattern) for pattern in patterns if pattern)
    # Of several kinds of bar, the training's takes the most time.
    longest = max(bars, key=lambda bar: bar.elapsed.seconds, default=None)
    for bar in bars:
        if longest and bar.done == bar.total == longest.total and not bar.validates:
            counts = f"{bar.total}/{bar.total}"
            shown = f"{bar.label} {counts} [{as_clock(bar.elapsed.seconds)}<".strip()
            yield bar.line, shown, rf"\b{counts} \[(?P<time>[\d:]+)<"


def _pattern_for(found: re.Match[str]) -> str | None:
    """Returns a pattern for a number and the words before it, if that may be an epoch's time."""
    words, line = found["words"], found.string
    # `12M` is a count, and `1m` a time.
    has_unit = found["parts"] or (found["unit"] and found["unit"].strip().islower())
    names = re.findall(r"[a-z]+", words.lower())
    clause = re.split(r"[\d,;|]", line[: found.start()])[-1] + words
    if _OTHER_TIME.search(clause) or not (has_unit or _TIME_WORD.search("".join(names[-1:]))):
        return None
    if found["clock"]:
        group = r"(?P<time>\d+:[\d:.]+)"
    elif has_unit:
        group = r"(?P<time>(?:[\d.]+ ?[a-z]+ ?)+)"  # The unit may change: `59s`, then `1m 2s`.
    else:
        group = r"(?P<seconds>\d[\d.e+-]*)"
    pattern = r"\s+".join(map(re.escape, words.split())) + rf"\s*{group}"
    if epoch := re.search(r"(?i)epoch", line[: found.start()]):
        pattern = f"{epoch[0]}.*?{pattern}"
    match = re.search(pattern, line)
    return pattern if match and match.start(1) == found.end("words") else None
