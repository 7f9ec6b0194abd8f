"""Writes the head of a loop's copy, and finds the turn that the loop is in now."""

import ast
from typing import Any, Iterator, List, Optional, Tuple

from runner_probe.job.quick.source.counters import Counters
from runner_probe.job.quick.source.expressions import Scope
from runner_probe.job.quick.source.stack import walk
from runner_probe.job.quick.source.values import Changing, Items, Unknown


class Loop:
    def __init__(self, node: Any, index: int, scope: Scope, counters: Counters) -> None:
        self._node, self._index, self._scope, self._counters = node, index, scope, counters
        self.position, self.has_variables = 0, False

    def head(self, is_running: bool, loader_position: Optional[Tuple[int, int]]) -> List[str]:
        """Returns the lines before the loop's body. Every turn takes one item of `fuel`."""
        node, index, counters = self._node, self._index, self._counters
        if isinstance(node, ast.While):
            return ["for _ in fuel:"]
        try:
            code, doubt = counters.items(node.iter, self._scope), []
        except Changing:  # So one epoch does not tell the length of the others.
            code, doubt = counters.constant(Items(None)), ["doubt()"]
        items = counters.first_items.setdefault(node, counters.current(code) or Items(None))
        if is_running:
            code, self.position = counters.constant(items), self._position(items, loader_position)
        pattern, first = self._pattern(node.target, items), self.position
        turns = f"range({first}, size{index}), items{index}.start_at({first}, size{index})"
        return [
            *doubt,
            f"items{index} = {code.text}",
            f"size{index} = size_of(items{index}, {index})",
            f"for _, turn{index}, {pattern} in zip(fuel, {turns}):",
        ]

    def _pattern(self, target: Any, items: Items) -> str:
        counters, scope = self._counters, self._scope
        if _unpacks(target, items):
            return (
                "(" + "".join(self._pattern(*x) + ", " for x in zip(target.elts, items.parts)) + ")"
            )
        if not isinstance(target, ast.Name) or not isinstance(items.parts, (range, tuple)):
            counters.unknown.update(counters.keys(target, scope))
            counters.resized.update(counters.keys(target, scope))
        elif counters.key(target, scope) in counters.needed:
            self.has_variables = True
            return counters.name(target, scope)
        return "_"

    def _position(self, items: Items, loader_position: Optional[Tuple[int, int]]) -> int:
        for target, known in _known_parts(self._node.target, items):
            is_shared = self._counters.stores.get(self._scope.key(target.id), 0) > 1
            if self._is_assigned_in_body(target.id) or (is_shared and target.id == "_"):
                continue
            value = self._counters.now.value(target, self._scope)
            if isinstance(known, range):
                if type(value) is not int or value not in known:
                    raise Unknown
                return known.index(value)
            same = (
                x is value or getattr(x, "value", x) is getattr(value, "value", value)
                for x in known
            )
            return next((index for index, is_same in enumerate(same) if is_same), 0)
        return loader_position[1] if loader_position and loader_position[0] == items.size else 0

    def _is_assigned_in_body(self, name: str) -> bool:
        """True if the script changes the variable at the start of a turn, as in `epoch += 1`."""
        changes = [x for x in self._node.body if isinstance(x, (ast.Assign, ast.AugAssign))]
        names = (x for x in walk(changes) if isinstance(x, ast.Name))
        return any(x.id == name and isinstance(x.ctx, ast.Store) for x in names)


def size_now(node: Any, scope: Scope, counters: Counters) -> Optional[int]:
    """Returns the number of turns that a `for` would have if it began now."""
    if not isinstance(node, ast.For):
        return None
    try:
        return getattr(counters.current(counters.items(node.iter, scope)), "size", None)
    except Changing:
        return None


def conditions(node: Any) -> List[Any]:
    """Returns the test of a `while` as statements of the form `if not ...: break`."""
    if not isinstance(node, ast.While):
        return []
    test = node.test
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    tests = (ast.UnaryOp(ast.Not(), part) for part in parts)
    return [ast.copy_location(ast.If(test, [ast.Break()], []), node) for test in tests]


def _unpacks(target: Any, items: Items) -> bool:
    is_tuple = isinstance(target, (ast.Tuple, ast.List)) and isinstance(items.parts, list)
    return is_tuple and len(target.elts) == len(items.parts)


def _known_parts(target: Any, items: Items) -> Iterator[Tuple[ast.Name, Any]]:
    if _unpacks(target, items):
        for each in zip(target.elts, items.parts):
            yield from _known_parts(*each)
    elif isinstance(target, ast.Name) and isinstance(items.parts, (range, tuple)):
        yield target, items.parts
