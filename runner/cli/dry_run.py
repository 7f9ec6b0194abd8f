"""Prints what a comparison would do, without touching a machine."""

import json
import shlex
from collections.abc import Iterator

from runner.cli.console import plain
from runner.execution.manifest import manifest_of
from runner.execution.plan import plan_runs
from runner.job.model import Job, Overrides
from runner.job.settings import spell
from runner.progress import PlannedRun
from runner.results.manifest import Manifest

_JOB_SETTINGS = {"baseline", "repeats", "warmup", "seed", "timeout_seconds", "epoch_pattern"}


def show_plan(job: Job, overrides: Overrides, diagnose: bool, format: str) -> None:
    manifest = manifest_of(job, overrides, diagnose, None)
    runs = plan_runs(job, [target.name for target in job.targets], diagnose)
    if format == "json":
        order = [{"case": r.case, "target": r.target, "repeat": r.repeat} for r in runs]
        print(json.dumps({**manifest.model_dump(mode="json"), "runs": order}, indent=2))
    else:
        print(plain("\n".join(_lines(job, manifest, runs))).plain)


def _lines(job: Job, manifest: Manifest, runs: list[PlannedRun]) -> Iterator[str]:
    yield f"{manifest.job}: {_settings(manifest.model_dump(include=_JOB_SETTINGS))}"
    if manifest.auto_repeats:
        yield "These repeats are the pilot, which fixes how many more follow."
    if manifest.quick:
        yield "Each run is stopped once its pace is known."
    if job.is_project:
        yield f"{job.root} is copied, and each run starts in its copy of {job.folder}."
    yield from job.notes
    for name, path in manifest.data.items():
        yield f"data {'' if name.startswith('../') else './'}{name} is {path}"
    for name, target in manifest.targets.items():
        yield ""
        yield f"{name}: {_settings(target.model_dump(exclude={'settings'}))}"
        for case in manifest.cases:
            yield f"  $ {shlex.join(case.launches[name].command)}"
            if settings := target.settings | case.launches[name].settings:
                yield f"    settings: {spell(settings)}"
        if names := manifest.cases[0].launches[name].env:
            yield f"  env: {', '.join(names)}"
    yield ""
    yield f"{len(runs)} runs, in this order, except that targets that get a GPU go first:"
    for number, run in enumerate(runs, 1):
        purpose = "untimed, to diagnose" if run.purpose == "diagnose" else f"run {run.repeat + 1}"
        yield f"{number:4}  {run.label}, {purpose}"


def _settings(values: dict[str, object]) -> str:
    return ", ".join(
        f"{key} {' '.join(value) if isinstance(value, tuple) else value}"
        for key, value in values.items()
        if value not in (None, ())
    )
