"""From a target's `host` to a machine that has answered, and the right to use it alone."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from runner.errors import NotReadyError
from runner.hosts.base import Host, Renew
from runner.hosts.docker_client import connect
from runner.hosts.endpoints import Endpoint, context_endpoint, default_endpoint
from runner.hosts.local import LocalHost
from runner.hosts.ssh import ssh_host
from runner.machines.engine_only_host import EngineOnlyHost
from runner.machines.machine import Machine
from runner.observer import Observer

PATIENCE_SECONDS = 600.0


@contextmanager
def reach(
    host: str | None, observer: Observer, patience_seconds: float | None = None
) -> Iterator[Machine]:
    """Without a name, the machine whose engine the `docker` command would use."""
    if os.name != "posix":
        raise NotReadyError("jobs cannot be run from Windows itself", "Install the runner in WSL2.")
    if host is None:
        endpoint = default_endpoint()
    else:
        endpoint = Endpoint(host) if "://" in host else context_endpoint(host)
    patience = patience_seconds or PATIENCE_SECONDS
    with ExitStack() as stack:
        reached: Host
        if endpoint.url.startswith("ssh://"):
            reached = stack.enter_context(ssh_host(endpoint.url, patience))
        elif endpoint.url.startswith("unix://") or (host is None and _is_dead_loopback(endpoint)):
            reached = LocalHost(endpoint)
        else:
            reached = EngineOnlyHost(endpoint, patience, observer)
        yield Machine(reached, observer)


@contextmanager
def claim(machine: Machine) -> Iterator[Renew]:
    """Held for builds and checks too: they would disturb another comparison's timing."""
    waiting = f"Waiting for another comparison on {machine.host.name} to end"
    with machine.host.lock(lambda: machine.observer.warn(waiting)) as renew:
        yield renew


def _is_dead_loopback(endpoint: Endpoint) -> bool:
    """That is this machine without an engine, where the process engine may still serve."""
    if urlsplit(endpoint.url).hostname not in ("localhost", "127.0.0.1", "::1"):
        return False
    try:
        connect(endpoint).close()
    except NotReadyError:
        return True
    return False
