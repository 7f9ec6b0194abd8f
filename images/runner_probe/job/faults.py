"""Keeps the probe's own faults away from the job."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Optional, Set, TypeVar

    Result = TypeVar("Result")

_said: "Set[str]" = set()
_MAX_NOTES = 10


def attempt(function: "Callable[..., Result]", *arguments: "Any") -> "Optional[Result]":
    """None if it fails: a measurement goes missing, and the log says why."""
    try:
        return function(*arguments)
    except Exception as error:
        name = getattr(function, "__name__", "a step")
        note(f"the probe skipped {name}: {type(error).__name__}: {error}")
        return None


def note(text: str) -> None:
    """Writes a line to the job's log, once."""
    if text not in _said and len(_said) < _MAX_NOTES:
        _said.add(text)
        try:
            os.write(2, f"runner: {text}\n".encode("utf-8", "replace"))
        except OSError:
            return
