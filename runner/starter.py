"""Finds a project's training command, and writes the job file that `runner init` gives it."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from runner.execution.secrets import secrets_in
from runner.imports import notebook_code, read_imports
from runner.job import Overrides, load_job
from runner.job.document import Null
from runner.job.ignores import Ignores, is_never_copied
from runner.job.implied import command_job, name_of_command

# Judgements, which keep the search to a moment in a large repository or a home folder.
_MAX_LEVELS, _MAX_SCRIPTS, _MAX_LISTED = 3, 300, 5
_TRAINS = re.compile(
    r"\.fit\(|\.backward\(|(?i:trainer)\.train\(|GradientTape\(|value_and_grad\(|jax\.grad\("
)
_STARTS_ITSELF = re.compile(r"(?m)^if __name__ ==|^(for |while |with |[\w.]+\(|\w+ = \w+\.fit\()")
_TARGETS = """\
repeats: 3
targets:
  cpu: {device: cpu}
  gpu: {device: auto}  # With `price_per_hour` on each target, the report also compares costs.
"""


def training_commands(folder: Path) -> list[tuple[str, ...]]:
    """Returns a command for each script or notebook that trains a model, the likeliest first."""
    if folder == Path.home():
        return []
    scripts = sorted(_scripts_in(folder, Ignores.above(folder), _MAX_LEVELS), key=_unlikeliness)
    commands = []
    for script in scripts[:_MAX_SCRIPTS]:
        with suppress(OSError, ValueError):
            is_notebook = script.suffix == ".ipynb"
            text = notebook_code(script) if is_notebook else script.read_text("utf-8", "replace")
            if is_notebook or _STARTS_ITSELF.search(text):
                command = _command_for(script.relative_to(folder), folder)
                if _TRAINS.search(read_imports(folder, command).source):
                    commands.append(command)
        if len(commands) == _MAX_LISTED:
            break
    return commands


def job_file_for(commands: Sequence[Sequence[str]], folder: Path) -> str:
    """Returns a job file that runs the first command as `runner compare -- COMMAND` would."""
    command, *others = commands
    load_job(folder, Overrides(command=tuple(command)))  # A mistake shows before a file is written.
    keys = command_job(command, folder, ())
    first = {"name": name_of_command(command, folder), "command": shlex.join(keys.pop("command"))}
    for name, value in keys.get("env", {}).items():
        text = os.environ[name] if isinstance(value, Null) else value
        keys["env"][name] = None if secrets_in(name, text) else text
    lines = [f"# Or: {shlex.join(other)}\n" for other in others]
    return "".join([_as_yaml(first), *lines, _as_yaml(keys), _TARGETS])


def _as_yaml(keys: Mapping[str, object]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=float("inf"))


def _scripts_in(folder: Path, ignores: Ignores, levels: int) -> Iterator[Path]:
    with suppress(OSError):
        ignores = ignores.inside(folder)
        for path in sorted(folder.iterdir()):
            is_test = path.name in ("test", "tests") or path.name.startswith("test_")
            if path.name.startswith(".") or is_test or ignores.ignores(path):
                continue
            if path.suffix in (".py", ".ipynb") and path.name not in ("__init__.py", "setup.py"):
                yield path
            elif levels and path.is_dir() and not is_never_copied(path):
                yield from _scripts_in(path, ignores, levels - 1)


def _unlikeliness(script: Path) -> tuple[bool, bool, bool, bool, int]:
    return (
        script.suffix != ".py",
        script.stem != "train",
        "train" not in script.stem,
        script.stem not in ("main", "__main__"),
        len(script.parts),
    )


def _command_for(script: Path, folder: Path) -> tuple[str, ...]:
    """A script inside a package is run as a module, so that it can import its neighbours."""
    if script.suffix == ".ipynb":
        return (str(script),)
    parts = script.with_suffix("").parts
    if len(parts) == 1 or not (folder / script.parent / "__init__.py").exists():
        return "python", str(script)
    if parts[0] == "src" and not (folder / "src" / "__init__.py").exists():
        parts = parts[1:]
    return "python", "-m", ".".join(parts).removesuffix(".__main__")
