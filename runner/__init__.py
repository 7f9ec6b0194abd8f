"""How much faster, and how much cheaper, is a training job on another device?

These names are the whole public interface for Python; docs/commands.md describes them.
"""

from runner.version import __version__

# The names load on first use, so that the command can handle Ctrl-C before any slow import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from runner.analysis import Report
    from runner.comparison import compare, load_results
    from runner.errors import (
        Interrupted,
        JobError,
        NotReadyError,
        ResultsError,
        RunnerError,
        UsageError,
    )

__all__ = [
    "Interrupted",
    "JobError",
    "NotReadyError",
    "Report",
    "ResultsError",
    "RunnerError",
    "UsageError",
    "__version__",
    "compare",
    "load_results",
]
_MODULES = {"Report": "analysis", "compare": "comparison", "load_results": "comparison"}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(f"runner.{_MODULES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
