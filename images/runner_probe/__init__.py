"""Timing for scripts with their own training loop. Outside a run, these do nothing.

    for epoch in runner_probe.epochs(range(10)):
        with runner_probe.phase("load"):
            ...
        runner_probe.log(loss=loss)

Only `epochs`, `log` and `phase` are public.
"""

# Every Python process of a job loads this file, so it imports nothing that Python has not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, TypeVar

    from runner_probe.job.phase import Phase

    Item = TypeVar("Item")

__all__ = ["epochs", "log", "phase"]


def epochs(iterable: "Iterable[Item]") -> "Iterable[Item]":
    """Times each pass of a `for` loop as one epoch."""
    from runner_probe.job.hooks import loop

    return loop.epochs(iterable)


def log(**values: object) -> None:
    """Gives the current epoch its `loss`, its `steps`, and any other numbers."""
    from runner_probe.job.hooks import loop

    loop.log(values)


def phase(name: str) -> "Phase":
    """Times a `with` block, or a decorated function. Phases with one name add up."""
    from runner_probe.job.phase import Phase

    return Phase(name)
