"""JAX's devices."""

import sys
from typing import Any, List

from runner_probe.job.frameworks.base import Framework, Place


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

    def _arrays(self) -> List[Any]:
        return list(self.module.live_arrays()) if self.is_started() else []


def _place(device: Any) -> Place:
    if device.platform != "gpu":
        return Place(device.platform)
    peak = (device.memory_stats() or {}).get("peak_bytes_in_use")
    return Place("gpu", device.local_hardware_id, peak)
