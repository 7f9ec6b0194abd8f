"""Runs a job as a plain process of this machine. It is no sandbox."""

import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from runner import resources
from runner.engines.archives import JOB_FOLDER, PROBE_MAIN, probe_files
from runner.engines.base import ANSWER_SECONDS, Ending, Placement, Question, RunRequest, whole_lines
from runner.hosts.base import Answer
from runner.hosts.local import run_command
from runner.lifetime.ownership import scratch_folder, writing_scratch
from runner.lifetime.signals import uninterrupted
from runner.lifetime.threads import pause

_POLL_SECONDS = 0.1
_STOP_SECONDS = 10  # A judgement: the probe gives the job 2 s to end, and then has to report.
RUN_VARIABLE = "RUNNER_RUN"
"""Set in every process of the process engine, to the name of its run's scratch folder."""


class ProcessEngine:
    name = "process"

    def ask(self, placement: Placement, question: Question) -> Answer:
        with _folder_with_probe() as root:
            argv = [*placement.launcher, placement.python, str(root / PROBE_MAIN), question]
            return run_command(argv, ANSWER_SECONDS, _environment(placement, root))

    @contextmanager
    def start(self, request: RunRequest) -> Iterator["_RunningProbe"]:
        with _folder_with_probe() as root:
            _write_job_and_spec(request, root)
            request.before_start()
            python = [*request.placement.launcher, request.placement.python]
            with (root / "stream").open("wb") as stream, (root / "errors").open("wb") as errors:
                probe = subprocess.Popen(
                    [*python, root / PROBE_MAIN, "run", root / "spec.json"],
                    stdin=subprocess.DEVNULL,
                    stdout=stream,
                    stderr=errors,
                    env=_environment(request.placement, root),
                    # Ctrl-C is ours to pass on: the job must not take it for a crash of its own.
                    start_new_session=True,
                )
            try:
                yield _RunningProbe(probe, root)
            finally:
                with uninterrupted():
                    _stop(probe, root)


class _RunningProbe:
    def __init__(self, probe: "subprocess.Popen[bytes]", root: Path) -> None:
        self._probe = probe
        self._root = root

    def lines(self) -> Iterator[bytes]:
        return whole_lines(self._follow())

    def _follow(self) -> Iterator[bytes]:
        with (self._root / "stream").open("rb", buffering=0) as stream:
            while True:
                exited = self._probe.poll() is not None
                yield from iter(lambda: stream.read(2**16), b"")
                if exited:
                    return
                pause(_POLL_SECONDS)

    def ending(self) -> Ending:
        with suppress(subprocess.TimeoutExpired):
            self._probe.wait(_STOP_SECONDS)
        return Ending(probe_errors=(self._root / "errors").read_text(errors="replace"))

    def fetch_outputs(self, destination: Path) -> None:
        if (outputs := self._root / "scratch" / "outputs").is_dir():
            shutil.move(outputs, destination)


@contextmanager
def _folder_with_probe() -> Iterator[Path]:
    with scratch_folder() as root:
        with writing_scratch():
            for name, content in probe_files().items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content)
        yield root


def _write_job_and_spec(request: RunRequest, root: Path) -> None:
    job, scratch = root / JOB_FOLDER, root / "scratch"
    spec = replace(
        request.spec(str(job), str(scratch)),
        memory_bytes=request.placement.memory_bytes,
        isolate_network=not request.placement.network,
        protect_user_files=True,
        compiled_in=str(resources.cache_dir() / "compiled"),
        parent_pid=os.getpid(),
    )
    with writing_scratch():
        job.mkdir()
        scratch.mkdir()
        with tarfile.open(request.code) as code:
            # We made this archive. Saying so keeps newer Pythons from warning or filtering.
            code.extraction_filter = lambda member, _path: member
            code.extractall(root)
        for name, source in request.data.items():
            link = Path(request.path_of(name, str(job)))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
        (root / "spec.json").write_text(spec.to_json())


def _environment(placement: Placement, root: Path) -> dict[str, str]:
    env = {**os.environ, **placement.environment(), RUN_VARIABLE: root.name}
    env["PWD"] = str(root / JOB_FOLDER)
    env["PATH"] = os.pathsep.join([str(Path(placement.python).parent), env.get("PATH", "")])
    return env


def _stop(probe: "subprocess.Popen[bytes]", root: Path) -> None:
    probe.terminate()
    with suppress(subprocess.TimeoutExpired):
        probe.wait(_STOP_SECONDS)
    # The probe ends the job itself, unless it was killed or is stuck.
    if probe.returncode != 0:
        kill_processes(lambda run: run == root.name)
        probe.wait()


def kill_processes(of_run: Callable[[str], bool]) -> list[int]:
    """Kills the processes whose RUN_VARIABLE is accepted by `of_run`, and returns their ids."""
    killed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            run = process.environ().get(RUN_VARIABLE)
            if run and of_run(run):
                process.kill()
                killed.append(process.pid)
    return killed
