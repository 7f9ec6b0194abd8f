"""How far a machine has come through its runs, and how long the rest may take."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean, median

from runner.results.events import (
    Epoch,
    Event,
    Exit,
    FitBegin,
    FitEnd,
    Steps,
    Stop,
    Unstopped,
    Untimed,
)
from runner.results.journal import Purpose

Series = tuple[int, str]
"""The number of a case and the name of a target. All repeats of one run have the same series."""

# Judgements. The median of a few windows ignores one slow window, and still follows a change.
_MIN_WINDOWS, _MAX_WINDOWS = 3, 7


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
class _FitProgress:
    inferred: bool = False
    planned_steps: int | None = None
    steps: int = 0
    epochs: int = 0
    paces: deque[float] = field(default_factory=lambda: deque(maxlen=_MAX_WINDOWS))
    other_seconds_per_step: float = 0
    """The last epoch's time outside its steps, such as validation, spread over those steps."""

    def add_window(self, window: Steps) -> None:
        if self.steps and not window.approximate and not window.traces:
            self.paces.append(window.seconds / window.steps)
        self.steps += window.steps

    def add_epoch(self, epoch: Epoch) -> None:
        self.epochs += 1
        if epoch.steps and epoch.step_seconds:
            self.other_seconds_per_step = max(epoch.seconds - epoch.step_seconds, 0) / epoch.steps

    @property
    def step_seconds(self) -> float | None:
        return median(self.paces) if len(self.paces) >= _MIN_WINDOWS else None

    @property
    def steps_left(self) -> int | None:
        """The planned steps that are still to come. It is None once the fit outruns its plan."""
        planned = self.planned_steps
        return planned - self.steps if planned and planned >= self.steps else None

    @property
    def seconds_left(self) -> float | None:
        if self.steps_left is None or self.step_seconds is None:
            return None
        return self.steps_left * (self.step_seconds + self.other_seconds_per_step)


@dataclass
class ActiveRun:
    """How far one run has come. Of the ranks that share a training, only rank 0 is followed."""

    planned: PlannedRun
    clock: Callable[[], float]
    started_at: float
    epochs: int = 0
    planned_epochs: int | None = None
    last_epoch: Epoch | None = None
    steps: int = 0
    planned_steps: int | None = None
    step_seconds: float | None = None
    expected_seconds: float | None = None
    wall_seconds: float | None = None
    stopped_by_quick: bool = False
    runs_whole: bool = False
    """True while the job is in a fit or a loop that --quick will not stop."""
    _open_fits: dict[int, _FitProgress] = field(default_factory=dict)
    _untimed_fits: set[int] = field(default_factory=set)
    _inferred_epochs: int = 0
    _marks_its_epochs: bool = False

    @property
    def elapsed_seconds(self) -> float:
        return self.clock() - self.started_at

    def add(self, event: Event) -> None:
        if isinstance(event, FitBegin | FitEnd | Steps | Epoch):
            if not event.rank and event.fit not in self._untimed_fits:
                self._add_timing(event)
        elif isinstance(event, Untimed) and event.fit is not None:
            self._forget_fit(event.fit)
        elif isinstance(event, Unstopped):
            self.runs_whole = not event.for_now
        elif isinstance(event, Stop):
            self.stopped_by_quick = True
        elif isinstance(event, Exit):
            self.wall_seconds = event.wall_seconds

    def _add_timing(self, event: FitBegin | FitEnd | Steps | Epoch) -> None:
        if isinstance(event, FitBegin):
            in_epochs = (event.planned_epochs or 0) * (event.planned_steps or 0)
            inferred = bool(event.inferred)
            self._open_fits[event.fit] = _FitProgress(
                inferred, event.planned_total_steps or in_epochs
            )
            if not (inferred and self._marks_its_epochs):
                self.planned_epochs = event.planned_epochs and self.epochs + event.planned_epochs
        elif isinstance(event, FitEnd):
            self._open_fits.pop(event.fit, None)
            self.runs_whole = False
        elif isinstance(event, Steps):
            self._add_window(event)
        else:
            self._add_epoch(event)

    def _add_window(self, window: Steps) -> None:
        fit = self._open_fits.setdefault(window.fit, _FitProgress())
        fit.add_window(window)
        left = [each.steps_left for each in self._open_fits.values()]
        self.steps += window.steps
        self.planned_steps = None if None in left else self.steps + sum(filter(None, left))
        self.step_seconds = fit.step_seconds
        self._estimate_from_steps()

    def _add_epoch(self, epoch: Epoch) -> None:
        if epoch.fit is None:
            # The script's own epochs replace those that the probe inferred from the same steps.
            self.epochs -= self._inferred_epochs
            self._inferred_epochs, self._marks_its_epochs = 0, True
        elif fit := self._open_fits.get(epoch.fit):
            if fit.inferred and self._marks_its_epochs:
                return
            fit.add_epoch(epoch)
            self._inferred_epochs += fit.inferred
        self.epochs += 1
        self.last_epoch = epoch
        self.planned_epochs = epoch.planned_epochs or self.planned_epochs
        if not self._estimate_from_steps() and self.planned_epochs:
            rest = max(self.planned_epochs - self.epochs, 0) * epoch.seconds
            self.expected_seconds = self.elapsed_seconds + rest

    def _estimate_from_steps(self) -> bool:
        """Sets the run's expected length, and returns True, if a fit has a plan and a pace."""
        left = [s for fit in self._open_fits.values() if (s := fit.seconds_left) is not None]
        if left:
            self.expected_seconds = self.elapsed_seconds + max(left)
        return bool(left)

    def _forget_fit(self, number: int) -> None:
        self._untimed_fits.add(number)
        if fit := self._open_fits.pop(number, None):
            self.steps -= fit.steps
            self.epochs -= fit.epochs if not self._marks_its_epochs else 0
            self._inferred_epochs = max(self._inferred_epochs - fit.epochs, 0)
            self.planned_steps = self.step_seconds = self.expected_seconds = None


class Progress:
    """Tracks one machine's runs. Its session writes it, and a display reads from another thread."""

    def __init__(
        self, stops_early: bool, clock: Callable[[], float], deadline: float | None = None
    ) -> None:
        self.deadline = deadline
        """The time on `clock` at which the budget of `runner tune` ends, and with it any run."""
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
        if self.deadline is not None:
            return max(self.deadline - self._clock(), 0)
        active = self.active
        typical = {series: fmean(times) for series, times in self._seconds.copy().items() if times}
        if active and active.expected_seconds and (active.runs_whole or not self._stops_early):
            typical.setdefault(active.planned.series, active.expected_seconds)
        if not typical:
            return None
        usual = fmean(typical.values())
        left = sum(typical.get(run.series, usual) for run in self.waiting.copy())
        if active:
            left += max(typical.get(active.planned.series, usual) - active.elapsed_seconds, 0)
        return left
