"""`runner doctor`: makes the checks that come before a comparison, and goes on after a failure."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from runner.devices.choice import AUTO
from runner.devices.inventory import Gpu
from runner.devices.support import CUDA_BUILDS, choose_build, require_our_image, require_support
from runner.engines.base import Engine, Placement
from runner.engines.facts import read_facts
from runner.engines.process import ProcessEngine
from runner.environments.images import (
    BUILD_GIGABYTES,
    Flavour,
    LockedImage,
    require_disk,
    stock_recipe,
)
from runner.environments.interpreters import active_python
from runner.errors import NotReadyError
from runner.frameworks import FRAMEWORKS, TENSORFLOW, Framework, Stack
from runner.machines.machine import Machine
from runner.machines.preflight import check_computation, check_passthrough

State = Literal["ok", "note", "failed"]
Result = tuple[State, str]
_ON_KERAS = Stack(keras="keras")


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    detail: str
    remedy: str | None = None


@dataclass(frozen=True)
class Examination:
    checks: list[Check]
    can_compare: bool


def examine(machine: Machine) -> Examination:
    return _Doctor(machine).examine()


class _Doctor:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._checks: list[Check] = []
        self._gpu: Gpu | None = None

    def examine(self) -> Examination:
        self._run_check("platform", self._platform)
        self._run_check("GPU and driver", self._driver)
        containers = self._containers_work()
        processes = self._machine.host.is_local and self._processes_work(needed=not containers)
        return Examination(self._checks, can_compare=containers or processes)

    def _containers_work(self) -> bool:
        machine, gpu = self._machine, self._gpu
        if not (
            self._run_check("Docker engine", lambda: ("ok", machine.images.engine.title))
            and self._run_check("base image", lambda: ("ok", machine.images.base.name))
        ):
            return False
        works = self._run_check("CPU image and disk", lambda: self._image("cpu"))
        if gpu and not self._run_check("container toolkit", partial(self._toolkit, gpu)):
            return works
        if (
            gpu
            and self._run_check("CUDA image and disk", lambda: self._image("gpu"))
            and (image := machine.images.find(stock_recipe(machine.images, "gpu").tag))
        ):
            engine, placement = machine.images.engine, Placement("python", image.id, (gpu,))
            self._run_check(
                "GPU in a container", lambda: _computes(engine, placement, gpu, _ON_KERAS)
            )
        for framework in CUDA_BUILDS:
            self._run_check(f"{framework.title} image", partial(self._locked_image, framework))
        return works

    def _processes_work(self, needed: bool) -> bool:
        python, gpu = active_python(), self._gpu
        works = self._run_check("process engine", lambda: _find_frameworks(python), needed)
        if works and gpu:
            engine, placement = ProcessEngine(), Placement(python, gpus=(gpu,))
            installed = read_facts(engine, Placement(python)).installed
            for framework in (each for each in FRAMEWORKS.values() if each.name in installed):
                computes = partial(_computes, engine, placement, gpu, Stack(framework))
                self._run_check("GPU in a process", computes, needed)
            if "keras" in installed:
                computes = partial(_computes, engine, placement, gpu, _ON_KERAS)
                self._run_check("Keras in a process", computes, needed)
        return works

    def _run_check(self, name: str, check: Callable[[], Result], needed: bool = True) -> bool:
        """Records one check, and returns True if it passed. A failure is a note unless needed."""
        try:
            self._checks.append(Check(name, *check()))
        except NotReadyError as error:
            state: State = "failed" if needed else "note"
            self._checks.append(Check(name, state, error.cause, error.remedy))
            return False
        return True

    def _platform(self) -> Result:
        system = self._machine.host.run(["uname", "-sm"]).stdout.strip() or platform.platform()
        limits = self._machine.gpu_limits()
        return ("note", f"{system}. {limits}") if limits else ("ok", system)

    def _driver(self) -> Result:
        gpu = next(iter(self._machine.gpus_for(AUTO)), None)
        if gpu is None:
            return "note", "no NVIDIA card, so `device: auto` runs on the CPU"
        require_support(gpu)
        self._gpu = gpu
        count = len(self._machine.gpus)
        return "ok", f"driver {gpu.driver_version}; of {count}, `auto` takes {gpu}"

    def _toolkit(self, gpu: Gpu) -> Result:
        check_passthrough(self._machine.images, gpu)
        return "ok", "a container sees the card"

    def _image(self, flavour: Flavour) -> Result:
        images = self._machine.images
        if flavour == "gpu" and self._gpu:
            require_our_image(self._gpu, TENSORFLOW, images.architecture)
        tag = stock_recipe(images, flavour).tag
        if images.find(tag):
            require_disk(images, 1)
            return "ok", tag
        require_disk(images, BUILD_GIGABYTES[flavour])
        builder = f"the first comparison, or `runner build {flavour}`"
        return "note", f"there is room for it; {builder}, builds it"

    def _locked_image(self, framework: Framework) -> Result:
        images, gpu = self._machine.images, self._gpu
        if gpu:
            require_our_image(gpu, framework, images.architecture)
        cuda = choose_build(framework, [gpu]) if gpu else None
        image = images.find(LockedImage(framework, cuda).recipe(images).tag)
        if image is None:
            version = f", with version {cuda.version} for this card" if cuda else ""
            return "note", f"the first comparison that needs it builds it{version}"
        if gpu:
            placement = Placement("python", image.id, (gpu,))
            return _computes(images.engine, placement, gpu, Stack(framework))
        return "ok", image.name


def _find_frameworks(python: str) -> Result:
    versions = read_facts(ProcessEngine(), Placement(python)).installed
    found = [f"{name} {versions[name]}" for name in sorted(FRAMEWORKS) if name in versions]
    if not found:
        *others, last = (framework.title for framework in FRAMEWORKS.values())
        raise NotReadyError(
            f"{python} has no {', '.join(others)} or {last}",
            f"Activate an environment that has one, or: {python} -m pip install tensorflow",
        )
    return "ok", f"{python} with {', '.join(found)}"


def _computes(engine: Engine, placement: Placement, gpu: Gpu, stack: Stack) -> Result:
    check = check_computation(engine, placement, gpu, stack)
    return "ok", f"{check.backend} {check.version} computed on GPU {gpu.index}"
