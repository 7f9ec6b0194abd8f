"""What an interrupted comparison still lacks, and whether it is still the same comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.errors import UsageError
from runner.execution.manifest import manifest_of
from runner.execution.outcome import Evidence, would_fail_again
from runner.execution.pilot import undecided
from runner.execution.plan import plan_runs
from runner.execution.snapshot import Snapshot
from runner.job import load_job
from runner.job.model import Job, Overrides
from runner.machines.sites import Station
from runner.progress import PlannedRun
from runner.results.journal import TargetFacts
from runner.results.model import Results, Run
from runner.results.writer import ResultsWriter

_START_AGAIN = "Runs from before and after a change cannot be averaged: start a new comparison."
# These may change between sittings, since no time depends on them.
_MAY_CHANGE = {"runner_version", "created", "invocation", "code_hash", "job", "timeout_seconds"}
_MAY_CHANGE_IN_TARGET = {"price_per_hour", "host", "max_hours"}


class Resumption:
    def __init__(self, stored: Results) -> None:
        manifest = stored.manifest
        if manifest.imported or manifest.source is None or manifest.overrides is None:
            raise UsageError(f"{stored.folder} holds imported logs, so there is nothing to run")
        self._stored = stored
        self._diagnose = manifest.diagnose
        overrides = Overrides(**dict(manifest.overrides))
        self.job: Job = load_job(Path(manifest.source), overrides)

        self._undecided = undecided(stored, list(manifest.targets))

        now = manifest_of(self.job, overrides, manifest.diagnose, None, manifest.created)
        exclude = dict.fromkeys(_MAY_CHANGE, True) | {"targets": {"__all__": _MAY_CHANGE_IN_TARGET}}
        before, after = (each.model_dump(exclude=exclude) for each in (manifest, now))
        if changed := [key for key in before if before[key] != after[key]]:
            names = {
                "cases": "command, params or env",
                "env_digest": "the values of env",
                "auto_repeats": "repeats",
            }
            what = ", ".join(dict.fromkeys(names.get(key, key) for key in changed))
            raise UsageError(f"{manifest.source} has changed: {what}", _START_AGAIN)

    def runs_for(self, targets: Sequence[str]) -> list[PlannedRun]:
        counted = [run for run in self._stored.runs if _is_finished(run)]
        done = {(*_series(run), run.started.repeat, run.started.purpose) for run in counted}
        worked = {_series(run) for run in counted if run.ended.status == "ok"}
        hopeless = {_series(run) for run in counted if _would_fail_again(run)} - worked
        return [
            run
            for run in plan_runs(self.job, targets, self._diagnose, self._stored.repeats)
            if (*run.series, run.repeat, run.purpose) not in done and run.series not in hopeless
        ]

    def lacks_runs(self, target: str) -> bool:
        return bool(self.runs_for([target])) or any(name == target for _, name in self._undecided)

    def require_same_code(self, code: Snapshot, hashes: Mapping[str, str]) -> None:
        changed = [name for name in hashes if code.file_hashes.get(name) != hashes[name]]
        if changed or code.code_hash != self._stored.manifest.code_hash:
            raise UsageError(f"the job's code has changed: {', '.join(changed[:5])}", _START_AGAIN)

    def require_same_machine(self, station: Station) -> None:
        for name, ready in station.targets.items():
            if (before := self._stored.facts.get(name)) is None:
                continue
            own_image = ready.target.image is not None and not ready.target.requirements
            was, now = _set_up(before, own_image), _set_up(ready.facts, own_image)
            if changed := [
                f"{key} was {was[key]}, is {now[key]}" for key in was if was[key] != now[key]
            ]:
                raise UsageError(f"target {name} has changed: {'; '.join(changed)}", _START_AGAIN)

    def take_over(self, station: Station, results: ResultsWriter) -> None:
        """Sets the runs that never finished aside, now that others are about to replace them."""
        self.require_same_machine(station)
        for run in self._stored.runs:
            unfinished = not _is_finished(run) and not run.ended.set_aside
            if unfinished and run.started.target in station.targets:
                reason = "it did not finish, and was run again"
                results.record(run.ended.model_copy(update={"set_aside": reason}))


def _series(run: Run) -> tuple[int, str]:
    return run.started.case, run.started.target


def _is_finished(run: Run) -> bool:
    """A run with no events never reached its machine."""
    return bool(run.events) and run.ended.status != "interrupted" and not run.ended.set_aside


def _would_fail_again(run: Run) -> bool:
    evidence = Evidence()
    for event in run.events:
        evidence.add(event)
    return would_fail_again(run.ended, evidence)


def _set_up(facts: TargetFacts, own_image: bool) -> dict[str, object]:
    """Another VM of the same kind is the same hardware, and our tags name an image's inputs."""
    return {
        "the engine": facts.engine,
        "the CPU": facts.cpu_model,
        "the number of cores": facts.cores,
        "the machine's type": facts.machine_type,
        "the GPU": facts.gpu and facts.gpu.name,
        "the driver": facts.gpu and facts.gpu.driver_version,
        "the image": facts.image_id if own_image else facts.image,
        "the interpreter": facts.interpreter,
        "the set of versions": facts.versions,
    }
