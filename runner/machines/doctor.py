"""The checks that a comparison makes before it runs, as a list that goes on after a failure."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from runner.devices.inventory import Gpu
from runner.devices.option import AUTO
from runner.devices.support import require_support
from runner.engines.base import Engine, Placement
from runner.engines.facts import read_facts
from runner.engines.process import ProcessEngine
from runner.environments.images import BUILD_GIGABYTES, Flavour, require_disk, stock_recipe
from runner.environments.interpreters import active_python
from runner.errors import NotReadyError
from runner.machines.machine import Machine
from runner.machines.preflight import check_computation, check_passthrough

State = Literal["ok", "note", "failed"]
Result = tuple[State, str]
_FRAMEWORKS = {"tensorflow", "jax", "torch"}


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    detail: str
    remedy: str | None = None


@dataclass
class Examination:
    checks: list[Check] = field(default_factory=list)
    can_compare: bool = False


def examine(machine: Machine) -> Examination:
    return _Doctor(machine).examine()


class _Doctor:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._found = Examination()
        self._card: Gpu | None = None

    def examine(self) -> Examination:
        self._passes("platform", self._platform)
        self._passes("GPU and driver", self._driver)
        containers = self._containers()
        processes = self._machine.host.is_local and self._processes(needed=not containers)
        self._found.can_compare = containers or processes
        return self._found

    def _containers(self) -> bool:
        machine, card = self._machine, self._card
        if not (
            self._passes("Docker engine", lambda: ("ok", machine.images.engine.title))
            and self._passes("base image", lambda: ("ok", machine.images.base.name))
        ):
            return False
        works = self._passes("CPU image and disk", lambda: self._image("cpu"))
        if (
            card
            and self._passes("container toolkit", lambda: self._toolkit(card))
            and self._passes("CUDA image and disk", lambda: self._image("gpu"))
            and (image := machine.images.find(stock_recipe(machine.images, "gpu").tag))
        ):
            placement = Placement("python", image.id, card)
            self._passes(
                "GPU in a container", lambda: _computes(machine.images.engine, placement, card)
            )
        return works

    def _processes(self, needed: bool) -> bool:
        python, card = active_python(), self._card
        works = self._passes("process engine", lambda: _interpreter(python), needed)
        if works and card:
            placement = Placement(python, gpu=card)
            self._passes(
                "GPU in a process", lambda: _computes(ProcessEngine(), placement, card), needed
            )
        return works

    def _passes(self, name: str, check: Callable[[], Result], needed: bool = True) -> bool:
        try:
            self._found.checks.append(Check(name, *check()))
        except NotReadyError as error:
            state: State = "failed" if needed else "note"
            self._found.checks.append(Check(name, state, error.cause, error.remedy))
            return False
        return True

    def _platform(self) -> Result:
        system = self._machine.host.run(["uname", "-sm"]).stdout.strip() or platform.platform()
        limits = self._machine.limits()
        return ("note", f"{system}. {limits}") if limits else ("ok", system)

    def _driver(self) -> Result:
        card = self._machine.gpu_for(AUTO)
        if card is None:
            return "note", "no NVIDIA card, so `device: auto` runs on the CPU"
        require_support(card)
        self._card = card
        count = len(self._machine.gpus)
        return "ok", f"driver {card.driver_version}; of {count}, `auto` takes {card}"

    def _toolkit(self, card: Gpu) -> Result:
        check_passthrough(self._machine.images, card)
        return "ok", "a container sees the card"

    def _image(self, flavour: Flavour) -> Result:
        images = self._machine.images
        tag = stock_recipe(images, flavour).tag
        if images.find(tag):
            require_disk(images, 1)
            return "ok", tag
        require_disk(images, BUILD_GIGABYTES[flavour])
        return (
            "note",
            f"there is room for it; the first comparison, or `runner build {flavour}`, builds it",
        )


def _interpreter(python: str) -> Result:
    versions = read_facts(ProcessEngine(), Placement(python)).installed
    found = [f"{name} {versions[name]}" for name in sorted(_FRAMEWORKS & set(versions))]
    if not found:
        raise NotReadyError(
            f"{python} has no TensorFlow, JAX or torch",
            f"Activate an environment that has one, or: {python} -m pip install tensorflow",
        )
    return "ok", f"{python} with {', '.join(found)}"


def _computes(engine: Engine, placement: Placement, card: Gpu) -> Result:
    check = check_computation(engine, placement, card)
    return "ok", f"{check.backend} {check.version} computed on GPU {card.index}"
