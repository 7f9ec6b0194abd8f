"""Says which GPUs and drivers our images support."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from runner.devices.inventory import Gpu
from runner.errors import NotReadyError
from runner.frameworks import JAX, TENSORFLOW, TORCH, Framework

INSTALL_DRIVER = "Install NVIDIA's driver, on Ubuntu: sudo ubuntu-drivers install && sudo reboot"
INSTALL_TOOLKIT = (
    "Add NVIDIA's package repository as in "
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html\n"
    "Then: sudo apt-get install -y nvidia-container-toolkit && "
    "sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker"
)
# These three follow from CUDA 12, which all our images have, and the kernels in TensorFlow's wheel.
_MIN_DRIVER = (525, 60, 13)
_MIN_CAPABILITY = 6.0
_MAX_NATIVE_CAPABILITY = 9.0
_TURING = 7.5  # cuDNN 9.11 dropped the GPUs before this generation.
# The drivers that still run these GPUs are too old to report a compute capability.
_TOO_OLD_BY_NAME = re.compile(r"\b(Tesla|GRID|Quadro) [KM][0-9]")


@dataclass(frozen=True)
class CudaBuild:
    lock: str  # in images/frameworks/
    version: str  # of the framework
    generations: tuple[int, ...]  # the major compute capabilities that it has kernels for

    def serves(self, gpu: Gpu) -> bool:
        return gpu.compute_capability is None or int(gpu.compute_capability) in self.generations


# The preferred build comes first. `make test-images` checks the generations against the wheels.
CUDA_BUILDS = {
    TORCH: (
        CudaBuild("torch-cuda.lock", "2.10.0", (7, 8, 9, 10, 12)),
        CudaBuild("torch-pascal.lock", "2.7.1", (6, 7, 8, 9)),
    ),
    JAX: (CudaBuild("jax-cuda.lock", "0.12.1", (6, 7, 8, 9, 10, 12)),),
}


def choose_build(framework: Framework, gpus: Sequence[Gpu]) -> CudaBuild:
    """Returns the newest locked build of torch or JAX that all the GPUs can run, or raises."""
    for gpu in gpus:
        require_support(gpu, framework)
    for build in CUDA_BUILDS[framework]:
        if all(map(build.serves, gpus)):
            return build
    cards = " and ".join(f"{gpu} (compute capability {gpu.compute_capability})" for gpu in gpus)
    raise NotReadyError(
        f"no one build of {framework.title} in our images has kernels for {cards}",
        f"Name a version for each target in `requirements`, such as [{framework.name}==VERSION], "
        "or give it an `image`.",
    )


def is_too_old(gpu: Gpu) -> bool:
    if gpu.compute_capability is None:
        return bool(_TOO_OLD_BY_NAME.search(gpu.name or ""))
    return gpu.compute_capability < _MIN_CAPABILITY


def needs_old_cudnn(gpu: Gpu) -> bool:
    return (gpu.compute_capability or _TURING) < _TURING


def compiles_kernels(gpu: Gpu) -> bool:
    """True if TensorFlow has no machine code for this GPU, so the driver compiles each kernel."""
    return (gpu.compute_capability or 0) > _MAX_NATIVE_CAPABILITY


def require_support(gpu: Gpu, framework: Framework = TENSORFLOW) -> None:
    """Raises if the GPU or its driver is too old for the CUDA that we install."""
    for_old_card = for_old_driver = f"an `image` that has {framework.title} for CUDA 11."
    if framework is TENSORFLOW:
        for_old_card = (
            "an image with CUDA 11 or older, such as `image: tensorflow/tensorflow:2.4.4-gpu` "
            "(TensorFlow 2.14 was the last on CUDA 11)."
        )
        for_old_driver = "`image: tensorflow/tensorflow:2.14.0-gpu`."
    if is_too_old(gpu):
        raise NotReadyError(
            f"{gpu} is too old for current {framework.title}, which needs compute capability "
            f"{_MIN_CAPABILITY} (P100, V100, T4 or later)",
            f"Rent a newer card, or give the target {for_old_card}",
        )
    driver = tuple(int(part) for part in re.findall(r"[0-9]+", gpu.driver_version or ""))
    if driver and driver < _MIN_DRIVER:
        raise NotReadyError(
            f"the NVIDIA driver is {gpu.driver_version}, and CUDA 12 needs "
            f"{'.'.join(map(str, _MIN_DRIVER))} or later",
            f"{INSTALL_DRIVER}\nOr keep it, and use {for_old_driver}",
        )
