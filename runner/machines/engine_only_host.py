"""A machine of which only the Docker engine can be reached, over TCP."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING

from runner.engines.container import container
from runner.engines.docker import DockerEngine
from runner.environments.image_store import ImageStore
from runner.errors import NotReadyError
from runner.hosts.base import LOCK_FILE, Answer, EngineLost, Renew, identity
from runner.hosts.docker_client import connect
from runner.hosts.endpoints import Endpoint
from runner.hosts.local import LocalHost, file_lock
from runner.observer import Observer

if TYPE_CHECKING:
    from docker import APIClient

_COMMAND_SECONDS = 60


class EngineOnlyHost:
    """Its commands run in a container, which shares its kernel and can be lent its GPUs."""

    is_local = False

    def __init__(self, endpoint: Endpoint, patience_seconds: float, observer: Observer) -> None:
        self.name = endpoint.url
        self.patience_seconds = patience_seconds
        self._endpoint = endpoint
        self._observer = observer

    def docker(self) -> "APIClient":
        return connect(self._endpoint)

    def run(self, argv: Sequence[str]) -> Answer:
        engine = self._images.engine
        config: dict[str, object] = {"NetworkMode": "none", "LogConfig": {"Type": "json-file"}}
        if argv[0] == "nvidia-smi":
            config["DeviceRequests"] = [
                {"Driver": "nvidia", "Count": -1, "Capabilities": [["gpu"]]}
            ]
        image = self._images.base.id
        with container(
            engine.client, engine.reconnect, image=image, entrypoint=list(argv), host_config=config
        ) as made:
            try:
                made.start()
            except EngineLost:
                raise
            except NotReadyError as error:
                return Answer(1, "", str(error))
            return made.answer(_COMMAND_SECONDS)

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Renew]:
        """Held on this computer. Runners on others are kept apart by their running containers."""
        machine = identity(self)
        if machine == identity(LocalHost()):
            return LocalHost().lock(on_wait)
        return file_lock(
            f"{LOCK_FILE}.{hashlib.sha256(machine.encode()).hexdigest()[:12]}", on_wait
        )

    @cached_property
    def _images(self) -> ImageStore:
        return ImageStore(DockerEngine(self, self._observer), self._observer)
