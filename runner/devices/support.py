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
ON_ARM = (
    "Train with JAX (for Keras: `env: {KERAS_BACKEND: jax}`), or with "
    '`requirements: ["torch>=2.11"]` and driver 580 or later. '
    "Or give the target an `image` that has CUDA for Arm, or use an x86-64 machine."
)
# These two follow from CUDA 12, which all our images have.
_MIN_DRIVER = (525, 60, 13)
_MIN_CAPABILITY = 6.0
HOPPER = 9.0
# From Hopper on, TensorFlow 2.22 has only PTX 8.5 for 1,149 of its 1,440 bundles of kernels. The
# driver compiles that, and it must be the one of CUDA 12.5 or later.
_TENSORFLOW_PTX_DRIVER = (555,)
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
    """True if TensorFlow lacks machine code for this GPU, so the driver compiles its kernels."""
    return (gpu.compute_capability or 0) >= HOPPER


def refuses_tensorflows_kernels(gpu: Gpu) -> bool:
    return compiles_kernels(gpu) and _has_driver_before(gpu, _TENSORFLOW_PTX_DRIVER)


def old_driver_for_kernels(gpu: Gpu) -> NotReadyError:
    return NotReadyError(
        f"on {gpu} the NVIDIA driver has to compile TensorFlow's kernels, which takes driver "
        f"{_TENSORFLOW_PTX_DRIVER[0]} or later, and it is {gpu.driver_version}",
        f"{INSTALL_DRIVER}\nOr keep it, and train with torch or JAX "
        "(for Keras: `env: {KERAS_BACKEND: torch}`).",
    )


def require_cuda_on_arm(framework: Framework, machine: str) -> None:
    """Raises unless our image of the framework has CUDA on an Arm CPU. Only JAX's has."""
    if framework is not JAX:
        raise NotReadyError(
            f"{machine} has an Arm CPU, and the {framework.title} of our image has no CUDA there",
            ON_ARM,
        )


def require_our_image(gpu: Gpu, framework: Framework, architecture: str) -> None:
    """Raises unless the versions in our image of the framework can train on this GPU."""
    if architecture == "arm64":
        require_cuda_on_arm(framework, f"the machine of {gpu}")
    require_support(gpu, framework)
    if framework is TENSORFLOW and refuses_tensorflows_kernels(gpu):
        raise old_driver_for_kernels(gpu)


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
    if _has_driver_before(gpu, _MIN_DRIVER):
        raise NotReadyError(
            f"the NVIDIA driver is {gpu.driver_version}, and CUDA 12 needs "
            f"{'.'.join(map(str, _MIN_DRIVER))} or later",
            f"{INSTALL_DRIVER}\nOr keep it, and use {for_old_driver}",
        )


def _has_driver_before(gpu: Gpu, version: tuple[int, ...]) -> bool:
    driver = tuple(int(part) for part in re.findall(r"[0-9]+", gpu.driver_version or ""))
    return bool(driver) and driver < version
