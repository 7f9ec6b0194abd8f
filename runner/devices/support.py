"""Says which GPUs and drivers the CUDA image supports."""

import re

from runner.devices.inventory import Gpu
from runner.errors import NotReadyError

INSTALL_DRIVER = "Install NVIDIA's driver, on Ubuntu: sudo ubuntu-drivers install && sudo reboot"
INSTALL_TOOLKIT = (
    "Add NVIDIA's package repository as in "
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html\n"
    "Then: sudo apt-get install -y nvidia-container-toolkit && "
    "sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker"
)
# These three follow from images/cuda.lock (CUDA 12) and the kernels in TensorFlow's wheel.
_MIN_DRIVER = (525, 60, 13)
_MIN_CAPABILITY = 6.0
_MAX_NATIVE_CAPABILITY = 9.0
_TURING = 7.5  # cuDNN 9.11 dropped the GPUs before this generation.
# The drivers that still run these GPUs are too old to report a compute capability.
_TOO_OLD_BY_NAME = re.compile(r"\b(Tesla|GRID|Quadro) [KM][0-9]")


def is_too_old(gpu: Gpu) -> bool:
    if gpu.compute_capability is None:
        return bool(_TOO_OLD_BY_NAME.search(gpu.name or ""))
    return gpu.compute_capability < _MIN_CAPABILITY


def needs_old_cudnn(gpu: Gpu) -> bool:
    return (gpu.compute_capability or _TURING) < _TURING


def compiles_kernels(gpu: Gpu) -> bool:
    """True if TensorFlow has no machine code for this GPU, so the driver compiles each kernel."""
    return (gpu.compute_capability or 0) > _MAX_NATIVE_CAPABILITY


def require_support(gpu: Gpu) -> None:
    """Raises if the TensorFlow and CUDA that we install cannot use this GPU."""
    if is_too_old(gpu):
        raise NotReadyError(
            f"{gpu} is too old for current TensorFlow, which needs compute capability "
            f"{_MIN_CAPABILITY} (P100, V100, T4 or later)",
            "Rent a newer card, or give the target an image with CUDA 11 or older, such as "
            "`image: tensorflow/tensorflow:2.4.4-gpu` (TensorFlow 2.14 was the last on CUDA 11).",
        )
    driver = tuple(int(part) for part in re.findall(r"[0-9]+", gpu.driver_version or ""))
    if driver and driver < _MIN_DRIVER:
        raise NotReadyError(
            f"the NVIDIA driver is {gpu.driver_version}, and CUDA 12 needs "
            f"{'.'.join(map(str, _MIN_DRIVER))} or later",
            f"{INSTALL_DRIVER}\nOr keep it, and use `image: tensorflow/tensorflow:2.14.0-gpu`.",
        )
