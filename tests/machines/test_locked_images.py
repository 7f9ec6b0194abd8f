"""Which image a job that needs torch or JAX gets. Nothing is built."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from runner import resources
from runner.devices.inventory import Gpu
from runner.devices.support import CUDA_BUILDS
from runner.environments.framework_images import framework_recipe
from runner.environments.image_store import REPOSITORIES, Image
from runner.errors import NotReadyError
from runner.frameworks import TORCH
from runner.hosts.local import LocalHost
from runner.job import load_job
from runner.machines.locked_images import choose_locked_images, require_suitable_gpus
from runner.machines.machine import Machine

PAIR = {"cpu": {"device": "cpu"}, "gpu": {"device": "auto"}}


def gpu(capability, driver="535.230.02", index=0):
    return Gpu(index, f"GPU-{index}", "Card", driver, capability)


@pytest.fixture
def choose(work, monkeypatch):
    """Returns each target's framework and CUDA lock. Warnings go to `choose.warnings`."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def choose(script, *gpus, only=None, targets=PAIR, **keys):
        job = load_job(work.job(script, targets=targets, **keys))
        machine = Machine(LocalHost(), SimpleNamespace(note=print, warn=choose.warnings.append))
        machine.gpus = gpus
        chosen = [target for target in job.targets if target.name in (only or targets)]
        images = choose_locked_images(job, chosen, machine)
        return {name: (i.framework.name, i.cuda and i.cuda.lock) for name, i in images.items()}

    choose.warnings = []
    return choose


@pytest.mark.parametrize(
    ("framework", "gpus", "lock"),
    [
        ("torch", [], None),
        ("torch", [gpu(6.0)], "torch-pascal.lock"),
        ("torch", [gpu(7.0)], "torch-cuda.lock"),
        ("torch", [gpu(9.0)], "torch-cuda.lock"),
        ("torch", [gpu(12.0, "580.65.06")], "torch-cuda.lock"),
        ("jax", [], None),
        ("jax", [gpu(6.0)], "jax-cuda.lock"),
    ],
)
def test_both_sides_get_the_image_that_suits_the_card(choose, framework, gpus, lock):
    assert choose(f"import {framework}", *gpus) == dict.fromkeys(PAIR, (framework, lock))


def test_a_cpu_target_that_is_resumed_alone_keeps_the_cards_image(choose):
    assert choose("import torch", gpu(6.0), only=["cpu"])["cpu"] == ("torch", "torch-pascal.lock")


def test_a_card_that_no_target_uses_costs_no_cuda(choose):
    assert choose("import torch", gpu(9.0), targets={"a": {}}) == {"a": ("torch", None)}


def test_an_older_torch_on_only_one_of_two_machines_is_a_warning(choose):
    targets = {"cpu": {"host": "ssh://other"}, "gpu": {"device": "auto"}}
    choose("import torch", gpu(6.0), targets=targets, only=["gpu"])
    (warning,) = choose.warnings
    assert "requirements: [torch==2.7.1]" in warning


@pytest.mark.parametrize(
    ("gpus", "message"),
    [
        ([gpu(3.7, "470.256.02")], r"(?s)too old for current torch.*torch for CUDA 11"),
        ([gpu(7.5, "515.105.01")], r"(?s)needs 525\.60\.13.*torch for CUDA 11"),
        ([gpu(13.0)], r"no one build of torch.*capability 13\.0"),
        ([gpu(6.0), gpu(10.0, index=1)], r"no one build of torch.*6\.0.* and .*10\.0"),
    ],
)
def test_cards_that_no_build_suits_are_refused(choose, gpus, message):
    targets = {f"t{each.index}": {"device": each.index} for each in gpus}
    with pytest.raises(NotReadyError, match=message):
        choose("import torch", *gpus, targets=targets)


@pytest.mark.parametrize(
    ("script", "keys"),
    [
        ("import torch", {"requirements": ["torch==2.5.1"]}),
        ("import torch", {"requirements": ["torchvision"]}),
        ("import torch", {"image": "theirs"}),
        ("import torch", {"python": "3.10", "requirements": ["timm"]}),
        ("import torch", {"engine": "process"}),
        ("import keras", {"requirements": ["jax"], "env": {"KERAS_BACKEND": "jax"}}),
        ("import keras", {"env": {"KERAS_BACKEND": "${b}"}, "sweep": {"b": ["jax", "tensorflow"]}}),
        ("import keras", {}),
    ],
)
def test_a_job_that_provides_its_framework_keeps_it(choose, script, keys):
    assert choose(script, gpu(9.0), **keys) == {}


def test_the_locks_hold_the_versions_that_we_name_and_clean_knows_the_images():
    base = Image("base", "1", "amd64")
    for framework, builds in CUDA_BUILDS.items():
        for build in builds:
            recipe = framework_recipe(base, framework, build)
            pins = recipe.files["images/pip.lock"].decode().split()
            assert f"{framework.name}=={build.version}" in pins
            assert len({pin.partition("==")[0] for pin in pins}) == len(pins)
            assert recipe.repository in REPOSITORIES
        assert framework_recipe(base, framework, None).repository in REPOSITORIES

    def pins(lock):
        lines = (resources.IMAGES / "frameworks" / lock).read_text().split()
        return dict(line.split("==") for line in lines)

    cpu, cuda = pins("conda.lock"), pins(CUDA_BUILDS[TORCH][0].lock)
    assert (cpu["pytorch"], cpu["torchvision"]) == (cuda["torch"], cuda["torchvision"])


@pytest.mark.parametrize(
    ("script", "keys", "card", "architecture", "refusal"),
    [
        ("import keras", {}, gpu(9.0, "550.144.03"), "amd64", "driver 555 or later"),
        ("import keras", {}, gpu(9.0, "555.42.02"), "amd64", None),
        ("import keras", {}, gpu(8.9), "amd64", None),
        ("import torch", {}, gpu(9.0), "amd64", None),
        ("import keras", {"env": {"KERAS_BACKEND": "jax"}}, gpu(9.0), "amd64", None),
        ("import jax", {"requirements": ["jax"]}, gpu(9.0), "amd64", None),
        ("import keras", {"requirements": ["tensorflow==2.15"]}, gpu(9.0), "amd64", None),
        ("import keras", {}, gpu(9.0, "580.65.06"), "arm64", r"TensorFlow .* no CUDA.*\n.*JAX"),
        ("import torch", {}, gpu(9.0, "580.65.06"), "arm64", r"torch .* no CUDA.*\n.*torch>=2.11"),
        ("import torch", {"requirements": ["torch>=2.11"]}, gpu(9.0, "580.65.06"), "arm64", None),
        ("import jax", {}, gpu(9.0), "arm64", None),
    ],
)
def test_only_what_our_image_cannot_do_is_refused_before_it_is_built(
    work, script, keys, card, architecture, refusal
):
    job = load_job(work.job(script, device=0, **keys))
    machine = Machine(LocalHost(), None)
    machine.gpus, machine.images = (card,), SimpleNamespace(architecture=architecture)
    with pytest.raises(NotReadyError, match=refusal) if refusal else nullcontext():
        require_suitable_gpus(job, job.targets[0], machine)
