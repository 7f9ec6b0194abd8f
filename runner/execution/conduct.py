"""Runs the plan, with every machine at work at the same time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import Interrupted, NotReadyError, RunnerError
from runner.execution.outcome import is_interruption
from runner.execution.schedule import Schedule
from runner.execution.snapshot import Snapshot
from runner.hosts.sky import VmNotEndedError
from runner.job.model import Job
from runner.lifetime.threads import map_in_threads
from runner.machines.sites import Site, Station
from runner.observer import Observer
from runner.progress import PlannedRun
from runner.results.journal import RunEnded, Status
from runner.results.writer import ResultsWriter


class LeftBilling(RunnerError):
    """The runs are over and stored, but a VM could not be ended."""

    exit_code = 1

    def __init__(self, results_dir: Path, errors: Sequence[RunnerError]) -> None:
        super().__init__("\n".join(map(str, errors)), f"The results are in {results_dir}")
        self.results_dir = results_dir


@dataclass
class Conductor:
    job: Job
    code: Snapshot
    results: ResultsWriter
    observer: Observer
    runs_for: Callable[[Sequence[str]], list[PlannedRun]]
    """The runs of one machine's targets, in order."""
    before: Callable[[Station], None] = lambda _station: None
    """May refuse a machine, by raising."""
    _unready: list[RunnerError] = field(default_factory=list)
    _left_billing: list[RunnerError] = field(default_factory=list)

    def conduct(self, sites: Sequence[Site]) -> None:
        """One machine's failure leaves the others at work."""
        try:
            map_in_threads(self._work_at, sites)
        except KeyboardInterrupt:
            raise Interrupted(self.results.folder) from None
        if self._left_billing:
            raise LeftBilling(self.results.folder, self._left_billing)
        if sites and len(self._unready) == len(sites):
            raise self._unready[0]

    def _work_at(self, site: Site) -> None:
        runs = self.runs_for(site.names)
        schedule = None
        try:
            with site.occupy() as station:
                self.before(station)
                for ready in station.targets.values():
                    self.results.record(ready.facts)
                # So that a GPU that the job does not use shows before the long CPU run.
                names = sorted(site.names, key=lambda name: not station.targets[name].placement.gpu)
                runs = self.runs_for(names)
                schedule = Schedule(self.job, self.code, station, runs, self.results, self.observer)
                schedule.work_through()
        except VmNotEndedError as error:
            self.observer.warn(str(error))
            self._left_billing.append(error)
        except RunnerError as error:
            if schedule and not isinstance(error, NotReadyError):
                raise
            self.observer.warn(f"{', '.join(site.names)}: {error}")
            if schedule is None:
                self._unready.append(error)
            status: Status = "interrupted" if schedule or is_interruption(error) else "failed"
            self._record_as_not_run(schedule.unfinished if schedule else runs, status, error)

    def _record_as_not_run(
        self, runs: Sequence[PlannedRun], status: Status, error: RunnerError
    ) -> None:
        """One entry for each target and case, so that the report says why they lack runs."""
        first = {run.series: run for run in reversed(runs) if run.purpose == "timed"}
        for run in reversed(first.values()):
            to = self.results.start_run(run.case, run.target, run.repeat)
            to.end(RunEnded(run=to.name, status=status, cause=error.cause, remedy=error.remedy))
