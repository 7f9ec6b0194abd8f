"""Finds what the loops change out of sight: in a container, or in a function that they call."""

import ast
from collections import deque
from types import CodeType, FunctionType
from typing import Any, Dict, Hashable, List, Optional, Set

from runner_probe.job.inferred.loops import is_the_scripts
from runner_probe.job.quick.source import values
from runner_probe.job.quick.source.expressions import Expressions, Scope, definition
from runner_probe.job.quick.source.stack import is_library, last_name, walk
from runner_probe.job.quick.source.values import Held, Unknown

_RESIZES = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert"),
    *("pop", "popleft", "remove", "update"),
}
_CONTAINERS = (list, dict, set, deque)


class Effects:
    """It reads the script's own functions, except those in `followed`, and no library's."""

    def __init__(self, now: Expressions, followed: Set[CodeType]) -> None:
        self._now, self._followed = now, followed
        self._called: Dict[Any, List[Any]] = {}
        self.changed: Set[Hashable] = set()
        """What `Expressions.changed` needs."""

    def add(self, statements: List[Any], scope: Scope) -> None:
        """Reads statements of a function that is followed."""
        for node in walk(statements):
            self._note_change(node, scope, ())
            if isinstance(node, ast.Call):
                self._called[node] = self._read_call(node, scope, set(self._followed))

    def statements_of(self, call: Any) -> List[Any]:
        """Returns the statements of the functions that a call in `add` leads to."""
        return self._called.get(call, [])

    def _read_call(self, call: ast.Call, caller: Scope, seen: Set[CodeType]) -> List[Any]:
        scope = self._scope_of(call, caller)
        if scope is None or scope.code in seen:
            return []
        seen.add(scope.code)
        try:
            body = definition(scope.code).body
        except Unknown:
            return []
        found, nodes = list(body), list(walk(body))
        shared = [x for n in nodes if isinstance(n, (ast.Global, ast.Nonlocal)) for x in n.names]
        for node in nodes:
            self._note_change(node, scope, shared)
            if isinstance(node, ast.Call):
                found += self._read_call(node, scope, seen)
        return found

    def _scope_of(self, call: ast.Call, caller: Scope) -> Optional[Scope]:
        function, arguments = self._object(call.func, caller), list(call.args)
        if type(function) is not FunctionType:
            function, arguments = values.find(type(function), "__call__"), [call.func, *arguments]
        elif isinstance(call.func, ast.Attribute) and function.__code__.co_varnames[:1] == (
            "self",
        ):
            arguments.insert(0, call.func.value)
        path = function.__code__.co_filename if type(function) is FunctionType else None
        if path is None or is_library(path) or not is_the_scripts(path):
            return None
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        given = [*zip(names, arguments), *((x.arg, x.value) for x in call.keywords if x.arg)]
        return Scope.of_function(function, {x: self._object(y, caller) for x, y in given})

    def _note_change(self, node: Any, scope: Scope, shared: Any) -> None:
        """`shared` has the names that the function declares `global` or `nonlocal`."""
        if isinstance(node, ast.Call) and last_name(node.func) in _RESIZES:
            container = self._object(getattr(node.func, "value", None), scope)
            if type(container) in _CONTAINERS:
                self.changed.add(id(container))
        elif isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            if isinstance(node, ast.Name) and node.id in shared:
                self.changed.add(node.id)
            elif isinstance(node, (ast.Attribute, ast.Subscript)):
                owner = self._object(node.value, scope)
                name = last_name(node) or self._object(getattr(node, "slice", None), scope)
                if type(name) is str:
                    self.changed.add((None if owner is None else id(owner), name))

    def _object(self, node: Any, scope: Scope) -> Any:
        try:
            found = self._now.value(node, scope)
        except Unknown:
            return None
        return found.value if isinstance(found, Held) else found
