"""The protocol of a host: a machine that runs commands and has a Docker engine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from runner.errors import NotReadyError

if TYPE_CHECKING:
    from docker import APIClient

NOT_FOUND = 127  # The shell's exit code for a missing program.
TIMED_OUT = 124  # The exit code of `timeout`.
# Not under TMPDIR: every user and shell of a machine must agree on it.
LOCK_FILE = "/tmp/device-runner.lock"

Renew = Callable[[], None]
"""Takes the machine's lock again, if a broken link has released it."""


class EngineLost(NotReadyError):
    """The engine, or the link to its machine, stopped answering."""


@dataclass(frozen=True)
class Answer:
    """The exit code and the output of a command that has ended."""

    code: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.code == 0


class Host(Protocol):
    @property
    def name(self) -> str:
        """The machine as messages name it."""

    @property
    def is_local(self) -> bool:
        """True if the host can see this machine's files."""

    @property
    def reconnect_seconds(self) -> float:
        """The time for which the runner tries to reconnect to an engine that stopped answering."""

    def docker(self) -> "APIClient":
        """Connects to the host's Docker engine. Raises NotReadyError if it does not answer."""

    def run(self, argv: Sequence[str]) -> Answer:
        """Runs a short command. The code is NOT_FOUND if there is no such program."""

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Renew]:
        """Keeps every other comparison off the machine, until the context ends or we die."""


def identity(host: Host) -> str:
    """Returns the machine's boot id, which is the one id that cloned VMs do not share."""
    return host.run(["cat", "/proc/sys/kernel/random/boot_id"]).stdout.strip() or host.name
