"""Gets the loss of each call of Keras's training step from its logs, for the `curve` event."""

from typing import Any, List, Tuple

from runner_probe.job import channel
from runner_probe.job.hooks.keras import models


class LoggedLosses:
    """Keras logs the mean loss of the epoch so far, once for each call of one or more steps."""

    def __init__(self, model: Any) -> None:
        module = getattr(getattr(model, "train_step", None), "__module__", None) or ""
        self.are_running_means = module.partition(".")[0] == models.package(model)
        """False if the model has its own `train_step`, which may log anything."""
        self._steps_per_call = models.steps_per_call(model)
        self._logs: List[Any] = []
        self.begin_epoch()

    def begin_epoch(self) -> None:
        self._epoch_steps, self._epoch_sum = 0, 0.0
        del self._logs[:]

    def keep(self, logs: Any) -> None:
        """Keeps a call's logs unread, since reading them would wait for the device."""
        self._logs.append(dict(logs or {}))

    def take(self, steps: int, wanted: int) -> List[Tuple[int, float]]:
        """Returns the points of `Training.curve_points` for the calls since the last time."""
        calls, self._logs, points, done = self._logs, [], [], 0
        for logs in calls:
            count = min(self._steps_per_call, steps - done)  # An epoch's last call may be short.
            names = ["loss"] if "loss" in logs else [name for name in logs if "loss" in name]
            if count <= 0 or done >= wanted or not names:
                break
            loss = sum(channel.numbers({name: logs[name] for name in names}).values())
            done += count
            if self.are_running_means:
                self._epoch_steps += count
                before, self._epoch_sum = self._epoch_sum, loss * self._epoch_steps
                loss = (self._epoch_sum - before) / count
            points.append((done, loss))
        return points
