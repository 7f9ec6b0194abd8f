"""Finds how many steps a training is planned to take. A wrong length is worse than none."""

import ast
import inspect
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from runner_probe.job.inferred.loops import Nest, lines_of
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.quick.source import stack
from runner_probe.job.quick.source.counters import Counters
from runner_probe.job.quick.source.forecast import MAX_TURNS, Forecast
from runner_probe.job.quick.source.skeleton import Skeleton
from runner_probe.job.quick.source.values import Unknown

# A bound as large as this stands for "until I stop it": it is 12 days at 10 ms a step.
_MAX_STEPS = 10**8
# If the total is the same with both lengths of an iterator, then it does not depend on that.
_GUESSES = 101, 1009


class Length(NamedTuple):
    steps: Optional[int]
    """The steps from the current one to the last. Only `epochs` may be known."""
    steps_per_epoch: Optional[int]
    epochs: Optional[int]
    """It is given only if all the epochs run whole, so that one of them tells the length."""
    source: str
    caveats: List[str]


def planned_length(nest: Nest, reading: Optional[Pass]) -> Optional[Length]:
    """Reads the loops around a step. It must be called during the first step of the fit."""
    skeleton = copy_loops(nest, reading)
    if skeleton is None or not skeleton.can_end or skeleton.trains_again:
        return None
    if any(call.scope.code.co_flags & inspect.CO_GENERATOR for call in skeleton.calls):
        return None  # Whoever reads the generator decides how far it goes.
    first = Forecast(skeleton, _GUESSES[0], MAX_TURNS, needs_certainty=True)
    if not first.is_certain or first.steps >= _MAX_STEPS:
        return None
    steps: Optional[int] = first.steps
    each = first.epoch_steps if skeleton.epoch_loop else None
    epochs = first.epochs if each and not skeleton.has_limit else None
    if first.has_guessed:
        second = Forecast(skeleton, _GUESSES[1], MAX_TURNS, needs_certainty=True)
        is_same = second.is_certain and second.steps == steps
        steps, each = steps if is_same and skeleton.is_open_ended else None, None
    if not steps and not epochs:
        return None
    caveats = sorted(skeleton.caveats) + (["data-may-end"] if first.is_upper_bound else [])
    source = _describe(skeleton.places) + ("" if steps else ", if all epochs are equally long")
    return Length(steps, each, epochs, source, caveats)


def copy_loops(nest: Nest, reading: Optional[Pass]) -> Optional[Skeleton]:
    """Returns the copy of the loops around the step that is running, if they can be read."""
    calls, main = stack.running_calls(), nest.epoch_loop
    loops = [(call, loop) for call in calls for loop in call.loops]
    if main:
        at = (x for call, x in loops if call.scope.code == main.code and lines_of(x) == main.lines)
        epoch_loop = next(at, None)
    else:
        epoch_loop = None
    # A library's loop around the script's own, as in a launcher, is no part of the training.
    own = [(call, loop) for call, loop in loops if loop is epoch_loop or not call.is_in_library]
    if not loops or len(loops) != len(nest.loops):
        return None
    _, root = (own or loops)[0]
    sizes: Dict[int, int] = {}
    position: Optional[Tuple[int, int]] = None
    if reading and reading.length:
        sizes[reading.loader_id] = reading.length
        if len(loops) == 1 and _loader_made_in(root):
            sizes[id(_loader_made_in(root))] = reading.length
        position = reading.length, max(0, reading.batches - 1)
    try:
        return Skeleton(calls, root, epoch_loop, Counters(sizes), position)
    except Unknown:
        return None


def _loader_made_in(loop: Any) -> Any:
    """Returns the call in `for batch in DataLoader(...)`, whose loader no variable holds."""
    node = getattr(loop, "iter", None)
    while isinstance(node, ast.Call) and node.args:
        name = stack.last_name(node.func)
        if name not in ("enumerate", "tqdm"):
            return node if name == "DataLoader" else None
        node = node.args[0]
    return None


def _describe(places: List[str]) -> str:
    """Returns words such as "the loops at train.py:31 and 33"."""
    files = [place.rsplit(":", 1)[0] for place in places]
    names = [
        place.rsplit(":", 1)[1] if file == before else place
        for place, file, before in zip(places, files, ["", *files])
    ]
    if len(names) == 1:
        return f"the loop at {names[0]}"
    return f"the loops at {', '.join(names[:-1])} and {names[-1]}"
