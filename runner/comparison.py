"""The whole pipeline: job file, ready machines, runs, stored results, report."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from runner.analysis import Report, analyse
from runner.errors import ResultsError, UsageError
from runner.execution.inputs import digests_of
from runner.execution.manifest import manifest_of
from runner.execution.masking import Masker
from runner.execution.plan import Planner
from runner.execution.resume import ResumePlanner
from runner.execution.session import run_sessions
from runner.execution.snapshot import snapshot
from runner.job import Job, Overrides, load_job
from runner.lifetime.signals import signals_interrupt
from runner.machines.holding import pending_machines
from runner.observer import Observer
from runner.report import render
from runner.results import files, layout
from runner.results.folder import choose_folder
from runner.results.reader import read_file_hashes, read_results
from runner.results.tuning import is_tuning
from runner.results.writer import ResultsWriter
from runner.tuning.result import tuning_report
from runner.tuning.tuner import Tuner

PathLike = str | os.PathLike[str]


def run_comparison(
    job: Job, overrides: Overrides, out: Path | None, diagnose: bool, yes: bool, observer: Observer
) -> Report:
    """Runs `job` into a new results folder. `overrides` are in it already, and are only stored."""
    choose_folder(out, job.name)  # A bad --out should show before a long build.
    if job.quick and job.epoch_pattern:
        observer.warn("--quick cannot stop a job with `epoch_pattern`, so each run is whole.")
    if overrides.total_steps and not job.quick:
        observer.warn("--total-steps has no effect without --quick, so each run is whole.")
    with (
        signals_interrupt(),
        Masker(job).applied_to(observer) as observer,
        snapshot(job, observer) as code,
        ExitStack() as stack,
    ):
        job = code.job
        with importing_report_libraries():
            machines = stack.enter_context(pending_machines(job, job.targets, yes, observer))
        folder = choose_folder(out, job.name)
        manifest = manifest_of(job, overrides, diagnose, code.code_hash)
        manifest = manifest.model_copy(update={"inputs": digests_of(job)})
        with ResultsWriter.create(folder, manifest, code.file_hashes).locked() as results:
            planner = Planner(job, diagnose, results, observer)
            run_sessions(machines, planner, code, results, observer)
    return save_report(folder, observer)


def run_tuning(
    job: Job,
    overrides: Overrides,
    out: Path | None,
    budget_seconds: float,
    yes: bool,
    observer: Observer,
) -> Report:
    """Tunes each target of `job` into a new folder. Each machine has the whole budget."""
    choose_folder(out, job.name)
    with (
        signals_interrupt(),
        Masker(job).applied_to(observer) as observer,
        snapshot(job, observer) as code,
        ExitStack() as stack,
    ):
        job = code.job
        with importing_report_libraries():
            machines = stack.enter_context(pending_machines(job, job.targets, yes, observer))
        folder = choose_folder(out, job.name)
        Tuner(code, overrides, folder, budget_seconds, observer).run(machines)
    return save_report(folder, observer)


def resume_comparison(
    folder: Path, allow_changed: Collection[str], yes: bool, observer: Observer
) -> Report:
    folder = read_results(folder).folder
    with signals_interrupt(), ResultsWriter(folder).locked() as results:
        planner = ResumePlanner(results, observer)
        job, hashes = planner.job, read_file_hashes(folder)
        unfinished = [target for target in job.targets if planner.lacks_runs(target.name)]
        with (
            Masker(job).applied_to(observer) as observer,
            snapshot(job, observer, only=hashes) as code,
        ):
            planner.require_same_code(code, hashes)
            if unfinished:
                planner.require_same_inputs(allow_changed)
            with pending_machines(code.job, unfinished, yes, observer) as machines:
                for machine in machines:
                    if machine.already_held:
                        planner.require_same_machine(machine.already_held)
                run_sessions(machines, planner, code, results, observer)
    return save_report(folder, observer)


@contextmanager
def importing_report_libraries() -> Iterator[None]:
    """Imports in a thread while the body waits. Ends after both, so that no timed run is slowed."""
    with ThreadPoolExecutor(1) as pool:
        # An import that fails does so again where it is needed, after the results are stored.
        for name in ("scipy.special", "runner.report.html"):
            pool.submit(import_module, name)
        yield


def save_report(folder: Path, observer: Observer) -> Report:
    report = load_results(folder)
    write_page(report, observer)
    return report


def write_page(report: Report, observer: Observer) -> None:
    """Writes report.html beside the results. A full disk gives only a warning."""
    path = report.results_dirs[0] / layout.REPORT
    try:
        files.replace(path, render(report, "html").encode())
    except ResultsError as error:
        with suppress(OSError):
            path.unlink()  # The report from before a `resume` would pass for the final one.
        observer.warn(
            f"There is no {layout.REPORT}: {error.cause}. "
            "The runs are stored, and `runner report --format html` prints it."
        )


def compare(
    job: PathLike | Sequence[str],
    *,
    out: PathLike | None = None,
    devices: Iterable[str | int] | str | int = (),
    refs: Iterable[str] | str = (),
    only: Iterable[str] | str = (),
    params: Mapping[str, object] | None = None,
    repeats: int | str | None = None,
    engine: str | None = None,
    host: str | None = None,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
    quick: bool = False,
    total_steps: int | None = None,
    diagnose: bool = False,
    yes: bool = False,
) -> Report:
    """Runs a job file, a script, a notebook or a command's words, as `runner compare` does."""
    path, command = (job, ()) if isinstance(job, str | os.PathLike) else (".", tuple(job))
    overrides = Overrides(
        command=command,
        refs=_as_strings(refs),
        devices=_as_strings(devices),
        only=_as_strings(only),
        params={name: _as_flag_value(value) for name, value in (params or {}).items()},
        repeats=repeats,
        quick=quick,
        total_steps=total_steps,
        engine=engine,
        host=host,
        baseline=baseline,
        prices=prices or {},
    )
    folder = Path(out) if out else None
    resolved = load_job(Path(path), overrides)
    return run_comparison(resolved, overrides, folder, diagnose, yes, Observer())


def load_results(
    *dirs: PathLike, baseline: str | None = None, prices: Mapping[str, float] | None = None
) -> Report:
    """Reports stored results, as `runner report` does. Several folders are merged."""
    if not dirs:
        raise UsageError("name at least one results folder")
    if len(dirs) == 1 and is_tuning(Path(dirs[0])):
        return tuning_report(Path(dirs[0]), baseline, prices or {})
    folders = [read_results(Path(dir)) for dir in dirs]
    report = analyse(folders, baseline=baseline, prices=prices)
    for stored in folders:
        if stored.unlisted and not report.all_ok:
            Observer().warn(
                f"{stored.folder / layout.JOURNAL} has lost lines. It does not list "
                f"{', '.join(stored.unlisted)}, so the report leaves that out."
            )
    return report


def _as_strings(values: Iterable[str | int] | str | int) -> tuple[str, ...]:
    return (str(values),) if isinstance(values, str | int) else tuple(map(str, values))


def _as_flag_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
