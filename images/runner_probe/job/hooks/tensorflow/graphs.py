"""Notes what the graph of a `tf.function` will do while it is traced, and follows its calls."""

import functools
import sys
import threading
from collections import Counter
from typing import Any, Callable, Dict, List, MutableMapping, NamedTuple, Optional, Tuple
from weakref import WeakKeyDictionary, finalize

from runner_probe.job import frameworks
from runner_probe.job.faults import attempt
from runner_probe.job.hooks.tensorflow.weights import Weights, batches_per_step, key_of
from runner_probe.job.inferred import of_thread, trees, updates
from runner_probe.job.inferred.functions import Arguments, Function, Trace, tracing


class _Source(NamedTuple):
    """One optimizer in one thread. Each replica is traced by a thread."""

    optimizer: int
    thread: int
    batches_per_step: int


class _Notes:
    """What was seen while one graph was traced."""

    def __init__(self) -> None:
        self.updates: Dict[_Source, int] = Counter()
        self.variables: List[Any] = []
        self.targets: List[Optional[str]] = []
        """The name of each tensor whose gradient is taken, or None if another graph has it."""
        self.has_inner_updates = self.has_inner_gradients = self.fetches_batches = False
        """True if a loop or a branch in the graph does that."""


_notes: MutableMapping[Any, _Notes] = WeakKeyDictionary()


def wraps(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `functools.wraps`. It also keeps AutoGraph from rewriting the wrapper."""

    def decorate(wrapper: Any) -> Any:
        functools.update_wrapper(wrapper, original)
        wrapper.autograph_info__ = None
        return wrapper

    return decorate


def _open_notes() -> List[_Notes]:
    """Returns the notes of the graph that is being traced, and then of each graph around it."""
    graph, found = sys.modules["tensorflow"].compat.v1.get_default_graph(), []
    while getattr(graph, "building_function", False):
        found.append(_notes.setdefault(graph, _Notes()))
        graph = getattr(graph, "outer_graph", None)
    return found


def note_gradient(target: Any) -> None:
    for depth, notes in enumerate(_open_notes()):
        if depth:
            notes.has_inner_gradients = True
        else:
            is_scalar = getattr(getattr(target, "shape", None), "rank", None) == 0
            notes.targets.append(target.name if is_scalar else None)
    updates.note_traced_gradient()


def note_update(optimizer: Any, variables: List[Any]) -> None:
    source = _Source(id(optimizer), threading.get_ident(), batches_per_step(optimizer))
    _add_updates({source: 1}, variables)


def note_fetch() -> None:
    for notes in _open_notes():
        notes.fetches_batches = True


def _add_updates(counts: Dict[_Source, int], variables: List[Any]) -> None:
    for depth, notes in enumerate(_open_notes()):
        if depth:
            notes.has_inner_updates = True
        else:
            for key, count in counts.items():
                notes.updates[key] += count
            notes.variables += variables


class _Trace(Trace):
    def __init__(self, graph: Any) -> None:
        self.notes = notes = _notes.get(graph) or _Notes()
        self.takes_gradient = bool(notes.targets) or notes.has_inner_gradients
        # One turn of a GAN's optimizers is one step, even if the critic is updated more often.
        self.steps = None if notes.has_inner_updates else min(notes.updates.values(), default=0)
        self._keys = set(map(key_of, graph.variables))

    def reads_weights(self, weights: Dict[Any, Tuple[int, ...]]) -> bool:
        return not self._keys.isdisjoint(weights)


class _Function(Function):
    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self.eager_at = -1
        """`tracing.count` at its latest call from outside a graph."""
        self._updater: Optional[Weights] = None

    def is_outermost(self) -> bool:
        return bool(sys.modules["tensorflow"].executing_eagerly())

    def wait_for(self, result: Any) -> None:
        tensorflow = frameworks.named("tensorflow")
        if tensorflow:
            tensorflow.wait()

    def read_new_trace(self, run: Any, arguments: Arguments, result: Any) -> Optional[Trace]:
        function = run.__self__
        count = function.experimental_get_tracing_count()
        if count == self._count:
            return None
        cache = getattr(function, "_function_cache", None)  # TensorFlow 2.14 and later
        traced = function._list_all_concrete_functions() if cache is None else list(cache.values())
        self._count, graph = count, traced[-1].graph
        trace = _Trace(graph)
        notes = trace.notes
        if trace.steps:
            new = Weights(notes.variables)
            if self._updater is None or self._updater.weights() != new.weights():
                self._updater, new.made_before_step = new, self.made_before_step
            trace.updater = updater = self._updater
            updater.accumulate([source.batches_per_step for source in notes.updates], trace.steps)
            updater.uses_jit = bool(getattr(function, "_jit_compile", False))
            updater.traces, updater.sees_input = updater.traces + 1, not notes.fetches_batches
        if trace.takes_gradient and self.is_outermost():
            trace.batch = None if (trace.steps or 0) > 1 else _find_batch(arguments)
            trace.losses = (
                _find_losses(graph, notes.targets, result) if (trace.steps or 0) < 2 else []
            )
        return trace

    def call_in_graph(self, run: Any, args: Any, kwargs: Dict[str, Any]) -> Any:
        """Makes a call from another function, whose graph then does all that this one does."""
        outer = (attempt(_open_notes) or [_Notes()])[0]
        before = outer.has_inner_updates, outer.has_inner_gradients
        result = run(*args, **kwargs)
        outer.has_inner_updates, outer.has_inner_gradients = before
        attempt(self._pass_on_notes, run, (args, kwargs), outer)
        return result

    def _pass_on_notes(self, run: Any, arguments: Arguments, outer: _Notes) -> None:
        trace = self.trace_of(arguments, self.read_new_trace(run, arguments, None))
        if isinstance(trace, _Trace):
            if trace.notes.updates:
                _add_updates(trace.notes.updates, trace.notes.variables)
            outer.has_inner_updates |= trace.notes.has_inner_updates
            outer.has_inner_gradients |= trace.takes_gradient


def _find_batch(arguments: Arguments) -> Optional[trees.Path]:
    """Finds a tensor of the batch. One with a single dimension may be a single sample."""
    tf, lengths = sys.modules["tensorflow"], {}
    for path, value in trees.walk(arguments, only_containers=True):
        is_array = isinstance(value, (tf.Tensor, sys.modules["numpy"].ndarray))
        if is_array and len(value.shape) > 1:
            lengths[len(value)] = path
    return lengths.popitem()[1] if len(lengths) == 1 else None


def _find_losses(graph: Any, targets: List[Optional[str]], result: Any) -> List[trees.Path]:
    """Finds each tensor whose gradient is taken among the results, or none if one is missing."""
    nest, paths = sys.modules["tensorflow"].nest, {}
    returned = [x for x in nest.flatten(result, expand_composites=True) if x is not None]
    for tensor, value in zip(graph.outputs, returned):
        path = trees.path_to(id(value), result)
        paths[tensor.name] = path
        while tensor.op.type == "Identity":
            tensor = tensor.op.inputs[0]
            paths[tensor.name] = path
    found = [paths.get(name) for name in targets]
    return [] if None in found else [path for path in found if path is not None]


def install(tf: Any) -> None:
    function_class = sys.modules["tensorflow.python.eager.def_function"].Function
    graph_class = sys.modules["tensorflow.python.framework.func_graph"].FuncGraph
    call, make_graph = function_class.__call__, graph_class.__init__
    watched: Dict[int, _Function] = {}

    @wraps(make_graph)
    def counting_init(*args: Any, **kwargs: Any) -> None:
        tracing.count += 1
        make_graph(*args, **kwargs)

    @wraps(call)
    def watched_call(*args: Any, **kwargs: Any) -> Any:  # The script may name an argument `self`.
        function = watched.get(id(args[0]))
        if function is None:
            function = watched[id(args[0])] = _Function()
            finalize(args[0], watched.pop, id(args[0]), None)
        # A routine's thread is outside any graph for as long as no new graph is made.
        if function.eager_at != tracing.count or not of_thread.recorder.routine:
            if not tf.executing_eagerly():
                return function.call_in_graph(call.__get__(args[0]), args[1:], kwargs)
            function.eager_at = tracing.count
        return function.call(call.__get__(args[0]), args[1:], kwargs)

    graph_class.__init__, function_class.__call__ = counting_init, watched_call
