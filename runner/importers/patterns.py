"""Reads epochs with the pattern of `--pattern`."""

import re
from collections.abc import Iterable

from runner.durations import UNIT_SECONDS
from runner.importers.clocks import (
    are_times_of_day,
    is_running_total,
    looks_cumulative,
    rises_evenly,
)
from runner.importers.decoding import terminal_lines
from runner.importers.reading import MAX_EPOCHS, FitCounter, Origin, ReadEpoch, quoted
from runner_probe.pattern import TIME_GROUPS, EpochFinder, EpochLine

_REST_OF_TIME = re.compile(r"[.,:]\d+(?![\d.])| ?(?P<unit>[a-zµ]+)\b(?![:=])", re.IGNORECASE)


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
        _warn_if_time_goes_on(line, origin)
        fit = counter.count_epoch(numbers[index] + offset, None, at) if numbered else None
        seconds = origin.checked_seconds(round(duration.seconds, 12), at)
        epochs.append(ReadEpoch(seconds, fit, None, line.loss(), duration.resolution_seconds))
    times = [epoch.seconds for epoch in epochs]
    texts = [line.match.groupdict().get("time") or "" for line in lines]
    if is_running_total(times) or rises_evenly(times) or _are_clock(texts, times):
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


def _warn_if_time_goes_on(line: EpochLine, origin: Origin) -> None:
    """Warns if the match ends before the time does, as in `4` of `4,5` or `450` of `450ms`."""
    match = line.match
    group = max((name for name in TIME_GROUPS if name in match.re.groupindex), key=match.end)
    rest = _REST_OF_TIME.match(match.string, match.end(group))
    if not rest or match.end(group) < match.end() or not match[group][-1:].isdigit():
        return
    read_as = UNIT_SECONDS.get(group, 1.0)
    if not rest["unit"] or UNIT_SECONDS.get(rest["unit"].lower(), read_as) != read_as:
        origin.warn_once(
            "the time's digits or unit go on after the end of --pattern, and are not read",
            int(line.at),
        )
