"""Times the named parts of a script that `runner_probe.phase` marks."""

import functools
import inspect
import threading
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from runner_probe import system
from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock

_seen: Set[str] = set()
# For each thread and name: the clock and the bytes read, at each entry that is still open.
_open: Dict[Tuple[int, str], List[Tuple[float, Optional[int]]]] = {}


class Phase:
    """A context manager and decorator. A phase inside one of the same name adds no time."""

    def __init__(self, name: str) -> None:
        self._name = str(name)

    def __enter__(self) -> None:
        if channel.ACTIVE:
            read = _disk_read_bytes()
            _open.setdefault(self._key(), []).append((Clock().after_queued_work(), read))

    def __exit__(self, *_: object) -> None:
        entries = _open.get(self._key())
        if not entries:
            return
        begun, read_before = entries.pop()
        if entries:
            return
        ended = Clock().after_queued_work()
        read = _disk_read_bytes()
        read = None if read is None or read_before is None else max(0, read - read_before)
        name = self._name
        channel.send("phase", name=name, seconds=ended - begun, disk_read_bytes=read, at=ended)
        attempt(evidence.report_process, name not in _seen)
        _seen.add(name)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        def timed_generator(*args: Any, **kwargs: Any) -> Any:
            # A generator works when it is asked for an item, not when it is called.
            generator, sent = function(*args, **kwargs), None
            while True:
                try:
                    with self:
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return timed_generator if inspect.isgeneratorfunction(function) else timed

    def _key(self) -> Tuple[int, str]:
        return threading.get_ident(), self._name


def _disk_read_bytes() -> Optional[int]:
    count = system.field("/proc/self/io", "read_bytes")
    return int(count) if count else None
