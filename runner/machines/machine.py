"""Holds what is decided once for a machine: its engine, and which GPUs `auto` means."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from runner.devices.choice import (
    DeviceOption,
    allowed_gpus,
    best_gpus,
    busy_band,
    describe_gpus,
    named_gpus,
)
from runner.devices.inventory import Gpu
from runner.devices.support import is_too_old
from runner.engines.container import KnownContainer, remove_container, runner_containers
from runner.engines.docker import DockerEngine
from runner.environments.image_store import ImageStore
from runner.errors import NotReadyError, RunnerError
from runner.hosts.base import Host
from runner.hosts.gpus import find_gpus
from runner.hosts.local import LocalHost
from runner.job.model import Target
from runner.lifetime.threads import pause
from runner.observer import Observer

_MAC_LIMITS = "On a Mac there is no CUDA, and containers cannot reach Apple's GPU."
_WSL_LIMITS = (
    "Under WSL2 the driver hides GPU utilisation and other processes, "
    "so a busy card cannot be told from an idle one."
)


class Machine:
    def __init__(self, host: Host, observer: Observer) -> None:
        self.host = host
        self.observer = observer
        self.price_per_hour: float | None = None
        self.chooser = self
        """The `Machine` that picks the GPU for `auto`. Two names of one machine share it."""
        self._engine: DockerEngine | None = None  # None unless targets run in containers
        self._chosen: dict[tuple[int | None, tuple[DeviceOption, ...]], tuple[Gpu, ...]] = {}

    @cached_property
    def images(self) -> ImageStore:
        return ImageStore(DockerEngine(self.host, self.observer), self.observer)

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        return find_gpus(self.host)

    def docker_targets(self, targets: Sequence[Target]) -> set[str]:
        """Returns the names of the targets that run in containers. The others run as processes."""
        needing = {t.name for t in targets if t.engine == "docker" or t.image}
        undecided = {t.name for t in targets if t.engine == "auto" and not t.python_path} - needing
        if not needing and not undecided:
            return set()
        try:
            title = self.images.engine.title
            if any(t.name in needing | undecided and not t.image for t in targets):
                _ = self.images.base
        except NotReadyError as error:
            if needing or not self.host.is_local:
                raise
            self.observer.warn(
                f"Using the process engine, since {error.cause}\nFor containers: {error.remedy}"
            )
            return set()
        self.observer.note(f"Using the docker engine: {title} on {self.host.name}")
        self._engine = self.images.engine
        return needing | undecided

    @property
    def is_gone(self) -> bool:
        return self._engine is not None and self._engine.reconnect.exhausted

    @property
    def may_come_back(self) -> bool:
        return self._engine is not None and not self.is_gone

    def wait_for_engine(self) -> None:
        if engine := self._engine:
            self._containers(engine)

    def wait_until_alone(self, spare_ours: bool = False) -> None:
        """Waits for other runners' containers, which outlive the lock. Removes leftover ones.

        `spare_ours` is for the time in which another thread is removing ours.
        """
        warned = False
        while engine := self._engine or self._local_engine:
            others = []
            for found in self._containers(engine):
                if found.owner == "us" and spare_ours:
                    continue
                if found.owner in ("us", "dead"):
                    remove_container(engine.client, found.name)
                elif found.running:
                    others.append(found.name)
            if not others:
                return
            if not warned:
                self.observer.warn(
                    f"Waiting for another comparison on {self.host.name} to end. "
                    f"If it was abandoned: docker rm -f {' '.join(others)}"
                )
            warned = True
            pause(1)

    def _containers(self, engine: DockerEngine) -> list[KnownContainer]:
        if engine is self._engine:
            return engine.reconnect.retry(lambda: runner_containers(engine.client))
        try:
            return runner_containers(engine.client)
        except NotReadyError:
            return []

    @cached_property
    def _local_engine(self) -> DockerEngine | None:
        """This computer's Docker engine, if any. Its containers would disturb timed processes."""
        with suppress(RunnerError):
            if isinstance(self.host, LocalHost) and self.host.has_own_engine:
                return self.images.engine
        return None

    def gpus_for(self, option: DeviceOption) -> tuple[Gpu, ...]:
        if option.kind == "cpu":
            return ()
        if option.kind in ("index", "uuid", "list"):
            return named_gpus(option.parts or [option], self.gpus)
        if self.gpus:
            return self.chooser._choose(1 if option.kind == "auto" else option.count, option.parts)
        if option.kind == "auto":
            return ()
        asked = f"gpus: {option.count}" if option.kind == "count" else f"device: {option.text}"
        raise NotReadyError(f"`{asked}` needs a GPU", describe_gpus(()))

    def gpu_limits(self) -> str | None:
        if self.host.is_local and sys.platform == "darwin":
            return _MAC_LIMITS
        return _WSL_LIMITS if "microsoft" in self.host.run(["uname", "-r"]).stdout.lower() else None

    def _choose(self, count: int | None, among: tuple[DeviceOption, ...]) -> tuple[Gpu, ...]:
        """Returns the least busy GPUs, or all for a count of None. It warns once of busy ones."""
        if (count, among) in self._chosen:
            return self._chosen[count, among]
        reserved = os.environ.get("CUDA_VISIBLE_DEVICES") if self.host.is_local else None
        gpus = named_gpus(among, self.gpus) if among else allowed_gpus(self.gpus, reserved)
        recent = [gpu for gpu in gpus if not is_too_old(gpu)]
        chosen = best_gpus(recent if len(recent) >= (count or 1) else gpus, count)
        for gpu in chosen:
            if busy_band(gpu) >= 1:
                which = f"Even the least busy card, {gpu}," if count == 1 else gpu
                self.observer.warn(f"{which} is in use by other work")
        self._chosen[count, among] = chosen
        return chosen
