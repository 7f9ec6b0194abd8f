"""Makes the planned runs: one at a time on each machine, and on all machines at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.durations import as_clock
from runner.errors import Interrupted, NotReadyError, ResultsError, RunnerError
from runner.execution.masking import Masker
from runner.execution.outcome import STARTUP_SECONDS, Evidence, is_interruption, would_fail_again
from runner.execution.plan import Planner
from runner.execution.run import CleanUp, execute
from runner.execution.snapshot import Snapshot
from runner.hosts.sky import VmNotEndedError
from runner.job.model import Job
from runner.lifetime.threads import OutOfTime, map_in_threads, pause
from runner.machines.holding import HeldMachine, PendingMachine
from runner.machines.passed_checks import forget_passed_checks
from runner.observer import Observer
from runner.progress import ActiveRun, PlannedRun, Progress, Series
from runner.results.events import Epoch, Event, Steps, Unstopped, Untimed
from runner.results.journal import RunEnded, Status
from runner.results.writer import ResultsWriter

# Both are judgements. The third attempt counts, so a job that always downloads is still timed.
_MAX_SET_ASIDE = 2
_RETRY_PAUSE_SECONDS = 2
_OVER_BUDGET = {
    "cause": "it was still running when its time was over",
    "remedy": "Raise --budget, and `timeout` if the job has one. Or make the job shorter.",
}
# A longer comparison gets the advice to use --quick, unless it will end before a quick one would.
_LONG_SECONDS, _SECONDS_FOR_QUICK = 600, 120


class VmLeftRunning(RunnerError):
    """The runs are over and stored, but a VM could not be ended and may still cost money."""

    exit_code = 1

    def __init__(self, results_dir: Path, errors: Sequence[RunnerError]) -> None:
        super().__init__("\n".join(map(str, errors)), f"The results are in {results_dir}")
        self.results_dir = results_dir


def run_sessions(
    machines: Sequence[PendingMachine],
    planner: Planner,
    code: Snapshot,
    results: ResultsWriter,
    observer: Observer,
) -> None:
    """Runs a session on each machine, in parallel. If one machine fails, the others go on."""
    not_started: list[RunnerError] = []
    not_ended: list[RunnerError] = []

    def hold_and_run(pending: PendingMachine) -> None:
        session = None

        def give_up(error: RunnerError) -> None:
            Masker(planner.job).error(error)
            observer.warn(f"{', '.join(pending.target_names)}: {error}")
            if session:
                _record_as_not_run(session.progress.waiting, "interrupted", error, results)
            else:
                not_started.append(error)
                status: Status = "interrupted" if is_interruption(error) else "failed"
                _record_as_not_run(planner.first_runs(pending.target_names), status, error, results)

        try:
            with pending.hold() as machine:
                planner.accept(machine)
                session = Session(machine, planner, code, results, observer)
                session.run()
        except VmNotEndedError as error:
            observer.warn(str(error))
            not_ended.append(error)
            # What cut the session short, such as the end of `max_hours`, must be told too.
            if isinstance(error.__context__, RunnerError):
                with suppress(ResultsError):
                    give_up(error.__context__)
        except RunnerError as error:
            if session and not isinstance(error, NotReadyError):
                raise
            give_up(error)

    try:
        map_in_threads(hold_and_run, machines)
    except KeyboardInterrupt:
        raise Interrupted(results.folder) from None
    if not_ended:
        raise VmLeftRunning(results.folder, not_ended)
    if machines and len(not_started) == len(machines):
        raise not_started[0]


def _record_as_not_run(
    runs: Iterable[PlannedRun], status: Status, error: RunnerError, results: ResultsWriter
) -> None:
    """Stores one empty run for each case and target, so that the report can give the cause."""
    first = {run.series: run for run in reversed(list(runs)) if run.purpose == "timed"}
    for run in reversed(first.values()):
        writer = results.start_run(run.case, run.target, run.repeat)
        writer.end(RunEnded(run=writer.name, status=status, cause=error.cause, remedy=error.remedy))


class Session:
    """Makes the runs of one held machine, until the planner has no more for it."""

    def __init__(
        self,
        machine: HeldMachine,
        planner: Planner,
        code: Snapshot,
        results: ResultsWriter,
        observer: Observer,
        progress: Progress | None = None,
    ) -> None:
        self._machine = machine
        self._planner = planner
        self._job = planner.job
        self._code = code
        self._results = results
        self._observer = observer
        self._attempts: Counter[PlannedRun] = Counter()
        self._succeeded: set[Series] = set()
        self._already_said: set[str] = set()
        self._clean_up = CleanUp()
        self._warned_of_deadline = False
        self._may_suggest_quick = not (self._job.quick or self._job.epoch_pattern)
        self._begun = machine.clock()
        self.progress = progress or Progress(stops_early=self._job.quick, clock=machine.clock)

    def run(self) -> None:
        targets = self._machine.targets
        # A job that does not use its GPU should show that before the long run on the CPU.
        gpus_first = sorted(targets, key=lambda name: not targets[name].placement.gpus)
        try:
            self._run_all(self._planner.first_runs(gpus_first))
            while runs := self._planner.more_runs(list(targets)):
                self._run_all(runs)
        finally:
            self._clean_up.wait()

    def _run_all(self, runs: Sequence[PlannedRun]) -> None:
        self.progress.waiting += runs
        while self.progress.waiting:
            self._machine.wait_for_turn(spare_ours=self._clean_up.is_pending)
            if self.progress.deadline is not None and not self.progress.seconds_left():
                self.progress.waiting.clear()
                return
            run = self.progress.waiting.popleft()
            ended, evidence = self._run_once(run)
            is_after_pilot = run.repeat >= self._job.repeats
            may_drop = run.series not in self._succeeded and not is_after_pilot
            if ended.set_aside:
                self.progress.waiting.appendleft(run)
                pause(0 if ended.status == "ok" else _RETRY_PAUSE_SECONDS)
            elif ended.status == "ok":
                self._succeeded.add(run.series)
                if evidence.cache_grew:
                    self._observer.warn(
                        f"{run.label} fills a cache every time, so that is timed too"
                    )
            elif may_drop and would_fail_again(ended, evidence):
                self._observer.note(f"Not repeating {run.label}")
                self.progress.drop(run.series)

    def _run_once(self, run: PlannedRun) -> tuple[RunEnded, Evidence]:
        self._attempts[run] += 1
        writer = self._results.start_run(run.case, run.target, run.repeat, run.purpose)
        active = self.progress.start(run)
        ended = RunEnded(run=writer.name, status="interrupted", cause="the comparison was stopped")
        try:
            self._observer.run_started(active, self.progress)
            ready = self._machine.targets[run.target]
            on_message = partial(self._on_message, active)
            code = self._code.copies[run.target]
            job, all_output = self._job_within_budget(), self._observer.shows_output
            ended, evidence = execute(
                job, code, ready, run, writer, on_message, all_output, self._clean_up
            )
            if ended.status == "timeout" and self.progress.deadline is not None:
                ended = ended.model_copy(update=_OVER_BUDGET)
            if self._attempts[run] <= _MAX_SET_ASIDE:
                reason = self._reason_to_set_aside(active, ended, evidence)
                ended = ended.model_copy(update={"set_aside": reason})
        finally:
            writer.end(ended)
            self._observer.run_ended(active, self.progress, ended)
            self.progress.end(typical=ended.status == "ok" and not ended.set_aside)
        if ready.placement.gpus and ended.status in ("failed", "wrong-device"):
            forget_passed_checks()  # If the GPU is at fault, the next comparison's check says how.
        if evidence.outputs_fault:
            self._observer.warn(f"The outputs of {run.label} are lost: {evidence.outputs_fault}")
        self._warn_if_runs_outlast_vm()
        return ended, evidence

    def _job_within_budget(self) -> Job:
        if self.progress.deadline is None:
            return self._job
        left = self.progress.seconds_left() or 1  # A timeout of 0 would mean none.
        return replace(self._job, timeout_seconds=min(left, self._job.timeout_seconds or left))

    def _reason_to_set_aside(
        self, run: ActiveRun, ended: RunEnded, evidence: Evidence
    ) -> str | None:
        if evidence.cache_grew and ended.status in ("ok", "timeout"):
            return "it filled a cache of downloads or compiled code"
        # An engine that is restarting, or a link that is breaking, spoils a start in many ways.
        disturbed = evidence.engine_fault or ended.status == "interrupted"
        gone = isinstance(evidence.engine_fault, OutOfTime) or any(
            connection.is_gone for connection in self._machine.connections
        )
        in_startup = not evidence.got_going and run.elapsed_seconds < STARTUP_SECONDS
        if disturbed and in_startup and not gone:
            return f"it could not start: {ended.cause}"
        return None

    def _on_message(self, active: ActiveRun, message: Event | bytes) -> None:
        if isinstance(message, bytes):
            self._observer.output(message)
            return
        active.add(message)
        target, note, warn = active.planned.target, self._observer.note, self._observer.warn
        if isinstance(message, Unstopped) and message.for_now:
            self._say_once(note, f"--quick cannot stop {target} yet: {message.reason}.")
        elif isinstance(message, Unstopped):
            self._say_once(warn, f"--quick does not stop {target}: {message.reason}.")
        elif isinstance(message, Untimed):
            self._say_once(warn, f"The steps of {target} cannot be timed: {message.reason}.")
        elif isinstance(message, Epoch | Steps) and not message.rank:
            if isinstance(message, Epoch):
                self._observer.epoch_ended(active, self.progress)
            else:
                self._observer.steps_ended(active, self.progress)
            self._warn_if_runs_outlast_vm()
            self._suggest_quick(active)

    def _say_once(self, say: Callable[[str], None], text: str) -> None:
        if text not in self._already_said:
            self._already_said.add(text)
            say(text)

    def _suggest_quick(self, active: ActiveRun) -> None:
        # The first steps and the first epoch are often slow, and would give a false alarm.
        if not self._may_suggest_quick or (active.step_seconds is None and active.epochs < 2):
            return
        about, left = "about", self.progress.seconds_left()
        if left is None:  # The job's length is unknown, but its repeats take as long as this run.
            repeats = sum(run.series == active.planned.series for run in self.progress.waiting)
            about, left = "at least", repeats * active.elapsed_seconds
        if left > _SECONDS_FOR_QUICK and self._machine.clock() - self._begun + left > _LONG_SECONDS:
            self._may_suggest_quick = False
            self._observer.warn(
                f"At this pace, the runs need {about} {as_clock(left)} more. With --quick, each "
                "run stops as soon as its pace is known, so the answer comes much sooner."
            )

    def _warn_if_runs_outlast_vm(self) -> None:
        if self._machine.deadline is None or self._warned_of_deadline:
            return
        left = max(self._machine.deadline - self._machine.clock(), 0)
        if (needed := self.progress.seconds_left() or 0) > left:
            self._warned_of_deadline = True
            self._observer.warn(
                f"At this pace, {', '.join(self._machine.targets)} will not fit in max_hours: "
                f"the runs need about {as_clock(needed)} more, "
                f"and the VM ends in {as_clock(left)}. "
                "Finished runs are kept, and `runner resume` can run the rest."
            )
