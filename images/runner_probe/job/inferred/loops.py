"""Finds the script's loops around a step, from the stack and the source. It runs none of them."""

import ast
import functools
import inspect
import linecache
import os
import re
import sys
from types import CodeType, FrameType
from typing import Any, Dict, List, Optional, Set, Tuple

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PROBE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_EXITS = (ast.Break, ast.Return, ast.While)
# `epoch`, `ep`, `cur_epoch` and `epoch_idx` count epochs. `steps_per_epoch` does not.
_COUNTER = re.compile(
    r"(?i)(?!.*(per|in|of|this)_)((\w*_|i)?epoch|ep)(_?(i|id|idx|index|num|no))?$"
)
_BOUND = re.compile(r"(?i)(?!.*per_)(\w*epochs|(n|nb|num|max|total|end)_?epoch)$")
_LIGHT_CALLS = re.compile(
    r"(print|format|len|range|enumerate|zip|iter|int|float|str|round|sum|min|max|mean|item|append|"
    r"time|now|perf_counter|monotonic|train|step|zero_grad|set_\w+|reset\w*|info|debug|tqdm|"
    r"trange|close|update|result|shuffle|permutation|randperm|split|zeros|\w*Meter)$"
)
_READS_LOCALS = {"locals", "exec"}


class Loop:
    """One loop statement in the script."""

    def __init__(self, code: CodeType, node: Any) -> None:
        self.code, self.lines = code, lines_of(node)
        self.counter = _counter(node)
        """The variable that changes once in each turn of the loop, if there is one."""
        self.counts_epochs = self.counter is not None and _is_about_epochs(node, self.counter)
        self.can_end_early = any(isinstance(each, _EXITS) for each in ast.walk(node))
        self._node, self.place = node, f"{os.path.basename(code.co_filename)}:{node.lineno}"
        self._is_inside: Dict[int, bool] = {}

    def takes_all(self) -> bool:
        """True if the loop asks for its next item now, and will take all that there are."""
        frame, node = self.frame(), self._node
        if frame is None or self.can_end_early:
            return False
        header = node.iter if isinstance(node, ast.For) else node.generators[0].iter
        calls = set(_called_names([header]))
        is_asking = not isinstance(node, ast.For) or frame.f_lineno < node.body[0].lineno
        return is_asking and not calls & {"zip", "islice", "range"}

    def next_line(self) -> Optional[int]:
        """Returns the line of the statement that follows the loop in its block, if one does."""
        nodes = ast.walk(parse(self.code.co_filename) or self._node)
        blocks = (getattr(node, name, None) for node in nodes for name in ("body", "orelse"))
        for block in blocks:
            if isinstance(block, list) and self._node in block[:-1]:
                return int(block[block.index(self._node) + 1].lineno)
        return None

    def has_other_work(self) -> bool:
        """True if the body calls something that may take long, beside the part that runs now."""
        frame = self.frame()
        others = [x for x in self._node.body if frame and frame.f_lineno not in lines_of(x)]
        # A branch that has not run is named by itself.
        always = [each for each in others if not isinstance(each, ast.If)]
        return not all(map(_LIGHT_CALLS.match, _called_names(always)))

    def frame(self) -> Optional[FrameType]:
        """Returns this thread's frame that is in the loop now. Keeping it would keep its data."""
        frame: Optional[FrameType] = sys._getframe(1)
        while frame is not None:
            if frame.f_code is self.code:
                # Python works out a line number slowly, so the answer is kept for each instruction.
                if frame.f_lasti not in self._is_inside:
                    self._is_inside[frame.f_lasti] = frame.f_lineno in self.lines
                if self._is_inside[frame.f_lasti]:
                    return frame
            frame = frame.f_back
        return None


class Nest:
    """The loops that are running now, from the outermost to the innermost."""

    def __init__(self, is_call_a_loop: bool = False) -> None:
        """`is_call_a_loop` is True if the compiled function that runs now makes many steps."""
        self.loops: List[Loop] = []
        self.calls: List[Tuple[CodeType, int]] = []
        """The lines of the script that led here."""
        frame: Optional[FrameType] = sys._getframe(1)
        while frame is not None:
            if is_the_scripts(frame.f_code.co_filename):
                self.calls.append((frame.f_code, frame.f_lineno))
                self.loops[:0] = _loops_at(frame.f_code, frame.f_lineno)
            frame = frame.f_back
        # A loop that holds no other makes one step in each turn, whatever it calls that.
        holders = self.loops if is_call_a_loop else self.loops[:-1]
        self.epoch_loop = next((x for x in reversed(holders) if x.counts_epochs), None)
        self.main_loop = self.epoch_loop or next(iter(self.loops), None)
        """The training lasts as long as this loop."""
        self.counters: List[str] = []
        if self.epoch_loop:
            # With these too, the epoch 0 of each turn of an outer loop is another epoch.
            outer = self.loops[: self.loops.index(self.epoch_loop) + 1]
            self.counters = [x.counter for x in outer if x.counter and x.code is outer[-1].code]

    def epoch(self) -> Optional[List[Any]]:
        """Returns values that stay the same objects for one epoch, or None outside the loop."""
        frame = self.epoch_loop.frame() if self.epoch_loop else None
        if frame is None:
            return None
        variables, is_traced = frame.f_locals, sys.gettrace() is not None
        if frame.f_trace is None and not is_traced:
            # Python never calls this. It tells one call of the function from the next.
            frame.f_trace = lambda *_: None
        values = [None if is_traced else frame.f_trace, *map(variables.get, self.counters)]
        if not is_traced and has_copied_locals(frame.f_code):
            variables.clear()  # The copy would keep the last batch and its gradients in memory.
        return values


def loop_variables() -> Dict[str, Any]:
    """Returns a copy of the variables of the innermost loop that is running."""
    loops = Nest().loops
    frame = loops[-1].frame() if loops else None
    if frame is None:
        return {}
    variables = frame.f_locals
    copy = dict(variables)
    if has_copied_locals(frame.f_code) and sys.gettrace() is None:
        variables.clear()
    return copy


@functools.lru_cache(maxsize=None)
def has_copied_locals(code: CodeType) -> bool:
    """True if reading a frame's variables makes a copy of them, which the code does not use."""
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    return is_function and sys.version_info < (3, 13) and not _READS_LOCALS & set(code.co_names)


def is_the_scripts(path: str) -> bool:
    """True for the script and the libraries that it installed, which may hold its loop."""
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
    return not is_standard and not path.startswith(_PROBE)


_known_loops: Dict[Tuple[CodeType, Any], Loop] = {}


@functools.lru_cache(maxsize=None)
def _loops_at(code: CodeType, line: int) -> List[Loop]:
    """Returns the loops of one function that hold a line, from the outermost to the innermost."""
    tree = parse(code.co_filename)
    # A comprehension or a lambda is part of a line of the function that calls it.
    if tree is None or (code.co_name.startswith("<") and code.co_name != "<module>"):
        return []
    found: List[Any] = []
    pending = [tree]
    for node in pending:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            found = []
        elif isinstance(node, _LOOPS):
            found.append(node)
        pending += [child for child in ast.iter_child_nodes(node) if line in lines_of(child)]
    return [_known_loops.setdefault((code, node), Loop(code, node)) for node in found]


@functools.lru_cache(maxsize=None)
def parse(path: str) -> Optional[ast.AST]:
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return None


def lines_of(node: Any) -> range:
    if getattr(node, "end_lineno", None):
        return range(node.lineno, node.end_lineno + 1)
    lines = [getattr(each, "lineno", 0) for each in ast.walk(node) if hasattr(each, "lineno")]
    return range(min(lines), max(lines) + 1) if lines else range(0)


def _counter(loop: Any) -> Optional[str]:
    if isinstance(loop, ast.While):
        raised = [each.target for each in loop.body if isinstance(each, ast.AugAssign)]
        names = (each.id for each in raised if isinstance(each, ast.Name))
        return next(filter(_COUNTER.match, names), None)
    if not isinstance(loop, ast.For):
        return None
    # In `for epoch, rate in ...` the first name will do. A name that the body assigns will not.
    target = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
    name = getattr(target, "id", None)
    return None if any(name in _assigned(statement) for statement in loop.body) else name


def _called_names(nodes: List[Any]) -> List[str]:
    calls = (each.func for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call))
    return [getattr(call, "id", None) or getattr(call, "attr", "") for call in calls]


def _assigned(statement: ast.AST) -> Set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}


def _is_about_epochs(loop: Any, counter: str) -> bool:
    """True if the script names the loop's variable, or its bound, after epochs."""
    if _COUNTER.match(counter):
        return True
    nodes = list(ast.walk(loop.iter))
    words = (getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes)
    is_product = any(isinstance(node, ast.Mult) for node in nodes)
    return any(map(_BOUND.match, words)) and not is_product
