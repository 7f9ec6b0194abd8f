"""PyTorch's devices."""

from typing import Any, List

from runner_probe.job.frameworks.base import Framework, Place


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

    def threads(self) -> int:
        return int(self.module.get_num_threads())

    def _gpu(self, index: int) -> Place:
        return Place("gpu", index, self.module.cuda.max_memory_allocated(index))
