"""How far a machine has come through its runs, and how long the rest may take."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from runner.results.events import Epoch, Event, Exit, FitBegin, Stop
from runner.results.journal import Purpose


@dataclass(frozen=True)
class PlannedRun:
    case: int
    target: str
    repeat: int
    label: str
    """The target's name, with the point of the sweep."""
    purpose: Purpose = "timed"

    @property
    def series(self) -> tuple[int, str]:
        """Equal for the repeats of one thing."""
        return self.case, self.target


@dataclass
class ActiveRun:
    planned: PlannedRun
    started: float = field(default_factory=time.monotonic)
    epochs: int = 0
    planned_epochs: int | None = None
    last_epoch: Epoch | None = None
    expected_seconds: float | None = None
    wall_seconds: float | None = None
    stopped: bool = False
    """By `--quick`."""

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.started

    def add(self, event: Event) -> None:
        if isinstance(event, FitBegin) and event.planned_epochs:
            self.planned_epochs = self.epochs + event.planned_epochs
        elif isinstance(event, Exit):
            self.wall_seconds = event.wall_seconds
        elif isinstance(event, Stop):
            self.stopped = True
        elif isinstance(event, Epoch):
            self.epochs += 1
            self.last_epoch = event
            self.planned_epochs = event.planned_epochs or self.planned_epochs
            if self.planned_epochs:
                rest = max(self.planned_epochs - self.epochs, 0) * event.seconds
                self.expected_seconds = self.elapsed_seconds + rest


class Progress:
    """Written by one lane; a display may read it from another thread."""

    def __init__(self, runs: Iterable[PlannedRun], stops_early: bool = False) -> None:
        self._stops_early = stops_early
        self.waiting = deque(runs)
        self.active: ActiveRun | None = None
        self.started = 0
        self._seconds: defaultdict[tuple[int, str], list[float]] = defaultdict(list)

    @property
    def total(self) -> int:
        return self.started + len(self.waiting)

    def start(self, run: PlannedRun) -> ActiveRun:
        self.started += 1
        self.active = ActiveRun(run)
        return self.active

    def end(self, typical: bool) -> None:
        if self.active and typical:
            self._seconds[self.active.planned.series].append(self.active.elapsed_seconds)
        self.active = None

    def drop(self, series: tuple[int, str]) -> None:
        self.waiting = deque(run for run in self.waiting if run.series != series)

    def seconds_left(self) -> float | None:
        """A target that has not run yet is taken to be like the others."""
        active = self.active
        typical = {series: fmean(times) for series, times in self._seconds.copy().items() if times}
        if active and active.expected_seconds and not self._stops_early:
            typical.setdefault(active.planned.series, active.expected_seconds)
        if not typical:
            return None
        usual = fmean(typical.values())
        left = sum(typical.get(run.series, usual) for run in self.waiting.copy())
        if active:
            left += max(typical.get(active.planned.series, usual) - active.elapsed_seconds, 0)
        return left
