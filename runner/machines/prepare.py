"""Gets a machine's targets ready, cheapest checks first, so that a fault shows early."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from runner.devices.inventory import Gpu
from runner.engines.base import Engine, Placement
from runner.engines.facts import Facts, read_facts
from runner.engines.process import ProcessEngine
from runner.environments.image_store import Image
from runner.environments.images import LockedImage, image_for
from runner.environments.interpreters import python_for
from runner.environments.project.uv_run import launcher
from runner.errors import NotReadyError
from runner.frameworks import Framework, Stack, find_framework, find_stack
from runner.hosts.base import EngineLost
from runner.job.model import Job, Target
from runner.lifetime.threads import map_in_threads
from runner.machines.locked_images import choose_locked_images, require_suitable_gpus
from runner.machines.machine import Machine
from runner.machines.passed_checks import check_unless_passed
from runner.machines.preflight import check_computation, check_passthrough
from runner.machines.projects import Project, build_project, choose_projects
from runner.machines.reach import EngineOnlyHost
from runner.results.journal import GpuFacts, TargetFacts

_MAX_RECONNECTS = 3  # A judgement: a link that drops more often will not last a comparison.
_MIN_FREE_BYTES = 2 * 10**8  # A judgement: a disk with less is, in effect, full.


@dataclass(frozen=True)
class ReadyTarget:
    target: Target
    engine: Engine
    placement: Placement
    facts: TargetFacts
    data: Mapping[str, Path]  # paths on the target's own machine, by name
    uploads: Mapping[str, str]  # volumes that hold data sent to another machine, by name
    framework: Framework | None = None  # None if the job does not say


def prepare(job: Job, targets: Sequence[Target], machine: Machine) -> dict[str, ReadyTarget]:
    """Gets the targets ready. If the link drops it starts again, and keeps builds and uploads."""
    for _ in range(_MAX_RECONNECTS):
        try:
            return _prepare_once(job, targets, machine)
        except EngineLost:
            if not machine.may_come_back:
                raise
            machine.wait_for_engine()
    return _prepare_once(job, targets, machine)


def _prepare_once(job: Job, targets: Sequence[Target], machine: Machine) -> dict[str, ReadyTarget]:
    # nvidia-smi goes first: its faults need no engine, and no base image, to be found.
    if any(target.device.kind != "cpu" for target in targets):
        _ = machine.gpus
    in_docker = machine.docker_targets(targets)
    machine.wait_until_alone()
    _require_host_data(job, machine)
    gpus = {target.name: machine.gpus_for(target.device) for target in targets}
    _announce_devices(targets, gpus, machine)

    projects = choose_projects(job, targets, in_docker, machine)
    targets = [projects[t.name].target if t.name in projects else t for t in targets]
    from_files = {name for name, project in projects.items() if project.source}
    in_our_images = [t for t in targets if t.name in in_docker and not t.image]
    in_stock_images = [t for t in in_our_images if t.name not in from_files]
    locked = choose_locked_images(job, in_stock_images, machine)
    for target in in_stock_images:
        require_suitable_gpus(job, target, machine)
    for gpu in dict.fromkeys(gpu for target in in_our_images for gpu in gpus[target.name]):
        store = machine.images
        check = partial(check_passthrough, store, gpu)
        check_unless_passed(check, gpu, store.engine.info.get("ID"), store.base.id)

    preparer = _Preparer(job, machine, locked, projects)
    ready: dict[str, ReadyTarget] = {}

    def get_ready(some: Iterable[Target]) -> None:
        for target in some:
            ready[target.name] = preparer.ready(target, gpus[target.name], target.name in in_docker)

    # GPU targets are the likelier to fail, so each is checked before the next one is built. The
    # last is checked while the CPU targets get ready, and its failure stops that work.
    checks: list[Callable[[], None]] = []
    for target in (target for target in targets if gpus[target.name]):
        if checks:
            checks.pop()()
        get_ready([target])
        checks.append(partial(preparer.check_gpus, ready[target.name]))
    on_cpu = [target for target in targets if not gpus[target.name]]
    together: list[Callable[[], None]] = [*checks, partial(get_ready, on_cpu)]
    map_in_threads(lambda work: work(), together)
    return {target.name: ready[target.name] for target in targets}


def _require_host_data(job: Job, machine: Machine) -> None:
    if isinstance(machine.host, EngineOnlyHost):
        return  # Its files cannot be seen; the engine will refuse the mount.
    for name, path in job.host_data.items():
        if machine.host.run(["test", "-e", path]).code:
            raise NotReadyError(f"data {name}: {path} does not exist on {machine.host.name}")


def _announce_devices(
    targets: Sequence[Target], gpus: dict[str, tuple[Gpu, ...]], machine: Machine
) -> None:
    for target in targets:
        for gpu in gpus[target.name]:
            machine.observer.note(f"Target {target.name} gets {gpu}")
        if len({gpu.name for gpu in gpus[target.name]}) > 1:
            machine.observer.warn(
                f"The GPUs of target {target.name} are not of one model, "
                "so the faster ones will wait for the slowest"
            )
        if target.device.kind == "auto" and not gpus[target.name]:
            machine.observer.warn(
                f"There is no NVIDIA card on {machine.host.name}, "
                f"so target {target.name} (device: auto) runs on the CPU"
            )
    if any(target.device.kind != "cpu" for target in targets) and (limits := machine.gpu_limits()):
        machine.observer.warn(limits)


class _Preparer:
    """Gets targets ready one by one. Targets share uploads, and the facts of an image or Python."""

    def __init__(
        self,
        job: Job,
        machine: Machine,
        locked: Mapping[str, LockedImage],
        projects: Mapping[str, Project],
    ) -> None:
        self._projects = projects
        self._job = job
        self._locked = locked
        self._machine = machine
        self._facts_cache: dict[str, tuple[Placement, Facts]] = {}
        self._uploads: dict[str, str] = {}
        self._passed: list[tuple[Placement, Stack]] = []

    def ready(self, target: Target, gpus: tuple[Gpu, ...], in_docker: bool) -> ReadyTarget:
        job, machine = self._job, self._machine
        launch = job.cases[0].launches[target.name].with_gpus(len(gpus))
        # The oldest GPU decides which CUDA libraries the target gets.
        gpu = min(gpus, key=lambda each: each.compute_capability or 0, default=None)
        env = launch.env if in_docker else {**os.environ, **launch.env}
        framework = find_framework(job.folder_of(target), launch.command, env)
        engine: Engine = machine.images.engine if in_docker else ProcessEngine()
        project = self._projects.get(target.name)
        image, candidates = self._environment(target, project, gpu, in_docker)
        placement, facts = self._python_and_facts(engine, candidates, image.name if image else None)
        _require_resources(target, facts, in_docker)

        cores = facts.allowed_cores
        placement = replace(
            placement,
            gpus=gpus,
            cores=tuple(cores[: target.cpus]) if target.cpus and cores else None,
            memory_bytes=target.memory_bytes,
            network=target.network,
        )
        stored = TargetFacts(
            target=target.name,
            engine=engine.name,
            machine_id=facts.machine_id,
            machine_type=facts.machine_type,
            cpu_model=facts.cpu_model,
            cores=target.cpus or (len(cores) if cores else facts.machine_cores),
            machine_cores=facts.machine_cores,
            machine_memory_bytes=facts.machine_memory_bytes,
            gpu=_gpu_facts(gpus[0]) if gpus else None,
            gpus=tuple(map(_gpu_facts, gpus)) if len(gpus) > 1 else None,
            machine_gpus=None if target.device.kind == "cpu" else len(machine.gpus),
            fell_back=target.device.kind == "auto" and gpu is None,
            image=image.name if image else None,
            image_id=image.id if image else None,
            environment=project.source.name if project and project.source else None,
            interpreter=facts.interpreter,
            versions=facts.installed,
            price_per_hour=machine.price_per_hour,
        )
        data = {name: Path(path) for name, path in job.host_data.items()}
        if machine.host.is_local:
            data |= job.data
        elif not self._uploads:
            upload = machine.images.engine.upload
            self._uploads = {name: upload(path, candidates[0]) for name, path in job.data.items()}
        return ReadyTarget(target, engine, placement, stored, data, self._uploads, framework)

    def _environment(
        self, target: Target, project: Project | None, gpu: Gpu | None, in_docker: bool
    ) -> tuple[Image | None, list[Placement]]:
        """Finds or builds the target's image, if it has one, and returns the Pythons to try."""
        machine = self._machine
        if project and project.source:
            return build_project(self._job, project, machine, in_docker)
        start = launcher(project.venv_files) if project else ()
        if not in_docker:
            return None, [Placement(python_for(target, gpu, machine.observer), launcher=start)]
        image = image_for(machine.images, target, gpu, self._locked.get(target.name))
        return image, [Placement(name, image.id, launcher=start) for name in ("python", "python3")]

    def check_gpus(self, ready: ReadyTarget) -> None:
        """Checks each GPU alone. Targets of 2, 4 and 8 GPUs share the checks that are the same."""
        placement = ready.placement
        _, facts = self._facts_cache[placement.image or placement.python]
        stacks = self._stacks(ready.target, in_docker=placement.image is not None)
        for gpu, (stack, variables) in product(placement.gpus, stacks.items()):
            alone = replace(placement, gpus=(gpu,), env=variables)
            where = placement.image or placement.python, placement.launcher, placement.memory_bytes
            state = facts.machine_id, facts.environment_id, sorted(variables.items())
            if (alone, stack) not in self._passed:
                check = partial(self._check_gpu, ready, alone, stack)
                check_unless_passed(check, gpu, where, stack, *state)
                self._passed.append((alone, stack))

    def _check_gpu(self, ready: ReadyTarget, alone: Placement, stack: Stack) -> None:
        (gpu,), name = alone.gpus, ready.target.name
        which = f"GPU {gpu.index}" if len(ready.placement.gpus) > 1 else "its GPU"
        self._machine.observer.note(f"Checking that target {name} can compute on {which}")
        check_computation(ready.engine, alone, gpu, stack)

    def _stacks(self, target: Target, in_docker: bool) -> dict[Stack, Mapping[str, str]]:
        """Returns what the target's cases train with, each with the `env` of its first case."""
        stacks: dict[Stack, Mapping[str, str]] = {}
        count = len(self._machine.gpus_for(target.device))
        for launch in (case.launches[target.name].with_gpus(count) for case in self._job.cases):
            env = launch.env if in_docker else {**os.environ, **launch.env}
            stack = find_stack(self._job.folder_of(target), launch.command, env)
            stacks.setdefault(stack, launch.env)
        return stacks

    def _python_and_facts(
        self, engine: Engine, candidates: list[Placement], image: str | None
    ) -> tuple[Placement, Facts]:
        key = candidates[0].image or candidates[0].python
        if key not in self._facts_cache:
            self._facts_cache[key] = placement, facts = _first_working_python(engine, candidates)
            versions = ", ".join(f"{name} {number}" for name, number in facts.installed.items())
            where = f"Image {image}" if image else f"The process engine runs {placement.python}"
            self._machine.observer.note(f"{where} ({versions})")
        placement, facts = self._facts_cache[key]
        return replace(placement, launcher=candidates[0].launcher), facts


def _first_working_python(engine: Engine, candidates: list[Placement]) -> tuple[Placement, Facts]:
    for placement in candidates[:-1]:
        try:
            return placement, read_facts(engine, placement)
        except EngineLost:
            raise
        except NotReadyError:
            continue
    return candidates[-1], read_facts(engine, candidates[-1])


def _require_resources(target: Target, facts: Facts, in_docker: bool) -> None:
    cores = len(facts.allowed_cores or ())
    if target.cpus and target.cpus > cores:
        raise NotReadyError(
            f"target {target.name} asks for {target.cpus} cores, and {cores} can be pinned here",
            "Lower or remove its `cpus`.",
        )
    if not (target.network or in_docker or facts.can_isolate_network):
        raise NotReadyError(
            f"target {target.name} has `network: false`, and this system does not let a plain "
            "process give up its network",
            "Use `engine: docker`.",
        )
    if facts.free_disk_bytes is not None and facts.free_disk_bytes < _MIN_FREE_BYTES:
        raise NotReadyError(
            f"the disk that target {target.name} runs on is full "
            f"({facts.free_disk_bytes / 1e6:.0f} MB free)",
            "See what takes the space with `df -h` and `docker system df`.",
        )


def _gpu_facts(gpu: Gpu) -> GpuFacts:
    capability = gpu.compute_capability
    return GpuFacts(
        uuid=gpu.uuid,
        name=gpu.name,
        index=gpu.index,
        memory_bytes=gpu.memory_bytes,
        compute_capability=None if capability is None else f"{capability:.1f}",
        driver_version=gpu.driver_version,
    )
