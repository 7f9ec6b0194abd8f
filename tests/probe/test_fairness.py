"""`seed`, `precision` and `xla` apply to a script that knows nothing of them."""

import re
import sys
from pathlib import Path

import pytest

from tests.probe.harness import run

pytestmark = pytest.mark.real

TRAIN = """
    import importlib, json, sys
    import numpy as np
    said = []
    for flavour in sys.argv[1:]:
        keras = importlib.import_module(flavour)
        keras.backend.clear_session()
        keras.mixed_precision.set_global_policy("float32")
        layers = [keras.layers.Dense(4), keras.layers.Dropout(0.5), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((4,)), *layers])
        model.compile("sgd", "mse")
        model.fit(np.random.rand(64, 4), np.random.rand(64, 1), verbose=0)
        said.append(model.predict(np.ones((1, 4)), verbose=0).dtype.name)
    print("SAID", json.dumps(said))
"""
JAX = {"args": ["keras"], "env": {"KERAS_BACKEND": "jax"}}


def test_xla_and_double_apply_to_both_generations_of_keras(tmp_path):
    result = run(tmp_path, TRAIN, args=["keras", "tf_keras"], xla=True, precision="double").ok()
    assert [(s.xla, s.dtype_policy) for s in result.all("settings")] == [(True, "float64")] * 2
    assert result.said == ["float64"] * 2
    assert "float64" not in (tmp_path / "home" / ".keras" / "keras.json").read_text()


@pytest.mark.parametrize("backend", ["jax", pytest.param("torch", marks=pytest.mark.images)])
def test_double_reaches_the_results_on_other_backends(tmp_path, request, backend):
    python = request.getfixturevalue("torch_python") if backend == "torch" else sys.executable
    options = {"python": python, "args": ["keras"], "env": {"KERAS_BACKEND": backend}}
    assert run(tmp_path, TRAIN, precision="double", **options).ok().said == ["float64"]


def test_mixed_is_float16_for_a_gpu_target(tmp_path):
    result = run(tmp_path, TRAIN, precision="mixed", gpu_uuid="GPU-0", **JAX).ok()
    assert (result.one("settings").dtype_policy, result.said) == ("mixed_float16", ["float16"])


def test_mixed_is_never_emulated_on_a_cpu(tmp_path):
    result = run(tmp_path, TRAIN, precision="mixed", **JAX).ok()
    native = re.search(r"\b(avx512_|amx_)?bf16\b", Path("/proc/cpuinfo").read_text())
    assert result.one("settings").dtype_policy == ("mixed_bfloat16" if native else "float32")
    assert ("runs in float32" in result.output) == (not native)


@pytest.mark.slow
def test_xla_can_be_turned_off(tmp_path):
    assert run(tmp_path, TRAIN, xla=False, **JAX).ok().one("settings").xla is False


@pytest.mark.images
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_a_seed_repeats_the_loss(tmp_path, backend, torch_python):
    python = torch_python if backend == "torch" else sys.executable
    args = ["tf_keras"] if backend == "tensorflow" else []
    options = {"python": python, "args": ["keras", *args], "env": {"KERAS_BACKEND": backend}}
    runs = [run(tmp_path / str(i), TRAIN, seed=s, **options).ok() for i, s in enumerate([3, 3, 4])]
    first, second, other = ([epoch.loss for epoch in result.all("epoch")] for result in runs)
    assert first == second != other
