"""Reads the attributes, items and lengths of the script's objects without calling their code."""

import inspect
import itertools
import sys
import types
from typing import Any, Iterable, NamedTuple, Optional

_PLAIN = (int, float, bool, str, type(None))
_CONTAINERS = (list, tuple, dict, set, frozenset, range, str)
_ARRAYS = ("numpy", "torch", "jax", "jaxlib", "tensorflow")
# These keep their settings in a dictionary of that name: ml_collections, OmegaConf and absl.
_SETTINGS = {"ConfigDict": "_fields", "DictConfig": "_content", "FlagValues": "__flags"}
_MISSING = object()


class Unknown(Exception):
    """The value cannot be told without running the script."""


class Changing(Unknown):
    """The loops are seen to change the value, in a way that cannot be followed."""


class Held:
    """Holds an object of the script, so that no operator can reach the object's own code."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        raise Unknown

    def __bool__(self) -> bool:
        kind = type(self.value)
        if kind in _CONTAINERS:
            return bool(self.value)
        if find(kind, "__bool__") or find(kind, "__len__"):
            raise Unknown
        return True


class Items(NamedTuple):
    """What a loop iterates over."""

    size: Optional[int]
    """It is None for an iterator whose end cannot be seen, and `ENDLESS` if there is no end."""
    parts: Any = None
    """The items if they are known, or a list with the `Items` of each part of a tuple."""
    is_upper_bound: bool = False

    def start_at(self, first: int, size: int) -> Iterable[Any]:
        if isinstance(self.parts, list):
            return zip(*(part.start_at(first, size) for part in self.parts))
        if self.parts is None:
            return itertools.repeat(None, max(0, size - first))
        return self.parts[first:size]  # type: ignore[no-any-return]


ENDLESS = 2**60


def hold(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN or kind in (Held, Items):
        return value
    if kind.__module__ == "numpy" and issubclass(kind, sys.modules["numpy"].number):
        return value.item()
    return Held(value)


def find(kind: type, name: str) -> Any:
    """Returns a class's attribute as it was defined, or None."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def is_array(value: Any) -> bool:
    kind = type(value)
    return kind.__module__.split(".")[0] in _ARRAYS and find(kind, "__array__") is not None


def is_instance(value: Any, held_kind: Any) -> bool:
    """Answers `isinstance` for a plain value and a plain type, as for a setting that is off."""
    kind: Any = getattr(held_kind, "value", None)
    if type(value) not in _PLAIN or not any(kind is each for each in _PLAIN):
        raise Unknown
    return isinstance(value, kind)


def attribute(held: Any, name: str) -> Any:
    """Returns an attribute that is stored. A property is returned as such, and is not called."""
    if not isinstance(held, Held):
        raise Unknown
    owner = held.value
    if name == "shape" and is_array(owner):
        return Held(tuple(owner.shape))
    found = inspect.getattr_static(owner, name, _MISSING)
    if found is _MISSING:
        return item(held, name)
    if type(found) is types.MemberDescriptorType or type(found).__name__ == "_tuplegetter":
        found = found.__get__(owner)
    return hold(found)


def item(held: Any, key: Any) -> Any:
    owner: Any = held.value if isinstance(held, Held) else None
    kind = type(owner)
    if type(key) not in _PLAIN:
        raise Unknown
    if kind in (list, tuple, range) and isinstance(key, int):
        return hold(owner[key])
    if kind.__name__ in _SETTINGS:
        found = item(Held(vars(owner)[_SETTINGS[kind.__name__]]), key)
        # absl and OmegaConf wrap each value. OmegaConf works out "${...}" only when it is read.
        for name in ("_value", "_val"):
            if isinstance(found, Held) and name in getattr(found.value, "__dict__", ()):
                found = attribute(found, name)
        if isinstance(found, str) and "${" in found:
            raise Unknown
        return found
    if issubclass(kind, dict) and dict.__contains__(owner, key):
        return hold(dict.__getitem__(owner, key))
    raise Unknown


def stored_size(value: Any) -> Optional[int]:
    """Returns the length of a built-in container or an array, and None for anything else."""
    if type(value) in _CONTAINERS:
        return len(value)
    return int(value.shape[0]) if is_array(value) else None


def known_items(value: Any) -> Any:
    """Returns the items of a range or a short list, as `Items.parts`."""
    if type(value) is range:
        return value
    is_short = type(value) in (list, tuple) and len(value) <= 1000
    return tuple(map(hold, value)) if is_short else None


def zipped(*parts: Items) -> Items:
    sizes = [part.size for part in parts if part.size is not None]
    size = min(sizes, default=ENDLESS)
    if len(sizes) == len(parts):
        return Items(size, list(parts), any(part.is_upper_bound for part in parts))
    # Beside an iterator of unknown length, only a range says how far the script means to go.
    is_meant = size < ENDLESS and any(type(x.parts) is range and x.size == size for x in parts)
    return Items(size if is_meant else None, list(parts), is_meant)


def counted(start: int = 0, step: int = 1) -> Items:
    return Items(ENDLESS, range(start, start + step * ENDLESS, step))


def enumerated(items: Items, start: int = 0) -> Items:
    return items._replace(parts=[counted(start), items])


def sliced(items: Items, stop: Optional[int]) -> Items:
    if stop is None:
        return items
    return items._replace(size=min(stop, items.size or stop), is_upper_bound=items.size is None)
