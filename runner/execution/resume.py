"""Plans the runs that an interrupted comparison lacks, if it is still the same comparison."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from runner.errors import UsageError
from runner.execution.inputs import data_changes, env_changes
from runner.execution.manifest import manifest_of
from runner.execution.masking import Masker, unmask_from_environment
from runner.execution.outcome import Evidence, would_fail_again
from runner.execution.plan import Planner, plan_runs, unrecorded_repeats
from runner.execution.snapshot import Snapshot
from runner.job import load_job
from runner.job.model import Job, Overrides
from runner.machines.holding import HeldMachine
from runner.observer import Observer
from runner.progress import PlannedRun, Series
from runner.results.journal import TargetFacts
from runner.results.model import Results, Run
from runner.results.reader import read_results
from runner.results.writer import ResultsWriter

_START_AGAIN = "Runs from before and after a change cannot be averaged: start a new comparison."
# These keys of the manifest may change, since no time depends on them.
_MAY_CHANGE = {"runner_version", "created", "invocation", "job", "timeout_seconds"}
_CHECKED_APART = {"code_hash", "env_digest", "inputs", "overrides"}
_MAY_CHANGE_IN_TARGET = {"price_per_hour", "currency", "host", "max_hours"}
_NAMES_FOR_USERS = {
    "cases": "command, params or env",
    "auto_repeats": "repeats",
}


class ResumePlanner(Planner):
    """Plans only what a results folder lacks. Raises UsageError if the job file has changed."""

    def __init__(self, results: ResultsWriter, observer: Observer) -> None:
        self._stored = stored = read_results(results.folder)
        super().__init__(_load_unchanged_job(stored), stored.manifest.diagnose, results, observer)

    def require_same_inputs(self, allowed: Collection[str]) -> None:
        """Refuses changed `env` or `data`, except under the `allowed` names. Warns of doubts."""
        manifest = self._stored.manifest
        env, data = env_changes(self.job, manifest), data_changes(self.job, manifest)
        for what, changes in (("the values of env", env), ("the files of data", data)):
            if names := [name for name in changes.changed if name not in allowed]:
                flags = shlex.join(word for name in names for word in ("--allow-changed", name))
                raise UsageError(
                    f"the job has changed: {what} ({', '.join(names)})",
                    f"{_START_AGAIN} If you are sure that no time depends on it, add {flags}",
                )
        if env.renewed:
            self._observer.warn(
                f"{', '.join(env.renewed)} has changed. It looks like a renewed credential, "
                "so the runs from before and after count together."
            )
        if unchecked := [name for name in env.unchecked + data.unchecked if name not in allowed]:
            self._observer.warn(
                f"Cannot tell whether {', '.join(unchecked)} has changed since the first runs. "
                "If it has, and the training depends on it, start a new comparison."
            )

    def accept(self, machine: HeldMachine) -> None:
        """Refuses a changed machine. Else sets its unfinished runs aside, to be made again."""
        self.require_same_machine(machine)
        for run in self._stored.runs:
            unfinished = not _is_finished(run) and not run.ended.set_aside
            if unfinished and run.started.target in machine.targets:
                reason = "it did not finish, and was run again"
                self._results.record(run.ended.model_copy(update={"set_aside": reason}))
        super().accept(machine)

    def first_runs(self, targets: Sequence[str]) -> list[PlannedRun]:
        finished = [run for run in self._stored.runs if _is_finished(run)]
        done = {(_series(run), run.started.repeat, run.started.purpose) for run in finished}
        succeeded = {_series(run) for run in finished if run.ended.status == "ok"}
        dropped = {_series(run) for run in finished if _would_fail_again(run)} - succeeded
        return [
            run
            for run in plan_runs(self.job, targets, self._diagnose, self._stored.repeats)
            if (run.series, run.repeat, run.purpose) not in done and run.series not in dropped
        ]

    def lacks_runs(self, target: str) -> bool:
        return bool(self.first_runs([target]) or unrecorded_repeats(self._stored, [target]))

    def require_same_code(self, code: Snapshot, hashes: Mapping[str, str]) -> None:
        changed = [name for name in hashes if code.file_hashes.get(name) != hashes[name]]
        if changed or code.code_hash != self._stored.manifest.code_hash:
            raise UsageError(f"the job's code has changed: {', '.join(changed[:5])}", _START_AGAIN)

    def require_same_machine(self, machine: HeldMachine) -> None:
        for name, ready in machine.targets.items():
            if (before := self._stored.facts.get(name)) is None:
                continue
            users_image = ready.target.image is not None and not ready.target.requirements
            was, now = _fixed_facts(before, users_image), _fixed_facts(ready.facts, users_image)
            if changed := [
                f"{key} was {was[key]}, is {now[key]}" for key in was if was[key] != now[key]
            ]:
                raise UsageError(f"target {name} has changed: {'; '.join(changed)}", _START_AGAIN)


def _load_unchanged_job(stored: Results) -> Job:
    manifest = stored.manifest
    if manifest.invocation[1:2] == ("tune",):
        raise UsageError(f"{stored.folder} is a round of `runner tune`, which cannot be resumed")
    if manifest.imported or manifest.source is None or manifest.overrides is None:
        raise UsageError(f"{stored.folder} holds imported logs, so there is nothing to run")
    params = {name: unmask_from_environment(v) for name, v in manifest.overrides.params.items()}
    command = tuple(map(unmask_from_environment, manifest.overrides.command))
    overrides = replace(Overrides(**dict(manifest.overrides)), params=params, command=command)
    # A branch may have moved since, and the comparison goes on with the commit that it began with.
    commits = {t.ref: t.commit for t in manifest.targets.values() if t.ref and t.commit}
    job = load_job(Path(manifest.source), overrides, commits)
    now = manifest_of(job, overrides, manifest.diagnose, None)
    was = Masker(job).manifest(manifest)  # The first release stored commands unmasked.
    exclude = dict.fromkeys(_MAY_CHANGE | _CHECKED_APART, True) | {
        "targets": {"__all__": _MAY_CHANGE_IN_TARGET}
    }
    before, after = (each.model_dump(exclude=exclude) for each in (was, now))
    if changed := [_NAMES_FOR_USERS.get(key, key) for key in before if before[key] != after[key]]:
        what = ", ".join(dict.fromkeys(changed))
        raise UsageError(f"{manifest.source} has changed: {what}", _START_AGAIN)
    return job


def _series(run: Run) -> Series:
    return run.started.case, run.started.target


def _is_finished(run: Run) -> bool:
    """True if the run counts and came to an end. One with no events never reached its machine."""
    return bool(run.events) and run.ended.status != "interrupted" and not run.ended.set_aside


def _would_fail_again(run: Run) -> bool:
    evidence = Evidence()
    for event in run.events:
        evidence.add(event)
    return would_fail_again(run.ended, evidence)


def _fixed_facts(facts: TargetFacts, users_image: bool) -> dict[str, object]:
    """Returns what must not change. Another VM of a kind, or a rebuild of our image, is fine."""
    return {
        "the engine": facts.engine,
        "the CPU": facts.cpu_model,
        "the number of cores": facts.cores,
        "the machine's type": facts.machine_type,
        "the GPU": facts.gpu and facts.gpu.name,
        "the list of GPUs": [gpu.name for gpu in facts.gpus or ()],
        "the driver": facts.gpu and facts.gpu.driver_version,
        "the environment's file": facts.environment,
        "the image": facts.image_id if users_image else facts.image,
        "the interpreter": facts.interpreter,
        "the set of versions": facts.versions,
    }
