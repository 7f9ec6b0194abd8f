"""Sizes a job's epochs for this machine, from a small trial run."""

import math
from dataclasses import dataclass
from typing import Any

_MIN_STEPS = 4


@dataclass(frozen=True)
class Shape:
    """A kind of job. It fixes either the number of epochs or their length."""

    title: str
    job: str
    trial_epochs: int
    trial_steps: int
    epochs: int | None = None
    epoch_seconds: float | None = None


@dataclass(frozen=True)
class Pace:
    outside_seconds: float
    """The time before and after `fit`."""
    step_seconds: float
    """A step with its share of validation, and without stalls, which no trial predicts."""


def pace_of(trial: dict[str, Any], shape: Shape) -> Pace:
    busy_seconds = trial["split"]["steps"] + (trial["split"]["validation"] or 0)
    return Pace(
        outside_seconds=trial["wall_seconds"] - trial["train_seconds"],
        step_seconds=busy_seconds / (shape.trial_epochs * shape.trial_steps),
    )


def steps_for(shape: Shape, pace: Pace, train_seconds: float) -> int:
    epoch_seconds = shape.epoch_seconds or train_seconds / (shape.epochs or 1)
    return max(_MIN_STEPS, math.ceil(epoch_seconds / pace.step_seconds))
