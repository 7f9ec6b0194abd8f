"""Decides which of a machine's targets get our image for torch or JAX, and with which CUDA."""

from collections.abc import Sequence

from runner.devices.support import (
    CUDA_BUILDS,
    CudaBuild,
    choose_build,
    require_our_image,
    require_support,
)
from runner.environments.images import LockedImage
from runner.environments.packages import brings_own_cuda, chooses_framework
from runner.frameworks import TENSORFLOW, Framework, find_image_framework
from runner.job.model import Job, Target
from runner.machines.machine import Machine


def choose_locked_images(
    job: Job, targets: Sequence[Target], machine: Machine
) -> dict[str, LockedImage]:
    """Returns the image of each of the machine's Docker targets that needs one, by name.

    All targets of one framework share an image, so that the device is their only difference.
    """
    if not targets:
        return {}
    needs = {target.name: _needed_framework(job, target) for target in job.targets}
    # Finished targets count too, so that a resumed comparison gets the image that it began with.
    here = [t for t in job.targets if (t.host, t.cloud) == (targets[0].host, targets[0].cloud)]
    images: dict[str, LockedImage] = {}
    for framework in dict.fromkeys(filter(None, (needs[target.name] for target in targets))):
        users = [target for target in here if needs[target.name] is framework]
        gpus = list(dict.fromkeys(gpu for t in users for gpu in machine.gpus_for(t.device)))
        cuda = choose_build(framework, gpus) if gpus else None
        if cuda and cuda != CUDA_BUILDS[framework][0]:
            elsewhere = any(needs[t.name] is framework for t in job.targets if t not in here)
            _announce_older_build(framework, cuda, elsewhere, machine)
        images |= {target.name: LockedImage(framework, cuda) for target in users}
    return images


def stock_framework(job: Job, target: Target) -> Framework | None:
    """Returns the framework that the target takes from our locks, or None if it may bring one."""
    if chooses_framework(target):
        return None
    needed = _needed_framework(job, target)
    return None if needed and target.requirements else needed or TENSORFLOW


def require_suitable_gpus(job: Job, target: Target, machine: Machine) -> None:
    """Raises, before anything is built, if our image for the target cannot use its GPUs."""
    framework = stock_framework(job, target)
    for gpu in machine.gpus_for(target.device):
        if framework:
            require_our_image(gpu, framework, machine.images.architecture)
        elif not brings_own_cuda(target):
            require_support(gpu)


def _needed_framework(job: Job, target: Target) -> Framework | None:
    """Returns torch or JAX if every case needs it, and the job file does not provide it."""
    if target.engine == "process" or target.python_path or chooses_framework(target):
        return None
    launches = [case.launches[target.name] for case in job.cases]
    folder = job.folder_of(target)
    found = {find_image_framework(folder, each.command, each.env) for each in launches}
    return found.pop() if len(found) == 1 else None


def _announce_older_build(
    framework: Framework, cuda: CudaBuild, runs_elsewhere: bool, machine: Machine
) -> None:
    text = (
        f"The targets on {machine.host.name} get {framework.title} {cuda.version}, "
        "since later versions have no kernels for its GPU"
    )
    if not runs_elsewhere:
        machine.observer.note(text)
        return
    machine.observer.warn(
        f"{text}. Those on other machines may get {CUDA_BUILDS[framework][0].version}. To compare "
        f"like with like, give the whole job `requirements: [{framework.name}=={cuda.version}]`"
    )
