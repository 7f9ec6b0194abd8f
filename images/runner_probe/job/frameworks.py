"""Asks TensorFlow, JAX and torch about their devices, without ever starting one."""

import os
import re
import sys
from abc import ABC, abstractmethod
from time import monotonic, process_time
from typing import Any, Dict, List, NamedTuple, Optional, Type

from runner_probe import system
from runner_probe.job.faults import attempt

_DEVICE = re.compile(r"device:(\w+):(\d+)$")
_IDLE_BYTES = 16 << 10
"""TensorFlow takes a little memory on every GPU that it starts, used or not."""


class Place(NamedTuple):
    """A device that holds tensors."""

    kind: str
    """`cpu`, `gpu`, or the framework's word for something else."""
    ordinal: Optional[int] = None
    """CUDA's number for the GPU in this process."""
    peak_memory_bytes: Optional[int] = None


class Framework(ABC):
    """What the probe needs from a framework."""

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

    def multiplies_in_tf32(self) -> bool:
        """True if TF32 is allowed for all products of matrices, and not only in convolutions."""
        return self.allows_tf32()

    def is_started(self) -> bool:
        """True once the framework has set up its devices. Before that, asking would do so."""
        return True

    def compiles_everything(self) -> bool:
        """True if a global setting sends every model through XLA."""
        return False

    def threads(self) -> int:
        return len(system.allowed_cores())


class Torch(Framework):
    def places_of(self, tensors: List[Any]) -> List[Place]:
        devices = sorted({tensor.device for tensor in tensors}, key=str)
        return [
            self._gpu(each.index) if each.type == "cuda" else Place(each.type) for each in devices
        ]

    def gpus_in_use(self) -> List[Place]:
        cuda = self.module.cuda
        gpus = map(self._gpu, range(cuda.device_count() if cuda.is_initialized() else 0))
        return [gpu for gpu in gpus if gpu.peak_memory_bytes]

    def wait(self) -> None:
        for gpu in self.gpus_in_use():
            self.module.cuda.synchronize(gpu.ordinal)

    def allows_tf32(self) -> bool:
        matmul, cudnn = self.module.backends.cuda.matmul, self.module.backends.cudnn
        try:
            return bool(matmul.allow_tf32 or cudnn.allow_tf32)
        except RuntimeError:  # Raised once a script has used the newer settings.
            return "tf32" in (matmul.fp32_precision, cudnn.conv.fp32_precision)

    def multiplies_in_tf32(self) -> bool:
        matmul = self.module.backends.cuda.matmul
        try:
            return bool(matmul.allow_tf32)
        except RuntimeError:
            return bool(matmul.fp32_precision == "tf32")

    def threads(self) -> int:
        return int(self.module.get_num_threads())

    def _gpu(self, index: int) -> Place:
        return Place("gpu", index, self.module.cuda.max_memory_allocated(index))


class Jax(Framework):
    def is_started(self) -> bool:
        return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))

    def places_of(self, tensors: List[Any]) -> List[Place]:
        shardings = filter(None, (getattr(tensor, "sharding", None) for tensor in tensors))
        devices = {device for sharding in shardings for device in sharding.device_set}
        return [_place(device) for device in sorted(devices, key=str)]

    def gpus_in_use(self) -> List[Place]:
        return [place for place in self.places_of(self._arrays()) if place.kind == "gpu"]

    def wait(self) -> None:
        for array in self._arrays():
            if not array.is_deleted():
                array.block_until_ready()

    def allows_tf32(self) -> bool:
        precision = self.module.config.jax_default_matmul_precision
        return precision not in ("highest", "float32", "F32_F32_F32")

    def threads(self) -> int:
        chosen = os.getenv("PJRT_NPROC") or os.getenv("NPROC", "")
        return int((chosen.isdigit() and int(chosen)) or super().threads())

    def _arrays(self) -> List[Any]:
        return list(self.module.live_arrays()) if self.is_started() else []


def _place(device: Any) -> Place:
    if device.platform != "gpu":
        return Place(device.platform)
    peak = (device.memory_stats() or {}).get("peak_bytes_in_use")
    return Place("gpu", device.local_hardware_id, peak)


class TensorFlow(Framework):
    def is_started(self) -> bool:
        return getattr(self._context(), "_context_handle", None) is not None

    def places_of(self, tensors: List[Any]) -> List[Place]:
        copies = (copy for each in tensors for copy in copies_of(each))
        names = {getattr(copy, "device", "") for copy in copies}
        matches = filter(None, map(_DEVICE.search, sorted(names)))
        return [self._place(match.group(1), int(match.group(2))) for match in matches]

    def gpus_in_use(self) -> List[Place]:
        gpus = [self._place("GPU", index) for index in range(self._gpu_count())]
        return [gpu for gpu in gpus if (gpu.peak_memory_bytes or 0) > _IDLE_BYTES]

    def wait(self) -> None:
        tf = self.module
        if not self.is_started() or not tf.executing_eagerly():
            return
        getattr(self._context(), "sync_executors", lambda: None)()
        for index in range(self._gpu_count()):
            # A GPU runs its work in order, so this sum is ready only when all before it is.
            with tf.device(f"/GPU:{index}"):
                (tf.constant(0.0) + 1.0).numpy()

    def allows_tf32(self) -> bool:
        enabled = self._config("experimental", "tensor_float_32_execution_enabled")
        return bool(enabled) and os.getenv("NVIDIA_TF32_OVERRIDE") != "0"

    def compiles_everything(self) -> bool:
        return bool(self._config("optimizer", "get_jit"))

    def threads(self) -> int:
        chosen = self._config("threading", "get_intra_op_parallelism_threads")
        variable = os.getenv("TF_NUM_INTRAOP_THREADS", "")
        return int(chosen or (variable.isdigit() and int(variable)) or super().threads())

    def _config(self, group: str, name: str, *arguments: Any) -> Any:
        """Calls `tf.config.GROUP.NAME`. Returns None if this TensorFlow is too old to have it."""
        function = getattr(getattr(getattr(self.module, "config", None), group, None), name, None)
        return function(*arguments) if function else None

    def _context(self) -> Any:
        return getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)

    def _gpu_count(self) -> int:
        return int(self._context().num_gpus()) if self.is_started() else 0

    def _place(self, kind: str, index: int) -> Place:
        if kind != "GPU" or not self._gpu_count():
            return Place(kind.lower())
        memory = self._config("experimental", "get_memory_info", f"GPU:{index}")
        return Place("gpu", self._ordinal(index), memory["peak"] if memory else None)

    def _ordinal(self, index: int) -> Optional[int]:
        """Returns CUDA's number for `GPU:index`, which may be a part that the script split off."""
        owners = [
            gpu
            for gpu in self._config("experimental", "get_visible_devices", "GPU") or []
            for _ in self._config("experimental", "get_virtual_device_configuration", gpu) or [gpu]
        ]
        if len(owners) != self._gpu_count():
            return None
        return int(owners[index].name.rpartition(":")[2])


def copies_of(tensor: Any) -> Any:
    """Returns a tf.distribute variable's copy on each device. Its own `device` names only one."""
    return (
        getattr(tensor, "values", [tensor]) if hasattr(tensor, "distribute_strategy") else [tensor]
    )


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
