"""A job whose speed depends on its settings, for the scripted engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from runner.results.events import Curve, Device, Exit, FitBegin, FitEnd, Settings, Steps

TORCH_DEFAULTS = {"loader_workers": 0, "fused_optimizer": False, "threads": 2, "autocast": False}
WINDOWS = 5


@dataclass
class SimulatedJob:
    """By default it is a torch loop of 10 s, in which no setting changes anything."""

    pace: Callable[[Mapping], float] = lambda settings: 0.02
    startup: Callable[[Mapping], float] = lambda settings: 1.0
    wait_share: Callable[[Mapping], float] = lambda settings: 0.0
    instead: Callable[[Mapping], list | None] = lambda settings: None
    """Returns the script of a run that goes wrong."""
    learns: Callable[[Mapping], bool] = lambda settings: True
    noise: Callable[[], float] | None = None
    defaults: Mapping = field(default_factory=lambda: TORCH_DEFAULTS)
    refused: Mapping[str, str] = field(default_factory=dict)
    steps: int = 500
    shows_loss: bool = True
    loss_steps: Callable[[float], int] = lambda window_seconds: 100
    device: str = "cpu"
    asked: list = field(default_factory=list)
    """The settings of each run so far."""

    def __call__(self, request):
        options = request.options
        self.asked.append(dict(options.settings))
        applied = {k: v for k, v in options.settings.items() if k not in self.refused}
        used = {**self.defaults, **applied}
        used |= {"autocast": "bf16"} if used.get("autocast") is True else {}
        batch = int(request.command[-1]) if request.command[-1].isdigit() else 32
        seen = {**used, "batch": batch, "run": len(self.asked)}
        if script := self.instead(seen):
            return script
        # Without any noise, an interval would have no width.
        factor = self.noise() if self.noise else 1 + 0.002 * (len(self.asked) % 3 - 1)
        startup, train = self.startup(seen), self.pace(seen) * self.steps * factor
        if startup + train > options.timeout_seconds:
            return [options.timeout_seconds, Exit(code=-15, stopped="timeout")]
        window = Steps(
            fit=0,
            seconds=train / WINDOWS,
            steps=self.steps // WINDOWS,
            samples=batch * self.steps // WINDOWS,
            input_wait_seconds=self.wait_share(seen) * train / WINDOWS,
        )
        rate = 0.02 if self.learns(seen) else 0
        shown = range(1, self.loss_steps(options.quick_seconds) + 1)
        losses = tuple((n, 2 * math.exp(-rate * n)) for n in shown)
        return [
            startup,
            FitBegin(fit=0, inferred=True, input_kind="DataLoader"),
            Device(kind=self.device),
            Settings(framework="torch", backend="torch", in_effect=used, not_applied=self.refused),
            *[window] * WINDOWS,
            *([Curve(fit=0, losses=losses)] if options.record_curve and self.shows_loss else []),
            FitEnd(fit=0, seconds=train),
            Exit(code=0, wall_seconds=startup + train),
        ]


def starved(**changes):
    """A job whose batch takes 20 ms to load, in one worker or none, and 5 ms to train on."""

    def pace(settings):
        workers = settings["loader_workers"]
        return max(0.005, 0.02 / workers) if workers else 0.025

    return SimulatedJob(**{"pace": pace, "wait_share": lambda s: 1 - 0.005 / pace(s)} | changes)
