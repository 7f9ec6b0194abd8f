"""The lock of a machine that is reached by ssh: the same file that a runner on it would take."""

import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from runner.hosts.base import LOCK_FILE, EngineLost, Renew
from runner.hosts.local import end_group
from runner.lifetime.threads import interruptible

Spawn = Callable[[Sequence[str], Any, Any], "subprocess.Popen[bytes]"]

_HEARTBEAT_SECONDS = 5
# sshd can take hours to notice a laptop that has gone, so the lock ends when the heartbeat does.
_SCRIPT = (
    f"(umask 022; : >>{LOCK_FILE}) 2>/dev/null; exec 9<{LOCK_FILE}; "
    "flock -n 9 || { echo waiting; flock 9; } || exit; echo held; "
    f'while [ -n "$(timeout {6 * _HEARTBEAT_SECONDS} head -c1)" ]; do :; done'
)


@contextmanager
def remote_lock(spawn: Spawn, name: str, on_wait: Callable[[], None]) -> Iterator[Renew]:
    holders: list[subprocess.Popen[bytes]] = []
    released = threading.Event()

    def hold() -> None:
        if holders and holders[-1].poll() is None:
            return
        holder = spawn(["sh", "-c", _SCRIPT], subprocess.PIPE, subprocess.PIPE)
        holders.append(holder)
        for line in interruptible(holder.stdout or ()):
            if line == b"held\n":
                threading.Thread(target=beat, args=(holder,), daemon=True).start()
                return
            if line == b"waiting\n":
                on_wait()
        end_group(holder)
        raise EngineLost(f"cannot lock {LOCK_FILE} on {name}", "Check the link, and `flock`.")

    def beat(holder: "subprocess.Popen[bytes]") -> None:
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
