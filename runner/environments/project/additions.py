"""Works out what a target needs on top of its project's packages: a framework, and CUDA."""

import os
import re
from collections.abc import Sequence
from typing import Any

from packaging.utils import canonicalize_name

from runner import resources
from runner.devices.inventory import Gpu
from runner.devices.support import CUDA_BUILDS, needs_old_cudnn
from runner.frameworks import FRAMEWORKS, LIBRARIES, TENSORFLOW, TORCH, find_framework
from runner.imports import read_imports
from runner.job.model import Job, Target

_TRAINING_MODULES = {*LIBRARIES, "transformers", *FRAMEWORKS}.union(
    *(each.libraries for each in FRAMEWORKS.values())
)
_PACKAGES = {"haiku": "dm-haiku"}  # Every other is installed under the name of its module.
_COMPILES = re.compile(r"torch\.compile|torch_compile|jit_compile|cpp_extension")


def additions_for(job: Job, target: Target, gpus: Sequence[Gpu], in_docker: bool) -> dict[str, Any]:
    """Returns the settings of the stage `add` of images/project/build.py."""
    folder, modules, compiles = job.folder_of(target), set(), False
    for launch in (case.launches[target.name] for case in job.cases):
        env = launch.env if in_docker else {**os.environ, **launch.env}
        imports = read_imports(folder, launch.command, env.get("PYTHONPATH", ""))
        imported = imports.required & _TRAINING_MODULES
        framework = find_framework(folder, launch.command, env)
        if "keras" in imported or (framework and imported):
            imported.add((framework or TENSORFLOW).name)
        modules |= imported
        compiles |= bool(_COMPILES.search(imports.source))
        compiles |= bool({**target.settings, **launch.settings}.get("compile"))
    return {
        "requirements": list(target.requirements),
        "imported": [(module, _PACKAGES.get(module, module)) for module in sorted(modules)],
        "cuda": bool(gpus),
        "old_cudnn": any(map(needs_old_cudnn, gpus)),
        # torch.compile needs a compiler. On a GPU, so may any library that uses Triton.
        "compiler": TORCH.name in modules and (compiles or bool(gpus) or bool(target.xla)),
    }


def preferred_versions(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Returns the versions of our own images, for the packages that a project does not pin.

    They suit the most GPUs and drivers, and they are the same on every machine and every day.
    """
    builds = CUDA_BUILDS[TORCH]
    torch = next((build for build in builds if all(map(build.serves, gpus))), builds[0])
    locks = ["tensorflow.lock", "cuda.lock"] + [
        f"frameworks/{name}" for name in ("jax.lock", "jax-cuda.lock", "torch.lock", torch.lock)
    ]
    versions: dict[str, str] = {}
    for lock in locks:
        for pin in (resources.IMAGES / lock).read_text().split():
            name, _, version = pin.partition("==")
            versions.setdefault(canonicalize_name(name), version)
    return versions
