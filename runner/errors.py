"""The errors that the runner raises on purpose. The command line turns each into its exit code."""

from pathlib import Path


class RunnerError(Exception):
    """Says what failed and, where we know it, how to fix it."""

    exit_code = 2

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"{cause}\n{remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class UsageError(RunnerError):
    """An argument, or a file that it names, cannot be used."""


class JobError(UsageError):
    """The job has mistakes. The message lists them all."""


class ResultsError(UsageError):
    """A results folder, or a log to import, cannot be read or written."""


class NotReadyError(RunnerError):
    """The machine cannot run the comparison. Nothing was timed."""

    exit_code = 3


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a comparison. Its finished runs are in `results_dir`."""

    exit_code = 130

    def __init__(self, results_dir: Path) -> None:
        super().__init__(f"interrupted; the finished runs are in {results_dir}")
        self.results_dir = results_dir
