"""Keeps the probe out of what `torch.compile` traces, so that it adds no graph and no graph break.

Each wrapper of the hook is `never_compiled`. It calls only the original if `is_tracing()`, and
otherwise does its own work through `observe`, or adds to the recorder's routine.
"""

import sys
from typing import Any, Callable, List, TypeVar

from runner_probe.job.faults import attempt
from runner_probe.job.inferred.loops import Loop
from runner_probe.job.inferred.routine import Routine

_ROUTINE_FUNCTIONS = (Routine.end_step, Routine._find_loop, Loop.frame)
Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])

is_used = False
"""True once the script has asked for anything to be compiled."""
is_capturing = False
"""True while a CUDA graph is captured. Nothing runs then, and waiting for the GPU is an error."""
is_tracing: Callable[[], bool] = bool
observe: Callable[..., Any] = attempt
"""Calls a function of the probe with the compiler off, and keeps its faults from the job."""
_wrappers: List[Any] = []


def install(torch: Any) -> None:
    global is_tracing
    # The first is from torch 2.3 on. Before 2.0 there is no compiler.
    homes: Any = (getattr(torch, "compiler", None), torch._utils)
    is_tracing = next((home.is_compiling for home in homes if hasattr(home, "is_compiling")), bool)


def never_compiled(wrapper: Wrapper) -> Wrapper:
    """Makes the compiler run this function as it is. What it calls is still compiled."""
    if is_used:
        sys.modules["torch._dynamo.eval_frame"].skip_code(wrapper.__code__)
    elif wrapper.__code__ not in _wrappers:
        _wrappers.append(wrapper.__code__)
    return wrapper


def begin_use(dynamo: Any) -> None:
    global is_used, observe
    is_used, observe = True, dynamo.disable(attempt)
    for code in [*_wrappers, *(each.__code__ for each in _ROUTINE_FUNCTIONS)]:
        dynamo.eval_frame.skip_code(code)
