"""The settings that need a GPU, or that differ on one, as seen from inside a training.

`make test-gpu` runs these on a card. `make test-slow` runs the first on the CPU, where the same
scripts must say that the settings were left.
"""

import shutil
import sys
from pathlib import Path

import pytest

from runner.hosts.gpus import find_gpus
from runner.hosts.local import LocalHost
from tests.gpu.machine import PYTHON, is_installed, keep_results
from tests.probe.harness import run_cases

pytestmark = pytest.mark.real

AMPERE = 8  # The compute capability from which a GPU has TF32 and bfloat16.
SCRIPTS = {
    "torch": ("settings_torch.py", ["switches"], ["torch"]),
    "keras": ("settings_keras.py", ["keras", "switches"], ["keras", "tensorflow"]),
    "jax": ("settings_jax.py", ["switches"], ["jax"]),
}
"""Each framework's script, its arguments, and the modules that it needs."""
STYLES = {"plain": ["torch"], "lightning": ["lightning"], "transformers": ["torch", "accelerate"]}


@pytest.fixture(scope="module")
def gpu():
    first, *_ = find_gpus(LocalHost()) or pytest.fail("this machine has no NVIDIA GPU")
    return first.instances[0] if first.instances else first


def is_ampere(gpu):
    return (gpu.compute_capability or AMPERE) >= AMPERE


def on(gpu, modules):
    """Returns the options that give a script this GPU."""
    if not is_installed(*modules):
        pytest.skip(f"{PYTHON} lacks one of {', '.join(modules)}")
    return {"python": PYTHON, "gpu_uuid": gpu.uuid, "env": {"CUDA_VISIBLE_DEVICES": gpu.uuid}}


@pytest.mark.parametrize("framework", SCRIPTS)
@pytest.mark.parametrize(
    ("device", "value"),
    [
        pytest.param("gpu", True, marks=pytest.mark.gpu),
        pytest.param("gpu", False, marks=pytest.mark.gpu),
        pytest.param("cpu", True, marks=pytest.mark.slow),
    ],
)
def test_the_switches_of_a_gpu_do_what_they_say(tmp_path, request, framework, device, value):
    script, args, modules = SCRIPTS[framework]
    names = ("tf32", "cudnn_benchmark", "pin_memory") if framework == "torch" else ("tf32",)
    expected = dict.fromkeys(names, value and device == "gpu")
    if device == "gpu":
        gpu = request.getfixturevalue("gpu")
        options = on(gpu, modules)
        expected["tf32"] &= is_ampere(gpu)
    elif framework == "keras":
        options = {"python": sys.executable}
    else:
        options = {"python": request.getfixturevalue("torch_python")}
    said = run_cases(tmp_path, script, args, dict.fromkeys(names, value), **options)["switches"]

    seen = {"tf32": "rounds", "cudnn_benchmark": "benchmark", "pin_memory": "pinned"}
    assert {name: said[seen[name]] for name in names} == expected
    assert {name: said["in_effect"].get(name, False) for name in names} == expected
    assert set(said["why"]) == {name for name in names if expected[name] != value}


@pytest.mark.gpu
@pytest.mark.parametrize("style", STYLES)
def test_the_other_settings_of_torch_work_on_a_gpu(tmp_path, gpu, style):
    names = ("compile", "channels_last", "fused_optimizer", *["autocast"] * is_ampere(gpu))
    settings = dict.fromkeys(names, True) | {"loader_workers": 2}
    said = run_cases(tmp_path, "settings_torch.py", [style], settings, **on(gpu, STYLES[style]))
    assert said[style]["noted"] == [*["bf16"] * is_ampere(gpu), "channels_last", "compiled"]
    assert (said[style]["fused"], said[style]["workers"], said[style]["why"]) == (True, [0, 1], {})


@pytest.mark.gpu
@pytest.mark.parametrize("style", STYLES)
def test_float16_is_applied_only_where_the_loss_is_scaled(tmp_path, gpu, style):
    options = on(gpu, STYLES[style])
    said = run_cases(tmp_path, "settings_torch.py", [style], {"autocast": "fp16"}, **options)[style]
    if style == "plain":
        assert "loss scaling" in said["why"]["autocast"]
    else:
        assert said["in_effect"]["autocast"] == "fp16"
        assert said["precision"] in ("16-mixed", "fp16")


@pytest.mark.gpu
def test_tune_finds_faster_arithmetic_for_a_job_that_fills_the_gpu(work, gpu):
    if not is_ampere(gpu):
        pytest.skip("a plain loop gets neither TF32 nor bfloat16 on this GPU")
    python = on(gpu, ["torch"])["python"]
    shutil.copy(Path(__file__).with_name("scripts") / "timed_torch.py", work.folder)
    work.job(command="python timed_torch.py torch 500 100 2048 4096", device="gpu", python=python)
    done = work.runner("tune", "job.yaml", "--out", work.out, "--format", "json")
    keep_results(work, "tune")

    best = done.report["tuning"]["best"]
    assert best, done.report["verdict"]
    assert {"autocast", "tf32"} & set(best["settings"])
    assert best["confirmed"]
    assert best["speedup"]["low"] > 1.2
