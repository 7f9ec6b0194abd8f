"""A machine that the user's own `ssh` reaches, so that all of their ssh configuration applies."""

import os
import shlex
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from runner.errors import NotReadyError, UsageError
from runner.hosts.base import LOCK_FILE, NOT_FOUND, TIMED_OUT, Answer, EngineLost, Renew
from runner.hosts.docker_client import Endpoint, connect, no_engine
from runner.hosts.local import end_group, run_command
from runner.lifetime.threads import interruptible

if TYPE_CHECKING:
    from docker import APIClient

_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    # A link that died silently is noticed after 15 s.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    # What a configuration does for interactive logins would break ours.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
)
# A shared connection would ignore our keep-alives, so a dead link would go unnoticed.
_UNSHARED = "ControlPath=none"
# What a login's own scripts print comes before the marker, and is skipped.
_MARKER = "device-runner"
_FROM_MARKER = f'"$@" | {{ while read -r line && [ "$line" != {_MARKER} ]; do :; done; exec cat; }}'
_SSH_FAILED = 255
# With a quarter as much for a second try, an unreachable host is reported within 30 s.
_FIRST_CONTACT_SECONDS = 22
_COMMAND_SECONDS = 60  # A judgement: it separates a slow login and command from one that hangs.
_ADVICE = {
    "Host key verification failed": "Check and accept its host key once, with: {ssh}",
    "Permission denied": "Only keys work, since nothing can be typed: ssh-add yours. Try: {ssh}",
}
_HEARTBEAT_SECONDS = 5
# sshd can take hours to notice a laptop that has gone, so the lock ends when the heartbeat does.
_HOLD_LOCK = (
    f"(umask 022; : >>{LOCK_FILE}) 2>/dev/null; exec 9<{LOCK_FILE}; "
    "flock -n 9 || { echo waiting; flock 9; } || exit; echo held; "
    f'while [ -n "$(timeout {6 * _HEARTBEAT_SECONDS} head -c1)" ]; do :; done'
)
_POLL_SECONDS = 0.1


class SshHost:
    is_local = False

    def __init__(self, url: str, reconnect_seconds: float) -> None:
        self.name = url
        self.reconnect_seconds = reconnect_seconds
        self.socket_path = ""
        self.options: Sequence[str] = (*_OPTIONS, _UNSHARED)
        self._destination = _destination(url)

    def docker(self) -> "APIClient":
        try:
            return connect(Endpoint(f"unix://{self.socket_path}"))
        except NotReadyError as error:
            answer = self.run(["docker", "version"])
            raise no_engine(self.name, answer.stderr, answer.code != NOT_FOUND) from error

    def run(self, argv: Sequence[str], seconds: float = _COMMAND_SECONDS) -> Answer:
        answer = run_command(self._argv(argv), seconds, _environment_without_prompts())
        _, reached, stdout = answer.stdout.partition(f"{_MARKER}\n")
        if not reached and answer.code in (_SSH_FAILED, TIMED_OUT, NOT_FOUND, 0):
            said = answer.stderr.strip()
            advice = next((text for sign, text in _ADVICE.items() if sign in said), "Try: {ssh}")
            raise EngineLost(
                f"cannot reach {self.name}: {said}",
                advice.format(ssh=shlex.join(["ssh", *self._destination])),
            )
        return Answer(answer.code, stdout, answer.stderr)

    @contextmanager
    def lock(self, on_wait: Callable[[], None]) -> Iterator[Renew]:
        """Locks the same file that a runner on the machine itself would."""
        holders: list[subprocess.Popen[bytes]] = []
        released = threading.Event()

        def hold() -> None:
            if holders and holders[-1].poll() is None:
                return
            holder = self.spawn(["sh", "-c", _HOLD_LOCK], subprocess.PIPE)
            holders.append(holder)
            for line in interruptible(holder.stdout or ()):
                if line == b"held\n":
                    threading.Thread(target=send_heartbeats, args=(holder,), daemon=True).start()
                    return
                if line == b"waiting\n":
                    on_wait()
            end_group(holder)
            cause = f"cannot lock {LOCK_FILE} on {self.name}"
            raise EngineLost(cause, "Check the link, and `flock`.")

        def send_heartbeats(holder: "subprocess.Popen[bytes]") -> None:
            with suppress(OSError, ValueError):
                while holder.stdin and not released.wait(_HEARTBEAT_SECONDS):
                    holder.stdin.write(b".")

        try:
            hold()
            yield hold
        finally:
            released.set()
            for holder in holders:
                end_group(holder)

    def spawn(self, argv: Sequence[str], stdio: int) -> "subprocess.Popen[bytes]":
        """Starts a command on the machine, with `stdio` as both its stdin and its stdout."""
        return subprocess.Popen(
            ["sh", "-c", _FROM_MARKER, "sh", *self._argv(argv)],
            stdin=stdio,
            stdout=stdio,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=_environment_without_prompts(),
            # No terminal to prompt on, even for a jump host; and Ctrl-C leaves the link up,
            # so that the containers can still be removed.
            start_new_session=True,
        )

    def _argv(self, argv: Sequence[str]) -> list[str]:
        options = [word for option in self.options for word in ("-o", option)]
        command = f"echo && echo {_MARKER} && {shlex.join(argv)}"
        return ["ssh", *options, *self._destination, command]


@contextmanager
def ssh_host(url: str, reconnect_seconds: float) -> Iterator[SshHost]:
    """Logs in to check the link, and keeps the host's engine reachable for the context."""
    host = SshHost(url, reconnect_seconds)
    try:
        host.run(["true"], _FIRST_CONTACT_SECONDS)
    except EngineLost as error:
        if "Permission denied" not in error.cause:
            raise
        # Where a login needs a password or a second factor, the user's open connection may serve.
        host.options = _OPTIONS
        host.run(["true"], _FIRST_CONTACT_SECONDS / 4)
    with _docker_tunnel(host) as host.socket_path:
        yield host


def _destination(url: str) -> list[str]:
    """Returns ssh's arguments for a URL. A default port would override the user's `Port`."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise UsageError(f"{url} is not of the form ssh://user@host:port") from error
    # `hostname` is lower-cased, and an alias need not be.
    address = parts.netloc.rpartition("@")[2]
    name = address[1:].partition("]")[0] if address.startswith("[") else address.partition(":")[0]
    if not name or name.startswith("-"):
        raise UsageError(f"{url} names no host")
    user = ["-l", unquote(parts.username)] if parts.username else []
    return [*user, *(["-p", str(port)] if port else []), name]


def _environment_without_prompts() -> dict[str, str]:
    return {**os.environ, "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false"}


@contextmanager
def _docker_tunnel(host: SshHost) -> Iterator[str]:
    """Yields the path of a private local socket that leads to the host's Docker engine."""
    dial = ["docker", "system", "dial-stdio"]  # As the `docker` command itself does over ssh.
    closing = threading.Event()
    serving: list[subprocess.Popen[bytes]] = []

    def accept(listener: socket.socket) -> None:
        while not closing.is_set():
            with suppress(OSError), listener.accept()[0] as connection:
                serving[:] = [process for process in serving if process.poll() is None]
                serving.append(host.spawn(dial, connection.fileno()))

    # Not under TMPDIR: a socket's path may be only about 100 bytes long.
    with (
        tempfile.TemporaryDirectory(prefix="device-runner-", dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        path = f"{folder}/docker.sock"
        listener.bind(path)
        listener.listen()
        listener.settimeout(_POLL_SECONDS)
        thread = threading.Thread(target=accept, args=(listener,), daemon=True)
        thread.start()
        try:
            yield path
        finally:
            closing.set()
            thread.join()
            for process in serving:
                end_group(process)
