"""Translates the script's expressions into code that works only on numbers and `Held` objects."""

import ast
import builtins
import functools
import inspect
import itertools
import math
import types
from typing import Any, Callable, Dict, Hashable, List, NamedTuple, Optional, Set

from runner_probe.job.inferred.loops import parse
from runner_probe.job.quick.source import values
from runner_probe.job.quick.source.values import Changing, Held, Items, Unknown, hold

_OPERATORS = {
    **{"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**"},
    **{"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">="},
    **{"Is": "is", "IsNot": "is not", "USub": "-", "UAdd": "+", "Not": "not"},
}
_LITERALS = ("Constant", "Num", "Str", "NameConstant")
_JUMPS = (ast.Yield, ast.YieldFrom, ast.Break, ast.Continue, ast.Return, ast.Raise)
_ARITHMETIC = (int, float, bool, min, max, abs, round, math.ceil, math.floor)


class Code(NamedTuple):
    """A translated expression. If it does not vary, `text` is the name of its value."""

    text: str
    varies: bool = False


class Scope:
    """The variables of one call of a function."""

    def __init__(self, code: types.CodeType, own: Dict[str, Any], shared: Dict[str, Any]) -> None:
        self.code, self._own, self._shared = code, own, shared
        self._names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}

    @classmethod
    def of_function(cls, function: Any, own: Dict[str, Any]) -> "Scope":
        """Returns the scope of a call that has not begun, with the arguments in `own`."""
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            try:
                own[name] = cell.cell_contents
            except ValueError:  # It has no value yet.
                continue
        return cls(function.__code__, own, function.__globals__)

    def key(self, name: str) -> Hashable:
        return id(self._own if name in self._names else self._shared), name

    def read(self, name: str) -> Any:
        for found in [self._own] if name in self._names else [self._shared, vars(builtins)]:
            if name in found:
                return hold(found[name])
        raise Unknown


class Expressions:
    """Treats every variable as a constant. A subclass says which of them vary."""

    def __init__(self, sizes: Dict[int, int], changed: Optional[Set[Hashable]] = None) -> None:
        """`sizes` has the lengths that are known, by the `id` of a loader or of its call."""
        self._sizes = sizes
        self.changed = changed or set()
        """What will not stay as it is: the name of a variable, the `id` of a container, or a pair
        of an object's `id` and the name of its attribute or item. None stands for any object."""
        self.namespace: Dict[str, Any] = {"__builtins__": {}}

    def variable(self, node: Any, scope: Scope, for_size: bool) -> Optional[Code]:
        """Returns the code for a name, an attribute or an item that the loops assign."""
        return None

    def constant(self, value: Any) -> Code:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return Code(name)

    def value(self, node: Any, scope: Scope) -> Any:
        """Returns the value of an expression that does not vary."""
        code = self.translate(node, scope)
        if code.varies:
            raise Unknown
        return self.namespace[code.text]

    def current(self, code: Code) -> Any:
        """Returns what the code gives with the values of this moment, or None."""
        try:
            return eval(code.text, self.namespace)
        except (Unknown, ArithmeticError, LookupError, TypeError, ValueError):
            return None

    def translate(self, node: Any, scope: Scope, for_size: bool = False) -> Code:
        """`for_size` is True if only the length or shape of the value will be used."""
        kind, part = type(node).__name__, functools.partial(self.translate, scope=scope)
        if kind in _LITERALS:
            return self.constant(hold(ast.literal_eval(node)))
        if kind == "Index":
            return part(node.value)
        if kind in ("Name", "Attribute", "Subscript"):
            code = self.variable(node, scope, for_size) or self._stored(node, scope)
            held = self.namespace.get(code.text)
            is_resized = isinstance(held, Held) and id(held.value) in self.changed
            if is_resized or getattr(node, "id", None) in self.changed:
                raise Changing
            return code
        if kind in ("List", "Tuple"):
            return self._apply(lambda *each: Held(each), *map(part, node.elts))
        if kind == "UnaryOp":
            return self._join(_operator(node.op) + " {}", part(node.operand))
        if kind == "BinOp":
            return self._join(f"{{}} {_operator(node.op)} {{}}", part(node.left), part(node.right))
        if kind == "IfExp":
            test = part(node.test)
            if not test.varies:
                return part(node.body if self._is_true(test) else node.orelse)
            return self._join("{} if {} else {}", part(node.body), test, part(node.orelse))
        if kind in ("BoolOp", "Compare", "Call"):
            method = {"BoolOp": self._either, "Compare": self._compare, "Call": self._call}[kind]
            return method(node, scope)
        raise Unknown

    def items(self, node: Any, scope: Scope) -> Code:
        """Returns the code for the `Items` of an iterable. Their number may be unknown."""
        try:
            return self._apply(self.items_of, self.translate(node, scope, for_size=True))
        except Changing:
            raise
        except Unknown:
            return self.constant(Items(None))

    def items_of(self, held: Any) -> Items:
        if isinstance(held, Items):
            return held
        value = held.value if isinstance(held, Held) else held
        if _is_bar(type(value)):
            return self.items_of(values.attribute(held, "iterable"))
        if type(value) is itertools.cycle:
            return Items(values.ENDLESS)
        try:
            return Items(self._size(held), values.known_items(value))
        except Changing:
            raise
        except Unknown:
            return Items(None)

    def _stored(self, node: Any, scope: Scope) -> Code:
        if isinstance(node, ast.Name):
            return self.constant(scope.read(node.id))
        owner = self.translate(node.value, scope, getattr(node, "attr", "") == "shape")
        if isinstance(node, ast.Subscript):
            index = self.translate(node.slice, scope)
            if isinstance(self.current(index), (Held, Items)):
                raise Unknown
            return self._apply(self._item, owner, index)
        return self._apply(self._attribute, owner, self.constant(node.attr))

    def _check_unchanged(self, owner: Any, name: Any) -> None:
        if self.changed & {(None, name), (id(getattr(owner, "value", owner)), name)}:
            raise Changing

    def _item(self, owner: Any, key: Any) -> Any:
        found = values.item(owner, key)
        self._check_unchanged(owner, key)
        return found

    def _attribute(self, owner: Any, name: str) -> Any:
        self._check_unchanged(owner, name)
        found = values.attribute(owner, name)
        if isinstance(found, Held) and type(found.value) is property:
            return self._result(found.value.fget, owner)
        return found

    def _size(self, held: Any) -> int:
        if isinstance(held, Items) or (isinstance(held, Held) and _is_bar(type(held.value))):
            size = self.items_of(held).size
        else:
            value = held.value if isinstance(held, Held) else held
            size = self._sizes.get(id(value)) or values.stored_size(value)
            if size is None:
                size = self._result(values.find(type(value), "__len__"), held)
        if not isinstance(size, int):
            raise Unknown
        return size

    def _result(self, method: Any, owner: Held) -> Any:
        """Works out what a method returns, if it holds only `if`, `return` and assignments."""
        if type(method) is not types.FunctionType:
            raise Unknown
        own = {method.__code__.co_varnames[0]: owner}
        scope, reader = Scope.of_function(method, own), _Method(self._sizes, self.changed)
        pending = list(definition(method.__code__).body)
        while pending:
            node = pending.pop(0)
            if isinstance(node, ast.Return):
                return reader.value(node.value, scope)
            if isinstance(node, ast.If):
                pending[:0] = node.body if reader.value(node.test, scope) else node.orelse
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                own[node.targets[0].id] = reader.value(node.value, scope)
            elif not isinstance(node, ast.Expr) or not is_literal(node.value):
                break
        raise Unknown

    def _either(self, node: Any, scope: Scope) -> Code:
        is_or, parts = isinstance(node.op, ast.Or), []
        for each in node.values:
            code = self.translate(each, scope)
            is_deciding = not code.varies and self._is_true(code) == is_or
            if code.varies or is_deciding or each is node.values[-1]:
                parts.append(code)
            if is_deciding:
                break
        return self._join((" or " if is_or else " and ").join(["{}"] * len(parts)), *parts)

    def _compare(self, node: Any, scope: Scope) -> Code:
        sides = [node.left, *node.comparators]
        parts = [self.translate(side, scope) for side in sides]
        if isinstance(node.ops[0], (ast.In, ast.NotIn)) and len(parts) == 2:
            found = self._apply(_contains, parts[0], self._apply(self.items_of, parts[1]))
            return self._join("not {}", found) if isinstance(node.ops[0], ast.NotIn) else found
        if not any(part.varies for part in parts):
            self.check_constant_comparison(sides, [self.namespace[part.text] for part in parts])
        return self._join("{}" + "".join(f" {_operator(x)} {{}}" for x in node.ops), *parts)

    def check_constant_comparison(self, sides: List[Any], found: List[Any]) -> None:
        """Raises Unknown for a test such as `self.step > limit`, where nothing seems to change.

        Code that is not on the stack must be counting. A test against 0 or 1 is that of a setting.
        """
        if all(type(value) in (int, float) for value in found):
            is_setting = any(is_literal(side) and x <= 1 for side, x in zip(sides, found))
            if not is_setting or any(isinstance(side, ast.BinOp) for side in sides):
                raise Unknown

    def _call(self, node: Any, scope: Scope) -> Code:
        arguments, named = node.args, {each.arg: each.value for each in node.keywords}

        def numbers(nodes: Any) -> List[Code]:
            return [self.translate(each, scope) for each in nodes]

        if id(node) in self._sizes:
            return self.constant(Items(self._sizes[id(node)]))
        if getattr(node.func, "attr", "") == "size" and len(arguments) == 1:
            array = self.translate(node.func.value, scope, for_size=True)
            shape = self._apply(values.attribute, array, self.constant("shape"))
            return self._apply(values.item, shape, *numbers(arguments))
        if getattr(node.func, "attr", "") in ("permutation", "randperm") and arguments:
            return self._apply(self._shuffled, self.translate(arguments[-1], scope, for_size=True))
        function = getattr(self.value(node.func, scope), "value", None)
        name = _library_name(function)
        if _is_bar(function) or name in ("runner_probe.epochs", "rich.track"):
            return self.items(arguments[0] if arguments else named.get("iterable"), scope)
        if type(function) is types.FunctionType and inspect.isgeneratorfunction(function):
            return self._generator(function, node, scope)
        if function is range or name == "tqdm.trange":
            return self._apply(lambda *x: self.items_of(Held(range(*x))), *numbers(arguments))
        if function is enumerate and arguments:
            start = numbers([*arguments[1:], *named.values()])
            return self._apply(values.enumerated, self.items(arguments[0], scope), *start)
        if function is zip and not any(isinstance(each, ast.Starred) for each in arguments):
            return self._apply(values.zipped, *(self.items(each, scope) for each in arguments))
        if function is itertools.count and "step" not in named:
            return self._apply(values.counted, *numbers([*arguments, *named.values()]))
        if function is itertools.cycle:
            return self.constant(Items(values.ENDLESS))
        if function is itertools.islice and len(arguments) == 2:
            return self._apply(
                values.sliced, self.items(arguments[0], scope), *numbers(arguments[1:])
            )
        if function is len and arguments:
            return self._apply(self._size, self.translate(arguments[0], scope, for_size=True))
        if function is isinstance and len(arguments) == 2:
            return self._apply(values.is_instance, *numbers(arguments))
        if name in ("numpy.ceil", "numpy.floor"):
            function = getattr(math, name.split(".")[1])
        if not named and any(function is each for each in _ARITHMETIC):
            return self._apply(function, *numbers(arguments))  # type: ignore[arg-type]
        raise Unknown

    def _shuffled(self, source: Any) -> Items:
        return Items(source if type(source) is int else self._size(source))

    def _generator(self, function: Any, call: Any, scope: Scope) -> Code:
        """Returns the code for the `Items` of a call of a generator function."""
        code, defaults = function.__code__, function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount]
        spread = [x for x in call.args if isinstance(x, ast.Starred)]
        # A function that is found on an object is a method, which gets that object first.
        if spread or names[:1] in (("self",), ("cls",)) or any(not x.arg for x in call.keywords):
            raise Unknown
        given = dict(zip(names[::-1], (self.constant(hold(x)) for x in defaults[::-1])))
        for name, node in [*zip(names, call.args), *((x.arg, x.value) for x in call.keywords)]:
            try:
                given[name] = self.translate(node, scope, for_size=True)
            except Unknown:
                given.pop(name, None)

        def items(*arguments: Any) -> Items:
            reader = _Method(self._sizes, self.changed)
            return reader.yielded(function, dict(zip(given, arguments)))

        return self._apply(items, *given.values())

    def _is_true(self, code: Code) -> bool:
        return bool(self.namespace[code.text])

    def _apply(self, function: Callable[..., Any], *parts: Code) -> Code:
        return self._join(f"{self.constant(function).text}({'{}, ' * len(parts)})", *parts)

    def _join(self, form: str, *parts: Code) -> Code:
        text = "(" + form.format(*(part.text for part in parts)) + ")"
        if any(part.varies for part in parts):
            return Code(text, varies=True)
        try:
            return self.constant(eval(text, self.namespace))
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError):
            raise Unknown from None


class _Method(Expressions):
    def check_constant_comparison(self, sides: List[Any], found: List[Any]) -> None:
        """Accepts all, as a method is read for what it would return now."""

    def yielded(self, function: Any, own: Dict[str, Any]) -> Items:
        """Counts the items of a generator that ends in one loop, and yields once in each turn."""
        scope = Scope.of_function(function, own)
        *before, loop = definition(function.__code__).body
        jumps = [x for part in (*before, loop) for x in ast.walk(part) if isinstance(x, _JUMPS)]
        turn = [x.value for x in getattr(loop, "body", ()) if isinstance(x, ast.Expr)]
        if not isinstance(loop, ast.For) or len(jumps) != 1 or jumps[0] not in turn:
            return Items(None)
        for node in before:
            try:
                (target,), value = node.targets, self.value(node.value, scope)
                own[target.id] = value
            except (Unknown, AttributeError, ValueError):
                for name in (x for x in ast.walk(node) if isinstance(x, ast.Name)):
                    if isinstance(name.ctx, ast.Store):
                        own.pop(name.id, None)
        items = self.namespace[self.items(loop.iter, scope).text]
        return items._replace(parts=None) if isinstance(jumps[0], ast.Yield) else Items(None)


def is_literal(node: Any) -> bool:
    return type(node).__name__ in _LITERALS


@functools.lru_cache(maxsize=None)
def definition(code: types.CodeType) -> Any:
    """Returns the syntax tree of a function or a module."""
    tree = parse(code.co_filename)
    if tree is not None and code.co_name == "<module>":
        return tree
    for node in ast.walk(tree) if tree else ():
        if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
            continue
        if code.co_firstlineno in [node.lineno, *(each.lineno for each in node.decorator_list)]:
            return node
    raise Unknown


def _operator(node: Any) -> str:
    if type(node).__name__ not in _OPERATORS:
        raise Unknown
    return _OPERATORS[type(node).__name__]


def _contains(value: Any, items: Items) -> bool:
    if not isinstance(items.parts, (range, tuple)):
        raise Unknown
    return value in items.parts


def _library_name(function: Any) -> str:
    if type(function).__name__ == "ufunc":
        return f"numpy.{function.__name__}"
    if type(function) is not types.FunctionType:
        return ""
    return f"{str(function.__module__).split('.')[0]}.{function.__name__}"


def _is_bar(kind: Any) -> bool:
    bases = kind.__mro__ if issubclass(type(kind), type) else ()
    return any(base.__module__ == "tqdm.std" for base in bases)
