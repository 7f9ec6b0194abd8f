"""Finds the places in a user's script where a setting's lines go. The script is only read."""

import ast
import re
import warnings
from collections.abc import Sequence
from itertools import accumulate, takewhile
from pathlib import Path

from runner.analysis import wording

_MAX_LINES_NAMED = 3  # A judgement: a longer list is no help in finding the place.
_LOSS = r"criterion|loss_(?:fn|func|function)|\w+_loss|\w*cross_entropy\w*"
_HAS_NO_WEIGHTS = re.compile("loss|criterion|acc|metric|transform$")


class Script:
    """A script that is missing, or is not Python, has no calls and no imports."""

    def __init__(self, path: Path | None) -> None:
        self._name = path.name if path else ""
        self._tree = ast.Module([], [])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Its invalid escapes are not our business.
                self._tree = ast.parse(path.read_bytes() if path else "")
        except (OSError, SyntaxError, ValueError, RecursionError):
            pass

    def calls(self, pattern: str) -> list[ast.Call]:
        """Returns the calls whose function's dotted name matches the pattern at its end."""
        name = re.compile(rf"(?:^|\.)(?:{pattern})$")
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call))
        found = [call for call in calls if name.search(ast.unparse(call.func))]
        return sorted(found, key=line_of)

    def arguments(self, pattern: str, keyword: str, is_first: bool = True) -> list[ast.expr]:
        """Returns what these calls get for a parameter. Only the first may lack its keyword."""
        calls = self.calls(pattern)
        given = [each.value for call in calls for each in call.keywords if each.arg == keyword]
        return given + [call.args[0] for call in calls if call.args and is_first]

    def first_argument(self, pattern: str, keyword: str) -> str | None:
        """Returns the variable that these calls get first, if it is the same in all of them."""
        names = {each.id for each in self.arguments(pattern, keyword) if isinstance(each, ast.Name)}
        return names.pop() if len(names) == 1 else None

    def trained_models(self) -> dict[str, int]:
        """Returns each torch model whose `parameters()` an optimizer gets, and the line of that."""
        models: dict[str, int] = {}
        for call in self.calls(r"[A-Z]\w*"):
            first = [*call.args, *(each.value for each in call.keywords)][:1]
            for name in re.findall(r"([\w.]+)\.parameters\(\)", "".join(map(ast.unparse, first))):
                # A script may train only `model.head`, and call `model`.
                owners = accumulate(name.split("."), lambda owner, part: f"{owner}.{part}")
                called = (each for each in owners if self.calls(re.escape(each)))
                models.setdefault(next(called, name), call.lineno)
        return models

    def goes_to_a_loss(self, call: ast.Call) -> bool:
        """True if the call's whole result is an argument of a loss, and so is likely one tensor."""
        names = self.assigned_from(call)
        given = (each for loss in self.calls(_LOSS) for each in loss.args)
        return any(each is call or [ast.unparse(each)] == names for each in given)

    def assigned_from(self, call: ast.Call) -> list[str]:
        """Returns the variables that get the call's results, as `a` and `b` do in `a, b = f()`."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Assign) and node.value is call:
                target = node.targets[0]
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                return [ast.unparse(part) for part in parts]
        return []

    def called_in(self, function: str) -> set[str]:
        """Returns the dotted names that the functions of this name call."""
        return {
            ast.unparse(call.func)
            for node in ast.walk(self._tree)
            if isinstance(node, ast.FunctionDef) and node.name == function
            for call in ast.walk(node)
            if isinstance(call, ast.Call)
        }

    def modules(self) -> set[str]:
        """Returns the attributes of `self` that are assigned to, and are not named like a loss."""
        assignments = (node for node in ast.walk(self._tree) if isinstance(node, ast.Assign))
        names = {ast.unparse(target) for node in assignments for target in node.targets}
        return {n for n in names if n.startswith("self.") and not _HAS_NO_WEIGHTS.search(n)}

    def subclasses(self, pattern: str) -> list[ast.ClassDef]:
        name = re.compile(rf"(?:^|\.)(?:{pattern})$")
        classes = (node for node in ast.walk(self._tree) if isinstance(node, ast.ClassDef))
        return [each for each in classes if any(name.search(ast.unparse(b)) for b in each.bases)]

    def imports(self, package: str) -> list[ast.stmt]:
        """Returns the statements at the top level that import the package, or a part of it."""
        return [
            node
            for node in self._tree.body
            if (isinstance(node, ast.Import) and any(_is_in(a.name, package) for a in node.names))
            or (isinstance(node, ast.ImportFrom) and _is_in(node.module or "", package))
        ]

    def end_of_imports(self, *packages: str) -> int | None:
        """Returns the last line of the first group of imports with one of these packages.

        A script may import more of them later, when it has already made its model.
        """
        if not (imports := [node for package in packages for node in self.imports(package)]):
            return None
        rest = self._tree.body[min(map(self._tree.body.index, imports)) :]
        *_, last = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), rest)
        return last.end_lineno

    def has_import(self, statement: str, until_line: int) -> bool:
        return any(
            ast.unparse(node) == statement and node.lineno <= until_line for node in self._tree.body
        )

    def lacks_name(self, package: str) -> bool:
        """True if the script could be read, and no import in it defines the package's own name."""
        imports = (node for node in ast.walk(self._tree) if isinstance(node, ast.Import))
        names = (each.name for node in imports for each in node.names if not each.asname)
        return bool(self._tree.body) and not any(_is_in(name, package) for name in names)

    def at(self, lines: Sequence[int]) -> str:
        """Returns words such as ` (train.py, line 12)`, or none if the lines would not help."""
        numbers = [str(line) for line in sorted(set(lines))]
        if not 0 < len(numbers) <= _MAX_LINES_NAMED:
            return ""
        return (
            f" ({self._name}, {'lines' if len(numbers) > 1 else 'line'} {wording.listing(numbers)})"
        )


def line_of(call: ast.Call) -> int:
    """Returns the line of the opening bracket, which in a chain of calls is not the first."""
    return call.func.end_lineno or call.lineno


def _is_in(module: str, package: str) -> bool:
    return module.partition(".")[0] == package
