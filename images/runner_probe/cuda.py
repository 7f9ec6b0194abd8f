"""Reads the GPUs that this process sees, through the CUDA driver's API (cuda.h)."""

import ctypes
import os
from typing import List, Optional

_LIBRARY = "libcuda.so.1"
_COMPUTE_CAPABILITY_MAJOR = 75  # the number of this CUdevice_attribute in cuda.h


class Driver:
    """The CUDA driver. It shows no GPU until something calls cuInit. No method makes a context."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def initialise(self) -> None:
        self._call("cuInit", 0)

    def ordinals(self) -> List[int]:
        return list(range(self._integer("cuDeviceGetCount") or 0))

    def in_use(self) -> List[int]:
        """Returns the ordinals of the GPUs on which this process has a context."""
        found = []
        for ordinal in self.ordinals():
            flags, active = ctypes.c_uint(), ctypes.c_int()
            state = (ctypes.byref(flags), ctypes.byref(active))
            if self._call("cuDevicePrimaryCtxGetState", self._device(ordinal), *state) and active:
                found.append(ordinal)
        return found

    def name(self, ordinal: int) -> Optional[str]:
        text = ctypes.create_string_buffer(256)
        known = self._call("cuDeviceGetName", text, len(text), self._device(ordinal))
        return text.value.decode("utf-8", "replace") if known else None

    def uuid(self, ordinal: int) -> Optional[str]:
        """Returns the UUID as nvidia-smi writes it. Only the v2 call names a MIG instance."""
        gpu = self._uuid("cuDeviceGetUuid", ordinal)
        instance = self._uuid("cuDeviceGetUuid_v2", ordinal)
        if " MIG " in (self.name(ordinal) or "") or (gpu and instance and gpu != instance):
            return instance and "MIG-" + instance
        whole = instance or gpu
        return whole and "GPU-" + whole

    def has_tf32(self, ordinal: int) -> Optional[bool]:
        device = self._device(ordinal)
        major = self._integer("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, device)
        return None if major is None else major >= 8  # TF32 came with Ampere.

    def _uuid(self, function: str, ordinal: int) -> Optional[str]:
        octets = ctypes.create_string_buffer(16)
        if not self._call(function, octets, self._device(ordinal)):
            return None
        text = octets.raw.hex()
        return "-".join([text[:8], text[8:12], text[12:16], text[16:20], text[20:]])

    def _device(self, ordinal: int) -> int:
        device = self._integer("cuDeviceGet", ordinal)
        return -1 if device is None else device

    def _integer(self, name: str, *arguments: object) -> Optional[int]:
        value = ctypes.c_int()
        return value.value if self._call(name, ctypes.byref(value), *arguments) else None

    def _call(self, name: str, *arguments: object) -> bool:
        function = getattr(self._library, name, None)
        return function is not None and function(*arguments) == 0


def load(only_if_loaded: bool) -> Optional[Driver]:
    try:
        return Driver(ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD if only_if_loaded else os.RTLD_LOCAL))
    except OSError:
        return None
