"""Makes Docker usable on a VM that we have just rented. The user's own machines are never changed.

Lambda's image leaves the user out of the `docker` group, and Nebius's CPU image has no Docker.
"""

from collections.abc import Callable

from runner.errors import NotReadyError
from runner.hosts.base import NOT_FOUND, Answer
from runner.hosts.ssh import SshHost

_REPAIR_SECONDS = 600  # A generous guess, which only has to end a command that hangs.
_QUOTED_LINES = 5
# A new VM often updates itself, and holds apt's locks meanwhile. `update` does not wait for them.
_INSTALL = (
    "for try in $(seq 30); do sudo -n apt-get update -q && break; "
    "sudo -n apt-get --version >/dev/null || exit; sleep 5; done; "
    "sudo -n env DEBIAN_FRONTEND=noninteractive "
    "apt-get install -qy -o DPkg::Lock::Timeout=300 docker.io"
)
# Each of our ssh commands is a new login, so the next one has the group.
_JOIN_GROUP = 'sudo -n usermod -aG docker "$(id -un)"'
_START = "sudo -n systemctl start docker"


def set_up_docker(vm: SshHost, note: Callable[[str], None]) -> None:
    """Mends what keeps the login from Docker, or raises. Each repair is tried once."""
    tried = set()
    while not (answer := vm.run(["docker", "version"])).ok:
        doing, script = _repair_for(answer)
        if script not in tried:
            tried.add(script)
            note(f"{doing} on {vm.name}")
            answer = vm.run(["sh", "-c", script], _REPAIR_SECONDS)
            if answer.ok:
                continue
        said = "\n".join((answer.stderr or answer.stdout).strip().split("\n")[-_QUOTED_LINES:])
        raise NotReadyError(
            f"Docker does not work on the rented VM. {doing} did not help: {said}",
            "Name a VM image that has Docker, as in `cloud: {image_id: ...}`, or another cloud.",
        )


def _repair_for(answer: Answer) -> tuple[str, str]:
    """Returns the description and the script of the repair for a failed `docker version`."""
    if answer.code == NOT_FOUND:
        return "Installing Docker", _INSTALL
    if "permission denied" in answer.stderr.lower():
        return "Joining the group `docker`", _JOIN_GROUP
    return "Starting Docker", _START
