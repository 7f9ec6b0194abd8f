"""Gets a machine's targets ready, cheapest checks first, so that a fault shows early."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.devices.inventory import Gpu
from runner.devices.support import require_support
from runner.engines.base import Engine, Placement
from runner.engines.facts import Facts, read_facts
from runner.engines.process import ProcessEngine
from runner.environments.images import image_for
from runner.environments.interpreters import python_for
from runner.environments.packages import brings_own_cuda
from runner.errors import NotReadyError
from runner.hosts.base import EngineLost
from runner.job.model import Job, Target
from runner.machines.engine_only_host import EngineOnlyHost
from runner.machines.machine import Machine
from runner.machines.preflight import check_computation, check_passthrough, with_script_backend
from runner.results.journal import GpuFacts, TargetFacts

_MAX_BREAKS = 3
_MIN_FREE_BYTES = 2 * 10**8


@dataclass(frozen=True)
class ReadyTarget:
    target: Target
    engine: Engine
    placement: Placement
    facts: TargetFacts
    data: Mapping[str, Path]
    uploads: Mapping[str, str]


def prepare(job: Job, targets: Sequence[Target], machine: Machine) -> dict[str, ReadyTarget]:
    """Starts again if the link breaks; what was built or uploaded by then is kept."""
    for _ in range(_MAX_BREAKS):
        try:
            return _prepare(job, targets, machine)
        except EngineLost:
            if not machine.may_come_back:
                raise
            machine.wait_for_engine()
    return _prepare(job, targets, machine)


def _prepare(job: Job, targets: Sequence[Target], machine: Machine) -> dict[str, ReadyTarget]:
    # nvidia-smi goes first: its faults need no engine, and no base image, to be found.
    if any(target.device.kind != "cpu" for target in targets):
        _ = machine.gpus
    in_docker = machine.docker_targets(targets)
    machine.wait_until_alone()
    _require_host_data(job, machine)
    cards = {target.name: machine.gpu_for(target.device) for target in targets}
    _announce_devices(targets, cards, machine)

    ours = [t for t in targets if t.name in in_docker and not t.image]
    for target in ours:
        if (card := cards[target.name]) and not brings_own_cuda(target):
            require_support(card)
    for card in dict.fromkeys(filter(None, (cards[target.name] for target in ours))):
        check_passthrough(machine.images, card)

    preparer = _Preparer(job, machine)
    ready = {
        target.name: preparer.ready(target, cards[target.name], target.name in in_docker)
        for target in sorted(targets, key=lambda target: cards[target.name] is None)
    }
    return {target.name: ready[target.name] for target in targets}


def _require_host_data(job: Job, machine: Machine) -> None:
    if isinstance(machine.host, EngineOnlyHost):
        return  # Its files cannot be seen; the engine will refuse the mount.
    for name, path in job.host_data.items():
        if machine.host.run(["test", "-e", path]).code:
            raise NotReadyError(f"data {name}: {path} does not exist on {machine.host.name}")


def _announce_devices(
    targets: Sequence[Target], cards: dict[str, Gpu | None], machine: Machine
) -> None:
    for target in targets:
        if card := cards[target.name]:
            machine.observer.note(f"Target {target.name} gets {card}")
        elif target.device.kind == "auto":
            machine.observer.warn(
                f"There is no NVIDIA card on {machine.host.name}, "
                f"so target {target.name} (device: auto) runs on the CPU"
            )
    if any(target.device.kind != "cpu" for target in targets) and (limits := machine.limits()):
        machine.observer.warn(limits)


class _Preparer:
    """Remembers what it has learnt, since targets often share an image or an interpreter."""

    def __init__(self, job: Job, machine: Machine) -> None:
        self._job = job
        self._machine = machine
        self._known: dict[str, tuple[Placement, Facts]] = {}
        self._uploads: dict[str, str] = {}

    def ready(self, target: Target, card: Gpu | None, in_docker: bool) -> ReadyTarget:
        machine = self._machine
        engine: Engine
        if in_docker:
            engine = machine.images.engine
            image = image_for(machine.images, target, card)
            candidates = [Placement(python, image.id) for python in ("python", "python3")]
        else:
            engine, image = ProcessEngine(), None
            candidates = [Placement(python_for(target, card, machine.observer))]
        placement, facts = self._look_inside(engine, candidates, image.name if image else None)
        _require_resources(target, facts, in_docker)

        cores = facts.allowed_cores
        placement = replace(
            placement,
            gpu=card,
            cores=tuple(cores[: target.cpus]) if target.cpus and cores else None,
            memory_bytes=target.memory_bytes,
            network=target.network,
        )
        if card:
            machine.observer.note(f"Checking that target {target.name} can compute on its GPU")
            env = with_script_backend(self._job, self._job.cases[0].launches[target.name])
            check_computation(engine, replace(placement, env=env), card)

        stored = TargetFacts(
            target=target.name,
            engine=engine.name,
            machine_id=facts.machine_id,
            machine_type=facts.machine_type,
            cpu_model=facts.cpu_model,
            cores=target.cpus or (len(cores) if cores else facts.machine_cores),
            machine_cores=facts.machine_cores,
            machine_memory_bytes=facts.machine_memory_bytes,
            gpu=_gpu_facts(card) if card else None,
            machine_gpus=None if target.device.kind == "cpu" else len(machine.gpus),
            fell_back=target.device.kind == "auto" and card is None,
            image=image.name if image else None,
            image_id=image.id if image else None,
            interpreter=facts.interpreter,
            versions=facts.installed,
            price_per_hour=machine.price_per_hour,
        )
        data = {name: Path(path) for name, path in self._job.host_data.items()}
        if machine.host.is_local:
            return ReadyTarget(target, engine, placement, stored, {**data, **self._job.data}, {})
        self._uploads = self._uploads or {
            name: machine.images.engine.upload(path, candidates[0])
            for name, path in self._job.data.items()
        }
        return ReadyTarget(target, engine, placement, stored, data, self._uploads)

    def _look_inside(
        self, engine: Engine, candidates: list[Placement], image: str | None
    ) -> tuple[Placement, Facts]:
        key = candidates[0].image or candidates[0].python
        if key not in self._known:
            self._known[key] = placement, facts = _first_that_answers(engine, candidates)
            versions = ", ".join(f"{name} {number}" for name, number in facts.installed.items())
            where = f"Image {image}" if image else f"The process engine runs {placement.python}"
            self._machine.observer.note(f"{where} ({versions})")
        return self._known[key]


def _first_that_answers(engine: Engine, candidates: list[Placement]) -> tuple[Placement, Facts]:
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


def _gpu_facts(card: Gpu) -> GpuFacts:
    capability = card.compute_capability
    return GpuFacts(
        uuid=card.uuid,
        name=card.name,
        index=card.index,
        memory_bytes=card.memory_bytes,
        compute_capability=None if capability is None else f"{capability:.1f}",
        driver_version=card.driver_version,
    )
