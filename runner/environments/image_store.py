"""Pulls or builds an engine's images once, and afterwards finds them by their tag.

A build uses this machine's proxy, package index and certificates. They do not change what is
built, so they are no part of a tag.
"""

import configparser
import hashlib
import os
import ssl
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from runner import resources
from runner.engines.archives import pack
from runner.engines.container import OWNER_LABEL, ROOT, container
from runner.engines.docker import DockerEngine
from runner.engines.docker_faults import explain, explained
from runner.environments.logins import Login, base_images, building_with, find_login, registry_of
from runner.errors import NotReadyError
from runner.hosts.base import EngineLost
from runner.lifetime.ownership import our_mark
from runner.lifetime.threads import OutOfTime, interruptible
from runner.observer import Observer
from runner.text import without_url_users

DEFAULT_BASE = "python:3.11-slim-bookworm"
BOOTSTRAPPED_BASE = "runner-base:bookworm"
PROJECT_REPOSITORY = "device-runner-project"
_KINDS = ("cpu", "gpu", "torch-cpu", "torch-gpu", "jax-cpu", "jax-gpu", "derived")
REPOSITORIES = (*(f"device-runner-{kind}" for kind in _KINDS), PROJECT_REPOSITORY)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY")
_PIP_OPTIONS = ("index-url", "extra-index-url", "trusted-host")
_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    architecture: str


@dataclass(frozen=True)
class Recipe:
    repository: str
    parent: Image
    files: Mapping[str, bytes]  # the build's whole context, with its `Dockerfile`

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
                f"the runner cannot get a base image: {error.cause}",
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
        """Returns the image, and pulls it first if the engine does not have it."""
        if not self.find(name):
            self._observer.note(f"Pulling {name}")
            with self._logins([name]) as logins, explained(f"pull {name}"):
                login = logins.get(registry_of(name), {})
                progress = self.engine.client.pull(
                    name, auth_config=login, stream=True, decode=True
                )
                self._show_progress(progress, f"pull {name}")
        image = self._require(name)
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
        dockerfile = recipe.files["Dockerfile"].decode(errors="replace")
        arguments = {"BASE_IMAGE": recipe.parent.id}
        return self.build_context(recipe.tag, dockerfile, BytesIO(context), arguments)

    def build_context(
        self, tag: str, dockerfile: str, context: IO[bytes], arguments: Mapping[str, str]
    ) -> Image:
        """Builds a tar archive that holds a Dockerfile with this text."""
        arguments = {**build_arguments(), **arguments}
        bases = base_images(dockerfile, arguments)
        with (
            self._logins([name for name in bases if not self.find(name)]) as logins,
            building_with(self.engine.client, logins),
            explained(f"build {tag}"),
        ):
            progress = self.engine.client.build(
                fileobj=context,
                custom_context=True,
                tag=tag,
                buildargs=arguments,
                # A proxy or a package cache is often on the machine's own loopback.
                network_mode="host",
                rm=True,
                forcerm=True,
                decode=True,
            )
            self._show_progress(progress, f"build {tag}")
        return self._require(tag)

    def build_by_running(
        self, recipe: Recipe, command: list[str], files: bytes, on_line: Callable[[str], None]
    ) -> Image | None:
        """Runs a command on the recipe's parent and keeps the result. Returns None if it fails.

        The archive `files` is unpacked in ROOT, which is no part of the image. So, unlike in a
        Dockerfile's build, neither credentials nor the project's code stay behind.
        """
        self._observer.note(f"Building {recipe.tag} on {recipe.parent.name}; this happens once")
        volume = {"Type": "volume", "Target": ROOT}
        volume_options = {"VolumeOptions": {"Labels": {OWNER_LABEL: our_mark()}}}
        with container(
            self.engine.client,
            self.engine.reconnect,
            image=recipe.parent.id,
            entrypoint=command,
            use_config_proxy=False,
            host_config={
                "Mounts": [{**volume, **volume_options}],
                "NetworkMode": "host",
                "LogConfig": {"Type": "json-file"},
            },
        ) as made:
            made.put(ROOT, files)
            made.start()
            if made.follow(on_line):
                return None
            made.commit(recipe.tag)
        return self._require(recipe.tag)

    def entrypoint(self, image: Image) -> list[str]:
        with explained(f"look into the image {image.name}"):
            config = self.engine.client.inspect_image(image.id)["Config"]
        return list(config.get("Entrypoint") or ())

    @contextmanager
    def _logins(self, images: Iterable[str]) -> Iterator[dict[str, Login]]:
        """Yields the logins for the images' registries.

        A public image needs none, so a broken credential helper counts only if the engine fails.
        """
        logins, fault = {}, None
        for registry in dict.fromkeys(map(registry_of, images)):
            try:
                logins[registry] = find_login(registry)
            except NotReadyError as error:
                self._observer.warn(f"Going on without a login, since {error.cause}")
                fault = error
        try:
            yield {registry: login for registry, login in logins.items() if login}
        except (EngineLost, OutOfTime):
            raise
        except NotReadyError as error:
            if fault is None or error.remedy:
                raise
            remedy = f"If the image is private: {fault.cause}\n{fault.remedy}"
            raise NotReadyError(error.cause, remedy) from error

    def _require(self, name: str) -> Image:
        if image := self.find(name):
            return image
        raise EngineLost(f"the engine stopped before it had finished {name}", "Try again.")

    def _show_progress(self, progress: Iterable[dict[str, Any]], doing: str) -> None:
        recent: deque[str] = deque(maxlen=12)
        for message in interruptible(progress):
            # `error` and `progress` are the older forms, which Docker is dropping.
            if "errorDetail" in message or "error" in message:
                said = (message.get("errorDetail") or {}).get("message") or message.get("error")
                said = without_url_users(said or "it gave no reason")
                raise explain("\n".join([*recent, said]), doing)
            if message.get("progressDetail") or message.get("progress"):
                continue
            text = message.get("stream") or f"{message.get('id', '')} {message.get('status', '')}"
            for line in filter(None, map(str.strip, without_url_users(text).splitlines())):
                recent.append(line)
                self._observer.building(line)


def build_arguments() -> dict[str, str]:
    names = [spelling for name in _PROXIES for spelling in (name, name.lower())]
    arguments = {name: os.environ[name] for name in names if os.environ.get(name)}
    for option in _PIP_OPTIONS:
        if value := pip_option(option):
            arguments[_pip_variable(option)] = value
    return arguments


def certificates() -> bytes:
    paths = [
        pip_option("cert"),
        *(os.environ.get(name) for name in _BUNDLE_VARIABLES),
        ssl.get_default_verify_paths().cafile,
        "/etc/ssl/certs/ca-certificates.crt",
    ]
    bundles = []
    for path in dict.fromkeys(os.path.realpath(path) for path in paths if path):
        with suppress(OSError):
            bundles.append(Path(path).read_bytes())
    return b"\n".join(bundles)


def _pip_variable(option: str) -> str:
    return f"PIP_{option.upper().replace('-', '_')}"


def pip_option(option: str) -> str | None:
    if value := os.environ.get(_pip_variable(option)):
        return value
    home = Path.home()
    files = ["/etc/pip.conf", home / ".pip/pip.conf", home / ".config/pip/pip.conf"]
    config = configparser.RawConfigParser()
    with suppress(configparser.Error, UnicodeError):
        config.read([*map(str, files), os.environ.get("PIP_CONFIG_FILE", "")])
    values = (config.get(section, option, fallback="") for section in ("install", "global"))
    return " ".join(next(filter(None, values), "").split()) or None
