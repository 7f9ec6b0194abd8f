"""Runs work in several threads, which Ctrl-C still ends cleanly.

Only the main thread gets signals. So each wait in a worker thread goes through `pause` or
`interruptible`, which raise KeyboardInterrupt there once the work is cancelled. The thread then
cleans up as the main thread would. In any other thread they are plain waits.
"""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from runner.errors import NotReadyError
from runner.lifetime.signals import uninterrupted

T = TypeVar("T")
R = TypeVar("R")

_POLL_SECONDS = 0.2


class _ThreadState(threading.local):
    """What ends this thread's waits early: an event that cancels it, and a deadline."""

    cancelled: threading.Event | None = None
    limit: "tuple[float, OutOfTime] | None" = None


_this_thread = _ThreadState()


def map_in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Calls `work` on each item in a thread of its own, and returns the results in order.

    One failure, or Ctrl-C, cancels the other threads, and is raised once all have cleaned up.
    """
    cancelled = threading.Event()

    def run_one(item: T) -> R:
        _this_thread.cancelled = cancelled
        return work(item)

    pool = ThreadPoolExecutor(max(len(items), 1))
    try:
        futures = [pool.submit(run_one, item) for item in items]
        while True:
            # In short waits, since a signal that lands on another thread does not wake this one.
            done, running = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not running:
                return [future.result() for future in futures]
            pause(0)  # This thread may itself be a worker that is cancelled or out of time.
    finally:
        with uninterrupted():
            cancelled.set()
            pool.shutdown()


class OutOfTime(NotReadyError):
    """Raised by a wait, once the thread's `time_limit` has passed."""


class ReadTimedOut(Exception):
    """Raised by `interruptible`, if its source has not ended within the timeout."""


@contextmanager
def time_limit(seconds: float, error: OutOfTime) -> Iterator[None]:
    """Makes every wait of this thread raise `error`, once `seconds` have passed."""
    _this_thread.limit = time.monotonic() + seconds, error
    try:
        yield
    finally:
        _this_thread.limit = None


@contextmanager
def uncancellable() -> Iterator[None]:
    """Lets the waits of a clean-up finish, even in a thread that is cancelled or out of time."""
    before = _this_thread.cancelled, _this_thread.limit
    _this_thread.cancelled = _this_thread.limit = None
    try:
        yield
    finally:
        _this_thread.cancelled, _this_thread.limit = before


def pause(seconds: float) -> None:
    """Sleeps, but raises if this thread is cancelled or out of time."""
    if (limit := _this_thread.limit) and time.monotonic() > limit[0]:
        raise limit[1]
    if _this_thread.cancelled is None:
        time.sleep(seconds)
    elif _this_thread.cancelled.wait(seconds):
        raise KeyboardInterrupt


def interruptible(items: Iterable[T], timeout_seconds: float | None = None) -> Iterator[T]:
    """Yields from a source that may block, and raises as `pause` does while it waits.

    Another thread reads the source. Whoever owns the source must still close it.
    """
    deadline = math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds
    buffer: queue.Queue[list[T] | BaseException] = queue.Queue(16)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            for item in items:
                buffer.put([item])
                if abandoned.is_set():
                    return
            buffer.put([])
        except BaseException as error:
            buffer.put(error)

    threading.Thread(target=pump, daemon=True).start()
    try:
        while time.monotonic() < deadline:
            pause(0)
            try:
                got = buffer.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(got, BaseException):
                raise got
            if not got:
                return
            yield got[0]
        raise ReadTimedOut
    finally:
        abandoned.set()
        while not buffer.empty():
            buffer.get()


def interruptibly(call: Callable[[], T]) -> T:
    """Returns the result of a call that may block, and raises as `pause` does while it waits."""
    return next(interruptible(call() for _ in range(1)))
