"""Describes the locked images for torch and JAX."""

from runner import resources
from runner.devices.support import CudaBuild
from runner.environments.image_store import Image, Recipe
from runner.frameworks import TORCH, Framework

_SHARED_INPUTS = ("online.sh", "get_conda.py", "get_python.lock")


def framework_recipe(base: Image, framework: Framework, cuda: CudaBuild | None) -> Recipe:
    """Returns the recipe of the framework's image with that build of CUDA, or with none."""
    folder = resources.IMAGES / "frameworks"
    conda = ["python", "pip"]
    if framework is TORCH:
        # torch.compile needs a compiler. torch's wheel does not load without gigabytes of CUDA,
        # so the image for the CPU alone gets the same version from conda-forge.
        conda += ["gxx"] if cuda else ["gxx", "pytorch-cpu", "torchvision"]
    locks = [f"{framework.name}.lock", *([cuda.lock] if cuda else [])]
    files = {
        "Dockerfile": (folder / "Dockerfile").read_bytes(),
        "images/conda.in": " ".join(conda).encode(),
        "images/conda.lock": (folder / "conda.lock").read_bytes(),
        "images/pip.lock": b"".join((folder / lock).read_bytes() for lock in locks),
        **{f"images/{name}": (resources.IMAGES / name).read_bytes() for name in _SHARED_INPUTS},
    }
    return Recipe(f"device-runner-{framework.name}-{'gpu' if cuda else 'cpu'}", base, files)
