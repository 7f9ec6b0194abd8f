"""Tunes the targets of each machine while it is held, and stores every decision as it is made."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from runner.analysis import wording
from runner.analysis.text.tuning import label_of, outcome_of
from runner.durations import as_clock
from runner.errors import Interrupted, NotReadyError, RunnerError
from runner.execution.masking import Masker
from runner.execution.run import QUICK_WINDOW_SECONDS
from runner.execution.session import VmLeftRunning
from runner.execution.snapshot import Snapshot
from runner.hosts.sky import VmNotEndedError
from runner.job.model import Job, Overrides
from runner.job.settings import contradiction
from runner.lifetime.threads import map_in_threads
from runner.machines.holding import HeldMachine, PendingMachine
from runner.observer import Observer
from runner.progress import Progress
from runner.results import files, layout
from runner.results.folder import slug
from runner.results.model import Results
from runner.results.tuning import (
    StoredEdit,
    StoredSearch,
    StoredSweepCase,
    StoredTrial,
    StoredTuning,
    write_tuning,
)
from runner.tuning.budget import Budget
from runner.tuning.job_file import job_file_text, written_keys
from runner.tuning.lines import lines_for
from runner.tuning.measure import WINDOW_SHARE, measure, objection_to, window_to_compare_losses
from runner.tuning.rounds import Rounds, Variant
from runner.tuning.search import Choice, Proposal, Search

# A judgement: a rented VM must still be there when the last run's results are fetched.
_VM_MARGIN_SECONDS = 60
_GPU_SHARE = 2  # A GPU target gets twice a CPU target's time, since it has twice the settings.


class TargetSearch:
    """The search of one of the job's targets, and the rounds that it has had."""

    def __init__(self, job: Job, name: str, is_alone: bool, budget_seconds: float) -> None:
        self._job, self._is_alone = job, is_alone
        self.target = next(target for target in job.targets if target.name == name)
        sweep = [case.sweep for case in job.cases]
        self.search = Search(objection_to, self._allows, sweep, WINDOW_SHARE * budget_seconds)
        self.rounds: defaultdict[tuple[int, str], list[Results]] = defaultdict(list)
        """The rounds of one run, by their case and the label of their settings."""
        self.confirming_round: str | None = None
        self.ran_out_of_time = False

    def variant(self, case: int, added: Choice) -> Variant:
        name = self.target.name
        sweep = wording.assignments(self._job.cases[case].sweep)
        parts = ("" if self._is_alone else name, sweep, label_of(added) or "original")
        label = " ".join(filter(None, parts))
        return Variant(
            self._name(is_tuned=bool(added)), name, case, added, label, self.search.window_seconds
        )

    def rounds_of(self, added: Choice) -> list[Results]:
        """Returns the rounds of these settings that worked or, if none did, the first."""
        rounds = self.rounds[self.search.case, label_of(dict(sorted(added.items())))]
        return [each for each in rounds if each.runs[-1].ended.status == "ok"] or rounds[:1]

    def add_round(self, case: int, added: Choice, results: Results) -> None:
        self.rounds[case, label_of(dict(sorted(added.items())))].append(results)

    @property
    def job_file(self) -> str:
        return "tuned.yaml" if self._is_alone else f"tuned-{slug(self.target.name)}.yaml"

    def stored(self) -> StoredSearch:
        search, cases = self.search, self._job.cases
        return StoredSearch(
            original=self._name(is_tuned=False),
            tuned=self._name(is_tuned=True),
            original_rounds=tuple(each.folder.name for each in self.rounds_of({})),
            best_rounds=tuple(each.folder.name for each in self.rounds_of(search.best)),
            confirming_round=self.confirming_round,
            ran_out_of_time=self.ran_out_of_time,
            best=dict(search.best),
            edits=self._edits(),
            trials=tuple(
                StoredTrial(
                    name=trial.name,
                    value=trial.value,
                    on_top_of=dict(trial.on_top_of),
                    outcome=trial.outcome,
                    speedup=None if trial.gain is None else math.exp(trial.gain),
                    reason=trial.reason,
                )
                for trial in search.trials.values()
            ),
            sweep=dict(cases[search.case].sweep),
            batch_sizes=tuple(
                StoredSweepCase(
                    sweep=dict(cases[case].sweep),
                    samples_per_second=run.samples_per_second,
                    fault=run.fault,
                )
                for case, run in search.batch_sizes.items()
            ),
            job_file=self.job_file if search.best else None,
        )

    def _name(self, is_tuned: bool) -> str:
        if self._is_alone:
            return "tuned" if is_tuned else "original"
        return f"{self.target.name}-tuned" if is_tuned else self.target.name

    def _allows(self, added: Choice) -> bool:
        """What the job itself sets is the user's choice, and stays."""
        asked = self._job.settings_of(self.target, self._job.cases[self.search.case])
        is_free = not asked.keys() & added.keys()
        return is_free and not contradiction(added, self.target.precision, self.target.xla)

    def _edits(self) -> tuple[StoredEdit, ...]:
        if not (best := self.search.best):
            return ()
        seen = self.search.runs_of(best)[-1].diagnosis
        # `autocast: true` is written as the type that the probe chose for this device.
        used = {name: seen.in_effect[name] for name in best if name == "autocast"}
        command = self._job.cases[self.search.case].launches[self.target.name].command
        scripts = (self._job.folder / word for word in command if word.endswith(".py"))
        edits = lines_for(
            {**best, **used},
            seen.framework or "torch",
            next((script for script in scripts if script.is_file()), None),
            on_gpu=seen.on_gpu,
            backend=seen.backend,
            input_kind=seen.input_kind,
        )
        return tuple(StoredEdit(setting=e.setting, where=e.where, code=e.code) for e in edits)


class Tuner:
    def __init__(
        self,
        code: Snapshot,
        overrides: Overrides,
        folder: Path,
        budget_seconds: float,
        observer: Observer,
    ) -> None:
        self._job, self._overrides = code.job, overrides
        self._written = written_keys(code.job, overrides)
        self._folder = folder
        self._budget_seconds = budget_seconds
        self._observer = observer
        self._rounds = Rounds(folder, code, overrides, budget_seconds)
        self._lock = threading.Lock()
        self._searches: dict[str, TargetSearch] = {}
        self._stored: dict[str, StoredSearch] = {}

    def run(self, machines: Sequence[PendingMachine]) -> None:
        """Tunes on all machines at once. If one machine fails, the others go on."""
        wanted = {name for machine in machines for name in self._worth_tuning(machine)}
        for name in (target.name for target in self._job.targets if target.name in wanted):
            self._searches[name] = TargetSearch(
                self._job, name, len(wanted) == 1, self._budget_seconds
            )
            self._stored[name] = self._searches[name].stored()
        with files.writing(self._folder):
            (self._folder / layout.ROUNDS).mkdir(parents=True)
        self._write(finished=False)
        try:
            errors = [error for error in map_in_threads(self._hold_and_tune, machines) if error]
        except KeyboardInterrupt:
            raise Interrupted(self._folder) from None
        self._write(finished=not errors)
        if not_ended := [error for error in errors if isinstance(error, VmNotEndedError)]:
            raise VmLeftRunning(self._folder, not_ended)
        if errors and not any(search.original_rounds for search in self._stored.values()):
            raise errors[0]

    def _worth_tuning(self, machine: PendingMachine) -> list[str]:
        """Leaves out a target that found no GPU, if the CPU is a target of its own."""
        ready = machine.already_held.targets if machine.already_held else {}
        if any(each.target.device.kind == "cpu" for each in ready.values()):
            for name in (name for name, each in ready.items() if each.facts.fell_back):
                self._observer.note(f"Not tuning {name}, since it has no GPU here")
            return [name for name, each in ready.items() if not each.facts.fell_back]
        return machine.target_names

    def _hold_and_tune(self, pending: PendingMachine) -> RunnerError | None:
        try:
            with pending.hold() as machine:
                self._tune(machine)
        except (NotReadyError, VmNotEndedError) as error:
            Masker(self._job).error(error)
            self._observer.warn(f"{', '.join(pending.target_names)}: {error}")
            return error
        return None

    def _tune(self, machine: HeldMachine) -> None:
        """Tunes one target after the other. The time that one leaves goes to the rest."""
        deadline = machine.clock() + self._budget_seconds
        if machine.deadline is not None:
            deadline = min(deadline, machine.deadline - _VM_MARGIN_SECONDS)
        shares = {
            name: _GPU_SHARE if ready.placement.gpus else 1
            for name, ready in machine.targets.items()
            if name in self._searches
        }
        for name in sorted(shares, key=lambda name: -shares[name]):
            share = shares[name] / sum(shares.values())
            self._tune_target(self._searches[name], machine, share * (deadline - machine.clock()))
            del shares[name]

    def _tune_target(self, own: TargetSearch, machine: HeldMachine, seconds: float) -> None:
        search = own.search
        budget = Budget(search, seconds, machine.clock)
        progress = Progress(stops_early=True, clock=machine.clock, deadline=budget.deadline)
        run = partial(self._rounds.run, machine, progress=progress, observer=self._observer)
        self._observer.note(f"Tuning {own.target.name} for at most {as_clock(max(seconds, 0))}")
        for asked, limit in budget.runs():
            if asked.stage == "lengthen":
                self._observer.note("A faster setting needs longer runs, to compare its loss")
            began = machine.clock()
            variant = own.variant(asked.case, asked.settings)
            results = run([variant], range(asked.repeat, asked.repeat + 1), limit)
            self._read(own, asked, results, machine.clock() - began)
        self._save(own)
        if repeats := budget.repeats_to_confirm():
            self._observer.note(
                f"Checking the best against the original, in {repeats} fresh runs each"
            )
            variants = [own.variant(search.case, added) for added in ({}, search.best)]
            own.confirming_round = run(
                variants, range(repeats), budget.limit_to_confirm()
            ).folder.name
            own.ran_out_of_time = budget.seconds_left <= 0
            self._save(own)

    def _read(self, own: TargetSearch, asked: Proposal, results: Results, elapsed: float) -> None:
        search = own.search
        if all(run.ended.set_aside for run in results.runs):
            search.read(None)
            return
        if not search.last_run and search.window_seconds == QUICK_WINDOW_SECONDS:
            window = window_to_compare_losses(results, self._budget_seconds)
            if window > search.window_seconds:
                search.window_seconds = window
                self._observer.note(
                    "Its steps are slow, so runs must be longer to compare the loss"
                )
                return  # The search asks for the same run again.
        original = own.rounds_of({})[0] if asked.settings else None
        own.add_round(asked.case, asked.settings, results)
        before = dict(search.trials)
        search.read(measure(results, original, asked.settings, elapsed))
        self._save(own)
        for key, trial in zip(search.trials, self._stored[own.target.name].trials, strict=True):
            if key not in before or search.trials[key].outcome != before[key].outcome:
                said = outcome_of(trial.outcome, trial.reason)
                self._observer.note(f"  {label_of({trial.name: trial.value})}: {said}")

    def _save(self, own: TargetSearch) -> None:
        stored, search = own.stored(), own.search
        if stored.job_file:
            keys = self._written, self._job, self._overrides, own.target
            text = job_file_text(*keys, search.case, search.best)
            files.replace(self._folder / stored.job_file, text.encode())
        self._stored[own.target.name] = stored
        self._write(finished=False)

    def _write(self, finished: bool) -> None:
        with self._lock:
            is_tuned = self._job.baseline in self._stored
            tuning = StoredTuning(
                baseline=self._job.baseline if is_tuned else next(iter(self._stored)),
                budget_seconds=self._budget_seconds,
                finished=finished,
                searches=dict(self._stored),
            )
            write_tuning(self._folder, tuning)
