"""Waiting for an engine that has stopped answering to come back."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from runner.durations import as_clock
from runner.hosts.base import EngineLost, Host
from runner.lifetime.threads import interruptibly, pause
from runner.observer import Observer

T = TypeVar("T")
_RETRY_SECONDS = 1


@dataclass
class Reconnect:
    host: Host
    observer: Observer
    exhausted: bool = False

    def retry(self, request: Callable[[], T]) -> T:
        """Tries until the engine answers. `request` must be safe to make twice."""
        deadline = None
        while True:
            try:
                answer = interruptibly(request)
            except EngineLost as error:
                if deadline is None and not self.exhausted:
                    deadline = time.monotonic() + self.host.patience_seconds
                    self.observer.warn(
                        f"Lost the engine on {self.host.name}; "
                        f"trying again for {as_clock(self.host.patience_seconds)}"
                    )
                if deadline is None or time.monotonic() > deadline:
                    self.exhausted = True
                    raise EngineLost(
                        f"the engine on {self.host.name} stopped answering and did not come back",
                        "When it is back, `runner resume` on this results folder runs the rest.",
                    ) from error
                pause(_RETRY_SECONDS)
            else:
                if deadline is not None:
                    self.observer.note(f"Reattached to {self.host.name}")
                return answer
