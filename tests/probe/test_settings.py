"""`precision` and `xla` reach loops that Keras's `fit` does not run, and do not break them."""

import pytest

from runner_probe.job.settings.shared import cpu_has_bfloat16
from tests.probe.harness import SCRIPTS, run

pytestmark = pytest.mark.real

STYLES = [
    *("plain", "own_autocast", "structures", "lightning", "transformers"),
    *("compiled_model", "compiled_function", "compiled_with_a_break", "compiled_with_a_constant"),
]
KERASES = ["keras", pytest.param("tf_keras", marks=pytest.mark.slow)]
FLAX = """
    import json, jax, numpy as np
    from flax import linen
    x = np.ones((1, 4, 4, 1), "float32")
    model = linen.Sequential([linen.Conv(2, (2, 2), dtype=np.float32), linen.Dense(1)])
    weights = model.init(jax.random.key(0), x)
    arrays = [weights, model.apply(weights, x), jax.numpy.zeros(1)]
    print("SAID", json.dumps(sorted({array.dtype.name for array in jax.tree.leaves(arrays)})))
"""


@pytest.mark.parametrize("precision", ["double", "mixed"])
def test_every_style_of_torch_script_computes_in_the_precision(tmp_path, torch_python, precision):
    options = {"python": torch_python, "args": [*STYLES, "unable"], "precision": precision}
    result = run(tmp_path, SCRIPTS / "precision_torch.py", **options).ok()
    expected = "float64" if precision == "double" else "bfloat16"
    if precision == "mixed" and not cpu_has_bfloat16():
        expected = "float32"
    assert result.said == {**dict.fromkeys(STYLES, expected), "unable": "float32"}
    assert ("as the model fails in it" in result.output) == (expected != "float32")
    policy = "mixed_bfloat16" if expected == "bfloat16" else expected
    observed = [each.dtype_policy for each in result.all("settings")]
    assert observed[0] == policy
    # Once a script has used the compiler, the hook may not see the autocast of other models.
    assert observed[-1] in ("float32", None)


def test_float_turns_off_the_autocast_of_a_torch_script(tmp_path, torch_python):
    options = {"python": torch_python, "args": ["own_autocast"], "precision": "float"}
    result = run(tmp_path, SCRIPTS / "precision_torch.py", **options).ok()
    assert result.said == {"own_autocast": "float32"}
    assert result.one("settings").dtype_policy == "float32"


def test_double_reaches_jax_and_the_weights_of_flax(tmp_path, torch_python):
    assert run(tmp_path, FLAX, python=torch_python, precision="double").ok().said == ["float64"]


@pytest.mark.parametrize("keras", KERASES)
def test_a_tape_loop_gets_double_and_xla_where_it_compiles(tmp_path, keras):
    options = {"args": [keras], "precision": "double", "xla": True}
    result = run(tmp_path, SCRIPTS / "precision_tape.py", **options).ok()
    loops = {"plain": ["float64", True], "own_xla": ["float64", True], "python": ["float64", False]}
    assert result.said == {keras: loops}
    assert "XLA cannot compile step" in result.output


@pytest.mark.parametrize("keras", KERASES)
def test_a_tape_loop_never_gets_float16_without_loss_scaling(tmp_path, keras):
    options = {"args": [keras], "precision": "mixed", "xla": False}
    result = run(tmp_path, SCRIPTS / "precision_tape.py", gpu_uuid="GPU-0", **options).ok()
    loops = {name: ["float32", False] for name in ("plain", "own_xla", "python")}
    assert result.said == {keras: loops}
    assert "this GPU has no bfloat16" in result.output
