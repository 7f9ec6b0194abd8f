"""How a comparison tells its caller what is going on. Nothing below the command line prints."""

import logging

from runner.progress import ActiveRun, Progress
from runner.results.journal import RunEnded

_log = logging.getLogger("runner")


class Observer:
    """Sends notes and warnings to the `runner` logger, and ignores the rest.

    Several machines may call it at once, each from its own thread.
    """

    shows_output = False
    """If true, `output` gets all of the job's output, and not only what the log keeps."""

    def note(self, text: str) -> None:
        _log.info("%s", text)

    def warn(self, text: str) -> None:
        _log.warning("%s", text)

    def agrees(self, question: str) -> bool:
        """Asks the user a question about spending money, and returns True for a yes."""
        return False

    def building(self, line: str) -> None:
        """Receives a line of output from a pull, a build, an install or a VM's start."""

    def run_started(self, run: ActiveRun, progress: Progress) -> None:
        pass

    def epoch_ended(self, run: ActiveRun, progress: Progress) -> None:
        pass

    def steps_ended(self, run: ActiveRun, progress: Progress) -> None:
        pass

    def output(self, data: bytes) -> None:
        """Receives a piece of the job's own output."""

    def run_ended(self, run: ActiveRun, progress: Progress, ended: RunEnded) -> None:
        pass
