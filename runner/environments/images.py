"""Chooses the image that a target runs in, and builds it if the engine lacks it."""

from dataclasses import dataclass
from typing import Literal

from runner import resources
from runner.devices.inventory import Gpu
from runner.devices.support import CudaBuild
from runner.engines.base import Placement
from runner.engines.docker_faults import FREE_DISK
from runner.engines.facts import read_facts
from runner.environments.framework_images import framework_recipe
from runner.environments.image_store import Image, ImageStore, Recipe
from runner.environments.packages import OLD_CUDNN, brings_own_cuda, install_steps, starts_empty
from runner.errors import NotReadyError
from runner.frameworks import Framework
from runner.job.model import Target

Flavour = Literal["cpu", "gpu"]
_INPUTS: dict[Flavour, tuple[str, ...]] = {
    "cpu": ("online.sh", "tensorflow.lock"),
    "gpu": ("online.sh", "tensorflow.lock", "link-cuda.sh", "cuda.lock"),
}
_DERIVED_INPUTS = ("online.sh", "link-cuda.sh", "get_python.py", "get_python.lock", OLD_CUDNN)
# The image's size, and as much again for the downloads and the layer that is being written.
BUILD_GIGABYTES: dict[Flavour, int] = {"cpu": 5, "gpu": 15}

# Keep the steps few: on a large image, some storage drivers take seconds for each.
_DERIVED_HEAD = """\
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_BREAK_SYSTEM_PACKAGES=1
COPY images/ /opt/runner/
"""
_ONLINE = "sh /opt/runner/online.sh"


@dataclass(frozen=True)
class LockedImage:
    """Names our image for torch or JAX."""

    framework: Framework
    cuda: CudaBuild | None

    @property
    def gigabytes(self) -> int:
        return BUILD_GIGABYTES["gpu" if self.cuda else "cpu"]

    def recipe(self, store: ImageStore) -> Recipe:
        return framework_recipe(store.base, self.framework, self.cuda)


def stock_recipe(store: ImageStore, flavour: Flavour) -> Recipe:
    dockerfile = (resources.ROOT / f"Dockerfile.{flavour}").read_bytes()
    files = {"Dockerfile": dockerfile, **_read_inputs(_INPUTS[flavour])}
    return Recipe(f"device-runner-{flavour}", store.base, files)


def stock_image(store: ImageStore, flavour: Flavour) -> Image:
    return _find_or_build(store, stock_recipe(store, flavour), BUILD_GIGABYTES[flavour])


def image_for(
    store: ImageStore, target: Target, gpu: Gpu | None, locked: LockedImage | None = None
) -> Image:
    """Returns the target's own image or ours, with its `python` and `requirements` added.

    Ours is TensorFlow's, unless `locked` names another.
    """
    flavour: Flavour = "gpu" if gpu else "cpu"
    from_base = starts_empty(target) and not target.image
    if target.image:
        parent = store.get(target.image)
    elif from_base:
        parent = store.base
    elif locked and not _requirements_bring(locked.framework, store, target):
        parent = _find_or_build(store, locked.recipe(store), locked.gigabytes)
    else:
        parent = stock_image(store, "cpu" if brings_own_cuda(target) else flavour)
    steps = install_steps(target, gpu)
    if not steps:
        return parent

    commands = [_make_python_command(target.python_version)] if from_base else []
    files = _read_inputs(_DERIVED_INPUTS)
    for number, step in enumerate(steps):
        files[f"images/requirements-{number}.txt"] = step.encode()
        python = "$(command -v python || command -v python3)"
        commands.append(
            f"{_ONLINE} {python} -m pip install -r /opt/runner/requirements-{number}.txt"
        )
    if gpu and from_base:
        commands.append("sh /opt/runner/link-cuda.sh")
    path = "ENV PATH=/opt/venv/bin:$PATH\n" if from_base else ""
    files["Dockerfile"] = f"{_DERIVED_HEAD}{path}RUN {' && '.join(commands)}\n".encode()
    recipe = Recipe("device-runner-derived", parent, files)
    return _find_or_build(store, recipe, BUILD_GIGABYTES[flavour] if from_base else 0)


def require_disk(store: ImageStore, gigabytes: int) -> None:
    free = read_facts(store.engine, Placement("python3", store.base.id)).free_disk_bytes
    if free is not None and free < gigabytes * 1e9:
        raise NotReadyError(
            f"the engine's disk has {free / 1e9:.1f} GB free, and the build needs {gigabytes}",
            FREE_DISK,
        )


def _requirements_bring(framework: Framework, store: ImageStore, target: Target) -> bool:
    """True if the target's requirements depend on the framework, as timm does on torch."""
    if not target.requirements:
        return False
    image = image_for(store, target, None)
    return framework.name in read_facts(store.engine, Placement("python", image.id)).installed


def _find_or_build(store: ImageStore, recipe: Recipe, gigabytes: int) -> Image:
    if image := store.find(recipe.tag):
        return image
    if gigabytes:
        require_disk(store, gigabytes)
    return store.build(recipe)


def _make_python_command(version: str | None) -> str:
    if version is None:
        return "python3 -m venv /opt/venv"
    return (
        f"python3 -m venv /tmp/tool && {_ONLINE} /tmp/tool/bin/pip install "
        f"-r /opt/runner/get_python.lock && {_ONLINE} /tmp/tool/bin/python "
        f"/opt/runner/get_python.py {version} /opt/venv && rm -rf /tmp/tool /root/.cache"
    )


def _read_inputs(names: tuple[str, ...]) -> dict[str, bytes]:
    return {f"images/{name}": (resources.IMAGES / name).read_bytes() for name in names}
