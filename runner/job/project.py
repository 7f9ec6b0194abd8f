"""Finds a project's root, and the folders from which its own packages are imported."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from runner.imports import read_imports
from runner.job.files import absolute_path, why_missing
from runner.job.mistakes import Mistakes

PROJECT_FILES = (
    *("pyproject.toml", "setup.py", "requirements.txt", "uv.lock"),
    *("environment.yml", "environment.yaml", "Dockerfile"),
)
_PACKAGE_TABLE = re.compile(r"(?m)^\[(project|build-system|tool\.poetry)\]")
# As in `where = ["lib"]`, `package_dir={"": "lib"}` and Poetry's `from = "lib"`.
_SOURCE_FOLDER = re.compile(r"""(?:\bwhere|\bfrom|""|'') ?[=:] ?\[?["']?(\w[\w/-]*)""")
_USES_SRC_AS_PACKAGE = re.compile(r"(?m)(^\s*(from|import)|-m) src\b")


def find_depth(folder: Path) -> int:
    """Returns how many levels the folder is below its project's root.

    The root is the top of the repository. Without one, it is the nearest folder that has a file
    such as pyproject.toml, or else this folder. A home folder is never the root of one below it.
    """
    too_wide = (Path.home(), *Path.home().parents, Path("/tmp"))
    levels = [folder, *(each for each in folder.parents if each not in too_wide)]
    for markers in ((".git",), PROJECT_FILES):
        for level in levels:
            if any(os.path.exists(level / name) for name in markers):
                return len(folder.parts) - len(level.parts)
    return 0


def depth_of_root(written: str, folder: Path, mistakes: Mistakes) -> int:
    """Checks the job key `root`, and returns how many levels the job's folder is below it."""
    root = absolute_path(written, folder)
    if not os.path.exists(root):
        mistakes.add(("root",), f"root: {why_missing(root)}")
    elif not folder.is_relative_to(root.resolve()):
        mistakes.add(("root",), "root: it must be the job's folder or one above, as in `root: ..`")
    else:
        return len(folder.parts) - len(root.resolve().parts)
    return 0


def import_folders(folder: Path, depth: int, command: Sequence[str]) -> list[str]:
    """Returns the project's folders that go on PYTHONPATH, as paths from the job's folder.

    Without them, a project that was installed with `pip install -e .` would be imported from the
    user's own files and not from the run's copy.
    """
    source = f"{' '.join(command)}\n{read_imports(folder, command).source}"
    found = []
    for level in (folder, *folder.parents)[: depth + 1]:
        is_package = (level / "src" / "__init__.py").exists() or _USES_SRC_AS_PACKAGE.search(source)
        if (level / "src").is_dir() and not is_package:
            found.append(level / "src")
        elif _is_installable(level):
            found += _declared_source_folders(level) or [level]
    return [os.path.relpath(each, folder) for each in found]


def _is_installable(folder: Path) -> bool:
    has_table = _PACKAGE_TABLE.search(_read(folder / "pyproject.toml"))
    return (folder / "setup.py").is_file() or bool(has_table)


def _declared_source_folders(project: Path) -> list[Path]:
    """Returns the folders, such as lib, in which the project says that its packages are."""
    text = "\n".join(_read(project / name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    folders = (project / name for name in dict.fromkeys(_SOURCE_FOLDER.findall(text)))
    return [each for each in folders if each.is_dir() and not (each / "__init__.py").exists()]


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
