import pytest

from runner.frameworks import JAX, TORCH, find_framework


@pytest.mark.parametrize(
    ("script", "backend", "framework"),
    [
        ("os.environ['KERAS_BACKEND'] = 'jax'\nimport keras", "torch", JAX),
        ('os.environ.setdefault("KERAS_BACKEND", "jax")', "torch", TORCH),
        ('os.environ.setdefault("KERAS_BACKEND", "jax")', None, JAX),
        ("# os.environ['KERAS_BACKEND'] = 'jax'\nimport keras", None, None),
        ("import keras", "jax", JAX),
        ("import keras", "openvino", None),
        ("from torch import nn", None, TORCH),
        ("from torch import nn", "jax", TORCH),
        ("import torch\nimport keras", None, None),
        ("import torch\nimport tensorflow", None, None),
        ("import torch\nimport jax", None, None),
    ],
)
def test_the_script_and_env_choose_the_framework(tmp_path, script, backend, framework):
    (tmp_path / "train.py").write_text(script)
    env = {"KERAS_BACKEND": backend} if backend else {}
    assert find_framework(tmp_path, ["python", "train.py", "absent.py"], env) == framework
