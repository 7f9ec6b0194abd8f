"""Reports the calls of compiled functions, as JAX and TensorFlow have them, to the step recorder.

The inside of such a function runs in Python only while it is traced. A hook reads from that trace
what each later call does: it takes a gradient, updates the weights, does both, or validates.
"""

import sys
from abc import ABC, abstractmethod
from typing import Any, Callable, Collection, Dict, Hashable, Optional, Set, Tuple

from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.inferred import of_thread, step_recorder, trees
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.updates import (
    FunctionUpdater,
    begin_work,
    end_update,
    give_up,
    last_gradient,
    steps_so_far,
)
from runner_probe.job.recorder import current

Arguments = Tuple[Tuple[Any, ...], Dict[str, Any]]
# This many frames reach from the probe, through Flax or Equinox, to the script.
_SITE_FRAMES = 4
_WHOLE_RESULT: Any = [()]
_UNCOUNTED = "its steps run in a compiled loop or branch, where the probe cannot count them"


class Trace:
    """What a call of a compiled function does."""

    takes_gradient = False
    updater: Optional[FunctionUpdater] = None
    steps: Optional[int] = 0
    """How many updates it makes. None if that is decided while it runs."""
    batch: Optional[trees.Path] = None
    """Leads from the arguments to an array of the batch."""
    batch_dimensions = 1
    """How many of that array's first dimensions count samples, as for devices or steps."""
    losses: Collection[trees.Path] = ()
    weight: Optional[trees.Path] = None
    """Leads from the result to an updated weight."""
    _judged: Any = None
    _validates = False

    def reads_weights(self, weights: Dict[Any, Tuple[int, ...]]) -> bool:
        """True if it runs the model that has these weights."""
        return False

    def validates(self, fit: Any) -> bool:
        if fit is not None and fit is not self._judged:
            self._judged = fit
            self._validates = bool(attempt(self.reads_weights, fit.model.trained))
        return fit is not None and self._validates

    def count_samples(self, arguments: Arguments) -> Optional[int]:
        if self.batch is None:
            return None
        try:
            array: Any = arguments
            for getter in self.batch:
                array = getter(array)
            samples = len(array)
            for dimension in range(1, self.batch_dimensions):
                samples *= array.shape[dimension]
        except Exception:  # Another of the function's traces has its batch elsewhere.
            return None
        return samples

    def take_losses(self, result: Any) -> Tuple[Any, ...]:
        losses: Tuple[Any, ...] = ()
        try:
            for path in self.losses:
                loss = result
                for getter in path:
                    loss = getter(loss)
                losses += (loss,)
        except Exception:
            return ()
        return losses


class Function(ABC):
    """Follows the calls of one compiled function."""

    has_static_numbers = True
    """True if a number among the arguments may choose the trace."""

    def __init__(self) -> None:
        self.made_before_step = steps_so_far()
        self._only: Optional[Trace] = None
        """The latest trace, for as long as all do the same kind of work."""
        self._known: Dict[Hashable, Dict[Hashable, Trace]] = {}
        """The traces by the two parts of their signature."""
        self._training_sites: Set[Hashable] = set()
        self._validation_after_step, self._validation_calls, self._usual_calls = -1, 0, 0

    @abstractmethod
    def is_outermost(self) -> bool:
        """False while another function is being traced."""

    @abstractmethod
    def read_new_trace(self, run: Any, arguments: Arguments, result: Any) -> Optional[Trace]:
        """Returns the trace that the call has just used, if it had to look for one."""

    @abstractmethod
    def wait_for(self, result: Any) -> None: ...

    def has_new_weights(self, fit: Any, arguments: Arguments) -> bool:
        """True if the call trains other weights than the fit's, though with the same updater."""
        return False

    def call(self, run: Callable[..., Any], args: Any, kwargs: Dict[str, Any]) -> Any:
        trace, recorder, count = self._only, of_thread.recorder, tracing.count
        routine = recorder.routine
        if routine is None or trace is None:
            return self._call_watched(run, args, kwargs)
        if trace.takes_gradient:
            is_known = trace.updater or _site("f_lasti") in self._training_sites
            if not is_known or len(routine.losses) >= routine.max_losses:
                return self._call_watched(run, args, kwargs)
        elif not trace.updater and trace.validates(recorder.fit):
            return self._call_watched(run, args, kwargs)
        begun = routine.mark()
        result = run(*args, **kwargs)
        if tracing.count != count or recorder.routine is not routine:
            attempt(self._after_call, run, (args, kwargs), result, begun, None)
            return result
        if trace.takes_gradient:
            if not routine.reading:
                routine.samples.append(trace.count_samples((args, kwargs)))
                routine.waits.append((routine.idle_since, of_thread.step_entered or begun))
            routine.losses.append(
                (result,) if trace.losses == _WHOLE_RESULT else trace.take_losses(result)
            )
            if not trace.updater and not routine.reading:
                routine.idle_since = routine.mark()
        if trace.updater:
            if trace.weight is not None:
                trace.updater.note_result(trees.follow(trace.weight, result))
            if not routine.end_step(trace.updater):
                attempt(end_update, trace.updater)
        return result

    def trace_of(self, arguments: Arguments, new: Optional[Trace]) -> Optional[Trace]:
        """Returns the trace that a call with these arguments has used. It may be a `new` one."""
        if new is None and not self._known:
            return None
        switches, shapes = trees.signature(*arguments, self.has_static_numbers)
        alike = self._known.get(switches, {})
        if new is None:
            if shapes in alike or self._only:
                return alike.get(shapes) or self._only
            candidates = list(alike.values())
        else:
            candidates = [alike.get(shapes, new), new]
            is_usual = not self._known or (self._only and _work(self._only) == _work(new))
            self._only = new if is_usual else None
            self._known[switches], alike[shapes] = alike, new
        if len(set(map(_work, candidates))) == 1:
            return candidates[-1]
        give_up("a compiled function does different work in calls that the probe cannot tell apart")
        return None

    def _call_watched(self, run: Callable[..., Any], args: Any, kwargs: Dict[str, Any]) -> Any:
        if current.is_in_fit():
            return run(*args, **kwargs)
        trace, count, state = self._only, tracing.count, None
        is_idle = trace and not (trace.takes_gradient or trace.updater)
        is_idle = is_idle and trace and not trace.validates(of_thread.recorder.fit)
        if not is_idle:
            state = attempt(self._before_call, (args, kwargs))
        begun = Clock.now()
        result = run(*args, **kwargs)
        if not is_idle or tracing.count != count:
            attempt(self._after_call, run, (args, kwargs), result, begun, state)
        return result

    def _before_call(self, arguments: Arguments) -> Optional[str]:
        """Reports the start of a call, unless it may be of a new kind. Returns what has begun."""
        if not self._known or not self.is_outermost():
            return None
        switches, shapes = trees.signature(*arguments, self.has_static_numbers)
        alike = self._known.get(switches, {})
        trace = alike.get(shapes) or (self._only if alike else None)
        return self._begin(trace, arguments, None) if trace else None

    def _begin(self, trace: Trace, arguments: Arguments, at: Optional[float]) -> Optional[str]:
        is_training = trace.takes_gradient or trace.updater is not None
        recorder = (is_training or trace.validates(of_thread.recorder.fit)) and step_recorder()
        if not recorder:
            return None
        at = at and at - recorder.watch.own_seconds
        if trace.takes_gradient and not trace.updater:
            # Scripts validate with the function that takes the gradient, and drop that.
            lines, instructions = _site("f_lineno"), _site("f_lasti")
            last_gradient[:] = self._training_sites, lines, instructions
            is_training = lines in self._training_sites or not self._training_sites
        if not is_training:
            if not recorder.may_be_validation():
                return None
            recorder.begin_validation(None if recorder.passes.unused else at)
            return "validation"
        is_whole_step = trace.takes_gradient and self._only is trace
        if is_whole_step and trace.updater and not trace.updater.calls and recorder.fit is None:
            recorder.forget_work()  # Any earlier gradient was only a check.
        is_new_loop = trace.updater and at is None and recorder.has_restarted_epochs()
        if is_new_loop and self.has_new_weights(recorder.fit, arguments):  # It is the next fold.
            recorder.look_for_new_epoch()
            recorder.end_fit()
        if trace.takes_gradient:
            begin_work(recorder, trace.count_samples(arguments), trace.steps or 1, at)
        return "training"

    def _after_call(
        self, run: Any, arguments: Arguments, result: Any, begun: float, state: Optional[str]
    ) -> None:
        new = self.read_new_trace(run, arguments, result)
        trace = self.trace_of(arguments, new)
        if trace is None or not self.is_outermost():
            return
        if trace.steps is None:
            give_up(_UNCOUNTED)
            return
        state = state or self._begin(trace, arguments, begun)
        recorder = state and step_recorder()
        if not recorder:
            return
        if state == "validation":
            self._end_validation(recorder, result)
            return
        if trace.takes_gradient:
            recorder.end_work(trace.take_losses(result))
        if trace.updater:
            if trace.weight is not None:
                trace.updater.note_result(trees.follow(trace.weight, result))
            trace.updater.steps_per_call = trace.steps
            trace.updater.has_routine = trace.steps == trace.updater.calls_per_step == 1
            end_update(trace.updater)

    def _end_validation(self, recorder: StepRecorder, result: Any) -> None:
        """Waits for the call that is likely to be the last of its validation, and any later one."""
        if recorder.steps != self._validation_after_step:
            self._validation_after_step, self._usual_calls = recorder.steps, self._validation_calls
            self._validation_calls = 0
        self._validation_calls += 1
        if self._validation_calls >= self._usual_calls:
            self.wait_for(result)
        recorder.end_validation()


class _Tracing:
    count = 0
    """A hook raises this whenever its framework may have traced a function."""


tracing = _Tracing()


def _work(trace: Trace) -> Hashable:
    return trace.takes_gradient, trace.steps


def _site(measure: str) -> Hashable:
    """Returns where the script called the function. `f_lasti` is quick to read, but may change."""
    frame: Any = sys._getframe(1)
    while frame.f_code is not Function.call.__code__:
        frame = frame.f_back
    places = [measure]
    while frame.f_back is not None and len(places) <= _SITE_FRAMES:
        frame = frame.f_back
        places.append(getattr(frame, measure))
    return tuple(places)
