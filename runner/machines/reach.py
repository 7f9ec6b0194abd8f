"""Connects to the machine that a target's `host` names, and locks it for one comparison."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from runner.engines.container import container
from runner.engines.docker import DockerEngine
from runner.environments.image_store import ImageStore
from runner.errors import NotReadyError
from runner.hosts.base import LOCK_FILE, Answer, EngineLost, Host, Renew, identity
from runner.hosts.docker_client import Endpoint, connect, context_endpoint, default_endpoint
from runner.hosts.local import LocalHost, file_lock
from runner.hosts.ssh import ssh_host
from runner.machines.machine import Machine
from runner.observer import Observer

if TYPE_CHECKING:
    from docker import APIClient

_RECONNECT_SECONDS = 600.0  # A judgement: long enough for a host to reboot or a VPN to come back.
_COMMAND_SECONDS = 60  # A judgement: the commands, such as nvidia-smi, take seconds at most.


@contextmanager
def reach(
    host: str | None, observer: Observer, reconnect_seconds: float | None = None
) -> Iterator[Machine]:
    """Connects to `host`, or if that is None, to the machine that `docker` would use."""
    if os.name != "posix":
        raise NotReadyError("jobs cannot be run from Windows itself", "Install the runner in WSL2.")
    if host is None:
        endpoint = default_endpoint()
    else:
        endpoint = Endpoint(host) if "://" in host else context_endpoint(host)
    reconnect = reconnect_seconds or _RECONNECT_SECONDS
    with ExitStack() as stack:
        reached: Host
        if endpoint.url.startswith("ssh://"):
            reached = stack.enter_context(ssh_host(endpoint.url, reconnect))
        elif endpoint.url.startswith("unix://") or (host is None and _is_dead_loopback(endpoint)):
            reached = LocalHost(endpoint)
        else:
            reached = EngineOnlyHost(endpoint, reconnect, observer)
        yield Machine(reached, observer)


@contextmanager
def claim(machine: Machine) -> Iterator[Renew]:
    """Holds the machine's lock. Builds and checks need it too, or they would disturb a timing."""
    waiting = f"Waiting for another comparison on {machine.host.name} to end"
    with machine.host.lock(lambda: machine.observer.warn(waiting)) as renew:
        yield renew


def _is_dead_loopback(endpoint: Endpoint) -> bool:
    """True if the endpoint is on this computer and silent. The process engine may still work."""
    if urlsplit(endpoint.url).hostname not in ("localhost", "127.0.0.1", "::1"):
        return False
    try:
        connect(endpoint).close()
    except NotReadyError:
        return True
    return False


class EngineOnlyHost:
    """A machine of which only Docker can be reached, over TCP. Its commands run in containers."""

    is_local = False

    def __init__(self, endpoint: Endpoint, reconnect_seconds: float, observer: Observer) -> None:
        self.name = endpoint.url
        self.reconnect_seconds = reconnect_seconds
        self._endpoint = endpoint
        self._observer = observer

    def docker(self) -> "APIClient":
        return connect(self._endpoint)

    def run(self, argv: Sequence[str]) -> Answer:
        engine = self._images.engine
        config: dict[str, object] = {"NetworkMode": "none", "LogConfig": {"Type": "json-file"}}
        if argv[0] == "nvidia-smi":
            config["DeviceRequests"] = [
                {"Driver": "nvidia", "Count": -1, "Capabilities": [["gpu"]]}
            ]
        image = self._images.base.id
        with container(
            engine.client, engine.reconnect, image=image, entrypoint=list(argv), host_config=config
        ) as made:
            try:
                made.start()
            except EngineLost:
                raise
            except NotReadyError as error:
                return Answer(1, "", str(error))
            return made.answer(_COMMAND_SECONDS)

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Renew]:
        """Locks on this computer only. Runners on other computers wait for our containers."""
        machine = identity(self)
        if machine == identity(LocalHost()):
            return LocalHost().lock(on_wait)
        return file_lock(
            f"{LOCK_FILE}.{hashlib.sha256(machine.encode()).hexdigest()[:12]}", on_wait
        )

    @cached_property
    def _images(self) -> ImageStore:
        return ImageStore(DockerEngine(self, self._observer), self._observer)
