"""Work on several machines at once that Ctrl-C still ends cleanly.

Only the main thread gets signals. So each wait in a lane goes through `pause` or `interruptible`,
which raise KeyboardInterrupt there once the lanes are cancelled; the lane then cleans up as the
main thread would. Outside a lane they are plain waits.
"""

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
_lane = threading.local()


def map_in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A failure in one lane, or Ctrl-C, cancels the rest and is raised once all have cleaned up."""
    cancelled = threading.Event()

    def lane(item: T) -> R:
        _lane.cancelled = cancelled
        return work(item)

    pool = ThreadPoolExecutor(max(len(items), 1))
    try:
        futures = [pool.submit(lane, item) for item in items]
        while True:
            # In short waits, since a signal that lands on another thread does not wake this one.
            done, running = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not running:
                return [future.result() for future in futures]
    finally:
        with uninterrupted():
            cancelled.set()
            pool.shutdown()


class OutOfTime(NotReadyError):
    """The time that this lane was given is over."""


@contextmanager
def time_limit(seconds: float, error: OutOfTime) -> Iterator[None]:
    """Once they have passed, every wait of this thread raises `error`."""
    _lane.limit = time.monotonic() + seconds, error
    try:
        yield
    finally:
        _lane.limit = None


def pause(seconds: float) -> None:
    if (limit := getattr(_lane, "limit", None)) and time.monotonic() > limit[0]:
        raise limit[1]
    cancelled: threading.Event | None = getattr(_lane, "cancelled", None)
    if cancelled is None:
        time.sleep(seconds)
    elif cancelled.wait(seconds):
        raise KeyboardInterrupt


def interruptible(items: Iterable[T]) -> Iterator[T]:
    """Reads from a source that may block for long. Whoever owns the source must still close it."""
    handed: queue.Queue[list[T] | BaseException] = queue.Queue(16)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            for item in items:
                handed.put([item])
                if abandoned.is_set():
                    return
            handed.put([])
        except BaseException as error:
            handed.put(error)

    threading.Thread(target=pump, daemon=True).start()
    try:
        while True:
            pause(0)
            try:
                got = handed.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(got, BaseException):
                raise got
            if not got:
                return
            yield got[0]
    finally:
        abandoned.set()
        while not handed.empty():
            handed.get()


def interruptibly(call: Callable[[], T]) -> T:
    return next(interruptible(call() for _ in range(1)))
