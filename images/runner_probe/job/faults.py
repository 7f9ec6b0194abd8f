"""Keeps the probe's own faults away from the job."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Optional, Set, TypeVar

    Result = TypeVar("Result")

_noted: "Set[str]" = set()
_MAX_NOTES = 10  # A fault that repeats with new words must not flood the job's log.


def attempt(function: "Callable[..., Result]", *arguments: "Any") -> "Optional[Result]":
    """Calls the function. If it raises, notes why in the job's log and returns None."""
    try:
        return function(*arguments)
    except Exception as error:
        name = getattr(function, "__name__", "a step")
        note(f"the probe skipped {name}: {type(error).__name__}: {error}")
        return None


def note(text: str) -> None:
    """Writes a line to the job's log, once."""
    if text not in _noted and len(_noted) < _MAX_NOTES:
        _noted.add(text)
        try:
            os.write(2, f"runner: {text}\n".encode("utf-8", "replace"))
        except OSError:
            return
