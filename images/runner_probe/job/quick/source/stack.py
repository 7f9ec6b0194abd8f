"""Finds the statements that the script is in now, from its outermost loop down to the step."""

import ast
import copy
import os
import sys
from types import FrameType, FunctionType
from typing import Any, Iterator, List, Optional

from runner_probe.job.inferred.loops import has_copied_locals, is_the_scripts, lines_of
from runner_probe.job.quick.source.expressions import Scope, definition
from runner_probe.job.quick.source.values import Unknown

LOOPS = (ast.For, ast.While)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class Call:
    """One call of a function that is running."""

    def __init__(self, scope: Scope, tree: Any, path: List[Any], callee_name: str = "") -> None:
        self.scope, self.tree, self.path = scope, tree, path
        """`path` has the statements that hold the current line, the outermost first."""
        if not self.path:
            raise Unknown
        calls = [x for x in own_nodes(self.path[-1]) if isinstance(x, ast.Call)]
        named = [x for x in calls if last_name(x.func) == callee_name]
        self.call: Optional[ast.Call] = next(iter(named or calls), None)
        """The expression that is being called."""

    @classmethod
    def of_frame(cls, frame: FrameType, callee_name: str) -> "Call":
        code, variables = frame.f_code, frame.f_locals
        scope = Scope(code, dict(variables), frame.f_globals)
        if has_copied_locals(code) and sys.gettrace() is None:
            variables.clear()  # The copy would keep the last batch in memory.
        tree = definition(code)
        return cls(scope, tree, _statements_at(tree, frame.f_lineno, callee_name), callee_name)

    @classmethod
    def for_each(cls, method: Any, numbers: range) -> "Call":
        """Returns a call that is about to run the method's body once for each of the numbers."""
        function = getattr(method, "__func__", method)
        if type(function) is not FunctionType or is_library(function.__code__.co_filename):
            raise Unknown
        names = list(function.__code__.co_varnames[: function.__code__.co_argcount])
        own = {names.pop(0): method.__self__} if names and function is not method else {}
        if not names:
            raise Unknown
        tree: Any = ast.parse(f"for {names[0]} in {numbers}: pass")
        body = copy.deepcopy(definition(function.__code__).body)
        tree.body[0].body = [_ReturnsAsContinue().visit(node) for node in body]
        return cls(Scope.of_function(function, own), tree, tree.body)

    @property
    def is_in_library(self) -> bool:
        return is_library(self.scope.code.co_filename)

    @property
    def loops(self) -> List[Any]:
        return [node for node in self.path if isinstance(node, LOOPS)]

    def is_repeated_by(self, node: Any) -> bool:
        """True if the node is another call of the function that is being called."""
        if not isinstance(node, ast.Call) or self.call is None or node is self.call:
            return False
        return ast.dump(node.func) == ast.dump(self.call.func)

    def is_on_each_item(self, loop: Any) -> bool:
        """True for the loop in `for optimizer in optimizers: optimizer.step()`."""
        name, function = (
            getattr(getattr(loop, "target", None), "id", ""),
            self.call and self.call.func,
        )
        is_step = last_name(function) == "step" and loop in self.path
        return is_step and name in words(self.call).split()

    def end_path_at(self, statement: Any) -> None:
        self.path, self.call = self.path[: self.path.index(statement) + 1], None

    def is_repeated_after(self, statement: Any) -> bool:
        """True if the call comes again after one of the statements that the function is in."""
        path = self.path[: self.path.index(statement) + 1]
        for holder, inner in zip([self.tree, *path], path):
            block = next(block for block in blocks(holder) if inner in block)
            if any(map(self.is_repeated_by, walk(block[block.index(inner) + 1 :]))):
                return True
        return False


class _ReturnsAsContinue(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> Any:
        return ast.copy_location(ast.Continue(), node)


def running_calls() -> List[Call]:
    """Returns the script's calls, outermost first, and those of libraries that are in a loop."""
    found: List[Call] = []
    frame: Optional[FrameType] = sys._getframe(1)
    callee = ""
    while frame is not None:
        code = frame.f_code
        if is_the_scripts(code.co_filename):
            try:
                call = Call.of_frame(frame, found[0].scope.code.co_name if found else callee)
            except Unknown:
                # A lambda is part of its caller's line. Any other function may hold a loop.
                is_file = not code.co_filename.startswith("<") and not is_library(code.co_filename)
                if is_file and not code.co_name.startswith("<"):
                    return []
            else:
                found[:0] = [call] if call.loops or not call.is_in_library else []
        frame, callee = frame.f_back, code.co_name
    return found


def is_library(path: str) -> bool:
    return "-packages" + os.sep in path


def blocks(statement: Any) -> List[List[Any]]:
    own = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return own + [
        each.body for name in ("handlers", "cases") for each in getattr(statement, name, [])
    ]


def walk(nodes: List[Any]) -> Iterator[Any]:
    """Yields the nodes and all that they hold, except what is inside a definition."""
    pending = list(nodes)
    for node in pending:
        yield node
        pending += [] if isinstance(node, DEFINITIONS) else ast.iter_child_nodes(node)


def own_nodes(statement: Any) -> Iterator[Any]:
    """Yields the nodes of a statement's expressions, without those of the statements in it."""
    parts = ast.iter_child_nodes(statement)
    return walk([part for part in parts if isinstance(part, (ast.expr, ast.withitem))])


def last_name(node: Any) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def words(node: Any) -> str:
    """Returns the names, attributes and strings in an expression, with spaces between them."""
    texts = (last_name(x) or vars(x).get("value", vars(x).get("s")) for x in ast.walk(node))
    return " ".join(text for text in texts if isinstance(text, str))


def place(scope: Scope, node: Any) -> str:
    return f"{os.path.basename(scope.code.co_filename)}:{node.lineno}"


def _statements_at(holder: Any, line: int, callee_name: str) -> List[Any]:
    def likelihood(statement: Any) -> List[bool]:
        """Tells apart the statements of a line such as `optimizer.step(); steps += 1`."""
        names = [last_name(x.func) for x in walk([statement]) if isinstance(x, ast.Call)]
        return [callee_name in names, "step" in names, bool(names)]

    inner = [x for block in blocks(holder) for x in block if line in lines_of(x)]
    if not inner:
        return []
    running = max(inner, key=likelihood)
    return [running, *_statements_at(running, line, callee_name)]
