"""Connects to a Docker engine, or says why it does not answer."""

import shutil
import socket
from typing import TYPE_CHECKING, Any

from runner.errors import NotReadyError
from runner.hosts.endpoints import Endpoint

if TYPE_CHECKING:
    from docker import APIClient

# Judgements: a dead engine is reported soon, and a busy one has time for any one request.
_CONNECT_SECONDS = 20
_REQUEST_SECONDS = 300


def connect(endpoint: Endpoint) -> "APIClient":
    from docker import APIClient
    from docker.errors import DockerException

    try:
        client = APIClient(endpoint.url, "auto", _CONNECT_SECONDS, tls=endpoint.tls or False)
    except (DockerException, OSError) as error:
        raise no_engine(endpoint.url, str(error), bool(shutil.which("docker"))) from error
    client.timeout = _REQUEST_SECONDS
    _share_one_connection_pool(client)
    _enable_keep_alives(client)
    return client


def no_engine(place: str, detail: str, installed: bool) -> NotReadyError:
    """Returns the error for an engine that gave no answer, with the likeliest remedy."""
    if "permission denied" in detail.lower():
        return NotReadyError(
            f"you have no permission to use the Docker engine at {place}",
            "sudo usermod -aG docker $USER, then log in again",
        )
    return NotReadyError(
        f"no Docker engine answers at {place}",
        "Start it: sudo systemctl start docker"
        if installed
        else "Install it, on Ubuntu: sudo apt-get install -y docker.io",
    )


def _share_one_connection_pool(client: "APIClient") -> None:
    # The SDK opens new connections for each URL, and over ssh each one is a login.
    from docker.transport import UnixHTTPAdapter

    adapter: Any = client.get_adapter(client.base_url)
    if isinstance(adapter, UnixHTTPAdapter):
        for_url = adapter.get_connection
        vars(adapter)["get_connection"] = lambda _url, proxies=None: for_url(client.base_url)


def _enable_keep_alives(client: "APIClient") -> None:
    # A followed log has no timeout, so over TCP only keep-alives show that the link has died.
    timing = {"TCP_KEEPIDLE": 5, "TCP_KEEPALIVE": 5, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in {**timing, "TCP_NODELAY": 1}.items()
        if hasattr(socket, name)
    ]
    adapter: Any = client.get_adapter(client.base_url)
    adapter.poolmanager.connection_pool_kw["socket_options"] = options
    adapter.poolmanager.clear()
