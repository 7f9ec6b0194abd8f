"""Calls a function just before or after a module is imported, without importing it.

Like all that `startup` loads, this imports only what Python has loaded already: anything more
would slow every start, and hide a module of the same name beside the user's script.
"""

import sys

from runner_probe.job import faults

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Sequence, Set, Tuple

_actions: "Dict[str, List[Callable[[Any], object]]]" = {}
_first_actions: "List[Tuple[Sequence[str], Callable[[], None]]]" = []


def before_import(names: "Sequence[str]", action: "Callable[[], None]") -> None:
    """Calls `action` once, just before the first of these modules runs."""
    _first_actions.append((names, action))
    for name in names:
        # This makes the finder watch the module, and covers one that is imported already.
        after_import(name, lambda module: _run_first_actions(module.__name__))


def _run_first_actions(name: str) -> None:
    for entry in [entry for entry in _first_actions if name in entry[0]]:
        _first_actions.remove(entry)
        faults.attempt(entry[1])


def after_import(name: str, action: "Callable[[Any], object]") -> None:
    """Calls `action` with the module each time that it is imported, and now if it has been."""
    if not _actions:
        sys.meta_path.insert(0, _Finder())
    _actions.setdefault(name, []).append(action)
    # A module that is still running, as it is for a `before_import` action, gets its turn later.
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name in sys.modules and not getattr(spec, "_initializing", False):
        faults.attempt(action, sys.modules[name])


class _Finder:
    """Lets the other finders find a watched module, and wraps the loader that they give."""

    def __init__(self) -> None:
        self._searching: Set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        # Another hook like this one may ask us in turn.
        if name not in _actions or name in self._searching:
            return None
        self._searching.add(name)
        try:
            for finder in sys.meta_path:
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec is not None:
                    loader: Any = spec.loader
                    if hasattr(loader, "exec_module"):
                        loader = _Loader(spec)
                    spec.loader = loader
                    return spec
            return None
        finally:
            self._searching.discard(name)


class _Loader:
    """Runs the actions around the real loader, which is the only one that the module sees."""

    def __init__(self, spec: "Any") -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = self._spec.loader = self._loader
        _run_first_actions(self._spec.name)
        self._loader.exec_module(module)
        for action in _actions[self._spec.name]:
            faults.attempt(action, sys.modules.get(self._spec.name, module))
