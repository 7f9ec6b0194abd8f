"""The frameworks that a job can train with, and which of them a target uses.

Keras is not one of them: it runs on one, which `KERAS_BACKEND` chooses.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Framework:
    name: str  # as in `import`
    title: str
    packages: tuple[str, ...]  # the canonical names under which pip installs it
    cuda_extra: str | None  # the pip extra that adds CUDA; None if its wheels always bring CUDA

    @property
    def cuda_requirement(self) -> str:
        return f"{self.name}[{self.cuda_extra}]" if self.cuda_extra else self.name


_TENSORFLOWS = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tf-nightly", "intel-tensorflow")
TENSORFLOW = Framework("tensorflow", "TensorFlow", _TENSORFLOWS, "and-cuda")
JAX = Framework("jax", "JAX", ("jax",), "cuda12")
TORCH = Framework("torch", "torch", ("torch",), None)
FRAMEWORKS = {framework.name: framework for framework in (TENSORFLOW, JAX, TORCH)}

LIBRARIES = ("keras",)  # They train on top of a framework.
BACKEND_VARIABLE = "KERAS_BACKEND"
TRAINING_MODULES = (*LIBRARIES, *FRAMEWORKS)
HOW_TO_CHOOSE = "If the job trains with another framework, name it: `env: {KERAS_BACKEND: jax}`."
# The first group is a comma for `os.environ.setdefault(...)`, and `] =` for an assignment.
_SETS_BACKEND = re.compile(r"""KERAS_BACKEND["'](\]\s*=|,)\s*["'](\w+)["']""")


def find_framework(
    folder: Path, command: Sequence[str], env: Mapping[str, str]
) -> Framework | None:
    """Returns the framework that the command's scripts or `env` choose, or None if they do not."""
    source = _read_scripts(folder, command)
    backend = env.get(BACKEND_VARIABLE)
    imported = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", source))
    direct = imported & FRAMEWORKS.keys()
    if match := _SETS_BACKEND.search(source):
        backend = backend if match[1] == "," and backend else match[2]
    elif len(direct) == 1 and not imported & {"keras", "tf_keras", TENSORFLOW.name}:
        backend = direct.pop()
    return FRAMEWORKS.get(backend or "")


def _read_scripts(folder: Path, command: Sequence[str]) -> str:
    """Returns the text of the .py files that the command names, without comment lines."""
    source = ""
    for word in command:
        with suppress(OSError, ValueError):
            if word.endswith(".py"):
                source += (folder / word).read_text(errors="replace")
    return re.sub(r"(?m)^\s*#.*", "", source)
