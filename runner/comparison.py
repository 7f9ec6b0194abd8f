"""The whole pipeline: job file, ready machines, runs, stored results, report."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from runner.analysis import Report, analyse
from runner.errors import UsageError
from runner.execution.conduct import Conductor
from runner.execution.manifest import manifest_of
from runner.execution.plan import plan_runs
from runner.execution.resume import Resumption
from runner.execution.snapshot import snapshot
from runner.job import load_job
from runner.job.model import Overrides
from runner.lifetime.signals import signals_interrupt
from runner.machines.sites import ready_sites
from runner.observer import Observer
from runner.preload import preloading
from runner.report import render
from runner.results import layout
from runner.results.reader import read_file_hashes, read_results
from runner.results.writer import ResultsWriter, choose_folder

PathLike = str | os.PathLike[str]


def run_comparison(
    path: Path,
    overrides: Overrides,
    out: Path | None,
    diagnose: bool,
    yes: bool,
    observer: Observer,
) -> Report:
    job = load_job(path, overrides)
    choose_folder(out, job.name)  # A bad --out should show before a long build.
    if job.quick and job.epoch_pattern:
        observer.warn("--quick cannot stop a job with `epoch_pattern`, so each run is whole.")
    with signals_interrupt(), snapshot(job, observer) as code, ExitStack() as held:
        with preloading():
            sites = held.enter_context(ready_sites(job, job.targets, yes, observer))
        folder = choose_folder(out, job.name)
        manifest = manifest_of(job, overrides, diagnose, code.code_hash)
        with ResultsWriter.create(folder, manifest, code.file_hashes).alone() as results:
            plan = partial(plan_runs, job, diagnose=diagnose)
            Conductor(job, code, results, observer, plan).conduct(sites)
    return publish(folder, observer)


def resume_comparison(folder: Path, yes: bool, observer: Observer) -> Report:
    folder = read_results(folder).folder
    with signals_interrupt(), ResultsWriter(folder).alone() as results:
        rest = Resumption(read_results(folder))
        job, hashes = rest.job, read_file_hashes(folder)
        unfinished = [target for target in job.targets if rest.lacks_runs(target.name)]
        with snapshot(job, observer, only=hashes) as code:
            rest.require_same_code(code, hashes)
            with ready_sites(job, unfinished, yes, observer) as sites:
                for station in filter(None, (site.station for site in sites)):
                    rest.require_same_machine(station)
                take_over = partial(rest.take_over, results=results)
                Conductor(job, code, results, observer, rest.runs_for, take_over).conduct(sites)
    return publish(folder, observer)


def publish(folder: Path, observer: Observer) -> Report:
    """Leaves report.html beside the results, which are worth more than it if the disk is full."""
    report = load_results(folder)
    try:
        (folder / layout.REPORT).write_text(render(report, "html"), "utf-8")
    except OSError as error:
        observer.warn(f"Cannot write {folder / layout.REPORT}: {error.strerror}")
    return report


def compare(
    job: PathLike,
    *,
    out: PathLike | None = None,
    devices: Iterable[str | int] | str | int = (),
    only: Iterable[str] | str = (),
    params: Mapping[str, object] | None = None,
    repeats: int | str | None = None,
    engine: str | None = None,
    host: str | None = None,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
    quick: bool = False,
    diagnose: bool = False,
    yes: bool = False,
) -> Report:
    """Runs a job file, or a bare script, as `runner compare` does."""
    overrides = Overrides(
        devices=_words(devices),
        only=_words(only),
        params={name: _as_typed(value) for name, value in (params or {}).items()},
        repeats=repeats,
        quick=quick,
        engine=engine,
        host=host,
        baseline=baseline,
        prices=prices or {},
    )
    return run_comparison(
        Path(job), overrides, Path(out) if out else None, diagnose, yes, Observer()
    )


def load_results(
    *dirs: PathLike, baseline: str | None = None, prices: Mapping[str, float] | None = None
) -> Report:
    """Reports stored results, as `runner report` does. Several folders are merged."""
    if not dirs:
        raise UsageError("name at least one results folder")
    return analyse([read_results(Path(dir)) for dir in dirs], baseline=baseline, prices=prices)


def _words(values: Iterable[str | int] | str | int) -> tuple[str, ...]:
    return (str(values),) if isinstance(values, str | int) else tuple(map(str, values))


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
