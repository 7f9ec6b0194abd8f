"""Reads which modules a job's command imports, without running it."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

_MAX_FILES = 500  # A judgement: a project names its framework long before this many of its files.
_IMPORT_LINE = re.compile(r"(?m)^\s*(?:from|import) ([\w.]+)")


@dataclass
class Imports:
    """What the command's scripts, and the project's modules that they use, import from outside."""

    required: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)
    """Imported under `try` or `if TYPE_CHECKING`, so the job may run without them."""
    source: str = ""
    """The text of all those files, scripts first, without comment lines."""
    words: list[str] = field(default_factory=list)
    """The words of the command, and of the shell scripts that it names."""


def read_imports(folder: Path, command: Sequence[str], python_path: str = "") -> Imports:
    """Follows the command's imports through the job's folder and `python_path`."""
    words = _split(command)
    words += _split([_read(folder / word) for word in words if word.endswith(".sh")])
    notebooks = "\n".join(_read(folder / word) for word in words if word.endswith(".ipynb"))
    words += _split(re.findall(r"(?m)^\s*(?:!|%run )(.*)", notebooks))
    scripts = [folder / word for word in words if word.endswith((".py", ".ipynb"))]
    roots = [*(script.parent for script in scripts), folder, folder / "src"]
    roots += [folder / ".." / "src"]
    roots += [folder / part for part in python_path.split(":") if not Path(part).is_absolute()]
    for flag, module in pairwise(words):
        if flag == "-m":
            scripts += _module_files(f"{module}.__main__", roots)

    found, queue = Imports(words=words), [(script, False) for script in scripts]
    seen = set(queue)
    for path, in_optional_file in queue:  # The queue grows as modules are found.
        text = _read(path)
        found.source += re.sub(r"(?m)^\s*#.*", "", text) + "\n"
        for level, name, optional in _parse(text):
            optional |= in_optional_file
            files = _module_files(name, path.parents[level - 1 : level] if level else roots)
            if not files and not level:
                (found.optional if optional else found.required).add(name.partition(".")[0])
            for entry in ((file, optional) for file in files):
                if entry not in seen and len(seen) < _MAX_FILES:
                    seen.add(entry)
                    queue.append(entry)
    return found


def notebook_code(path: Path) -> str:
    """Returns the text of a notebook's code cells. Raises ValueError if it is no notebook."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    except (KeyError, TypeError) as error:
        raise ValueError("it has no list of cells") from error


def _split(texts: Sequence[str]) -> list[str]:
    """Returns the words of shell commands, as in `sh -c "cd . && python train.py"`."""
    words: list[str] = []
    for text in texts:
        parts = re.findall(r"""[^\s;&|'"]+""", text)
        words += parts if parts == [text] else [text, *parts]  # A file's name may hold a space.
    return words


def _read(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.suffix == ".ipynb":
            return notebook_code(path)
        if path.is_file():
            return path.read_text("utf-8-sig", errors="replace")
    return ""


def _module_files(name: str, roots: Sequence[Path]) -> list[Path]:
    """Returns the project's own files that run when the dotted name is imported."""
    parts = name.split(".")
    for root in roots:
        stems = [root.joinpath(*parts[: count + 1]) for count in range(len(parts))]
        paths = [path for stem in stems for path in (Path(f"{stem}.py"), stem / "__init__.py")]
        with suppress(OSError, ValueError):
            if files := [path for path in paths if path.is_file()]:
                return files
    return []


def _parse(text: str) -> list[tuple[int, str, bool]]:
    """Returns each import's number of leading dots, its dotted name, and whether it is optional."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(_imports_in(ast.parse(text), optional=False))
    except (SyntaxError, ValueError, RecursionError):
        # The script may be written for a newer Python than ours, or be a notebook with magics.
        return [(0, name, False) for name in _IMPORT_LINE.findall(text) if name[0] != "."]


def _imports_in(node: ast.AST, optional: bool) -> Iterator[tuple[int, str, bool]]:
    if isinstance(node, ast.Import):
        yield from ((0, alias.name, optional) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        yield from ((node.level, prefix + alias.name, optional) for alias in node.names)
    elif isinstance(node, ast.Try):
        optional |= any(map(_carries_on, node.handlers))
    elif isinstance(node, ast.If):
        optional |= "TYPE_CHECKING" in ast.dump(node.test)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports_in(child, optional)


def _carries_on(handler: ast.ExceptHandler) -> bool:
    """True unless the `except` clause ends by raising or by calling `exit`."""
    return not re.match(r"raise\b|(sys\.)?exit\(", ast.unparse(handler.body[-1]))
