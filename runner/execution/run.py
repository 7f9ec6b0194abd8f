"""Makes one run: starts it, stores what the probe says as it arrives, and judges how it ended."""

import json
import posixpath
import shutil
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from runner.engines.base import Running, RunOptions, RunRequest
from runner.environments.project.uv_run import ROOT_VARIABLE
from runner.errors import NotReadyError, ResultsError
from runner.execution.masking import Masker
from runner.execution.outcome import Evidence, judge
from runner.execution.remedies import Advisor
from runner.execution.snapshot import Copy
from runner.job.model import Job
from runner.lifetime.signals import uninterrupted
from runner.machines.prepare import ReadyTarget
from runner.progress import PlannedRun
from runner.results import layout
from runner.results.events import Event
from runner.results.journal import RunEnded
from runner.results.reader import event_adapter
from runner.results.writer import RunWriter

# The shortest time over which --quick measures a pace. A judgement: docs/benchmarks.md checks it.
QUICK_WINDOW_SECONDS = 2


class CleanUp:
    """Removes a finished run's container or folder while the next run is being set up."""

    def __init__(self) -> None:
        self._pending: Future[None] | None = None

    @property
    def is_pending(self) -> bool:
        return self._pending is not None

    def begin(self, run: ExitStack) -> None:
        self.wait()
        pool = ThreadPoolExecutor(1)
        self._pending = pool.submit(run.close)
        pool.shutdown(wait=False)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            with uninterrupted():
                pending.result()


def execute(
    job: Job,
    code: Copy,
    ready: ReadyTarget,
    run: PlannedRun,
    writer: RunWriter,
    on_message: Callable[[Event | bytes], None],
    all_output: bool,
    clean_up: CleanUp,
) -> tuple[RunEnded, Evidence]:
    evidence, masker = Evidence(), Masker(job)
    writer.log(b"")
    try:
        with ExitStack() as stack:
            request = _request(job, code, ready, run, all_output)
            request = replace(request, before_start=clean_up.wait)
            running = stack.enter_context(ready.engine.start(request))
            for message in masker.messages(_messages(running.lines())):
                if isinstance(message, bytes):
                    writer.log(message)
                    evidence.add_output(message)
                else:
                    writer.add(message)
                    evidence.add(message)
                on_message(message)
                if evidence.exit:
                    break
            if not evidence.ended_cleanly:
                evidence.ending = running.ending()
            if job.outputs and run.purpose == "timed" and not evidence.stop:
                evidence.outputs_fault = _fetch_outputs(job, running, writer.folder)
            if evidence.ended_cleanly and not evidence.outputs_fault:
                clean_up.begin(stack.pop_all())
    except NotReadyError as error:
        evidence.engine_fault = error
    return masker.record(judge(writer.name, evidence, ready, Advisor(job, code))), evidence


def _fetch_outputs(job: Job, running: Running, run_folder: Path) -> NotReadyError | None:
    """Returns an engine's error instead of raising it, since the run's times are still good."""
    folder = run_folder / layout.OUTPUTS
    try:
        running.fetch_outputs(folder)
    except NotReadyError as error:
        return error
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise ResultsError(f"cannot write to {folder}: {error.strerror or error}") from error
    finally:
        # A wide pattern matches the job file too, and with it the values of `env`.
        if job.has_job_file and (folder / job.source.name).is_file():
            (folder / job.source.name).unlink()
    return None


def _request(
    job: Job, code: Copy, ready: ReadyTarget, run: PlannedRun, all_output: bool
) -> RunRequest:
    launch = job.cases[run.case].launches[run.target].with_gpus(len(ready.placement.gpus))
    # The copy begins above the project's root if the job has data there.
    root = posixpath.normpath(code.working_folder + "/.." * job.depth)
    env = {**launch.env, ROOT_VARIABLE: root} if ready.placement.launcher else launch.env
    return RunRequest(
        replace(ready.placement, env=env),
        launch.command,
        code.archive,
        ready.data,
        ready.uploads,
        RunOptions(
            timeout_seconds=job.timeout_seconds,
            epoch_pattern=job.epoch_pattern,
            precision=ready.target.precision,
            xla=ready.target.xla,
            settings=job.settings_of(ready.target, job.cases[run.case]),
            seed=None if job.seed is None else job.seed + run.repeat,
            outputs=job.outputs,
            diagnose=run.purpose == "diagnose",
            quick_seconds=(job.window_seconds or QUICK_WINDOW_SECONDS) if job.quick else None,
            patience_seconds=job.patience_seconds,
            total_steps=ready.target.total_steps,
            warmup=job.warmup,
            all_output=all_output,
            record_curve=job.is_trial,
            compile_afresh=job.is_trial,
            python_path=code.python_path,
            original_project=str(job.root) if job.is_project else None,
            copied_project=posixpath.relpath(job.root, job.folder),
        ),
        code.working_folder,
    )


def _messages(lines: Iterable[bytes]) -> Iterator[Event | bytes]:
    """Yields each event or piece of output exactly once, however often the stream is replayed."""
    expected = 0
    for line in lines:
        try:
            fields = json.loads(line)
            if fields["seq"] < expected:
                continue
            message = (
                b64decode(fields["data"])
                if fields["type"] == "output"
                else event_adapter().validate_python(fields)
            )
        except (ValueError, KeyError, TypeError):
            # An image's start-up script may print. A damaged line of the probe shows as a gap.
            continue
        if fields["seq"] > expected:
            raise NotReadyError(f"the probe's message {expected} was lost or damaged")
        expected += 1
        yield message
