"""Works through one machine's runs, one at a time."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from runner.durations import as_clock
from runner.execution.outcome import AT_ONCE_SECONDS, Evidence, would_fail_again
from runner.execution.pilot import second_stage
from runner.execution.run import execute
from runner.execution.snapshot import Snapshot
from runner.job.model import Job
from runner.lifetime.threads import OutOfTime, pause
from runner.machines.sites import Station
from runner.observer import Observer
from runner.progress import ActiveRun, PlannedRun, Progress
from runner.results.events import Epoch, Event, Unstopped
from runner.results.journal import RunEnded
from runner.results.writer import ResultsWriter

# So that a job that downloads every time is timed with its download, rather than never.
_MAX_SET_ASIDE = 2
_SETTLE_SECONDS = 2


class Schedule:
    def __init__(
        self,
        job: Job,
        code: Snapshot,
        station: Station,
        runs: Sequence[PlannedRun],
        results: ResultsWriter,
        observer: Observer,
    ) -> None:
        self._job = job
        self._code = code
        self._station = station
        self._results = results
        self._observer = observer
        self._progress = Progress(runs, stops_early=job.quick)
        self._warned_of_deadline = False
        self._said: set[tuple[str, str]] = set()

    @property
    def unfinished(self) -> list[PlannedRun]:
        return list(self._progress.waiting)

    def work_through(self) -> None:
        self._work()
        if self._job.auto_repeats:
            targets = list(self._station.targets)
            self._progress.waiting += second_stage(
                self._job, targets, self._results, self._observer
            )
            self._work()

    def _work(self) -> None:
        has_worked: set[tuple[int, str]] = set()
        attempts: Counter[PlannedRun] = Counter()
        while self._progress.waiting:
            self._station.wait_for_turn()
            run = self._progress.waiting.popleft()
            attempts[run] += 1
            ended, evidence = self._run(run, may_set_aside=attempts[run] <= _MAX_SET_ASIDE)
            if ended.set_aside:
                self._progress.waiting.appendleft(run)
                pause(0 if ended.status == "ok" else _SETTLE_SECONDS)
            elif ended.status == "ok":
                has_worked.add(run.series)
                if evidence.exit and evidence.exit.cache_grew:
                    self._observer.warn(
                        f"{run.label} fills a cache every time, so that is timed too"
                    )
            elif (
                run.series not in has_worked
                and not self._is_past_pilot(run)
                and would_fail_again(ended, evidence)
            ):
                self._observer.note(f"Not repeating {run.label}")
                self._progress.drop(run.series)

    def _is_past_pilot(self, run: PlannedRun) -> bool:
        return run.repeat >= self._job.repeats

    def _run(self, run: PlannedRun, may_set_aside: bool) -> tuple[RunEnded, Evidence]:
        to = self._results.start_run(run.case, run.target, run.repeat, run.purpose)
        active = self._progress.start(run)
        ended = RunEnded(run=to.name, status="interrupted", cause="the comparison was stopped")
        try:
            self._observer.run_started(active, self._progress)
            ready = self._station.targets[run.target]
            seen = partial(self._seen, active)
            ended, evidence = execute(self._job, self._code, ready, run, to, seen)
            if may_set_aside and (reason := self._reason_to_repeat(active, ended, evidence)):
                ended = ended.model_copy(update={"set_aside": reason})
        finally:
            to.end(ended)
            self._observer.run_ended(active, self._progress, ended)
            self._progress.end(typical=ended.status == "ok" and not ended.set_aside)
        if evidence.outputs_fault:
            self._observer.warn(f"The outputs of {run.label} are lost: {evidence.outputs_fault}")
        self._watch_deadline()
        return ended, evidence

    def _reason_to_repeat(self, run: ActiveRun, ended: RunEnded, evidence: Evidence) -> str | None:
        if evidence.exit and evidence.exit.cache_grew and ended.status in ("ok", "timeout"):
            return "it filled a cache of downloads or GPU kernels"
        # An engine that is restarting, or a link that is breaking, spoils a start in many ways.
        spoilt = evidence.engine_fault or ended.status == "interrupted"
        gone = isinstance(evidence.engine_fault, OutOfTime) or any(
            machine.is_gone for machine in self._station.machines
        )
        if spoilt and not gone and not run.epochs and run.elapsed_seconds < AT_ONCE_SECONDS:
            return f"it could not start: {ended.cause}"
        return None

    def _seen(self, active: ActiveRun, message: Event | bytes) -> None:
        if isinstance(message, bytes):
            self._observer.output(message)
            return
        active.add(message)
        if isinstance(message, Unstopped):
            self._tell_once(active.planned.target, message)
        if isinstance(message, Epoch):
            self._observer.epoch_ended(active, self._progress)
            self._watch_deadline()

    def _tell_once(self, target: str, event: Unstopped) -> None:
        if (target, event.reason) not in self._said:
            self._said.add((target, event.reason))
            if event.for_now:
                self._observer.note(f"Before --quick stops {target}, {event.reason}.")
            else:
                self._observer.warn(f"--quick does not stop {target}: {event.reason}.")

    def _watch_deadline(self) -> None:
        if self._station.deadline is None or self._warned_of_deadline:
            return
        left = max(self._station.deadline - time.monotonic(), 0)
        if (needed := self._progress.seconds_left() or 0) > left:
            self._warned_of_deadline = True
            self._observer.warn(
                f"At this pace, {', '.join(self._station.targets)} will not fit in max_hours: "
                f"the runs need about {as_clock(needed)} more, "
                f"and the VM ends in {as_clock(left)}. "
                "Finished runs are kept, and `runner resume` can run the rest."
            )
