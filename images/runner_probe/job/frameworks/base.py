"""What the probe needs from a framework."""

from abc import ABC, abstractmethod
from typing import Any, List, NamedTuple, Optional

from runner_probe import system


class Place(NamedTuple):
    """A device that holds tensors."""

    kind: str
    """`cpu`, `gpu`, or the framework's word for something else."""
    ordinal: Optional[int] = None
    """CUDA's number for the GPU in this process."""
    peak_memory_bytes: Optional[int] = None


class Framework(ABC):
    def __init__(self, name: str, module: Any) -> None:
        self.name, self.module = name, module

    @abstractmethod
    def places_of(self, tensors: List[Any]) -> List[Place]:
        """Returns the devices that hold these tensors."""

    @abstractmethod
    def gpus_in_use(self) -> List[Place]:
        """Returns the GPUs that hold any of the script's data."""

    @abstractmethod
    def wait(self) -> None:
        """Returns when all queued work is done."""

    @abstractmethod
    def allows_tf32(self) -> bool: ...

    def is_started(self) -> bool:
        """True once the framework has set up its devices. Before that, asking would do so."""
        return True

    def compiles_everything(self) -> bool:
        """True if a global setting sends every model through XLA."""
        return False

    def threads(self) -> int:
        return len(system.allowed_cores())
