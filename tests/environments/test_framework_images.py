"""The real images for torch and JAX."""

import pytest

from runner.devices.support import CUDA_BUILDS
from runner.environments.images import LockedImage
from runner.frameworks import JAX, TORCH
from tests.examples.running import compare_example

pytestmark = [pytest.mark.real, pytest.mark.images, pytest.mark.docker]

ON_TORCH = """
import os
os.environ["KERAS_BACKEND"] = "torch"
import keras, lightning, torch, torchvision, transformers

# A batch of 128 MiB comes through /dev/shm, which Docker limits to 64 MiB by default.
(batch,) = torch.utils.data.DataLoader([torch.ones(2**24)] * 2, batch_size=2, num_workers=1)
assert torch.compile(lambda x: x.cos() + 1)(torch.zeros(4)).sum() == 8
assert torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.ones(2), 0.5).tolist() == [0]
assert torchvision.io.decode_png(torchvision.io.encode_png(torch.ones(1, 2, 2).byte())).sum() == 4
config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=8, n_positions=4)
rows = [dict.fromkeys(("input_ids", "labels"), torch.arange(4))] * 8
options = transformers.TrainingArguments("out", num_train_epochs=1, disable_tqdm=True)
transformers.Trainer(transformers.GPT2LMHeadModel(config), options, train_dataset=rows).train()
"""
ON_JAX = """
import os
os.environ["KERAS_BACKEND"] = "jax"
import jax, keras, optax
from flax import nnx

assert nnx.Linear(2, 3, rngs=nnx.Rngs(0))(jax.numpy.ones(2)).shape == (3,)
"""
SCRIPTS = {TORCH: ON_TORCH, JAX: ON_JAX}
# Each prints the architectures that the wheel has kernels for.
KERNELS = {
    TORCH: """
assert torch.version.cuda.startswith("12.")
print(torch._C._cuda_getArchFlags())
""",
    JAX: r"""
import pathlib, re, struct, jax_cuda12_plugin._versions as cuda
assert cuda.cuda_runtime_build_version() // 1000 == 12
assert cuda.cudnn_build_version() // 100 <= cuda.cudnn_get_version() // 100 == 910
code = b"".join(path.read_bytes() for path in pathlib.Path(cuda.__file__).parent.glob("*.so"))
# Most kernels are compressed, so only the headers of each fat binary name their architectures.
found = set()
for header in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)), code):
    at = header.end() + 8
    end = at + struct.unpack_from("<Q", code, header.end())[0]
    while at < end:
        header_bytes, size, architecture = struct.unpack_from("<4xIQ12xI", code, at)
        found.add(f"sm_{architecture}")
        at += header_bytes + size
print(*found)
""",
}


def test_the_torch_example_runs_and_learns(work):
    done = compare_example(work, "torch-cnn", "--only=cpu", engine="docker", width=16)
    losses = [float(line.split()[-1]) for line in done.log("cpu").splitlines()]
    assert len(losses) == 4
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("framework", SCRIPTS, ids=lambda each: each.name)
def test_a_bare_script_gets_its_image_once(work, framework):
    work.job(SCRIPTS[framework], engine="docker")
    first = work.compare()
    work.job(f"import {framework.name}", engine="docker")
    second = work.compare()

    assert first.code == 0, first.stderr
    assert "Building" not in second.stderr
    (facts,) = work.journal("target")
    assert facts["image"].startswith(f"device-runner-{framework.name}-cpu:")
    assert facts["versions"][framework.name] == CUDA_BUILDS[framework][0].version


@pytest.mark.parametrize(("package", "has_tensorflow"), [("pandas", False), ("optax", True)])
def test_requirements_go_on_the_locked_image_unless_they_bring_the_framework(
    work, images, package, has_tensorflow
):
    work.job(f"import jax, {package}", engine="docker", requirements=[package])
    done = work.compare()
    (facts,) = work.journal("target")
    images.engine.client.remove_image(facts["image"])

    assert done.code == 0, done.stderr
    assert ("tensorflow" in facts["versions"]) == has_tensorflow


@pytest.mark.parametrize(
    ("framework", "build"),
    [
        pytest.param(framework, build, id=build.lock)
        for framework, builds in CUDA_BUILDS.items()
        for build in builds
    ],
)
def test_a_cuda_image_works_without_a_card_and_has_the_kernels_that_we_claim(
    work, images, framework, build
):
    recipe = LockedImage(framework, build).recipe(images)
    image = images.find(recipe.tag) or images.build(recipe)
    work.job(SCRIPTS[framework] + KERNELS[framework], image=image.name, network=False)
    done = work.compare()

    assert done.code == 0, done.stderr
    architectures = done.log().splitlines()[-1].split()
    generations = {int(name.partition("_")[2]) // 10 for name in architectures}
    assert generations - {5} == set(build.generations), "we leave out Maxwell, as for TensorFlow"
