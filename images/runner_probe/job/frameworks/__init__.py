"""Asks TensorFlow, JAX and torch about their devices, without ever starting one."""

import sys
from time import monotonic, process_time
from typing import Dict, List, Optional, Type

from runner_probe.job.faults import attempt
from runner_probe.job.frameworks.base import Framework
from runner_probe.job.frameworks.on_jax import Jax
from runner_probe.job.frameworks.on_tensorflow import TensorFlow
from runner_probe.job.frameworks.on_torch import Torch

# TensorFlow is last, since it is often loaded only for tf.data.
_FRAMEWORKS: Dict[str, Type[Framework]] = {"torch": Torch, "jax": Jax, "tensorflow": TensorFlow}


def named(name: str) -> Optional[Framework]:
    """Returns the framework of that name, if the script has imported it."""
    module = sys.modules.get(name)
    return _FRAMEWORKS[name](name, module) if module and name in _FRAMEWORKS else None


def loaded() -> List[Framework]:
    return list(filter(None, map(named, _FRAMEWORKS)))


class Clock:
    """The clocks that the probe reads, in seconds. Tests replace it with one that they control."""

    now = staticmethod(monotonic)
    cpu = staticmethod(process_time)

    def after_queued_work(self) -> float:
        """Waits until every framework has finished its queued work, and returns the time."""
        for framework in loaded():
            attempt(framework.wait)
        return self.now()
