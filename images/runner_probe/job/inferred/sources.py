"""What a hook tells the step recorder about an optimizer, and about a trainer that runs it."""

from abc import ABC, abstractmethod
from types import FrameType
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.training import Interval, Plan, Training


class Updater(Training, ABC):
    """What updates weights: an optimizer, or a compiled function that holds a whole step."""

    backend: str
    """The framework that holds the weights."""
    uses_jit = False
    has_routine = False
    """True if the hook reports to the recorder's `routine` whenever there is one."""
    made_before_step = 0
    """The recorder's `steps` when the script made this."""
    mark: Optional[Callable[[], Any]] = None
    """Marks this moment on the device's own clock, for `read_waits`. None means the host's."""

    # The recorder keeps these two here, where they are quick to reach.
    fit: Any = None
    last_step = 0

    @abstractmethod
    def weights(self) -> Dict[Any, Tuple[int, ...]]:
        """Returns the shape of each weight that this trains, under a key for that weight."""

    @abstractmethod
    def places(self, framework: Framework) -> List[Place]:
        """Returns the devices that hold the weights. It may be asked after they are freed."""

    def frozen_weights(self) -> Dict[Any, Tuple[int, ...]]:
        """Returns the same as `weights`, for the weights of the model that are not trained."""
        return {}

    def dtype_policy(self) -> Optional[str]:
        """Returns the precision that the steps were seen to use, in Keras's words."""
        return None

    def time_saving(self, writer: FrameType) -> Optional[float]:
        """Returns how long the function of this frame would take to save, if that can be timed."""
        return None

    def own_settings(self) -> Dict[str, Any]:
        """Returns the values of those `settings` that belong to the model or its optimizer."""
        return {"compile": self.uses_jit}


class Trainer(ABC):
    """A library's training loop, which states its epochs and validations."""

    name: str
    """The report's word for the framework."""
    package: str

    @abstractmethod
    def plan(self) -> Plan:
        """Is asked after the first step."""

    @abstractmethod
    def epoch(self) -> int:
        """Returns a number that changes when an epoch begins."""

    # Only `--quick` asks for the rest.

    def revise_plan(self, steps_done: int) -> bool:
        """Is called in a step. Returns True if the plan and the intervals should be asked again."""
        return False

    @abstractmethod
    def caveats(self) -> Sequence[str]:
        """Returns the codes for what a projection cannot see, as docs/quick.md lists them."""

    @abstractmethod
    def validation_interval(self) -> Optional[Interval]: ...

    @abstractmethod
    def saving_interval(self) -> Optional[Interval]: ...

    @abstractmethod
    def validation_batches(self) -> List[Optional[int]]:
        """Returns the batches that a validation takes from each of its loaders."""

    @abstractmethod
    def validate(self) -> None:
        """Validates now, without callbacks and loggers. The training cannot go on afterwards."""

    @abstractmethod
    def time_saving(self) -> float:
        """Returns how long it takes to write the tensors of a checkpoint, to the scratch folder."""
