"""Turns a Docker engine's error into a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from runner.devices.support import INSTALL_DRIVER, INSTALL_TOOLKIT
from runner.errors import NotReadyError
from runner.hosts.base import EngineLost

FREE_DISK = "See what takes the space with `docker system df`; `docker system prune` frees some."
_WRITE_CDI = "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"

# Each row holds phrases, a cause and a remedy. The first with a phrase in the message applies.
_KNOWN_ERRORS: tuple[tuple[tuple[str, ...], str, str], ...] = (
    (
        (
            "could not select device driver",
            "failed to discover gpu vendor",
            "amd cdi spec not found",
            "unknown or invalid runtime name: nvidia",
        ),
        "Docker cannot pass a GPU to a container: the NVIDIA Container Toolkit is missing",
        f"{INSTALL_TOOLKIT}\nDocker from a snap cannot use it: install docker.io instead.",
    ),
    (("unresolvable cdi devices",), "the engine has no CDI description of this GPU", _WRITE_CDI),
    (
        ("libnvidia-ml.so.1", "driver not loaded", "nvml error: driver"),
        "the NVIDIA Container Toolkit finds no working driver",
        INSTALL_DRIVER,
    ),
    (
        ("unsatisfied condition: cuda",),
        "the NVIDIA driver is too old for this image's CUDA",
        f"{INSTALL_DRIVER}\nOr use an image with an earlier CUDA.",
    ),
    (
        ("bpf_prog_query", "failed to add device rules", "devices.allow"),
        "rootless Docker may not set up the GPU's cgroup",
        "sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place",
    ),
    (("no space left on device",), "the Docker engine's disk is full", FREE_DISK),
    (
        ("mounts denied", "bind source path does not exist"),
        "the Docker engine cannot see a `data` path",
        "With Docker Desktop, share the folder under Settings, Resources, File sharing.",
    ),
)


def explain(said: str, doing: str) -> NotReadyError:
    """Returns the error to show for the engine's message. `doing` completes "could not ..."."""
    for phrases, cause, remedy in _KNOWN_ERRORS:
        if any(phrase in said.lower() for phrase in phrases):
            return NotReadyError(f"{cause} (it said: {said.strip()})", remedy)
    return NotReadyError(f"Docker could not {doing}: {said.strip()}")


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turns the Docker SDK's exceptions into NotReadyError, or EngineLost for a broken link."""
    from http.client import HTTPException
    from tarfile import ReadError

    from docker.errors import APIError, DockerException
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    broken = (DockerException, RequestException, HTTPError, HTTPException, ReadError)
    try:
        yield
    except APIError as error:
        raise explain(str(error.explanation or error), doing) from error
    except (*broken, ConnectionError, TimeoutError) as error:
        raise EngineLost(
            f"the Docker engine stopped answering when asked to {doing} ({type(error).__name__})",
            "Check it with `docker info`.",
        ) from error
