"""Just enough of each framework to seem to train on one card of the stand-in driver."""

import ctypes
import sys
import time
from types import SimpleNamespace as Space

PEAK_BYTES = 5_000_000
queue = []


def start(ordinal):
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), ordinal)


def drain(*_):
    while queue:
        time.sleep(queue.pop())


def torch(ordinal, peak=PEAK_BYTES):
    cuda = Space(
        is_initialized=lambda: ordinal is not None,
        device_count=lambda: ordinal + 1,
        max_memory_allocated=lambda index: peak if index == ordinal else 0,
        synchronize=drain,
    )
    backends = Space(
        cuda=Space(matmul=Space(allow_tf32=False)), cudnn=Space(benchmark=False, allow_tf32=True)
    )
    sys.modules["torch"] = Space(cuda=cuda, backends=backends, get_num_threads=lambda: 1)


def use_every_card():
    sys.modules["torch"].cuda.max_memory_allocated = lambda index: PEAK_BYTES


def jax(ordinal):
    class Device:
        platform, local_hardware_id = "gpu", ordinal

        def memory_stats(self):
            return {"peak_bytes_in_use": PEAK_BYTES}

    array = Space(sharding=Space(device_set={Device()}), is_deleted=bool, block_until_ready=drain)
    config = Space(jax_default_matmul_precision=None)
    sys.modules["jax"] = Space(live_arrays=lambda: [array], config=config)
    sys.modules["jax._src.xla_bridge"] = Space(_backends={"cuda": True})


def tensorflow(ordinal, parts=1):
    """As after `set_visible_devices`, which makes the card GPU:0. It may be split in parts."""

    class Tensor(float):
        numpy = drain

        def __add__(self, other):
            return self

    experimental = Space(
        get_memory_info=lambda name: [{"peak": PEAK_BYTES}][int(name[4:]) // parts],
        get_visible_devices=lambda kind: [Space(name=f"/physical_device:GPU:{ordinal}")],
        get_virtual_device_configuration=lambda gpu: [Space()] * parts if parts > 1 else None,
        tensor_float_32_execution_enabled=lambda: True,
    )
    sys.modules["tensorflow"] = Space(
        config=Space(experimental=experimental),
        executing_eagerly=lambda: True,
        device=lambda name: memoryview(b""),
        constant=Tensor,
    )
    context = Space(_context_handle=True, num_gpus=lambda: parts)
    sys.modules["tensorflow.python.eager.context"] = Space(_context=context)
