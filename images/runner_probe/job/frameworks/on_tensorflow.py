"""TensorFlow's devices, from 1.12 on."""

import os
import re
import sys
from typing import Any, List, Optional

from runner_probe.job.frameworks.base import Framework, Place

_DEVICE = re.compile(r"device:(\w+):(\d+)$")
_IDLE_BYTES = 16 << 10
"""TensorFlow takes a little memory on every GPU that it starts, used or not."""


class TensorFlow(Framework):
    def is_started(self) -> bool:
        return getattr(self._context(), "_context_handle", None) is not None

    def places_of(self, tensors: List[Any]) -> List[Place]:
        names = {getattr(tensor, "device", "") for tensor in tensors}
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

    def _config(self, group: str, name: str, *arguments: str) -> Any:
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
        """Returns CUDA's number for `GPU:index`, or None if the script has split its GPUs."""
        visible = self._config("experimental", "get_visible_devices", "GPU") or []
        if len(visible) != self._gpu_count():
            return None
        return int(visible[index].name.rpartition(":")[2])
