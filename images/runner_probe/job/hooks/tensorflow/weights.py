"""The variables that a TensorFlow loop trains."""

import sys
from collections import Counter
from types import SimpleNamespace
from typing import Any, Dict, Iterable, List, Optional, Tuple

from runner_probe.job import frameworks
from runner_probe.job.frameworks import Framework, Place, copies_of
from runner_probe.job.inferred.updates import FunctionUpdater


class Weights(FunctionUpdater):
    """It keeps no variable alive."""

    backend = "tensorflow"
    has_scaled_loss = False
    """True if the value whose gradient is taken is a multiple of the script's loss."""

    def __init__(self, variables: List[Any]) -> None:
        super().__init__()
        self._shapes = {key_of(variable): tuple(variable.shape) for variable in variables}
        self._devices = {copy.device for variable in variables for copy in copies_of(variable)}
        self.queues_steps = not all("CPU" in device for device in self._devices)
        self._policy = Counter(str(v.dtype.name) for v in variables).most_common(1)[0][0]
        for name in ("keras", "tf_keras"):
            precision: Any = getattr(sys.modules.get(name), "mixed_precision", None)
            policy = precision.global_policy().name if hasattr(precision, "global_policy") else ""
            if self._policy == "float32" and policy.startswith("mixed"):
                self._policy = policy

    def wait_for_device(self) -> None:
        tensorflow = frameworks.named("tensorflow")
        if tensorflow and self.queues_steps:
            tensorflow.wait()

    def read_means(self, arrays: List[Any]) -> List[float]:
        if self.has_scaled_loss or not all(hasattr(array, "numpy") for array in arrays):
            return []
        return [float(array.numpy()) for array in arrays]

    def weights(self) -> Dict[Any, Tuple[int, ...]]:
        return self._shapes

    def places(self, framework: Framework) -> List[Place]:
        return framework.places_of([SimpleNamespace(device=device) for device in self._devices])

    def dtype_policy(self) -> Optional[str]:
        return self._policy


def batches_per_step(optimizer: Any) -> int:
    """Returns how many gradients a Keras optimizer accumulates before it changes the weights."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return getattr(optimizer, "gradient_accumulation_steps", None) or 1


def _plain(variable: Any) -> Any:
    """Returns TensorFlow's variable inside one of Keras 3, and anything else as it is."""
    return variable._value if hasattr(variable, "path") else variable


def is_variable(value: Any) -> bool:
    return isinstance(_plain(value), sys.modules["tensorflow"].Variable)


def plain_variables(values: Iterable[Any]) -> List[Any]:
    return [_plain(value) for value in values if is_variable(value)]


def key_of(variable: Any) -> Any:
    return getattr(variable, "_unique_id", None) or id(variable)
