"""What a hook tells the recorder about one training. Each default means "none" or "not known"."""

import math
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

# Each loss may be a copy from the device, so of more than these `read_losses` may read a sample.
MAX_LOSSES_READ = 100


class Plan(NamedTuple):
    epochs: Optional[int] = None
    steps: Optional[int] = None
    """The number of steps in each epoch."""
    batch_size: Optional[int] = None
    samples: Optional[int] = None
    """The number of samples in each epoch."""
    total_steps: Optional[int] = None


class Interval(NamedTuple):
    """How often a loop validates, or saves a checkpoint."""

    steps: float
    """It is infinite if the interval is not known in steps."""
    setting: str
    """Where the script says so, in words for the report."""
    at_end: bool = False
    """True if it also does so after the last step."""


class EpochResult(NamedTuple):
    metrics: Dict[str, float]
    """The numbers that the epoch logged, with its `loss`."""
    steps: Optional[int] = None
    """The script's own count, where the hook does not report each step."""
    validated: bool = False
    """True if the epoch had a validation, even one whose start and end the hook did not see."""


class StopPlan:
    """What `--quick` must know to stop a training, and the means to cut one of its epochs short."""

    caveats: Sequence[str] = ()
    """Codes for what the projection cannot see, as docs/quick.md lists them."""
    why_not_projected: Optional[str] = None
    lacks_only_length = False
    """True if `total_steps` would remove that reason."""
    why_epoch_runs_whole: Optional[str] = None
    warmup_epochs = 0
    """How many epochs at the start are known to be unlike the rest, as when they fill a cache."""
    caches_validation = False
    has_callbacks = False
    """True if callbacks may take time at the end of each epoch."""
    has_own_callbacks = False
    """True if the user wrote any of those callbacks."""
    can_abridge = False
    """True if `leave_steps` works. Otherwise the training is stopped between whole epochs."""
    can_restart = False
    """True if another epoch starts afresh after one was cut short."""
    stalls_before_steps = False
    """True if the wait before an epoch's first step is a stall after the epoch before."""
    may_stall: Optional[Dict[str, bool]] = None
    """Whether TensorFlow may stall after `training` and after `validation`, if after either."""
    between_epochs: Optional[Callable[[], None]] = None
    """Does the work that the input does between two epochs, which an abridged epoch skips."""

    reads_all_data = True
    """True if one epoch reads all of `cached_data`."""

    def __init__(self, epochs: int) -> None:
        self.epochs = epochs
        """The number of the last epoch, counting from 1."""

    def validations_from(self, epoch: int) -> int:
        """Returns how many validations are due in this epoch, counted from 0, and later ones."""
        return 0

    def validation_steps(self) -> Optional[int]:
        """Returns the number of steps in a validation. It is asked once validation has begun."""
        return None

    def unseen(self, epochs_done: int, steady_from: int) -> List[Dict[str, Any]]:
        """Returns the work that is known to come, and is in no epoch since `steady_from`."""
        return []

    def cached_data(self) -> Optional[Tuple[Any, int]]:
        """Returns the map-style dataset, if its items are read again, and its items in a step."""
        return None

    def is_ending(self) -> bool:
        """True if the script has asked for training to end, as early stopping does."""
        return False

    def leave_steps(self, should_validate: Callable[[], bool]) -> None:
        """Makes the loop skip the rest of the epoch's steps, and validate if `should_validate`."""

    def resume_steps(self) -> None:
        """Undoes `leave_steps`, so that the loop begins another epoch."""


class Training:
    """One fit, or one pass through a loop, as its hook sees it."""

    loop: Optional[str] = None
    """The file and line of a loop that the script marks. None for a fit."""
    steps_per_call = 1
    """How many steps run between one `begin_step` and its `end_step`."""
    queues_steps = False
    """True if a step may return before the device has done it."""
    wait: Optional[Callable[[], object]] = None
    """Returns when the steps so far are done. None means a wait for all queued work."""
    curve_is_as_logged = False
    """True if `curve_points` gives what the script logged, which may be a running mean."""

    def plan(self) -> Plan:
        return Plan()

    def stop_plan(self) -> StopPlan:
        """Is asked only under `--quick`."""
        return StopPlan(self.plan().epochs or 0)

    def count_updates(self) -> Optional[int]:
        """Returns the model's own count of its steps. It may wait for the device."""
        return None

    def count_traces(self) -> Optional[int]:
        """Returns how often the step has been traced or compiled so far."""
        return None

    def read_losses(self, steps: List[List[Any]]) -> List[float]:
        """Returns the sum of each step's losses. It is asked once the steps are done."""
        return [sum(map(float, losses)) for losses in steps]

    def curve_points(
        self, steps: int, losses: List[List[Any]], wanted: int
    ) -> List[Tuple[int, float]]:
        """Returns the losses of the first `wanted` steps of a window that has just been done.

        Each point is a count of the window's steps, and the mean loss since the point before.
        """
        if len(losses) * self.steps_per_call != steps:
            return []  # Some steps had no loss, and nothing says which.
        calls = losses[: math.ceil(wanted / self.steps_per_call)]
        parts = (calls[n : n + MAX_LOSSES_READ] for n in range(0, len(calls), MAX_LOSSES_READ))
        read = [loss for part in parts for loss in self.read_losses(part)]
        ends = range(self.steps_per_call, steps + 1, self.steps_per_call)
        return list(zip(ends, read)) if len(read) == len(calls) else []

    def read_waits(
        self, waits: List[Tuple[Any, Any]], seconds: float, steps: int
    ) -> Optional[float]:
        """Returns how long the device waited for input, in a window of these seconds and steps."""
        return sum(ended - begun for begun, ended in waits) if waits else None

    def epoch_result(self) -> EpochResult:
        """Is asked once the epoch's clock has stopped, so it may wait for the device."""
        return EpochResult({})

    def report_evidence(self, urgent: bool) -> Optional[str]:
        """Reports the device and the settings, and returns the model's key if there is one.

        This is asked after each epoch. Unless it is `urgent`, a recent report may be left to stand.
        """
        return None
