"""Decides which packages to install for a target's `python` and `requirements`."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from runner import resources
from runner.devices.inventory import Gpu
from runner.devices.support import needs_old_cudnn
from runner.frameworks import FRAMEWORKS, TENSORFLOW, TORCH
from runner.job.model import Target

OLD_CUDNN = "old-cards.txt"
"""A pip constraints file in images/. Put it beside each requirements file, which may name it."""

_FRAMEWORK_PACKAGES = {"cntk", "cntk-gpu"}.union(*(each.packages for each in FRAMEWORKS.values()))
_CUDA_EXTRAS = {name: f"[{f.cuda_extra}]" for name, f in FRAMEWORKS.items() if f.cuda_extra}
_LOCKED_PYTHONS = ("3.11", "3.12", "3.13")  # Every package of the locks has a wheel for these.


def starts_empty(target: Target) -> bool:
    """True if the target asks for its own Python or TensorFlow, which cannot be laid over ours."""
    return bool(target.python_version or _package_names(target) & {*TENSORFLOW.packages})


def brings_own_cuda(target: Target) -> bool:
    """True if the target must not get our CUDA. torch's CUDA wheels would overwrite parts of it."""
    needs_torch = _package_names(target) & {*TORCH.packages, "torchvision", "torchaudio"}
    return starts_empty(target) or bool(needs_torch)


def chooses_framework(target: Target) -> bool:
    """True if the target's `image`, `python` or `requirements` say which framework it gets."""
    named = _package_names(target) & _FRAMEWORK_PACKAGES
    return bool(target.image or named or brings_own_cuda(target))


def install_steps(target: Target, gpu: Gpu | None) -> list[str]:
    """Returns the text of each requirements file to install, in order."""
    locked, asked = [], list(target.requirements)
    if target.python_version and not _package_names(target) & _FRAMEWORK_PACKAGES:
        if ".".join(target.python_version.split(".")[:2]) in _LOCKED_PYTHONS:
            locks = ["tensorflow.lock", "cuda.lock"] if gpu else ["tensorflow.lock"]
            locked = ["".join((resources.IMAGES / lock).read_text() for lock in locks)]
        else:
            asked.insert(0, TENSORFLOW.name)
    if gpu:
        asked = [_with_cuda_extra(line) for line in asked]
        if needs_old_cudnn(gpu) and any(extra in "".join(asked) for extra in _CUDA_EXTRAS.values()):
            asked.append(f"-c {OLD_CUDNN}")
    return [*locked, "\n".join(asked)] if asked else locked


def _with_cuda_extra(line: str) -> str:
    package = _parse_package(line)
    if not package or package.extras:
        return line
    extra = _CUDA_EXTRAS.get(canonicalize_name(package.name), "")
    return line.replace(package.name, package.name + extra, 1)


def _package_names(target: Target) -> set[str]:
    packages = filter(None, map(_parse_package, target.requirements))
    return {canonicalize_name(package.name) for package in packages}


def _parse_package(line: str) -> Requirement | None:
    """Returns a line's package name and extras, or None for a bare URL, a path or a pip option."""
    try:
        # The rest is cut off, since pip accepts more there than `packaging`: --hash, `>=2.1.*`.
        return Requirement(re.split(r"[<>=!~;@(]|\s-", line)[0])
    except InvalidRequirement:
        return None
