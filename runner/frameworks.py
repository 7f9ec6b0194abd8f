"""The frameworks that a job can train with, and which of them a target uses.

Keras is not one of them: it runs on one, which `KERAS_BACKEND` chooses.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.imports import Imports, read_imports


@dataclass(frozen=True)
class Framework:
    name: str  # as in `import`
    title: str
    packages: tuple[str, ...]  # the canonical names under which pip installs it
    cuda_extra: str | None  # the pip extra that adds CUDA; None if its wheels always bring CUDA
    libraries: tuple[str, ...]  # the modules that cannot be imported without it

    @property
    def cuda_requirement(self) -> str:
        return f"{self.name}[{self.cuda_extra}]" if self.cuda_extra else self.name


_TENSORFLOWS = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tf-nightly", "intel-tensorflow")
TENSORFLOW = Framework("tensorflow", "TensorFlow", _TENSORFLOWS, "and-cuda", ("tf_keras",))
JAX = Framework("jax", "JAX", ("jax",), "cuda12", ("flax", "optax", "equinox", "haiku"))
_ON_TORCH = ("torchvision", "lightning", "pytorch_lightning", "accelerate", "timm")
TORCH = Framework("torch", "torch", ("torch",), None, _ON_TORCH)
FRAMEWORKS = {framework.name: framework for framework in (TENSORFLOW, JAX, TORCH)}

LIBRARIES = ("keras",)  # They train on top of a framework.
BACKEND_VARIABLE = "KERAS_BACKEND"
TRAINING_MODULES = (*LIBRARIES, *FRAMEWORKS)
HOW_TO_CHOOSE = "If the job trains with another framework, name it: `env: {KERAS_BACKEND: jax}`."
# The first group is a comma for `os.environ.setdefault(...)`, and `] =` for an assignment.
_SETS_BACKEND = re.compile(r"""KERAS_BACKEND["'](\]\s*=|,)\s*["'](\w+)["']""")
_KERAS_USERS = {"keras", "keras_hub", "keras_cv", "keras_nlp", "keras_tuner"}
_TF_KERAS = re.compile(r"\b(tf|tensorflow)\.keras\b|from tensorflow import .*\bkeras\b")


@dataclass(frozen=True)
class Stack:
    """What a command trains with, as far as its code and `env` tell."""

    framework: Framework | None = None
    """With `keras` and None, the backend is the one that Keras takes by default."""
    keras: str | None = None
    """The module through which it uses Keras."""


def find_stack(folder: Path, command: Sequence[str], env: Mapping[str, str]) -> Stack:
    imports = read_imports(folder, command, env.get("PYTHONPATH", ""))
    framework, needed = _choose(imports, env), _frameworks_of(imports.required)
    if imports.required & _KERAS_USERS:
        # If the backend is worked out as the job runs, trying Keras's default would prove nothing.
        named = BACKEND_VARIABLE in " ".join([imports.source, *imports.words])
        is_open = named or "set_backend(" in imports.source or "dotenv" in imports.required
        return Stack() if framework is None and is_open else Stack(framework, "keras")
    if needed != {TENSORFLOW}:
        return Stack(framework)
    if "tf_keras" in imports.required:
        return Stack(TENSORFLOW, "tf_keras")
    if _TF_KERAS.search(imports.source):
        return Stack(framework, "tensorflow.keras")
    return Stack(TENSORFLOW)


def find_framework(
    folder: Path, command: Sequence[str], env: Mapping[str, str]
) -> Framework | None:
    """Returns the framework that the command's code or `env` choose, or None if they do not."""
    return _choose(read_imports(folder, command, env.get("PYTHONPATH", "")), env)


def find_image_framework(
    folder: Path, command: Sequence[str], env: Mapping[str, str]
) -> Framework | None:
    """Returns torch or JAX if the command cannot run without it and has no use for TensorFlow."""
    imports = read_imports(folder, command, env.get("PYTHONPATH", ""))
    framework = _choose(imports, env)
    needed = _frameworks_of(imports.required)
    if framework is TENSORFLOW or TENSORFLOW in needed:
        return None
    return framework if framework in needed or "keras" in imports.required else None


def _choose(imports: Imports, env: Mapping[str, str]) -> Framework | None:
    in_shell = (re.fullmatch(rf"{BACKEND_VARIABLE}=(\w+)", word) for word in imports.words)
    backend = next((match[1] for match in in_shell if match), env.get(BACKEND_VARIABLE))
    if match := _SETS_BACKEND.search(imports.source):
        backend = backend if match[1] == "," and backend else match[2]
    else:
        modules = imports.required
        if "keras" not in modules and not _frameworks_of(modules):
            modules = imports.optional
        direct = _frameworks_of(modules)
        if len(direct) == 1 and TENSORFLOW not in direct and "keras" not in modules:
            return direct.pop()
    return FRAMEWORKS.get(backend or "")


def _frameworks_of(modules: set[str]) -> set[Framework]:
    found = {each for each in FRAMEWORKS.values() if modules & {each.name, *each.libraries}}
    # Transformers trains with torch, but its tokenizers also serve the other frameworks.
    return {TORCH} if "transformers" in modules and not found and "keras" not in modules else found
