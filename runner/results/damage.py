"""Finds lost, repeated and changed lines in results whose every line is valid in itself.

A kill or a full disk only ever cuts the end off a file, and never off the events of an `ok` run.
"""

import math
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from runner.results.events import Epoch, Event, Exit, FitBegin, FitEnd, Phase, Steps, Usage
from runner.results.journal import Entry, RepeatsFixed, RunEnded, RunStarted, TargetFacts
from runner.results.manifest import Manifest

# A judgement: far above the probe's own time between two epochs, even on a busy machine.
_MIN_LOST_SECONDS = 0.25
_EPOCHS_DIFFER_BY = 0.25  # A judgement: the share by which two epochs of one loop may differ.


def times_checksum(events: Iterable[Event], before: int = 0) -> int:
    """Continues a CRC-32 of the measured times. How a file spells them does not change it."""
    for event in events:
        if isinstance(event, Epoch | Steps | FitEnd | Phase):
            before = zlib.crc32(struct.pack("<d", event.seconds), before)
        elif isinstance(event, Exit):
            before = zlib.crc32(struct.pack("<d", event.wall_seconds or 0), before)
    return before


def event_faults(
    events: Sequence[Event], lines: int, ended: RunEnded, imported: bool, log_bytes: int | None
) -> Iterator[str]:
    """Yields what is wrong with the events of an `ok` run. `lines` includes unknown types."""
    if ended.event_count is not None and not len(events) <= ended.event_count <= lines:
        yield f"the run stored {ended.event_count} events, and it holds {lines}"
    numbers = [event.seq for event in events if event.seq is not None]
    if any(later <= earlier for earlier, later in pairwise(numbers)):
        yield "some events are repeated or out of order"
    if ended.times_checksum not in (None, times_checksum(events)):
        yield "its times are not those that the run stored"
    if ended.event_count is None:
        if not events:
            yield "it is empty"
        elif not imported:
            yield from _signs_of_loss(events, lines, log_bytes)


def _signs_of_loss(events: Sequence[Event], lines: int, log_bytes: int | None) -> Iterator[str]:
    """Checks a run from before events were counted, by what its probe always sent."""
    if not any(isinstance(event, Exit) for event in events):
        yield "it is cut short"
    begun = {event.fit for event in events if isinstance(event, FitBegin)}
    fits = {event.fit for event in events if isinstance(event, Epoch | FitEnd)} - {None}
    # Each number that `seq` skips stands for at least one byte in the log.
    skipped = (events[-1].seq or 0) + 1 - lines
    has_usage = any(isinstance(event, Usage) for event in events)
    if not has_usage or fits - begun or (log_bytes is not None and skipped > log_bytes):
        yield "some events are lost"
    previous: dict[int, Epoch] = {}
    for event in events:
        if isinstance(event, Epoch) and event.fit is not None:
            if _follows_lost_epoch(event, previous.get(event.fit)):
                yield "an epoch is lost"
            previous[event.fit] = event
    in_loops = (e for e in events if isinstance(e, Epoch) and e.loop_pass is not None)
    if any(_has_hole(list(loop)) for _, loop in groupby(in_loops, lambda epoch: epoch.loop_pass)):
        yield "an epoch is lost"


def _has_hole(loop: Sequence[Epoch]) -> bool:
    """True if the loop lacks planned epochs, and one pause in it is as long as they would be."""
    lost_seconds = ((loop[0].planned_epochs or 0) - len(loop)) * loop[-1].seconds
    pauses = ((b.t or 0) - b.seconds - (a.t or 0) for a, b in pairwise(loop))
    # A loop may also end early and have a slow iterator, but then it pauses after every epoch.
    long = [pause for pause in pauses if pause > _MIN_LOST_SECONDS]
    return len(long) == 1 and math.isclose(long[0], lost_seconds, rel_tol=_EPOCHS_DIFFER_BY)


def _follows_lost_epoch(epoch: Epoch, previous: Epoch | None) -> bool:
    if epoch.gap_seconds is None or epoch.t is None:
        return False
    if previous is None or previous.t is None:
        return previous is None
    unexplained = epoch.t - epoch.seconds - epoch.gap_seconds - previous.t
    numbers_skip = (epoch.seq or 0) > (previous.seq or 0) + 1
    return numbers_skip and unexplained > _MIN_LOST_SECONDS


def journal_faults(entries: Mapping[int, Entry], manifest: Manifest) -> Iterator[tuple[int, str]]:
    """Yields the number of each line that cannot follow those before it, and the reason."""
    started: dict[str, RunStarted] = {}
    ended: dict[str, RunEnded] = {}
    unended: set[str] = set()
    described: set[str] = set()
    fixed: set[tuple[int, str]] = set()
    for number, entry in entries.items():
        fault = None
        if isinstance(entry, TargetFacts):
            described.add(entry.target)
        elif isinstance(entry, RepeatsFixed):
            if (entry.case, entry.target) in fixed:
                fault = f"it repeats the number of runs of {entry.target}"
            fixed.add((entry.case, entry.target))
        elif isinstance(entry, RunStarted):
            if entry.target not in manifest.targets or entry.case >= len(manifest.cases):
                fault = f"{entry.run} was not planned"
            elif entry.run in started:
                fault = f"it repeats the start of {entry.run}"
            started[entry.run] = entry
            unended.add(entry.run)
        else:
            unended.discard(entry.run)
            # Only `resume` ends a run a second time, to set it aside.
            if entry.run in ended and (ended[entry.run].set_aside or not entry.set_aside):
                fault = f"it repeats the end of {entry.run}"
            elif entry.run not in started:
                fault = f"the start of {entry.run} is lost"
            elif entry.status == "ok" and manifest.source:
                others = [started[run] for run in unended]
                fault = _lost_before(started[entry.run], others, described)
            ended[entry.run] = entry
        if fault:
            yield number, fault


def _lost_before(
    run: RunStarted, unended: Iterable[RunStarted], described: Collection[str]
) -> str | None:
    """A target is described before it runs, and each of its runs is ended before the next."""
    if run.target not in described:
        return f"the facts of {run.target} are lost"
    return next((f"the end of {u.run} is lost" for u in unended if u.target == run.target), None)
