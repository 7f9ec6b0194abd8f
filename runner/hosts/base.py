"""What the runner needs of a machine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from runner.errors import NotReadyError

if TYPE_CHECKING:
    from docker import APIClient

NOT_FOUND = 127
TIMED_OUT = 124
# Not under TMPDIR: every user and shell of a machine must agree on it.
LOCK_FILE = "/tmp/device-runner.lock"

Renew = Callable[[], None]
"""Waits until a lock that a broken link has lost is held again."""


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
    def name(self) -> str: ...

    @property
    def is_local(self) -> bool:
        """Whether it sees this machine's files."""

    @property
    def patience_seconds(self) -> float:
        """How long its engine may be silent before it counts as gone."""

    def docker(self) -> "APIClient":
        """A client whose engine has answered; else NotReadyError."""

    def run(self, argv: Sequence[str]) -> Answer:
        """Runs a short command. The code is NOT_FOUND if there is no such program."""

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Renew]:
        """Keeps every other comparison off the machine, until we leave or die."""


def identity(host: Host) -> str:
    """Equal for two names of one machine. Cloned VMs share every other id, but not this one."""
    return host.run(["cat", "/proc/sys/kernel/random/boot_id"]).stdout.strip() or host.name
