"""The images of one engine: pulled or built once, then found by their tag."""

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

from runner import resources
from runner.engines.archives import pack
from runner.engines.docker import DockerEngine
from runner.engines.docker_faults import explain, explained
from runner.environments.build_settings import build_arguments, certificates
from runner.errors import NotReadyError
from runner.hosts.base import EngineLost
from runner.lifetime.threads import OutOfTime, interruptible
from runner.observer import Observer

DEFAULT_BASE = "python:3.11-slim-bookworm"
BOOTSTRAPPED_BASE = "runner-base:bookworm"
REPOSITORIES = ("device-runner-cpu", "device-runner-gpu", "device-runner-derived")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    architecture: str


@dataclass(frozen=True)
class Recipe:
    repository: str
    parent: Image
    files: Mapping[str, bytes]
    """The build's whole context, with its `Dockerfile`."""

    @property
    def tag(self) -> str:
        # Our own images get a new id at each build, while their tag names their inputs.
        ours = self.parent.name.partition(":")[0] in REPOSITORIES
        digest = hashlib.sha256((self.parent.name if ours else self.parent.id).encode())
        for name, content in sorted(self.files.items()):
            digest.update(f"\0{name}\0{len(content)}\0".encode() + content)
        return f"{self.repository}:{digest.hexdigest()[:12]}"


class ImageStore:
    def __init__(self, engine: DockerEngine, observer: Observer) -> None:
        self.engine = engine
        self._observer = observer

    @property
    def architecture(self) -> str:
        machine = str(self.engine.info.get("Architecture"))
        return _ARCHITECTURES.get(machine, machine)

    @cached_property
    def base(self) -> Image:
        chosen = os.environ.get("RUNNER_BASE_IMAGE")
        if not chosen and (bootstrapped := self.find(BOOTSTRAPPED_BASE)):
            return bootstrapped
        try:
            return self.get(chosen or DEFAULT_BASE)
        except (EngineLost, OutOfTime):
            raise
        except NotReadyError as error:
            script = resources.IMAGES / "make-base.sh"
            raise NotReadyError(
                f"no base image can be had: {error.cause}",
                "Correct or unset RUNNER_BASE_IMAGE."
                if chosen
                else f"Make one without a registry: sudo -E sh {script}",
            ) from error

    def find(self, name: str) -> Image | None:
        from docker.errors import NotFound

        with explained(f"look for the image {name}"):
            try:
                details = self.engine.client.inspect_image(name)
            except NotFound:
                return None
        return Image(name, details["Id"], details["Architecture"])

    def get(self, name: str) -> Image:
        """The engine's own copy, else the registry's."""
        if not self.find(name):
            self._observer.note(f"Pulling {name}")
            with explained(f"pull {name}"):
                self._follow(
                    self.engine.client.pull(name, stream=True, decode=True), f"pull {name}"
                )
        image = self._made(name)
        if image.architecture != self.architecture:
            raise NotReadyError(
                f"{name} is built for {image.architecture} and the engine runs on "
                f"{self.architecture}: timing it would measure the emulator",
                f"Get one for this CPU: docker pull --platform linux/{self.architecture} {name}",
            )
        return image

    def build(self, recipe: Recipe) -> Image:
        self._observer.note(f"Building {recipe.tag} on {recipe.parent.name}; this happens once")
        context = pack({**recipe.files, "images/host.crt": certificates()})
        with explained(f"build {recipe.tag}"):
            progress = self.engine.client.build(
                fileobj=BytesIO(context),
                custom_context=True,
                tag=recipe.tag,
                buildargs={**build_arguments(), "BASE_IMAGE": recipe.parent.id},
                # A proxy or a package cache is often on the machine's own loopback.
                network_mode="host",
                rm=True,
                forcerm=True,
                decode=True,
            )
            self._follow(progress, f"build {recipe.tag}")
        return self._made(recipe.tag)

    def _made(self, name: str) -> Image:
        if image := self.find(name):
            return image
        raise EngineLost(f"the engine stopped before it had finished {name}", "Try again.")

    def _follow(self, progress: Iterable[dict[str, Any]], doing: str) -> None:
        recent: deque[str] = deque(maxlen=12)
        for message in interruptible(progress):
            if "error" in message:
                raise explain("\n".join([*recent, message["error"]]), doing)
            if message.get("progress"):
                continue
            text = message.get("stream") or f"{message.get('id', '')} {message.get('status', '')}"
            for line in filter(None, map(str.strip, text.splitlines())):
                recent.append(line)
                self._observer.building(line)
