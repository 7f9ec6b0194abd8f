"""Makes the script leave a loop of steps that has no loader to cut short, as `break` would.

It uses a debugger's jump. That is done only in a rehearsal, after which the job never goes on.
"""

import sys
import warnings
from contextlib import suppress
from types import FrameType
from typing import Any, Callable, Optional

from runner_probe.job.inferred.loops import Loop, Nest


def step_loop(nest: Optional[Nest]) -> Optional[Loop]:
    """Returns the loop that makes all the steps of an epoch, if it can be left."""
    if not nest or nest.loops[-2:-1] != [nest.epoch_loop] or sys.gettrace() is not None:
        return None
    loop = nest.loops[-1]
    return loop if loop.frame() and loop.next_line() else None


def leave(loop: Loop, then: Callable[[], None]) -> None:
    """Jumps behind the loop when its next turn begins, and calls `then`."""
    frame: Any = loop.frame()
    marker = frame.f_trace  # The step recorder tells one call of the function from the next by it.

    def jump(current: FrameType, event: str, _: Any) -> None:
        if event != "line" or current.f_lineno != loop.lines[0]:
            return
        then()
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python sets unbound variables to None, and says so.
            frame.f_lineno = loop.next_line()
        sys.settrace(None)
        frame.f_trace = marker

    frame.f_trace = jump
    sys.settrace(lambda *_: None)
