"""Imports what the report needs while the runner has nothing to do but wait for an engine."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

_SLOW_MODULES = ("scipy.special", "runner.report.html")


@contextmanager
def preloading() -> Iterator[None]:
    """Ends only once they are in, so that no run is timed beside it.

    An import that fails does so again where it is needed, after the results are stored.
    """
    with ThreadPoolExecutor(1) as pool:
        for name in _SLOW_MODULES:
            pool.submit(import_module, name)
        yield
