"""How far a machine has come through its runs, and how long the rest may take."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from runner.results.events import Epoch, Event, Exit, FitBegin, Stop
from runner.results.journal import Purpose

Series = tuple[int, str]
"""The number of a case and the name of a target. All repeats of one run have the same series."""


@dataclass(frozen=True)
class PlannedRun:
    case: int
    target: str
    repeat: int
    label: str
    """The target's name and the case, such as `gpu batch=64`."""
    purpose: Purpose = "timed"

    @property
    def series(self) -> Series:
        return self.case, self.target


@dataclass
class ActiveRun:
    planned: PlannedRun
    clock: Callable[[], float]
    started_at: float
    epochs: int = 0
    planned_epochs: int | None = None
    last_epoch: Epoch | None = None
    expected_seconds: float | None = None
    wall_seconds: float | None = None
    stopped_by_quick: bool = False

    @property
    def elapsed_seconds(self) -> float:
        return self.clock() - self.started_at

    def add(self, event: Event) -> None:
        if isinstance(event, FitBegin) and event.planned_epochs:
            self.planned_epochs = self.epochs + event.planned_epochs
        elif isinstance(event, Exit):
            self.wall_seconds = event.wall_seconds
        elif isinstance(event, Stop):
            self.stopped_by_quick = True
        elif isinstance(event, Epoch):
            self.epochs += 1
            self.last_epoch = event
            self.planned_epochs = event.planned_epochs or self.planned_epochs
            if self.planned_epochs:
                rest = max(self.planned_epochs - self.epochs, 0) * event.seconds
                self.expected_seconds = self.elapsed_seconds + rest


class Progress:
    """Tracks one machine's runs. Its session writes it, and a display reads from another thread."""

    def __init__(self, stops_early: bool, clock: Callable[[], float]) -> None:
        self._stops_early = stops_early
        self._clock = clock
        self.waiting: deque[PlannedRun] = deque()
        self.active: ActiveRun | None = None
        self.started = 0
        self._seconds: defaultdict[Series, list[float]] = defaultdict(list)

    @property
    def total(self) -> int:
        return self.started + len(self.waiting)

    def start(self, run: PlannedRun) -> ActiveRun:
        self.started += 1
        self.active = ActiveRun(run, self._clock, self._clock())
        return self.active

    def end(self, typical: bool) -> None:
        """Ends the active run. Only the time of a `typical` one is used to estimate the rest."""
        if self.active and typical:
            self._seconds[self.active.planned.series].append(self.active.elapsed_seconds)
        self.active = None

    def drop(self, series: Series) -> None:
        self.waiting = deque(run for run in self.waiting if run.series != series)

    def seconds_left(self) -> float | None:
        """Estimates the time left. A target that has not run yet counts as an average one."""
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
