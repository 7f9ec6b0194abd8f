"""Writes the job that a typed command, a bare script or a notebook stands for."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from runner.job import values
from runner.job.cases import escape_variables
from runner.job.document import Null
from runner.job.found_data import input_arguments
from runner.job.project import find_depth

Document = dict[str, Any]

_DATA_FOLDER = "runner-data"
# These change how a framework trains, and a container would not get them from the shell.
_FRAMEWORK_VARIABLE = re.compile(
    r"KERAS_BACKEND|XLA_FLAGS|(OMP|MKL)_NUM_THREADS|WANDB_MODE|(JAX|TORCH|PYTORCH)_\w+"
    # Terraform's variables start with TF_ too, and hold tokens.
    r"|TF_(XLA|ENABLE|USE_LEGACY|DETERMINISTIC|CUDNN|GPU|FORCE_GPU|NUM|CPP)_\w+"
)
_PLACE_VARIABLE = re.compile(r".*_(HOME|DIR|PATH|PLATFORMS?|PLATFORM_NAME|VERSION)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SYSTEM_FOLDERS = ("dev", "proc", "sys", "bin", "usr", "etc")


def script_job(script: Path) -> Document:
    name = f"./{script.name}" if script.name.startswith("-") else script.name
    if script.suffix.lower() == ".ipynb":
        return command_job([name], script.parent, ())
    return {"command": ["python", escape_variables(name)]}


def command_job(typed: Sequence[str], folder: Path, params: Collection[str]) -> Document:
    """Returns the job of a command that is run from `folder`, as the keys of a job file."""
    words, depth = _split_if_quoted(list(typed), folder), find_depth(folder)
    env: dict[str, str] = {
        name: Null()
        for name in sorted(os.environ)
        if _FRAMEWORK_VARIABLE.fullmatch(name) and not _PLACE_VARIABLE.fullmatch(name)
    }
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        env[assignment[1]], words = escape_variables(assignment[2]), words[1:]
    job: Document = {"root": "/".join([".."] * depth) or ".", "environment": "auto"}
    job |= _choose_program(words, folder)
    words = job["command"]
    root = (folder, *folder.parents)[depth]
    data = _make_paths_relative(words, folder, root)
    job["command"] = [_escape_unknown(word, {*params, "gpus"}) for word in words]
    if python_path := _python_path(folder, root):
        env.setdefault("PYTHONPATH", escape_variables(python_path))
    return job | {key: value for key, value in (("env", env), ("data", data)) if value}


def name_of_command(command: Sequence[str], folder: Path) -> str:
    """Returns the name of the command's script or module, or else that of its folder."""
    for before, word in zip(["", *command], command, strict=False):
        if word.endswith((".py", ".ipynb", ".sh")) and " " not in word:
            return Path(word).stem
        if before == "-m" and word != "torch.distributed.run":
            return word
    return folder.name or "job"


def _split_if_quoted(words: list[str], folder: Path) -> list[str]:
    """Takes a whole command in one pair of quotes, as hyperfine does."""
    if len(words) > 1 or " " not in words[0].strip() or os.path.exists(folder / words[0]):
        return words
    try:
        return values.split_command(words[0])
    except ValueError:
        return ["sh", "-c", words[0]]


def _choose_program(words: list[str], folder: Path) -> Document:
    """Returns the job keys that start the command: `command`, and any others that it needs."""
    program = words[0]
    is_python = re.fullmatch(r"i?python[0-9.]*", Path(program).name)
    script = words[1:] if is_python else words
    if script and script[0].lower().endswith(".ipynb"):
        has_own_python = "/" in program and Path(program).name.startswith("python")
        return {"command": script} | ({"python": program} if has_own_python else {})
    if "/" in program and os.path.exists((folder / program).parent / "python"):
        # A virtual environment is never copied, so its programs are run from where they are.
        name = "python" if Path(program).name.startswith("python") else Path(program).name
        python = program if name == "python" else str(Path(program).with_name("python"))
        return {"command": [name, *words[1:]], "python": python}
    is_file = os.path.isfile(folder / program)
    if program.endswith(".py") and not ("/" in program and os.access(folder / program, os.X_OK)):
        return {"command": ["python", *words]}
    if is_file and program.endswith(".sh") and not os.access(folder / program, os.X_OK):
        return {"command": ["bash", *words]}
    if is_file and program.endswith(".sh") and "/" not in program:
        return {"command": [f"./{program}", *words[1:]]}
    return {"command": words}


def _make_paths_relative(words: list[str], folder: Path, root: Path) -> dict[str, str]:
    """Rewrites the absolute paths in a command. Returns the `data` that they then refer to.

    A container has none of them, and a process should not reach the project's own files.
    """
    data: dict[str, str] = {}
    inputs = dict(input_arguments(words))
    for index, word in enumerate(words):
        start, equals, value = word.rpartition("=")
        path = Path(os.path.normpath(value))
        if not path.is_absolute() or len(path.parts) < 2 or path.parts[1] in _SYSTEM_FOLDERS:
            continue
        if path.is_relative_to(root):
            words[index] = f"{start}{equals}{'' if index else './'}{os.path.relpath(path, folder)}"
        elif index in inputs and os.path.exists(path) and not folder.is_relative_to(path):
            if path.suffix in (".py", ".sh") or path == Path("/tmp"):
                continue
            name = f"{_DATA_FOLDER}/{len(data) + 1}/{path.name}"
            name = next((known for known in data if data[known] == str(path)), name)
            data[name], words[index] = str(path), f"{start}{equals}{name}"
        if value.endswith("/") and words[index] != word:
            words[index] += "/"
    return data


def _python_path(folder: Path, root: Path) -> str:
    """Returns the shell's PYTHONPATH, pointed at the run's copy, if any of it is in the project."""
    paths = [
        Path(os.path.normpath(folder / p)) for p in os.getenv("PYTHONPATH", "").split(":") if p
    ]
    if not any(path.is_relative_to(root) for path in paths):
        return ""
    return ":".join(os.path.relpath(p, folder) if p.is_relative_to(root) else str(p) for p in paths)


def _escape_unknown(word: str, names: Collection[str]) -> str:
    """Leaves `${name}` to the job's own shell, unless it is one of ours."""
    return re.sub(r"\$\{([^}]*\})?", lambda m: m[0] if m[0][2:-1] in names else f"${m[0]}", word)
