"""Which packages a target's `python` and `requirements` ask for."""

import re

from runner import resources
from runner.devices.inventory import Gpu
from runner.devices.support import needs_old_cudnn
from runner.job.model import Target

OLD_GPUS = "old-cards.txt"
"""A file of images/ that a step may name; it must lie beside the step's own file."""

_TENSORFLOWS = {"tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tf-nightly", "intel-tensorflow"}
_FRAMEWORKS = _TENSORFLOWS | {"torch", "jax", "cntk", "cntk-gpu"}
_CUDA_EXTRAS = {"tensorflow": "and-cuda", "jax": "cuda12"}
# Those for which every package of the locks has a wheel.
_LOCKED_PYTHONS = ("3.11", "3.12", "3.13")


def starts_empty(target: Target) -> bool:
    """Another Python or TensorFlow cannot be laid over ours: parts of ours would stay."""
    return bool(target.python_version or _names(target) & _TENSORFLOWS)


def brings_own_cuda(target: Target) -> bool:
    """torch's CUDA wheels would overwrite parts of ours."""
    return starts_empty(target) or bool(_names(target) & {"torch", "torchvision", "torchaudio"})


def install_steps(target: Target, card: Gpu | None) -> list[str]:
    """Requirements files, to install in order."""
    locked, asked = [], list(target.requirements)
    if target.python_version and not _names(target) & _FRAMEWORKS:
        if ".".join(target.python_version.split(".")[:2]) in _LOCKED_PYTHONS:
            locks = ["tensorflow.lock", "cuda.lock"] if card else ["tensorflow.lock"]
            locked = ["".join((resources.IMAGES / lock).read_text() for lock in locks)]
        else:
            asked.insert(0, "tensorflow")
    if card and asked:
        asked = [_with_cuda(line) for line in asked]
        if needs_old_cudnn(card) and re.search(r"\[(and-cuda|cuda12)\]", "".join(asked)):
            asked.append(f"-c {OLD_GPUS}")
    return [*locked, "\n".join(asked)] if asked else locked


def _with_cuda(line: str) -> str:
    name = re.match(r"([\w.-]+)(?![\w.\[-])", line)
    extra = _CUDA_EXTRAS.get(name[1].lower()) if name else None
    return f"{name[1]}[{extra}]{line[name.end() :]}" if name and extra else line


def _names(target: Target) -> set[str]:
    matches = (re.match(r"[\w.-]+", line) for line in target.requirements)
    return {match[0].lower().replace("_", "-") for match in matches if match}
