"""Finds the Docker engine that a context or the environment names, and connects to it.

Contexts are read here because the SDK gives the local engine for an unknown name, and finds
no context at all until a config.json exists.
"""

import json
import os
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.errors import NotReadyError, UsageError

if TYPE_CHECKING:
    from docker import APIClient
    from docker.tls import TLSConfig

_SOCKET = "/var/run/docker.sock"
# Judgements: a dead engine is reported soon, and a busy one has time for any one request.
_CONNECT_SECONDS = 20
_REQUEST_SECONDS = 300


@dataclass(frozen=True)
class Endpoint:
    url: str
    tls: "TLSConfig | None" = None


def default_endpoint() -> Endpoint:
    """Returns the engine that the `docker` command would use."""
    if url := os.environ.get("DOCKER_HOST"):
        from docker.errors import DockerException
        from docker.utils import kwargs_from_env

        try:
            return Endpoint(url, kwargs_from_env().get("tls"))
        except DockerException as error:
            raise UsageError(f"DOCKER_HOST's TLS settings cannot be used: {error}") from error
    current = _read_json(_config_folder() / "config.json").get("currentContext")
    return context_endpoint(os.environ.get("DOCKER_CONTEXT") or current or "default")


def context_endpoint(name: str) -> Endpoint:
    if name == "default":
        rootless = f"{os.environ.get('XDG_RUNTIME_DIR')}/docker.sock"
        only_rootless = os.path.exists(rootless) and not os.access(_SOCKET, os.W_OK)
        return Endpoint(f"unix://{rootless if only_rootless else _SOCKET}")
    contexts = _config_folder() / "contexts"
    known = ["default"]
    for path in sorted(contexts.glob("meta/*/meta.json")):
        context = _read_json(path)
        docker = context.get("Endpoints", {}).get("docker", {})
        if context.get("Name") == name and docker.get("Host"):
            keys = contexts / "tls" / path.parent.name / "docker"
            return Endpoint(
                docker["Host"], _tls_config(keys, verify=not docker.get("SkipTLSVerify"))
            )
        known.append(str(context.get("Name")))
    raise UsageError(
        f"there is no Docker context named {name!r}",
        f"The contexts are: {', '.join(known)}. For a machine that ssh reaches: ssh://{name}",
    )


def _tls_config(folder: Path, verify: bool) -> "TLSConfig | None":
    from docker.tls import TLSConfig

    if not folder.is_dir():
        return None
    authority, certificate, key = (str(folder / f"{name}.pem") for name in ("ca", "cert", "key"))
    return TLSConfig(
        client_cert=(certificate, key) if os.path.exists(key) else None,
        ca_cert=authority if os.path.exists(authority) else None,
        verify=verify,
    )


def _config_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes().strip() or b"{}"))
    except (FileNotFoundError, PermissionError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"cannot tell which Docker engine to use from {path}: {error}") from error


def connect(endpoint: Endpoint) -> "APIClient":
    from docker import APIClient
    from docker.errors import DockerException

    _require_readable_logins()
    try:
        client = APIClient(endpoint.url, "auto", _CONNECT_SECONDS, tls=endpoint.tls or False)
    except (DockerException, OSError) as error:
        raise no_engine(endpoint.url, str(error), bool(shutil.which("docker"))) from error
    client.timeout = _REQUEST_SECONDS
    _share_one_connection_pool(client)
    _enable_keep_alives(client)
    # The SDK would send all of the user's registry logins with each build.
    vars(client)["_set_auth_headers"] = lambda _headers: None
    return client


def _require_readable_logins() -> None:
    """Raises for a damaged login, which the SDK would stumble over while it connects."""
    from docker import auth
    from docker.errors import InvalidConfigFile

    try:
        auth.load_config()
    except (InvalidConfigFile, ValueError, TypeError, AttributeError) as error:
        raise NotReadyError(
            f"a registry login in {_config_folder() / 'config.json'} is damaged",
            "Delete it from `auths` there, and run `docker login` again.",
        ) from error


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
