"""Tells the variables that the loops change in a way that can be followed from those that don't."""

import ast
import contextlib
import re
from typing import Any, Dict, Hashable, Iterator, List, Optional, Set, Tuple

from runner_probe.job.quick.source.expressions import Code, Expressions, Scope
from runner_probe.job.quick.source.stack import last_name, walk
from runner_probe.job.quick.source.values import Held, Items, Unknown, is_array, stored_size

_VARIABLES = (ast.Name, ast.Attribute, ast.Subscript)
# A callback or a signal handler may set such a flag at any time.
_FLAG = re.compile(r"(?i)stop|done|finish|terminat|exit")


class Counters(Expressions):
    """Each translation of the loops may teach it more, so they are translated until none does."""

    def __init__(self, sizes: Dict[int, int]) -> None:
        super().__init__(sizes)
        self.now = Expressions(sizes)
        """Gives the values that the script has at this moment."""
        self.names: Dict[Hashable, str] = {}
        self.unknown: Set[Hashable] = set()
        self.needed: Set[Hashable] = set()
        """The variables that decide a loop or a branch. Only they are kept up to date."""
        self.loop_targets: Set[Hashable] = set()
        self.resized: Set[Hashable] = set()
        """Of the unknown variables, those whose length may differ from epoch to epoch."""
        self.stores: Dict[Hashable, int] = {}
        self.first_items: Dict[Any, Items] = {}
        """What each loop that is followed iterates over in its current or first run."""
        self.accumulates = False
        self._hidden: Set[Hashable] = set()

    @property
    def knowledge(self) -> Tuple[int, ...]:
        sets = self.unknown, self.loop_targets, self.resized, self.stores
        return tuple(map(len, sets))

    def add_stores(self, statements: List[Any], scope: Scope) -> None:
        for node in walk(statements):
            if isinstance(node, _VARIABLES) and not isinstance(node.ctx, ast.Load):
                key = self.key(node, scope)
                self.stores[key] = self.stores.get(key, 0) + 1
        self.stores.pop(None, None)

    def key(self, node: Any, scope: Scope) -> Optional[Hashable]:
        """Identifies a variable. `self.step` in one function may be `trainer.step` in another."""
        if isinstance(node, ast.Name):
            return scope.key(node.id)
        try:
            owner = self.now.value(node.value, scope)
            name = getattr(node, "attr", None) or self.now.value(node.slice, scope)
        except Unknown:
            return None
        return (id(owner.value), name) if isinstance(owner, Held) and type(name) is str else None

    def variable(self, node: Any, scope: Scope, for_size: bool) -> Optional[Code]:
        if self.accumulates and getattr(node, "attr", "") == "sync_gradients":
            return Code("synced", varies=True)
        key = self.key(node, scope)
        if key not in self.stores:
            if _FLAG.search(last_name(node)) and self.now.value(node, scope) is False:
                raise Unknown
            return None
        if key in self._hidden:
            raise Unknown
        if key in self.unknown:
            value = self.now.value(node, scope)
            # Data that are shuffled or loaded anew for each epoch keep their length.
            if for_size and key not in self.resized and _is_data(value):
                return self.constant(value)
            raise Unknown
        self.needed.add(key)
        return Code(self.name(node, scope), varies=True)

    def name(self, node: Any, scope: Scope) -> str:
        """Returns a variable's name in the translation, where it starts with its current value."""
        key = self.key(node, scope)
        if key not in self.names:
            self.names[key] = f"v{len(self.names)}"
            try:
                self.namespace[self.names[key]] = self.now.value(node, scope)
            except Unknown:
                self.namespace[self.names[key]] = Held(None)
        return self.names[key]

    def keys(self, node: Any, scope: Scope) -> Set[Hashable]:
        nodes = ast.walk(node) if node else ()
        return {self.key(each, scope) for each in nodes if isinstance(each, _VARIABLES)} - {None}

    def varies(self, node: Any, scope: Scope) -> bool:
        return any(key in self.stores for key in self.keys(node, scope))

    def is_always(self, truth: bool, test: Any, scope: Scope) -> bool:
        try:
            return bool(self.value(test, scope)) == truth
        except Unknown:
            return False

    @contextlib.contextmanager
    def hiding(self, target: Any, scope: Scope) -> Iterator[None]:
        """Makes the variables of a loop that is not followed unknown inside it."""
        hidden = self._hidden
        self._hidden = hidden | self.keys(target, scope)
        yield
        self._hidden = hidden

    def assign(self, target: Any, scope: Scope, value: Any, value_scope: Scope) -> List[str]:
        """Returns the lines for an assignment. `value` is None if it cannot be known."""
        if isinstance(target, (ast.Tuple, ast.List)):
            parts = getattr(value, "elts", [])
            # The parts are assigned one by one, so none may read an earlier one, as in a swap.
            is_crossed = any(
                self.key(x, scope) in self.keys(y, value_scope)
                for index, x in enumerate(target.elts)
                if isinstance(x, _VARIABLES)
                for y in parts[index + 1 :]
            )
            if len(parts) != len(target.elts) or is_crossed:
                parts = [None] * len(target.elts)
            each = (self.assign(x, scope, y, value_scope) for x, y in zip(target.elts, parts))
            return [line for lines in each for line in lines]
        key = self.key(target, scope) if isinstance(target, _VARIABLES) else None
        if key not in self.stores or key in self.unknown:
            return []
        was_needed = set(self.needed)
        try:
            code = self.translate(value, value_scope)
        except Unknown:
            if key not in self.loop_targets:
                self.unknown.add(key)
                return []
            # Another loop often has the same variable. Using it after that one is an error.
            code = self.constant(Held(None))
        name = self.name(target, scope)
        if self._is_iterator(target, scope) and isinstance(self.current(code), Items):
            self.namespace[name] = self.current(code)  # The iterator does not show what it is on.
        if self.stores[key] == 1 and not code.varies and self._are_same(name, code.text):
            del self.stores[key]  # It is another name for a constant.
        if key in was_needed:
            return [f"{name} = {code.text}"]
        self.needed = was_needed
        return []

    def _is_iterator(self, node: Any, scope: Scope) -> bool:
        return self.now.namespace[self.now.items(node, scope).text].size is None

    def _are_same(self, *names: str) -> bool:
        one, other = (self.namespace[name] for name in names)
        if isinstance(one, Held) and isinstance(other, Held):
            return one.value is other.value
        return type(one) is type(other) and isinstance(one, (int, float, str)) and one == other


def _is_data(held: Any) -> bool:
    value = getattr(held, "value", None)
    is_loader = any(base.__name__ == "DataLoader" for base in type(value).__mro__)
    return is_loader or is_array(value) or stored_size(value) is not None
