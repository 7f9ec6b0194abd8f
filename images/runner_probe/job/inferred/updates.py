"""Reports the gradients and updates of JAX and TensorFlow to the step recorder."""

import functools
import itertools
import threading
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Callable, Collection, Deque, List, Optional, Tuple

from runner_probe.job.frameworks import Clock
from runner_probe.job.inferred import of_thread, step_recorder
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.sources import Updater
from runner_probe.job.recorder import current
from runner_probe.job.training import MAX_LOSSES_READ
from runner_probe.job.windows import LAST_LOSSES

# A judgement: the median of this many steps is steady, and still follows a change of pace.
_LONE_STEPS = 5

last_gradient: List[Any] = []
"""For the last call that only took a gradient: its function's training sites, and its own site."""


class _Doubtful(threading.local):
    begun: Optional[float] = None
    """When an eager forward pass began, on a batch of a loader that has fed no step yet."""


_doubtful = _Doubtful()


class FunctionUpdater(Updater, ABC):
    """Each of its losses is a tuple of arrays, which is empty if the loss is not known."""

    has_routine = True
    traces = 0
    sees_input = True
    """False if the step fetches its own batch."""
    calls_per_step = 1
    """More than 1 if the optimizer itself accumulates gradients. It then has no routine."""
    calls = 0

    def __init__(self) -> None:
        # Nothing shows when an eager optimizer was made. A GAN's second one joins the first step.
        fit = of_thread.recorder.fit
        self.made_before_step = steps_so_far() - bool(fit and fit.steps == 1)
        self.lone_step_begun: Optional[float] = None
        """When the running step began, if the device had nothing else to do then."""
        self.lone_steps: Deque[float] = deque(maxlen=_LONE_STEPS)

    @abstractmethod
    def wait_for_device(self) -> None:
        """Returns when the steps so far are done."""

    @abstractmethod
    def read_means(self, arrays: List[Any]) -> List[float]:
        """Returns the mean of each array, or nothing if they cannot be read."""

    def note_result(self, array: Any) -> None:
        """Is given one of the arrays that each update returns."""

    def accumulate(self, counts: Collection[Optional[int]], updates: Optional[int] = 1) -> None:
        """Takes the number of batches that each of its optimizers accumulates, or None if unknown.

        `updates` is how often one call runs those optimizers.
        """
        if set(counts) <= {1}:
            return
        count = next(iter(counts))
        if count is None or len(set(counts)) > 1 or updates != 1:
            give_up("its optimizer accumulates gradients, and the probe cannot tell for how long")
        else:
            self.calls_per_step, self.has_routine = count, False

    def wait(self) -> None:
        self.wait_for_device()
        begun, self.lone_step_begun = self.lone_step_begun, None
        if begun is not None:
            self.lone_steps.append((Clock.now() - begun) / self.steps_per_call)

    def count_traces(self) -> Optional[int]:
        return self.traces or None

    def read_losses(self, steps: List[List[Any]]) -> List[float]:
        known = list(filter(all, steps))
        early, last = known[:-LAST_LOSSES], known[-LAST_LOSSES:]
        stride = len(early) // MAX_LOSSES_READ + 1
        chosen = [sum(losses, ()) for losses in early[::stride] + last]
        read = self.read_means([array for arrays in chosen for array in arrays])
        if not read:
            return []
        means = iter(read)
        sums = [sum(itertools.islice(means, len(each))) / self.calls_per_step for each in chosen]
        # Each loss that was read stands for the steps up to the next one.
        filled = [loss for loss in sums[: -len(last)] for _ in range(stride)][: len(early)]
        return filled + sums[-len(last) :]

    def read_waits(
        self, waits: List[Tuple[Any, Any]], seconds: float, steps: int
    ) -> Optional[float]:
        on_host = super().read_waits(waits, seconds, steps) if self.sees_input else None
        if on_host is None or not self.queues_steps:
            return on_host
        # The device may have been busy meanwhile. It cannot have idled while it made the steps.
        lone = self.lone_steps
        return min(on_host, seconds - steps * sorted(lone)[len(lone) // 2]) if lone else None


def begin_work(
    recorder: StepRecorder, samples: Optional[int], steps: int = 1, at: Optional[float] = None
) -> None:
    """Reports that a gradient is about to be taken, or has been since `at`."""
    recorder.look_for_new_epoch()
    if steps > 1 and at is None:  # Its batches are ready, and there may be no other call to time.
        recorder.begin_input()
    if of_thread.step_entered:
        recorder.end_idling(of_thread.step_entered)
    is_first = not recorder.has_worked and not recorder.is_within_turn()
    recorder.begin_work(samples, at=at)
    fit = recorder.fit
    updater = fit and fit.updater
    if fit and isinstance(updater, FunctionUpdater) and updater.queues_steps:
        # The last step of each window runs alone, which shows how long the device needs for one.
        # With several batches in a step, that time would hold the waits for them too.
        if at is not None or not (is_first or recorder.is_within_turn()):
            updater.lone_step_begun = None
        elif is_first and fit.windows.steps + steps >= fit.windows.steps_due:
            updater.wait_for_device()
            updater.lone_step_begun = Clock.now()


def end_update(updater: FunctionUpdater) -> None:
    recorder = step_recorder()
    if recorder:
        if last_gradient:
            last_gradient[0].update(last_gradient[1:])
            del last_gradient[:]
        updater.calls += 1
        if updater.calls % updater.calls_per_step:
            return
        if updater.fit is not recorder.fit:
            updater.lone_steps.clear()
        recorder.end_update(updater)


def as_part_of_step(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a library's code around a compiled function, so that it is no wait for input."""

    @functools.wraps(call)
    def call_around(*args: Any, **kwargs: Any) -> Any:
        if of_thread.step_entered or not of_thread.recorder.fit:
            return call(*args, **kwargs)
        recorder, of_thread.step_entered = of_thread.recorder, Clock.now()
        idle_since = (recorder.routine or recorder).idle_since
        try:
            return call(*args, **kwargs)
        finally:
            of_thread.step_entered = None
            if (recorder.routine or recorder).idle_since is not idle_since:  # It was a step.
                recorder.begin_idling()

    return call_around


def begin_eager_work() -> None:
    """Reports the start of a forward pass outside any compiled function."""
    routine = of_thread.recorder.routine
    if routine and len(routine.losses) < routine.max_losses:
        if not routine.reading and len(routine.samples) == len(routine.losses):
            routine.samples.append(None)
            routine.waits.append((routine.idle_since, routine.mark()))
        return
    recorder = step_recorder()
    if not recorder or recorder.is_working:
        return
    passes = recorder.passes
    if recorder.fit and passes.unused and not passes.holds_training_batch():
        # An attack on the validation data begins in the same way, so only its gradient can tell.
        _doubtful.begun = recorder.watch.now()
    else:
        _doubtful.begun = None
        begin_work(recorder, None)


def end_eager_work(loss: Tuple[Any, ...]) -> None:
    routine = of_thread.recorder.routine
    if routine and len(routine.losses) < routine.max_losses:
        routine.losses.append(loss)
        routine.idle_since = None if routine.reading else routine.mark()
        return
    recorder = step_recorder()
    if recorder:
        begun, _doubtful.begun = _doubtful.begun, None
        if begun is not None and not recorder.is_working:
            begin_work(recorder, None, at=begun)
        recorder.end_work(loss)


def end_eager_update(updater: FunctionUpdater) -> None:
    routine = of_thread.recorder.routine
    if not routine or not routine.end_step(updater):
        end_update(updater)


def note_traced_gradient() -> None:
    """Makes the recorder give up at the end, if it then has seen no step."""
    recorder = of_thread.recorder if hasattr(of_thread.recorder, "steps") else step_recorder()
    # A strategy traces each replica in a thread of its own, which never makes a step.
    is_main = threading.current_thread() is threading.main_thread()
    if recorder and is_main and not current.is_in_fit():
        recorder.has_compiled_gradient = True


def give_up(reason: str) -> None:
    recorder = step_recorder()
    if recorder:
        recorder.give_up(reason)


def steps_so_far() -> int:
    return int(getattr(of_thread.recorder, "steps", 0))
