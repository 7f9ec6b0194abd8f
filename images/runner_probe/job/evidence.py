"""Reports the device that did the work, and the settings that the framework resolved."""

import sys
from abc import ABC, abstractmethod
from time import monotonic
from typing import Any, Dict, List, MutableMapping, Optional
from weakref import WeakKeyDictionary

from runner_probe import cuda, variables
from runner_probe.job import channel, frameworks
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.ranks import rank_fields
from runner_probe.job.settings import effect
from runner_probe.job.settings.shared import Input
from runner_probe.job.startup import options

# Looking after every epoch would slow a job of thousands of tiny ones. The interval is a judgement.
_REFRESH_SECONDS = 10.0
_NEVER = float("inf")


class ModelView(ABC):
    """What a hook can say about the model that is being trained."""

    model: Any
    backend: str
    """The framework that holds the weights."""
    framework: str
    """The report's word for what runs the training loop, such as `keras` or `lightning`."""
    package: str
    """The library that defines the model, whose version is reported too."""

    @abstractmethod
    def describe(self) -> Dict[str, Any]:
        """Returns the fields of the `model` event."""

    @abstractmethod
    def places(self, framework: Framework) -> List[Place]:
        """Returns the devices that hold the weights."""

    @abstractmethod
    def uses_jit(self) -> bool: ...

    @abstractmethod
    def dtype_policy(self) -> Optional[str]: ...

    def own_settings(self) -> Dict[str, Any]:
        """Returns the values of those `settings` that belong to the model or its optimizer."""
        return {}

    def input_settings(self) -> Optional[Input]:
        """Returns the settings of what gives the training its batches."""
        return None


class _Reported:
    """Remembers what was sent about a model or the process, so that many fits cost little."""

    key: Optional[str] = None
    next_look = 0.0

    def take_turn(self) -> bool:
        """Returns True if it is time to look again, and then starts the next wait."""
        if monotonic() < self.next_look:
            return False
        self.next_look = monotonic() + _REFRESH_SECONDS
        return True


_models: MutableMapping[Any, _Reported] = WeakKeyDictionary()
_process = _Reported()
_sent: Dict[str, Dict[str, Any]] = {}


def forget(model: Any) -> None:
    """Makes the next report describe this model anew, as its settings may have changed."""
    _models.pop(model, None)


def report_model(view: ModelView, urgent: bool = False) -> Optional[str]:
    """Reports the model once, and its device and settings from time to time. Returns its key."""
    reported = _models.get(view.model)
    if reported is None:
        reported = _models[view.model] = _Reported()
        description = attempt(view.describe)
        if description:
            reported.key = description["key"]
            channel.send("model", **description)
    if reported.take_turn() or urgent:
        _process.next_look = _NEVER  # Weights are better evidence than memory in use.
        attempt(_report_weights, view)
    return reported.key


def report_process(urgent: bool = False) -> None:
    """Reports the device from the memory in use, where the probe cannot find the weights."""
    if not (_process.take_turn() or (urgent and _process.next_look != _NEVER)):
        return
    loaded = frameworks.loaded()
    for framework in loaded:
        gpus = framework.gpus_in_use()
        if gpus:
            _report(framework, gpus, view=None)
            return
    driver = cuda.load(only_if_loaded=True)
    started = [framework for framework in loaded if framework.is_started()]
    if started and not (driver and driver.in_use()):
        _report(started[0], [Place("cpu")], view=None, provisional=True)


def _report_weights(view: ModelView) -> None:
    framework = frameworks.named(view.backend)
    if framework is None:
        return
    places = attempt(view.places, framework) or []
    # A large embedding may be kept on the CPU of a job that does use its GPU.
    used = [place for place in places if place.kind == "gpu"]
    if used and "," in options.get(variables.GPU, ""):
        # torch's DataParallel keeps the weights on one GPU, and copies them to the others to train.
        used += attempt(framework.gpus_in_use) or []
    if {place.kind for place in places} == {"cpu"}:
        used = [Place("cpu")]
    _report(framework, used, view)


def _report(
    framework: Framework, places: List[Place], view: Optional[ModelView], **marks: bool
) -> None:
    """Sends the `device` and `settings` events, each with the extra fields in `marks`."""
    tf32: Optional[bool] = None
    if places:
        device: Dict[str, Any] = {"kind": places[0].kind, "rank": _rank()}
        tf32 = _identify_gpus(places, device) if places[0].kind == "gpu" else False
        _send_if_changed("device", dict(device, **marks))
    settings: Dict[str, Any] = {
        "framework": view.framework if view else framework.name,
        "backend": framework.name,
        "xla": view and (attempt(view.uses_jit) or attempt(framework.compiles_everything)),
        "tf32": tf32 and attempt(framework.allows_tf32),
        "dtype_policy": view and attempt(view.dtype_policy),
        "threads": attempt(framework.threads),
        "versions": _versions(["numpy", framework.name] + ([view.package] if view else [])),
    }
    own, source = (attempt(view.own_settings), attempt(view.input_settings)) if view else ({}, None)
    on_gpu = bool(places) and places[0].kind == "gpu"
    settings.update(attempt(effect.describe, framework, settings, on_gpu, own or {}, source) or {})
    _send_if_changed("settings", dict(settings, **marks))


def _rank() -> Optional[int]:
    """Returns this process's rank, also after the script has ended its process group."""
    rank: Optional[int] = (attempt(rank_fields) or _sent.get("device", {})).get("rank")
    return rank


def _identify_gpus(places: List[Place], device: Dict[str, Any]) -> Optional[bool]:
    """Describes the GPUs in `device`. Returns whether the first has TF32, if that is known."""
    device["peak_memory_bytes"] = places[0].peak_memory_bytes
    driver = cuda.load(only_if_loaded=True)
    if driver is None:
        return None
    peaks = {p.ordinal: p.peak_memory_bytes for p in places if p.ordinal is not None}
    if not peaks and len(driver.in_use()) == 1:
        peaks = {driver.in_use()[0]: places[0].peak_memory_bytes}
    if not peaks:
        return None
    gpus = [
        {"uuid": driver.uuid(ordinal), "name": driver.name(ordinal), "peak_memory_bytes": peak}
        for ordinal, peak in peaks.items()
    ]
    device.update(gpus[0], gpus=gpus if len(gpus) > 1 else None)
    return driver.has_tf32(next(iter(peaks)))


def _versions(modules: List[str]) -> Dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in modules}
    found["python"] = "{}.{}.{}".format(*sys.version_info)
    return {name: str(version) for name, version in found.items() if version}


def _send_if_changed(event_type: str, fields: Dict[str, Any]) -> None:
    if _sent.get(event_type) != fields:
        _sent[event_type] = fields
        channel.send(event_type, **fields)
