"""Sorts targets by the machine that they run on, and gets each machine ready."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from runner.errors import UsageError
from runner.hosts.base import Renew, identity
from runner.hosts.local import LocalHost
from runner.hosts.sky import Quote, quote, rented
from runner.job.model import Cloud, Job, Target
from runner.lifetime.threads import OutOfTime, map_in_threads, time_limit
from runner.machines.clean import end_leftover_vms
from runner.machines.machine import Machine
from runner.machines.prepare import ReadyTarget, prepare
from runner.machines.reach import claim, reach
from runner.observer import Observer

# A pre-empted VM never comes back, and its replacement should not wait long.
RENTED_PATIENCE_SECONDS = 180.0

Share = tuple[Machine, list[Target]]


@dataclass(frozen=True)
class Station:
    """A machine that is ours alone, with its targets ready to run."""

    targets: dict[str, ReadyTarget]
    machines: Sequence[Machine]
    """The ways in which it is reached; usually one."""
    renew: Renew
    deadline: float | None = None
    """On the monotonic clock: when a rented VM ends itself."""

    def wait_for_turn(self) -> None:
        for machine in self.machines:
            machine.wait_for_engine()
        self.renew()
        for machine in self.machines:
            machine.wait_until_alone()


@dataclass(frozen=True)
class Site:
    """Leaving `occupy` releases the machine, or ends it if it was rented."""

    names: list[str]
    occupy: Callable[[], AbstractContextManager[Station]]
    station: Station | None = None
    """None until a VM has been rented."""


@contextmanager
def ready_sites(
    job: Job, targets: Sequence[Target], yes: bool, observer: Observer
) -> Iterator[list[Site]]:
    """The user's own machines are checked in full first, so a fault there costs no rent."""
    with ExitStack() as stack:
        groups = _by_machine([t for t in targets if t.cloud is None], stack, observer)
        clouds = [t.cloud for t in targets if t.cloud]
        quotes = map_in_threads(quote, [c for n, c in enumerate(clouds) if c not in clouds[:n]])
        _ask_to_rent(quotes, yes, observer)

        # Always claimed in one order, or two comparisons could each hold what the other awaits.
        claims = [stack.enter_context(ExitStack()) for _ in groups]
        renewals = [
            held.enter_context(claim(shares[0][0]))
            for held, shares in zip(claims, groups, strict=True)
        ]
        stations = map_in_threads(
            lambda n: _station(job, groups[n], renewals[n]), range(len(groups))
        )
        sites = [
            Site(list(station.targets), partial(_occupy_own, station, held), station)
            for station, held in zip(stations, claims, strict=True)
        ]
        for offer in quotes:
            tenants = _tenants(targets, offer.cloud)
            occupy = partial(_occupy_rented, job, offer, tenants, observer)
            sites.append(Site([target.name for target in tenants], occupy))
        yield sites


def _by_machine(targets: list[Target], stack: ExitStack, observer: Observer) -> list[list[Share]]:
    def route(target: Target) -> tuple[str | None, bool]:
        return target.host, target.engine == "process"

    def open_route(way: tuple[str | None, bool]) -> tuple[str, Machine]:
        host, is_process = way
        if is_process:
            machine = Machine(LocalHost(), observer)
        else:
            machine = stack.enter_context(reach(host, observer))
        return identity(machine.host), machine

    routes = list(dict.fromkeys(map(route, targets)))
    groups: dict[str, list[Share]] = {}
    for way, (machine_id, machine) in zip(routes, map_in_threads(open_route, routes), strict=True):
        groups.setdefault(machine_id, []).append((machine, [t for t in targets if route(t) == way]))
    return [groups[machine_id] for machine_id in sorted(groups)]


def _station(job: Job, shares: list[Share], renew: Renew) -> Station:
    first = shares[0][0]
    ready: dict[str, ReadyTarget] = {}
    for machine, targets in shares:
        machine.chooser = first
        ready |= prepare(job, targets, machine)
    in_order = {target.name: ready[target.name] for target in job.targets if target.name in ready}
    return Station(in_order, [machine for machine, _ in shares], renew)


def _tenants(targets: Sequence[Target], cloud: Cloud) -> list[Target]:
    return [target for target in targets if target.cloud == cloud]


@contextmanager
def _occupy_own(station: Station, held: ExitStack) -> Iterator[Station]:
    with held:
        yield station


@contextmanager
def _occupy_rented(
    job: Job, offer: Quote, targets: list[Target], observer: Observer
) -> Iterator[Station]:
    observer.note(f"Renting {offer.description}")
    # The VM ends itself too, but a little later, and only if its timer works.
    over = OutOfTime("the VM's max_hours were over", "Raise them; `runner resume` runs the rest.")
    with (
        time_limit(offer.cloud.max_hours * 3600, over),
        rented(offer, observer.building) as vm,
        reach(vm.ssh_url, observer, RENTED_PATIENCE_SECONDS) as machine,
        claim(machine) as renew,
    ):
        machine.price_per_hour = vm.price_per_hour
        try:
            yield replace(_station(job, [(machine, targets)], renew), deadline=vm.deadline)
        finally:
            observer.note(f"Ending the VM {vm.name}; this can take a minute")
    observer.note(f"Ended the VM {vm.name}")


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
    most = sum(offer.most_per_hour * offer.cloud.max_hours for offer in quotes)
    cost = f"At most ${most:.2f}, plus disks and the minutes that a VM takes to start and stop."
    if yes:
        observer.note(cost)
    elif not observer.agrees(f"{cost} Rent?"):
        raise UsageError(f"nothing was rented or run. {cost}", "To agree beforehand, pass --yes.")
