"""Finds the address of the engine that a Docker context, or the environment, names.

Contexts are read here because the SDK gives the local engine for an unknown name, and finds
no context at all until a config.json exists.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.errors import UsageError

if TYPE_CHECKING:
    from docker.tls import TLSConfig

_SOCKET = "/var/run/docker.sock"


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
            return Endpoint(docker["Host"], _tls(keys, verify=not docker.get("SkipTLSVerify")))
        known.append(str(context.get("Name")))
    raise UsageError(
        f"there is no Docker context named {name!r}",
        f"The contexts are: {', '.join(known)}. For a machine that ssh reaches: ssh://{name}",
    )


def _tls(folder: Path, verify: bool) -> "TLSConfig | None":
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
