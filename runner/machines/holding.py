"""Groups targets by machine, and holds each machine so that only this comparison uses it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from runner.devices.support import require_cuda_on_arm
from runner.errors import UsageError
from runner.hosts.base import Renew, identity
from runner.hosts.local import LocalHost
from runner.hosts.sky import Quote, quote, rented
from runner.hosts.sky.docker_setup import set_up_docker
from runner.hosts.ssh import SshHost
from runner.job.model import Job, Target
from runner.lifetime.threads import OutOfTime, map_in_threads, time_limit
from runner.machines.clean import end_leftover_vms
from runner.machines.locked_images import stock_framework
from runner.machines.machine import Machine
from runner.machines.prepare import ReadyTarget, prepare
from runner.machines.reach import claim, reach
from runner.observer import Observer

# A judgement, shorter than for other hosts: a pre-empted VM never answers again.
RENTED_RECONNECT_SECONDS = 180.0


@dataclass(frozen=True)
class HeldMachine:
    """A machine whose lock we hold, with its targets ready to run."""

    targets: dict[str, ReadyTarget]
    connections: Sequence[Machine]
    """Usually one. There are more if the targets reach this machine in different ways."""
    renew_lock: Renew
    deadline: float | None = None
    """The time on `clock` at which a rented VM shuts itself down."""
    clock: Callable[[], float] = time.monotonic

    def wait_for_turn(self, spare_ours: bool) -> None:
        """Waits until the engine answers, the lock is ours and no other comparison is running."""
        for connection in self.connections:
            connection.wait_for_engine()
        self.renew_lock()
        for connection in self.connections:
            connection.wait_until_alone(spare_ours)


@dataclass(frozen=True)
class PendingMachine:
    """A machine whose runs have not begun."""

    target_names: list[str]
    hold: Callable[[], AbstractContextManager[HeldMachine]]
    """Rents the machine if it is a VM. Leaving the context releases it, or ends the VM."""
    already_held: HeldMachine | None = None
    """None for a VM, which is not rented yet."""


@contextmanager
def pending_machines(
    job: Job, targets: Sequence[Target], yes: bool, observer: Observer
) -> Iterator[list[PendingMachine]]:
    """Locks and prepares the user's own machines first, so that a fault there costs no rent."""
    with ExitStack() as stack:
        own = _connect([t for t in targets if t.cloud is None], stack, observer)
        clouds = [t.cloud for t in targets if t.cloud]
        quotes = map_in_threads(quote, [c for n, c in enumerate(clouds) if c not in clouds[:n]])
        _require_enough_gpus(targets, quotes)
        _refuse_useless_vms(job, targets, quotes)
        _ask_to_rent(quotes, yes, observer)

        # Always locked in one order, or two comparisons could each hold what the other awaits.
        locks = [stack.enter_context(ExitStack()) for _ in own]
        renewals = [
            lock.enter_context(claim(next(iter(connections))))
            for lock, connections in zip(locks, own, strict=True)
        ]
        held = map_in_threads(lambda n: _prepare(job, own[n], renewals[n]), range(len(own)))
        pending = [
            PendingMachine(list(machine.targets), partial(_hold_own, machine, lock), machine)
            for machine, lock in zip(held, locks, strict=True)
        ]
        for offer in quotes:
            on_vm = [target for target in targets if target.cloud == offer.cloud]
            hold = partial(_hold_rented, job, offer, on_vm, observer)
            pending.append(PendingMachine([target.name for target in on_vm], hold))
        yield pending


def _connect(
    targets: list[Target], stack: ExitStack, observer: Observer
) -> list[dict[Machine, list[Target]]]:
    """Returns one dict for each physical machine: its connections, and the targets of each."""

    def route_to(target: Target) -> tuple[str | None, bool]:
        return target.host, target.engine == "process"

    def open_route(route: tuple[str | None, bool]) -> tuple[str, Machine]:
        host, is_process = route
        if is_process:
            connection = Machine(LocalHost(), observer)
        else:
            connection = stack.enter_context(reach(host, observer))
        return identity(connection.host), connection

    routes = list(dict.fromkeys(map(route_to, targets)))
    by_id: dict[str, dict[Machine, list[Target]]] = {}
    for route, (key, connection) in zip(routes, map_in_threads(open_route, routes), strict=True):
        by_id.setdefault(key, {})[connection] = [t for t in targets if route_to(t) == route]
    return [by_id[key] for key in sorted(by_id)]


def _prepare(job: Job, targets_by: Mapping[Machine, list[Target]], renew: Renew) -> HeldMachine:
    connections = list(targets_by)
    ready: dict[str, ReadyTarget] = {}
    for connection in connections:
        connection.chooser = connections[0]
        ready |= prepare(job, targets_by[connection], connection)
    in_order = {target.name: ready[target.name] for target in job.targets if target.name in ready}
    return HeldMachine(in_order, connections, renew)


@contextmanager
def _hold_own(machine: HeldMachine, lock: ExitStack) -> Iterator[HeldMachine]:
    with lock:
        yield machine


@contextmanager
def _hold_rented(
    job: Job, offer: Quote, targets: list[Target], observer: Observer
) -> Iterator[HeldMachine]:
    observer.note(f"Renting {offer.description}")
    # The VM ends itself too, but a little later, and only if its timer works.
    over = OutOfTime("the VM's max_hours were over", "Raise them; `runner resume` runs the rest.")
    with (
        time_limit(offer.cloud.max_hours * 3600, over),
        rented(offer, observer.building) as vm,
        reach(vm.ssh_url, observer, RENTED_RECONNECT_SECONDS) as machine,
        claim(machine) as renew,
    ):
        machine.price_per_hour = vm.price_per_hour
        try:
            set_up_docker(SshHost(vm.ssh_url, RENTED_RECONNECT_SECONDS), observer.note)
            yield replace(_prepare(job, {machine: targets}, renew), deadline=vm.deadline)
        finally:
            observer.note(f"Ending the VM {vm.name}; this can take a minute")
    observer.note(f"Ended the VM {vm.name}")


def _require_enough_gpus(targets: Sequence[Target], quotes: Sequence[Quote]) -> None:
    """Refuses, before it is paid for, a VM that has too few GPUs for a target of several."""
    for offer in quotes:
        for target in (target for target in targets if target.cloud == offer.cloud):
            device = target.device
            indices = [int(part.text) + 1 for part in device.parts if part.kind == "index"]
            needed = max([device.count or 0, *indices])
            if needed > max(offer.gpus, 1):
                raise UsageError(
                    f"target {target.name} needs a VM with {needed} GPUs, "
                    f"and its `cloud` gives {offer.description}",
                    f"Ask for more, as in `cloud: {{accelerators: 'T4:{needed}'}}`.",
                )


def _refuse_useless_vms(job: Job, targets: Sequence[Target], quotes: Sequence[Quote]) -> None:
    """Raises if a target would get one of our images, and that has no CUDA on the offered VM."""
    for offer in (each for each in quotes if each.has_gpu_on_arm):
        for target in targets:
            wants_gpu = target.cloud == offer.cloud and target.device.kind != "cpu"
            in_our_image = target.environment in (None, "none")
            if wants_gpu and in_our_image and (framework := stock_framework(job, target)):
                require_cuda_on_arm(framework, offer.description)


def _ask_to_rent(quotes: Sequence[Quote], yes: bool, observer: Observer) -> None:
    if not quotes:
        return
    for name in end_leftover_vms(observer):
        observer.note(f"Ended the VM {name}, which a runner that died had left")
    for offer in quotes:
        observer.note(
            f"To rent: {offer.description}, ${offer.price_per_hour:.2f} an hour "
            f"for at most {offer.cloud.max_hours:g} h"
        )
    most = sum(offer.max_per_hour * offer.cloud.max_hours for offer in quotes)
    cost = f"At most ${most:.2f}, plus disks and the minutes that a VM takes to start and stop."
    if yes:
        observer.note(cost)
    elif not observer.agrees(f"{cost} Rent?"):
        raise UsageError(f"nothing was rented or run. {cost}", "To agree beforehand, pass --yes.")
