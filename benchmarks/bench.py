"""Runs and times the commands of one benchmark, and keeps what they print."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBS = Path(__file__).resolve().parent / "jobs"
RUNNER = Path(sys.executable).with_name("runner")
_TORCH_PYTHON = JOBS.parents[1] / ".venv-torch" / "bin" / "python"
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_LAST_LINES = 12
_MARK = "MEASURED "
_QUEUED = "Waiting for another comparison"


class BenchError(Exception):
    """A benchmark could not be measured."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def python_for(framework: str) -> str | Path:
    return sys.executable if framework in ("keras", "tensorflow") else _TORCH_PYTHON


def measured(log: Path) -> list[Any]:
    """Returns the values that a job printed as JSON after the word MEASURED."""
    lines = log.read_text("utf-8", "replace").splitlines()
    return [json.loads(line.removeprefix(_MARK)) for line in lines if line.startswith(_MARK)]


@dataclass(frozen=True)
class Finished:
    elapsed_seconds: float
    peak_memory_bytes: int
    stdout: Path


@dataclass(frozen=True)
class Compared:
    elapsed_seconds: float
    folder: Path
    case: dict[str, Any]
    """The only case of the JSON report."""

    @property
    def target(self) -> dict[str, Any]:
        """Returns the report of the job's only target."""
        (target,) = self.case["targets"].values()
        return dict(target)


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.queued: list[str] = []
        """The commands whose elapsed time holds a wait for the machine's lock."""
        folder.mkdir()

    def run(
        self, label: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Finished:
        """Times a whole command. Its output goes to files, so that nothing here reads meanwhile."""
        stdout, stderr = self.folder / f"{label}.out", self.folder / f"{label}.err"
        # The process engine takes the activated environment, which must be the one with Keras.
        env = {**os.environ, "VIRTUAL_ENV": sys.prefix, **(env or {})}
        print(f"  {label}: ", end="", file=sys.stderr, flush=True)
        with stdout.open("wb") as out, stderr.open("wb") as err:
            started = time.perf_counter()
            try:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env
                )
            except OSError as error:
                raise BenchError(f"cannot start {command[0]}: {error.strerror}") from error
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except KeyboardInterrupt:
                process.wait()  # It got the Ctrl-C too, and is removing its containers.
                raise
            elapsed_seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        say(f"{elapsed_seconds:.1f} s")
        said = stderr.read_text("utf-8", "replace")
        if _QUEUED in said:
            self.queued.append(label)
        if process.returncode:
            last_lines = said.splitlines()[-_LAST_LINES:]
            raise BenchError(
                "\n".join([f"{label} exited with {process.returncode}; see {stderr}", *last_lines])
            )
        return Finished(elapsed_seconds, usage.ru_maxrss * _MAXRSS_BYTES, stdout)

    def compare(self, label: str, job: str, *flags: str, **params: object) -> Compared:
        folder = self.folder / label
        settings = [f"--set={name}={value}" for name, value in params.items()]
        options = [*flags, *settings, f"--out={folder}", "--format=json"]
        finished = self.run(label, [RUNNER, "compare", JOBS / job, *options])
        (case,) = json.loads(finished.stdout.read_bytes())["cases"]
        return Compared(finished.elapsed_seconds, folder, case)

    def merge(self, label: str, parts: Sequence[Compared]) -> Compared:
        """Reports several comparisons as one, which took as long as all of them."""
        folders = [part.folder for part in parts]
        finished = self.run(label, [RUNNER, "report", *folders, "--format=json"])
        (case,) = json.loads(finished.stdout.read_bytes())["cases"]
        return Compared(sum(part.elapsed_seconds for part in parts), folders[0], case)
