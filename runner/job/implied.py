"""Writes the job that a typed command, a bare script or a notebook stands for."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from runner.job import values
from runner.job.cases import escape_variables
from runner.job.document import Null
from runner.job.path_names import input_arguments, output_arguments
from runner.job.project import find_depth

Document = dict[str, Any]

OUTPUT_FOLDER = "runner-output"
"""Where in the run's copy an output goes that the command sent to an absolute path."""
_DATA_FOLDER = "runner-data"
# These change how a framework trains, and a container would not get them from the shell.
FRAMEWORK_VARIABLE = re.compile(
    r"KERAS_BACKEND|XLA_FLAGS|(OMP|MKL)_NUM_THREADS|WANDB_MODE|(JAX|TORCH|PYTORCH)_\w+"
    # Terraform's variables start with TF_ too, and hold tokens.
    r"|TF_(XLA|ENABLE|USE_LEGACY|DETERMINISTIC|CUDNN|GPU|FORCE_GPU|NUM|CPP)_\w+"
)
_PLACE_VARIABLE = re.compile(r".*_(HOME|DIR|PATH|PLATFORMS?|PLATFORM_NAME|VERSION)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PLAIN_ASSIGNMENTS = re.compile(r"^\s*([A-Za-z_]\w*=[\w./:@+,=-]* +)+(?=\S)")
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
        if FRAMEWORK_VARIABLE.fullmatch(name) and not _PLACE_VARIABLE.fullmatch(name)
    }
    assigned, words = _split_assignments(words)
    env |= {name: escape_variables(value) for name, value in assigned.items()}
    job: Document = {"root": "/".join([".."] * depth) or ".", "environment": "auto"}
    job |= _choose_program(words, folder)
    words = job["command"]
    root = (folder, *folder.parents)[depth]
    data = _make_paths_relative(words, folder, root)
    job["command"] = [_escape_unknown(word, {*params, "gpus"}) for word in words]
    python_path = assigned.get("PYTHONPATH", os.getenv("PYTHONPATH", ""))
    if in_copy := _python_path(python_path, folder, root):
        env["PYTHONPATH"] = escape_variables(in_copy)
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
    # A variable must reach `env`, where its value is masked if it is a secret.
    rest = _PLAIN_ASSIGNMENTS.sub("", words[0])
    try:
        return [*shlex.split(words[0].removesuffix(rest)), *values.split_command(rest)] or words
    except ValueError:
        return ["sh", "-c", words[0]]


def _split_assignments(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the variables that are set before the command, as in `env A=1`, and the rest."""
    assigned = {}
    if words[0] == "env" and len(words) > 2 and _ASSIGNMENT.fullmatch(words[1]):
        words = words[1:]
    while len(words) > 1 and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        assigned[assignment[1]], words = assignment[2], words[1:]
    return assigned, words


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
    inputs, outputs = dict(input_arguments(words)), output_arguments(words)
    for index, word in enumerate(words):
        start, equals, value = word.rpartition("=")
        path = Path(os.path.normpath(value))
        if not path.is_absolute() or len(path.parts) < 2:
            continue
        if inside := _in_project(path, root):
            name = f"{'' if index else './'}{os.path.relpath(inside, folder)}"
        elif path.parts[1] in _SYSTEM_FOLDERS:
            continue
        elif index in outputs:
            # Left as it is, it would be overwritten, and each run could resume from the last.
            name = f"{OUTPUT_FOLDER}/{index}" + ("" if os.path.isdir(path) else f"/{path.name}")
        elif index in inputs and _can_be_data(path, folder):
            name = f"{_DATA_FOLDER}/{len(data) + 1}/{path.name}"
            name = next((known for known in data if data[known] == str(path)), name)
            data[name] = str(path)
        else:
            continue
        words[index] = f"{start}{equals}{name}{'/' if value.endswith('/') else ''}"
    return data


def _can_be_data(path: Path, folder: Path) -> bool:
    is_too_wide = folder.is_relative_to(path) or path in (Path("/tmp"), Path.home())
    return os.path.exists(path) and path.suffix not in (".py", ".sh") and not is_too_wide


def _in_project(path: Path, root: Path) -> Path | None:
    """Returns the path as one below `root`, also if it gets there by a link, as $PWD may."""
    for start in (*reversed(path.parents), path):
        if (real := Path(os.path.realpath(start))).is_relative_to(root):
            return real / path.relative_to(start)
    return None


def _python_path(text: str, folder: Path, root: Path) -> str:
    """Returns a PYTHONPATH pointed at the run's copy, if any of it is in the project."""
    paths = [Path(os.path.normpath(folder / part)) for part in text.split(":") if part]
    inside = {path: found for path in paths if (found := _in_project(path, root))}
    parts = (os.path.relpath(inside[p], folder) if p in inside else str(p) for p in paths)
    return ":".join(parts) if inside else ""


def _escape_unknown(word: str, names: Collection[str]) -> str:
    """Leaves `${name}` to the job's own shell, unless it is one of ours."""
    return re.sub(r"\$\{([^}]*\})?", lambda m: m[0] if m[0][2:-1] in names else f"${m[0]}", word)
