"""Proves that a GPU can compute, before anything long is built or run."""

import re
from contextlib import suppress

from runner.devices.inventory import Gpu
from runner.devices.support import GpuCheck, require_computation, require_driver
from runner.engines.base import Engine, Placement
from runner.engines.docker import DockerEngine
from runner.engines.facts import check_gpu
from runner.environments.image_store import ImageStore
from runner.errors import NotReadyError
from runner.job.model import Job, Launch


def check_passthrough(store: ImageStore, gpu: Gpu) -> None:
    """In the bare base image, so that a missing toolkit shows before gigabytes are built."""
    check_computation(store.engine, Placement("python3", store.base.id, gpu), gpu)


def check_computation(engine: Engine, placement: Placement, gpu: Gpu) -> GpuCheck:
    check, messages = check_gpu(engine, placement)
    if isinstance(engine, DockerEngine) and engine.is_podman and not check.driver_loads:
        raise NotReadyError(
            f"Podman dropped the request for {gpu}, so the job would train on the CPU",
            "Its Docker API passes GPUs from version 5.4. Upgrade it, then: "
            "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
        )
    # A computation that worked on the only card it was shown needs no further witness.
    if not (check.ok and not check.visible_uuids):
        require_driver(check, gpu, in_container=placement.image is not None)
    require_computation(check, gpu, messages)
    return check


def with_script_backend(job: Job, launch: Launch) -> dict[str, str]:
    """The job's `env`, with the framework that its script picks, so that the check tries that."""
    source = ""
    for word in launch.command:
        with suppress(OSError, ValueError):
            if word.endswith(".py"):
                source += (job.folder / word).read_text(errors="replace")
    source = re.sub(r"(?m)^\s*#.*", "", source)
    imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", source))
    others = imported & {"torch", "jax"}
    if chosen := re.search(r"""KERAS_BACKEND["'](\]\s*=|,)\s*["'](\w+)["']""", source):
        backend = {"KERAS_BACKEND": chosen[2]}
        # The comma is `setdefault`'s, which yields to the environment.
        return {**backend, **launch.env} if chosen[1] == "," else {**launch.env, **backend}
    if len(others) == 1 and not imported & {"keras", "tensorflow", "tf_keras"}:
        return {**launch.env, "KERAS_BACKEND": others.pop()}
    return dict(launch.env)
