import shlex

import pytest

from runner.frameworks import (
    JAX,
    TENSORFLOW,
    TORCH,
    Stack,
    find_framework,
    find_image_framework,
    find_stack,
)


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


@pytest.mark.parametrize(
    ("script", "backend", "framework"),
    [
        ("import os, torch.nn as nn", None, TORCH),
        ("\ufeffimport torch\r\nprint('\\d')\r\n", None, TORCH),
        ("def main():\n    import torchvision", None, TORCH),
        ("import lightning as L", None, TORCH),
        ("from accelerate import Accelerator", None, TORCH),
        ("from transformers import Trainer", None, TORCH),
        ("from flax import nnx", None, JAX),
        ("import optax, transformers", None, JAX),
        ("import keras", "jax", JAX),
        ("import keras, torch", "torch", TORCH),
        ("import torch\nsyntax of a later Python", None, TORCH),
        ("try:\n    import torch\nexcept ImportError:\n    sys.exit('install it')", None, TORCH),
        ("import torch\ntry:\n    import tensorflow\nexcept ImportError:\n    pass", None, TORCH),
        # These can run in TensorFlow's image, or need TensorFlow too.
        ("import numpy", "jax", None),
        ("import keras, transformers", None, None),
        ("import tensorflow, transformers", None, None),
        ("import tf_keras", "jax", None),
        ("import keras, tensorflow", "jax", None),
        ("try:\n    import torch\nexcept ImportError:\n    torch = None", None, None),
        ("if TYPE_CHECKING:\n    import torch", None, None),
        ('"""\nimport torch\n"""', None, None),
    ],
)
def test_only_a_script_that_needs_torch_or_jax_gets_its_image(tmp_path, script, backend, framework):
    (tmp_path / "train.py").write_text(script)
    env = {"KERAS_BACKEND": backend} if backend else {}
    assert find_image_framework(tmp_path, ["python", "train.py"], env) == framework


PROJECT = {
    "train.py": "from pkg import loop",
    "my script.py": "import train",
    "run.sh": "set -e\npython3 'train.py'; echo done",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "from . import loop",
    "pkg/loop.py": "import train\nfrom .models.net import Net",
    "pkg/models/net.py": "import torch",
    "pkg/unused.py": "import tensorflow",
    "tools/fit.py": "import beside",
    "tools/beside.py": "import jax",
    "through_path.py": "import beside",
    "guarded.py": "try:\n    import train\nexcept ImportError:\n    pass",
    "with_keras.py": "import keras, train",
}


@pytest.mark.parametrize(
    ("command", "env", "framework"),
    [
        ("python train.py", {}, TORCH),
        ("python 'my script.py'", {}, TORCH),
        ("torchrun --nproc-per-node 2 train.py", {}, TORCH),
        ("python -m pkg", {}, TORCH),
        ("python -m pkg.loop", {}, TORCH),
        ("sh -c 'ls&&python train.py'", {}, TORCH),
        ("bash run.sh", {}, TORCH),
        ("python tools/fit.py", {}, JAX),
        ("python through_path.py", {"PYTHONPATH": "tools"}, JAX),
        ("python through_path.py", {}, None),
        ("python guarded.py", {}, None),
        ("python with_keras.py", {}, None),
    ],
)
def test_imports_are_followed_through_the_projects_own_files(tmp_path, command, env, framework):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert find_image_framework(tmp_path, shlex.split(command), env) == framework


@pytest.mark.parametrize(
    ("script", "backend", "stack"),
    [
        ("import keras, torch", None, Stack(None, "keras")),
        ("import keras_hub", "jax", Stack(JAX, "keras")),
        ("os.environ['KERAS_BACKEND'] = 'torch'\nimport keras", "jax", Stack(TORCH, "keras")),
        ("os.environ['KERAS_BACKEND'] = sys.argv[1]\nimport keras", None, Stack()),
        ("import tensorflow as tf\ntf.keras.Model()", None, Stack(None, "tensorflow.keras")),
        ("import tf_keras", "jax", Stack(TENSORFLOW, "tf_keras")),
        ("import tensorflow", "jax", Stack(TENSORFLOW)),
        ("import torch\ntry:\n    import keras\nexcept ImportError:\n    pass", None, Stack(TORCH)),
        ("import numpy", None, Stack()),
    ],
)
def test_preflight_is_told_what_the_script_trains_with(tmp_path, script, backend, stack):
    (tmp_path / "train.py").write_text(script)
    env = {"KERAS_BACKEND": backend} if backend else {}
    assert find_stack(tmp_path, ["python", "train.py"], env) == stack


@pytest.mark.parametrize(
    ("command", "stack"),
    [
        ("env KERAS_BACKEND=jax python train.py", Stack(JAX, "keras")),
        ("sh run.sh", Stack(TORCH, "keras")),
        ("sh -c 'KERAS_BACKEND=$1 python train.py'", Stack()),
    ],
)
def test_a_backend_that_the_command_sets_counts(tmp_path, command, stack):
    (tmp_path / "train.py").write_text("import keras")
    (tmp_path / "run.sh").write_text("export KERAS_BACKEND=torch\npython train.py")
    assert find_stack(tmp_path, shlex.split(command), {}) == stack
