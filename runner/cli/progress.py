"""Progress on stderr: a live line for each machine on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from runner.analysis import wording
from runner.cli.console import plain, say, stderr, warn
from runner.durations import as_clock
from runner.observer import Observer
from runner.progress import ActiveRun, Progress
from runner.results.journal import RunEnded

# Judgements: often enough to show that the job is alive, but too seldom to flood a CI log.
# Between these limits, the gap between two lines is a tenth of the run so far.
_MIN_SECONDS_BETWEEN_LINES, _MAX_SECONDS_BETWEEN_LINES = 5, 60


@contextmanager
def progress(verbose: bool = False) -> Iterator[Observer]:
    # A job's own output would tear a live display.
    if verbose or not stderr().is_interactive:
        yield _PlainObserver(verbose)
        return
    observer = _LiveObserver()
    with observer.live:
        yield observer


class _ConsoleObserver(Observer):
    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        warn(text)

    def agrees(self, question: str) -> bool:
        stderr().print(plain(f"{question} [y/N] ", "bold"), end="")
        return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")

    def run_ended(self, run: ActiveRun, progress: Progress, ended: RunEnded) -> None:
        if ended.set_aside:
            outcome = f"set aside, to be repeated: {ended.set_aside}"
        elif ended.status != "ok":
            outcome = f"{ended.status}: {ended.cause}"
        else:
            outcome = "done" if run.wall_seconds is None else f"{run.wall_seconds:.2f} s"
            outcome = f"stopped after {outcome}" if run.stopped_by_quick else outcome
            outcome += f", {wording.count(run.steps, 'step')}" if run.steps else ""
        say(f"{_title(run, progress)}: {outcome}", "" if ended.status == "ok" else "red")


class _PlainObserver(_ConsoleObserver):
    def __init__(self, verbose: bool) -> None:
        self._verbose = self.shows_output = verbose
        self._last_printed_at: dict[Progress, float] = {}
        self._pace_printed: set[Progress] = set()

    def building(self, line: str) -> None:
        say(f"  {line}", "dim")

    def run_started(self, run: ActiveRun, progress: Progress) -> None:
        self._last_printed_at.pop(progress, None)
        self._pace_printed.discard(progress)
        say(_status(run, progress))

    def epoch_ended(self, run: ActiveRun, progress: Progress) -> None:
        if run.epochs:
            self._say_status_if_due(run, progress)

    def steps_ended(self, run: ActiveRun, progress: Progress) -> None:
        if run.step_seconds is not None and progress not in self._pace_printed:
            self._pace_printed.add(progress)
            self._say_status(run, progress)
        elif run.steps and run.elapsed_seconds > _MIN_SECONDS_BETWEEN_LINES:
            self._say_status_if_due(run, progress)

    def _say_status_if_due(self, run: ActiveRun, progress: Progress) -> None:
        last = self._last_printed_at.get(progress)
        gap = max(run.elapsed_seconds / 10, _MIN_SECONDS_BETWEEN_LINES)
        if last is None or run.clock() - last > min(gap, _MAX_SECONDS_BETWEEN_LINES):
            self._say_status(run, progress)

    def _say_status(self, run: ActiveRun, progress: Progress) -> None:
        self._last_printed_at[progress] = run.clock()
        if not self._verbose:
            say(_status(run, progress))

    def output(self, data: bytes) -> None:
        if self._verbose:
            sys.stderr.buffer.write(data)
            sys.stderr.buffer.flush()


class _LiveObserver(_ConsoleObserver):
    def __init__(self) -> None:
        self._running: dict[Progress, ActiveRun] = {}
        self._build_line: str | None = None
        self._since = time.monotonic()
        # Redrawing takes CPU from the job that is being timed, so it is rare.
        self.live = Live(self, console=stderr(), transient=True, refresh_per_second=2)

    def note(self, text: str) -> None:
        self._build_line, self._since = None, time.monotonic()
        super().note(text)

    def agrees(self, question: str) -> bool:
        self.live.stop()
        try:
            return super().agrees(question)
        finally:
            self.live.start()

    def building(self, line: str) -> None:
        self._build_line = line

    def run_started(self, run: ActiveRun, progress: Progress) -> None:
        self._running[progress], self._build_line = run, None

    def run_ended(self, run: ActiveRun, progress: Progress, ended: RunEnded) -> None:
        self._running.pop(progress, None)
        super().run_ended(run, progress, ended)

    def __rich__(self) -> RenderableType:
        lines = [_status(run, progress) for progress, run in self._running.copy().items()]
        if self._build_line:
            lines.append(f"  ({as_clock(time.monotonic() - self._since)}) {self._build_line}")
        return Group(*map(_one_line, lines))


def _title(run: ActiveRun, progress: Progress) -> str:
    planned = run.planned
    what = "diagnosis (untimed)" if planned.purpose == "diagnose" else f"run {planned.repeat + 1}"
    total = f"/{progress.total}" if progress.deadline is None else ""
    return f"[{progress.started}{total}] {planned.label}, {what}"


def _status(run: ActiveRun, progress: Progress) -> str:
    parts, pace = [], run.step_seconds
    if run.epochs and run.last_epoch:
        # One pace is enough, and two would push the time left off a narrow terminal.
        took = "done" if pace else f"took {run.last_epoch.seconds:.2f} s"
        parts.append(f"epoch {_count(run.epochs, run.planned_epochs)} {took}")
    if run.steps:
        at = f" at {wording.seconds(pace)}" if pace else ""
        parts.append(f"step {_count(run.steps, run.planned_steps)}{at}")
    parts = parts or ["started"]
    if (left := progress.seconds_left()) is not None:
        parts.append(f"{'about' if progress.deadline is None else 'at most'} {as_clock(left)} left")
    return f"{_title(run, progress)}: {', '.join(parts)}"


def _count(done: int, planned: int | None) -> str:
    return f"{done}/{planned}" if planned and planned >= done else str(done)


def _one_line(text: str) -> Text:
    line = plain(text, "cyan")
    line.truncate(stderr().width, overflow="ellipsis")
    return line
