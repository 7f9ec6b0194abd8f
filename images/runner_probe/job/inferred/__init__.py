"""Works out fits, epochs and validation from a loop's steps. It knows no framework.

Each thread has its own recorder. This module hands them out, and ends their fits with the process.
"""

import atexit
import functools
import os
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Callable, Iterator, List, Optional

from runner_probe.job import protection
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.recorder import current

_NO_RECORDER = SimpleNamespace(routine=None, fit=None)


class _OfThread(threading.local):
    recorder: Any = _NO_RECORDER
    step_entered: Optional[float] = None
    """When a library began the work that it does around the running compiled function."""


of_thread = _OfThread()
"""A hook reads `of_thread.recorder.routine` directly, as a call would cost too much."""
_recorders: List[StepRecorder] = []
_inherited: List[StepRecorder] = []
"""The parent's recorders. They hold CUDA events and tensors, which a fork must not free."""


def step_recorder() -> Optional[StepRecorder]:
    """Returns this thread's recorder, or None inside a `fit` whose own hook times the steps."""
    recorder: StepRecorder = of_thread.recorder
    if recorder.routine:
        recorder.end_routine()
    if current.is_in_fit():
        return None
    if not isinstance(recorder, StepRecorder):
        recorder = of_thread.recorder = StepRecorder(Clock())
        if not _recorders:
            _end_fits_with_process()
        _recorders.append(recorder)
    return recorder


@contextmanager
def training_by(trainer: Trainer) -> Iterator[None]:
    """Makes the steps of the `with` block one fit, whose epochs the trainer states."""
    recorder = step_recorder()
    if recorder is None or recorder.trainer:
        yield
        return
    attempt(recorder.end_fit)
    attempt(recorder.interrupt)
    recorder.trainer = trainer
    try:
        yield
    finally:
        attempt(recorder.end_fit)
        recorder.trainer = None


def as_validation(method: Callable[..., Any], metrics_of: Callable[[Any], Any]) -> Any:
    """Wraps a trainer's method for evaluation. `metrics_of` takes the numbers from its result."""

    @functools.wraps(method)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        recorder = step_recorder()
        if recorder is None or recorder.trainer is None:
            return method(*args, **kwargs)
        attempt(recorder.begin_validation, recorder.watch.now())
        result = method(*args, **kwargs)
        recorder.watch.clock.after_queued_work()
        attempt(recorder.end_validation, attempt(metrics_of, result))
        return result

    return evaluate


def begin_saving(path: object) -> None:
    """Notes that the script saves a checkpoint. `path` may also be an open file, or None."""
    recorder = step_recorder()
    if recorder and recorder.fit and not recorder.is_working:
        # In a rehearsal, the guard ends the job before anything is written.
        may_be_stopped = recorder.fit.stopper and not recorder.passes.rehearsal
        may_be_stopped = may_be_stopped and recorder.is_in_loop()
        if may_be_stopped and isinstance(path, (str, os.PathLike)):
            protection.check_checkpoint(os.fsdecode(path))
        recorder.begin_saving()


def as_saving(method: Callable[..., Any], path_of: Callable[..., object]) -> Any:
    """Wraps a function that saves a checkpoint. `path_of` takes the same arguments."""

    @functools.wraps(method)
    def save(*args: Any, **kwargs: Any) -> Any:
        attempt(lambda: begin_saving(path_of(*args, **kwargs)))
        return method(*args, **kwargs)

    return save


def _end_fits() -> None:
    for recorder in _recorders:
        attempt(recorder.end_process)


def _forget_parent() -> None:
    _inherited.extend(_recorders)
    of_thread.recorder = _NO_RECORDER
    del _recorders[:]


def _end_fits_with_process() -> None:
    atexit.register(_end_fits)
    multiprocessing: Any = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name != "MainProcess":
        # Such a process leaves without `atexit`. A pool even kills it, once it has its result.
        __import__("multiprocessing.util").util.Finalize(None, _end_fits, exitpriority=100)
        connection = __import__("multiprocessing.connection").connection.Connection
        connection.send_bytes = _ending_finished_fit(connection.send_bytes)


def _ending_finished_fit(send_bytes: Callable[..., None]) -> Callable[..., None]:
    def send(*args: Any, **kwargs: Any) -> None:
        recorder = of_thread.recorder
        if recorder.fit and not recorder.is_in_loop():
            attempt(recorder.end_fit)
        send_bytes(*args, **kwargs)

    return send


if hasattr(os, "register_at_fork"):  # Python 3.7 and later
    os.register_at_fork(after_in_child=_forget_parent)
