"""Finds an array among a call's arguments or results, and reaches that place quickly next time."""

from operator import attrgetter, itemgetter
from typing import Any, Callable, Dict, Iterator, List, Optional, Set, Tuple

Path = Tuple[Callable[[Any], Any], ...]
"""Each getter leads one level down."""
# Both are judgements. They bound the search, as an argument may refer to all of the script's data.
_MAX_DEPTH, _MAX_OBJECTS = 16, 50_000


def follow(path: Path, tree: Any) -> Any:
    """Returns what lies at the end of the path, or None if the tree has another form."""
    try:
        for getter in path:
            tree = getter(tree)
    except Exception:
        return None
    return tree


def path_to(wanted: int, tree: Any) -> Optional[Path]:
    """Returns the shortest path to the object with that id."""
    return next((path for path, node in walk(tree) if id(node) == wanted), None)


def walk(tree: Any, only_containers: bool = False) -> Iterator[Tuple[Path, Any]]:
    """Yields each object in a tree of containers and plain objects, from the top down."""
    pending: List[Tuple[Path, Any]] = [((), tree)]
    seen: Set[int] = set()
    for path, node in pending:
        yield path, node
        if only_containers and not isinstance(node, (list, tuple, dict)):
            continue
        if id(node) not in seen and len(path) < _MAX_DEPTH and len(pending) < _MAX_OBJECTS:
            seen.add(id(node))
            pending += [((*path, getter), child) for getter, child in _children(node)]


def _children(node: Any) -> List[Tuple[Any, Any]]:
    if isinstance(node, dict):
        return [(itemgetter(key), child) for key, child in dict.items(node)]
    if isinstance(node, (list, tuple)):
        return [(itemgetter(index), child) for index, child in enumerate(node)]
    if hasattr(type(node), "dtype") or isinstance(node, type):
        return []
    try:  # This runs no `__getattr__` of the script's.
        fields = dict(object.__getattribute__(node, "__dict__"))
    except AttributeError:
        fields = {}
    for name in getattr(type(node), "__slots__", ()):
        if not name.startswith("__") and hasattr(node, name):
            fields[name] = getattr(node, name)
    return [(attrgetter(name), child) for name, child in fields.items() if isinstance(name, str)]


def signature(args: Any, kwargs: Dict[str, Any], has_static_numbers: bool) -> Tuple[Any, Any]:
    """Returns what usually decides which trace a call runs: its switches, and its shapes."""
    constants = (bool, str, int) if has_static_numbers else (bool, str)
    switches: List[Any] = list(kwargs)
    shapes = []
    for value in (*args, *kwargs.values()):
        switches.append(value if type(value) in constants else value is None)
        while type(value) in (list, tuple, dict) and value:
            value = next(iter(value.values() if isinstance(value, dict) else value))
        shapes.append(str(value.shape) if hasattr(type(value), "shape") else None)
    return tuple(switches), tuple(shapes)
