"""A results folder in memory. Analysis sees nothing else."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from runner.results.events import Event
from runner.results.journal import RunEnded, RunStarted, TargetFacts
from runner.results.manifest import Manifest

E = TypeVar("E")


@dataclass(frozen=True)
class Run:
    started: RunStarted
    ended: RunEnded
    """Its status is `interrupted` if the journal has no end for the run."""
    events: Sequence[Event]
    log: Path | None = None
    outputs: Path | None = None

    def all(self, kind: type[E]) -> Sequence[E]:
        return self._events_by_type.get(kind, ())

    def last(self, kind: type[E]) -> E | None:
        return found[-1] if (found := self.all(kind)) else None

    @cached_property
    def _events_by_type(self) -> Mapping[type, Sequence[Any]]:
        """A run can have 100,000 epochs, so a look-up must not walk through all events."""
        events = defaultdict(list)
        for event in self.events:
            events[type(event)].append(event)
        return events


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: Manifest
    facts: Mapping[str, TargetFacts]
    runs: Sequence[Run]
    """All runs in the order in which they ran, including those set aside or of `--diagnose`."""
    repeats: Mapping[tuple[int, str], int] = field(default_factory=dict)
    """The number of runs for each case and target, once `repeats: auto` has fixed it."""
    unlisted: Sequence[str] = ()
    """Runs that have events but are not in the journal, as in a copy of a running comparison."""
