"""Proves that a GPU can train before anything long is built or run, or says why it cannot."""

import re
from dataclasses import replace

from pydantic import BaseModel, ValidationError

from runner.devices import support
from runner.devices.choice import same_gpu
from runner.devices.inventory import Gpu
from runner.engines.base import Engine, Placement
from runner.engines.docker import DockerEngine
from runner.engines.facts import last_lines
from runner.environments.image_store import ImageStore
from runner.errors import NotReadyError
from runner.frameworks import (
    BACKEND_VARIABLE,
    FRAMEWORKS,
    HOW_TO_CHOOSE,
    JAX,
    TENSORFLOW,
    Framework,
    Stack,
)

_SHOWN_LINES = 8  # A judgement: enough of the framework's messages to hold the last error.
# What torch and JAX say when their CUDA is too new for the driver, or lacks the card's kernels.
_WRONG_CUDA = (
    r"driver on your system is too old|driver version is insufficient|InsufficientDriver"
    r"|no kernel image|not compatible with the current PyTorch"
)
# TensorFlow only logs that a kernel did not compile, and then fails to launch it.
_KERNEL_NOT_LOADED = r"UNSUPPORTED_PTX_VERSION|INVALID_PTX|INVALID_HANDLE"


class GpuCheck(BaseModel):
    """The probe's answer to `check`."""

    ok: bool | None = None
    backend: str | None = None
    version: str | None = None
    keras: bool = False
    architecture: str | None = None
    cuda_build: bool | None = None
    driver_loads: bool | None = None
    visible_uuids: list[str] | None = None
    unloadable: list[str] | None = None
    error: str | None = None


def check_passthrough(store: ImageStore, gpu: Gpu) -> None:
    """Checks the GPU in the base image, so a missing toolkit shows before gigabytes are built."""
    check_computation(store.engine, Placement("python3", store.base.id, (gpu,)), gpu, Stack())


def check_computation(engine: Engine, placement: Placement, gpu: Gpu, stack: Stack) -> GpuCheck:
    """Raises unless the stack takes a training step on the GPU. The probe picks what is open."""
    choice = {"RUNNER_PROBE_KERAS": stack.keras or ""}
    if stack.framework:
        choice |= dict.fromkeys(("RUNNER_PROBE_FRAMEWORK", BACKEND_VARIABLE), stack.framework.name)
    answer = engine.ask(replace(placement, env={**placement.env, **choice}), "check")
    try:
        check = GpuCheck.model_validate_json(last_lines(answer.stdout, 1))
    except ValidationError:
        crash = f"the check of {gpu} crashed with exit code {answer.code}"
        raise NotReadyError(crash, last_lines(answer.stderr, _SHOWN_LINES)) from None
    if isinstance(engine, DockerEngine) and engine.is_podman and not check.driver_loads:
        raise NotReadyError(
            f"Podman dropped the request for {gpu}, so the job would train on the CPU",
            "Its Docker API passes GPUs from version 5.4. Upgrade it, then: "
            "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
        )
    # If the computation worked but no UUID is known, trust it: the probe saw only this GPU.
    if not (check.ok and not check.visible_uuids):
        require_driver(check, gpu, in_container=placement.image is not None)
    require_computation(check, gpu, answer.stderr)
    return check


def require_driver(check: GpuCheck, gpu: Gpu, in_container: bool) -> None:
    """Raises unless CUDA shows the process the chosen GPU."""
    if not check.driver_loads and in_container:
        raise NotReadyError(
            f"the container was given {gpu}, but the driver's library libcuda.so.1 does not load "
            "in it, so the job would train on the CPU",
            f"The container toolkit did not add the driver. {support.INSTALL_TOOLKIT}",
        )
    if not check.driver_loads:
        raise NotReadyError(
            "the driver's library libcuda.so.1 does not load, so the job would train on the CPU",
            support.INSTALL_DRIVER,
        )
    visible = check.visible_uuids or []
    if not any(same_gpu(gpu, uuid) for uuid in visible):
        raise NotReadyError(
            f"CUDA does not see {gpu}; it sees {', '.join(visible) or 'no card'}",
            "sudo nvidia-modprobe -u -c 0, or reboot if the driver has just been updated",
        )


def require_computation(check: GpuCheck, gpu: Gpu, messages: str) -> None:
    """Raises if a framework could not compute on the GPU. `messages` is its standard error."""
    if check.ok is not False:
        return
    framework = " ".join(filter(None, (check.backend, check.version))) or "the framework"
    trainer = FRAMEWORKS.get(check.backend or "", TENSORFLOW)
    # The same version, since the baseline has it too.
    reinstall = f"{_install_advice(trainer, check.version, gpu, 'the target')}\n{HOW_TO_CHOOSE}"
    evidence = f"{check.error or ''}\n{messages}"
    is_missing = (check.error or "").startswith("ModuleNotFoundError")
    if is_missing and check.keras and not check.version:
        raise NotReadyError(
            f"Keras cannot be imported with its backend {framework}: {check.error}",
            f"{HOW_TO_CHOOSE}\n{_install_advice(trainer, None, gpu, 'the job')}",
        )
    if is_missing:
        raise NotReadyError(f"{framework} cannot be imported: {check.error}", reinstall)
    if check.cuda_build is False and check.architecture == "aarch64" and trainer is not JAX:
        raise NotReadyError(f"this {framework} for Arm CPUs has no CUDA", support.ON_ARM)
    if check.cuda_build is False:
        raise NotReadyError(f"this {framework} was built without CUDA", reinstall)
    if check.unloadable or "Cannot dlopen some GPU libraries" in evidence:
        libraries = ", ".join(check.unloadable or ["some CUDA libraries"])
        raise NotReadyError(
            f"{framework} cannot load {libraries}, so it would train on the CPU", reinstall
        )
    if re.search(r"libdevice not found|No PTX compilation provider|Loaded runtime CuDNN", evidence):
        raise NotReadyError(
            f"{framework} lacks the ptxas, libdevice or cuDNN that it was built for", reinstall
        )
    if re.search(r"out of memory|OUT_OF_MEMORY|busy or unavailable", evidence):
        raise NotReadyError(
            f"{gpu} is taken by other work", "See who has it with nvidia-smi, or name another card."
        )
    if trainer is not TENSORFLOW and re.search(_WRONG_CUDA, evidence):
        build = support.choose_build(trainer, [gpu])
        raise NotReadyError(
            f"{framework} was built for a CUDA that does not suit {gpu} "
            f"with driver {gpu.driver_version}",
            _install_advice(trainer, build.version, gpu, "the job, so that all targets get it"),
        )
    if (
        trainer is TENSORFLOW
        and support.refuses_tensorflows_kernels(gpu)
        and re.search(_KERNEL_NOT_LOADED, evidence)
    ):
        raise support.old_driver_for_kernels(gpu)
    if (trainer is TENSORFLOW and (gpu.compute_capability or 0) > support.HOPPER) or re.search(
        r"INVALID_PTX|no kernel image|not built with CUDA kernel binaries", evidence
    ):
        raise NotReadyError(
            f"{framework} has no working kernels for {gpu}: {check.error}",
            "Give the target an `image:` built for this card, or rent one from P100 to H200.",
        )
    support.require_support(gpu, trainer)
    cause = f"{framework} could not compute on {gpu}: {check.error}"
    raise NotReadyError(cause, last_lines(messages, _SHOWN_LINES))


def _install_advice(framework: Framework, version: str | None, gpu: Gpu, where: str) -> str:
    """Says how to install that version of the framework with CUDA."""
    pin = f"=={version.partition('+')[0]}" if version else ""
    wanted = f"'{framework.cuda_requirement}{pin}'"
    old_cudnn = framework.cuda_extra and support.needs_old_cudnn(gpu)
    pip = f"pip install {wanted}" + (" 'nvidia-cudnn-cu12<9.11'" if old_cudnn else "")
    return f"Add `requirements: [{wanted}]` to {where}, or: {pip}"
