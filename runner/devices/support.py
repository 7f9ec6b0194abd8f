"""What the CUDA image needs of a card, and what a failed GPU check means."""

import re

from pydantic import BaseModel

from runner.devices.choice import same_gpu
from runner.devices.inventory import Gpu
from runner.errors import NotReadyError

INSTALL_DRIVER = "Install NVIDIA's driver, on Ubuntu: sudo ubuntu-drivers install && sudo reboot"
INSTALL_TOOLKIT = (
    "Add NVIDIA's package repository as in "
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html\n"
    "Then: sudo apt-get install -y nvidia-container-toolkit && "
    "sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker"
)
# Both follow from images/cuda.lock (CUDA 12) and the kernels in TensorFlow's wheel.
_OLDEST_DRIVER = (525, 60, 13)
_OLDEST_CAPABILITY = 6.0
_NEWEST_NATIVE_CAPABILITY = 9.0
_TURING = 7.5
# The drivers that still run these cards are too old to report a compute capability.
_TOO_OLD_BY_NAME = re.compile(r"\b(Tesla|GRID|Quadro) [KM][0-9]")


class GpuCheck(BaseModel):
    """The probe's answer to `check`."""

    ok: bool | None = None
    backend: str | None = None
    version: str | None = None
    cuda_build: bool | None = None
    driver_loads: bool | None = None
    visible_uuids: list[str] | None = None
    unloadable: list[str] | None = None
    error: str | None = None


def is_too_old(gpu: Gpu) -> bool:
    if gpu.compute_capability is None:
        return bool(_TOO_OLD_BY_NAME.search(gpu.name or ""))
    return gpu.compute_capability < _OLDEST_CAPABILITY


def needs_old_cudnn(gpu: Gpu) -> bool:
    return (gpu.compute_capability or _TURING) < _TURING


def compiles_kernels(gpu: Gpu) -> bool:
    """TensorFlow has no machine code for it, so the driver compiles each kernel at first use."""
    return (gpu.compute_capability or 0) > _NEWEST_NATIVE_CAPABILITY


def require_support(gpu: Gpu) -> None:
    """Raises if the TensorFlow and CUDA that we install cannot use this card."""
    if is_too_old(gpu):
        raise NotReadyError(
            f"{gpu} is too old for current TensorFlow, which needs compute capability "
            f"{_OLDEST_CAPABILITY} (P100, V100, T4 or later)",
            "Rent a newer card, or give the target an image with CUDA 11 or older, such as "
            "`image: tensorflow/tensorflow:2.4.4-gpu` (TensorFlow 2.14 was the last on CUDA 11).",
        )
    driver = tuple(int(part) for part in re.findall(r"[0-9]+", gpu.driver_version or ""))
    if driver and driver < _OLDEST_DRIVER:
        raise NotReadyError(
            f"the NVIDIA driver is {gpu.driver_version}, and CUDA 12 needs "
            f"{'.'.join(map(str, _OLDEST_DRIVER))} or later",
            f"{INSTALL_DRIVER}\nOr keep it, and use `image: tensorflow/tensorflow:2.14.0-gpu`.",
        )


def require_driver(check: GpuCheck, gpu: Gpu, in_container: bool) -> None:
    """Raises unless CUDA shows the process the chosen card."""
    if not check.driver_loads and in_container:
        raise NotReadyError(
            f"the container was given {gpu}, but the driver's library libcuda.so.1 does not load "
            "in it, so the job would train on the CPU",
            f"The container toolkit did not add the driver. {INSTALL_TOOLKIT}",
        )
    if not check.driver_loads:
        raise NotReadyError(
            "the driver's library libcuda.so.1 does not load, so the job would train on the CPU",
            INSTALL_DRIVER,
        )
    visible = check.visible_uuids or []
    if not any(same_gpu(gpu, uuid) for uuid in visible):
        raise NotReadyError(
            f"CUDA does not see {gpu}; it sees {', '.join(visible) or 'no card'}",
            "sudo nvidia-modprobe -u -c 0, or reboot if the driver has just been updated",
        )


def require_computation(check: GpuCheck, gpu: Gpu, messages: str) -> None:
    """Raises if a framework is there and could not compute on the card."""
    if check.ok is not False:
        return
    framework = " ".join(filter(None, (check.backend, check.version))) or "the framework"
    reinstall = _reinstall(check, gpu)
    evidence = f"{check.error or ''}\n{messages}"
    if (check.error or "").startswith("ModuleNotFoundError"):
        raise NotReadyError(f"{framework} cannot be imported: {check.error}", reinstall)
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
    if compiles_kernels(gpu) or re.search(
        r"INVALID_PTX|no kernel image|not built with CUDA kernel binaries", evidence
    ):
        raise NotReadyError(
            f"{framework} has no working kernels for {gpu}: {check.error}",
            "Give the target an `image:` built for this card, or rent one from P100 to H200.",
        )
    require_support(gpu)
    last_lines = "\n".join(messages.strip().splitlines()[-8:])
    raise NotReadyError(f"{framework} could not compute on {gpu}: {check.error}", last_lines)


def _reinstall(check: GpuCheck, gpu: Gpu) -> str:
    """The same version, since the baseline has that one."""
    package = {"jax": "jax[cuda12]", "torch": "torch"}.get(check.backend or "")
    pin = f"=={check.version.partition('+')[0]}" if check.version else ""
    wanted = f"'{package or 'tensorflow[and-cuda]'}{pin}'"
    cudnn = " 'nvidia-cudnn-cu12<9.11'" if needs_old_cudnn(gpu) and package != "torch" else ""
    return (
        f"Add `requirements: [{wanted}]` to the target, or: pip install {wanted}{cudnn}\n"
        "If the job trains with another framework, name it: `env: {KERAS_BACKEND: jax}`."
    )
