"""Samples the job's GPUs through NVML, NVIDIA's management library, and summarises the samples."""

import bisect
import ctypes
import math
import threading
import time
from contextlib import suppress
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Tuple

_SAMPLE_SECONDS = 0.25
_DRIVER_WINDOW_SECONDS = 1.0  # The longest time over which NVML averages utilisation.
_HUNG_SECONDS = 5.0  # A judgement: it separates a slow reading from a driver that hangs.
_MAX_TIMELINE_POINTS = 200  # A judgement: enough for a chart, and only a few kB for each run.
_FUNCTION_NOT_FOUND, _GPU_IS_LOST = 13, 15  # From nvmlReturn_t in nvml.h.

Span = Tuple[float, float]  # From a start to an end, on the monotonic clock.


class Reading(NamedTuple):
    utilisation_percent: Optional[int]
    memory_bytes: Optional[int]
    milliwatts: Optional[int]
    millijoules: Optional[int]


class NvmlGpu:
    def __init__(self, uuid: str) -> None:
        """Finds a GPU. Raises OSError if NVML does not load, or does not know the UUID."""
        self.lost: Optional[str] = None
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        self._library.nvmlErrorString.restype = ctypes.c_char_p
        self._answered = False
        self._device = ctypes.c_void_p()
        status = self._call("nvmlInit_v2") or self._call(
            "nvmlDeviceGetHandleByUUID", uuid.encode(), ctypes.byref(self._device)
        )
        if status:
            raise OSError(self._describe(status))
        # A MIG instance has its own memory, but only the whole GPU has power and energy.
        parent = ctypes.c_void_p()
        is_whole = self._call(
            "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self._device, ctypes.byref(parent)
        )
        self._whole = self._device if is_whole else parent

    def read(self) -> Reading:
        rates = (ctypes.c_uint * 2)()  # nvmlUtilization_t: gpu, memory
        memory = (ctypes.c_ulonglong * 3)()  # nvmlMemory_t: total, free, used
        power, energy = (ctypes.c_uint * 1)(), (ctypes.c_ulonglong * 1)()
        statuses = (
            self._call("nvmlDeviceGetUtilizationRates", self._device, rates),
            self._call("nvmlDeviceGetMemoryInfo", self._device, memory),
            self._call("nvmlDeviceGetPowerUsage", self._whole, power),
            self._call("nvmlDeviceGetTotalEnergyConsumption", self._whole, energy),
        )
        # A healthy GPU may lack any one counter. It is lost if it says so, or if all go silent.
        if _GPU_IS_LOST in statuses:
            self.lost = self._describe(_GPU_IS_LOST)
        elif not all(statuses):
            self._answered, self.lost = True, None
        elif self._answered:
            self.lost = self._describe(statuses[1])
        values = (rates[0], memory[2], power[0], energy[0])
        return Reading(*(None if status else value for status, value in zip(statuses, values)))

    def _call(self, name: str, *arguments: object) -> int:
        function = getattr(self._library, name, None)
        return int(function(*arguments)) if function else _FUNCTION_NOT_FOUND

    def _describe(self, status: int) -> str:
        return str(self._library.nvmlErrorString(status).decode("utf-8", "replace"))


class Telemetry:
    """Samples each of the job's GPUs that NVML knows."""

    def __init__(self, uuids: List[str]) -> None:
        self._uuids = uuids
        self._trained: List[Span] = []
        self._samplers: Dict[str, _Sampler] = {}
        for uuid in uuids:
            with suppress(OSError):
                self._samplers[uuid] = _Sampler(NvmlGpu(uuid))
        if any(sampler.before.utilisation_percent for sampler in self._samplers.values()):
            # The driver's window may still hold the end of our own previous run.
            time.sleep(_DRIVER_WINDOW_SECONDS)
            for sampler in self._samplers.values():
                sampler.before = sampler.gpu.read()

    def start(self) -> None:
        for sampler in self._samplers.values():
            sampler.thread.start()

    def add_training(self, ended: float, seconds: float) -> None:
        """Notes a time in which the job trained. Such times may overlap."""
        if self._samplers:
            self._trained.append((ended - seconds, ended))

    def finish(self, wall_seconds: float) -> Dict[str, Any]:
        """Stops sampling, and returns the `usage` event's `gpu` and, for several, its `gpus`."""
        for sampler in self._samplers.values():
            sampler.done.set()
        found = {
            uuid: sampler.summary(self._trained, wall_seconds)
            for uuid, sampler in self._samplers.items()
        }
        each = [found.get(uuid) for uuid in self._uuids]
        if len(each) > 1:
            return {"gpu": each[0], "gpus": [usage or {} for usage in each]}
        return {"gpu": each[0] if each else None}


class _Sampler:
    """Samples one GPU in its own thread, since a call to a failing driver may never return."""

    def __init__(self, gpu: NvmlGpu) -> None:
        self.gpu, self.before = gpu, gpu.read()
        self.done = threading.Event()
        self.thread = threading.Thread(target=self._sample, daemon=True)
        self._started = 0.0
        self._times: List[float] = []
        self._readings: List[Reading] = []

    def summary(self, trained: List[Span], wall_seconds: float) -> Dict[str, Any]:
        self.thread.join(_HUNG_SECONDS)
        lost = "the driver stopped answering" if self.thread.is_alive() else self.gpu.lost
        readings = list(self._readings)
        memory = [each.memory_bytes for each in readings if each.memory_bytes is not None]
        milliwatts = _mean(each.milliwatts for each in readings)
        watts = None if milliwatts is None else milliwatts / 1000
        return {
            "utilisation_percent": _mean(
                each.utilisation_percent for each in self._training_readings(trained)
            ),
            "utilisation_before_percent": self.before.utilisation_percent,
            "memory_before_bytes": self.before.memory_bytes,
            "peak_memory_bytes": max(memory) if memory else None,
            "power_watts": watts,
            "energy_joules": None if lost else self._joules(watts, wall_seconds),
            "lost": lost,
            "timeline": timeline([at - self._started for at in self._times], readings),
        }

    def _sample(self) -> None:
        self._started, done = time.monotonic(), False
        while not done:
            done = self.done.wait(_SAMPLE_SECONDS)
            self._readings.append(self.gpu.read())
            self._times.append(time.monotonic())

    def _training_readings(self, trained: List[Span]) -> List[Reading]:
        if not trained:
            return self._readings
        spans = (
            range(bisect.bisect(self._times, begun), bisect.bisect(self._times, ended))
            for begun, ended in trained
        )
        return [self._readings[index] for index in set().union(*spans)]

    def _joules(self, watts: Optional[float], wall_seconds: float) -> Optional[float]:
        first, last = self.before.millijoules, self._readings[-1].millijoules
        if first is not None and last is not None and last > first:
            return (last - first) / 1000
        # GPUs before Volta have no energy counter.
        return None if watts is None else watts * wall_seconds


def timeline(times: List[float], readings: List[Reading]) -> List[Tuple[float, float]]:
    """Returns pairs of a time and the mean utilisation since the pair before, in percent."""
    samples = list(zip(times, readings))
    length = max(1, math.ceil(len(samples) / _MAX_TIMELINE_POINTS))
    points = []
    for start in range(0, len(samples), length):
        group = samples[start : start + length]
        percent = _mean(reading.utilisation_percent for _, reading in group)
        if percent is not None:
            points.append((round(group[-1][0], 2), round(percent, 1)))
    return points


def _mean(values: Iterable[Optional[int]]) -> Optional[float]:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
