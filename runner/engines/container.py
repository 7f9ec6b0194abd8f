"""Drives one container from its creation to its removal, even if the link to it drops."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from runner.durations import as_clock
from runner.engines.archives import unpack_outputs
from runner.engines.base import Ending, whole_lines
from runner.engines.docker_faults import explain, explained
from runner.errors import NotReadyError
from runner.hosts.base import Answer, EngineLost, Host
from runner.lifetime.ownership import Owner, our_mark, owner_of
from runner.lifetime.signals import uninterrupted
from runner.lifetime.threads import interruptible, interruptibly, pause
from runner.observer import Observer

if TYPE_CHECKING:
    from docker import APIClient

T = TypeVar("T")

ROOT = "/runner"
OWNER_LABEL = "device-runner.owner"
_REMOVAL_SECONDS = 30  # A judgement: enough for a busy engine, and bearable after Ctrl-C.
_CHUNK_BYTES = 2**18
_RETRY_SECONDS = 1


@dataclass
class Reconnect:
    """Waits for an engine that has stopped answering. It is `exhausted` once it has given up."""

    host: Host
    observer: Observer
    exhausted: bool = False

    def retry(self, request: Callable[[], T]) -> T:
        """Repeats `request` until the engine answers, so it must be safe to make twice."""
        deadline = None
        while True:
            try:
                answer = interruptibly(request)
            except EngineLost as error:
                if deadline is None and not self.exhausted:
                    deadline = time.monotonic() + self.host.reconnect_seconds
                    self.observer.warn(
                        f"Lost the engine on {self.host.name}; "
                        f"trying again for {as_clock(self.host.reconnect_seconds)}"
                    )
                if deadline is None or time.monotonic() > deadline:
                    self.exhausted = True
                    raise EngineLost(
                        f"the engine on {self.host.name} stopped answering and did not come back",
                        "When it is back, `runner resume` on this results folder runs the rest.",
                    ) from error
                pause(_RETRY_SECONDS)
            else:
                if deadline is not None:
                    self.observer.note(f"Reattached to {self.host.name}")
                return answer


class Container:
    def __init__(self, client: "APIClient", name: str, reconnect: Reconnect) -> None:
        self._client = client
        self._name = name
        self._reconnect = reconnect

    def put(self, folder: str, archive: bytes | Iterable[bytes]) -> None:
        """Unpacks a tar archive into a folder of the container."""
        with _stoppable() as stoppable, explained("copy files into a container"):
            chunks = stoppable([archive] if isinstance(archive, bytes) else archive)
            interruptibly(lambda: self._client.put_archive(self._name, folder, chunks))

    def has_file(self, path: str) -> bool:
        from docker.errors import NotFound

        with explained("look into a container"), suppress(NotFound):
            return bool(list(self._client.get_archive(self._name, path)[0]))
        return False

    def start(self) -> None:
        with explained("start a container"):
            self._client.start(self._name)

    def answer(self, seconds: int) -> Answer:
        """Waits for the container to exit, and returns its code and output."""
        with explained(f"finish a check within {seconds:g} s"):
            ended = interruptibly(lambda: self._client.wait(self._name, timeout=seconds))
            stdout = self._client.logs(self._name, stderr=False).decode(errors="replace")
            return Answer(ended["StatusCode"], stdout, self._stderr())

    def follow(self, on_line: Callable[[str], None]) -> int:
        """Passes on each line that the container prints, and returns its exit code."""
        with explained("follow a build"):
            stream = self._client.logs(self._name, stream=True, follow=True)
            for line in whole_lines(interruptible(stream)):
                if text := line.decode(errors="replace").rstrip():
                    on_line(text)
            return int(interruptibly(lambda: self._client.wait(self._name))["StatusCode"])

    def commit(self, image: str) -> None:
        """Makes an image of the container's files, without those in its volumes."""
        # Not through the SDK, whose timeout is too short for gigabytes.
        client = self._client
        url = f"{client.base_url}/v{client.api_version}/commit"
        repository, _, tag = image.partition(":")
        query = {"container": self._name, "repo": repository, "tag": tag}
        with explained(f"store the image {image}"):
            response = interruptibly(lambda: client.post(url, params=query, json={}))
        if not response.ok:
            raise explain(response.text, f"store the image {image}")

    def lines(self) -> Iterator[bytes]:
        """Yields the probe's lines from the start, again each time that the stream ends.

        A broken stream looks like its end, and a followed one can miss the last lines. So a
        stream counts as whole only if the container had stopped before, and the link outlived it.
        """
        whole_readings = 0
        while whole_readings < 2:
            running = self._reconnect.retry(self._state)["Running"]
            with suppress(EngineLost), explained("follow the run"):
                stream = self._client.logs(self._name, stderr=False, stream=True, follow=running)
                yield from whole_lines(interruptible(stream))
                self._state()
                whole_readings += not running

    def ending(self) -> Ending:
        def ask() -> Ending:
            with explained("inspect the run"):
                # The engine marks a kill for memory only once the container has stopped.
                self._client.wait(self._name)
                return Ending(self._stderr(), out_of_memory=self._state()["OOMKilled"])

        return self._reconnect.retry(ask)

    def fetch_outputs(self, destination: Path) -> None:
        # Not through the SDK, whose stream has no timeout and cannot be closed half way.
        client = self._client
        url = f"{client.base_url}/v{client.api_version}/containers/{self._name}/archive"
        query = {"path": f"{ROOT}/scratch/outputs"}

        def fetch() -> None:
            with (
                explained("copy the outputs back"),
                client.get(url, params=query, stream=True, timeout=client.timeout) as response,
            ):
                if response.status_code != HTTPStatus.NOT_FOUND:
                    response.raise_for_status()
                    unpack_outputs(stoppable(response.iter_content(_CHUNK_BYTES)), destination)

        with _stoppable() as stoppable:
            self._reconnect.retry(fetch)

    def _state(self) -> dict[str, Any]:
        with explained("inspect the run"):
            return dict(self._client.inspect_container(self._name)["State"])

    def _stderr(self) -> str:
        return self._client.logs(self._name, stdout=False, tail=200).decode(errors="replace")


@contextmanager
def _stoppable() -> Iterator[Callable[[Iterable[bytes]], Iterator[bytes]]]:
    """Gives a wrapper for a copy's chunks, which ends the copy's thread when the context ends."""
    abandoned = threading.Event()

    def stoppable(chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            # The engine removes no container while a copy goes on.
            if abandoned.is_set():
                raise EngineLost("the copy was abandoned")
            yield chunk

    try:
        yield stoppable
    finally:
        abandoned.set()


@contextmanager
def container(client: "APIClient", reconnect: Reconnect, **config: Any) -> Iterator[Container]:
    """Creates a container, and removes it when the context ends."""
    # We choose the name, so that it can be removed even if the answer to `create` never came.
    name = f"device-runner-{secrets.token_hex(6)}"
    try:
        with uninterrupted(), explained("create a container"):
            client.create_container(name=name, labels={OWNER_LABEL: our_mark()}, **config)
        yield Container(client, name, reconnect)
    finally:
        if not remove_container(client, name) and not reconnect.exhausted:
            reconnect.observer.warn(
                f"The container {name} on {reconnect.host.name} could not be removed, and may "
                "still be running. The next comparison there, or `runner clean`, removes it."
            )


def remove_container(client: "APIClient", name: str) -> bool:
    """Returns True if the container is gone. It gives up soon, since Ctrl-C waits for it."""
    from docker.errors import NotFound

    gone = threading.Event()

    def remove() -> None:
        with suppress(NotReadyError), explained("remove a container"):
            with suppress(NotFound):
                client.remove_container(name, v=True, force=True)
            gone.set()

    with uninterrupted():
        removal = threading.Thread(target=remove, daemon=True)
        removal.start()
        removal.join(_REMOVAL_SECONDS)
    return gone.is_set()


@dataclass(frozen=True)
class KnownContainer:
    name: str
    owner: Owner
    running: bool


def runner_containers(client: "APIClient") -> list[KnownContainer]:
    with explained("list its containers"):
        listed = client.containers(all=True, filters={"label": OWNER_LABEL})
    return [
        KnownContainer(name, owner_of(found["Labels"][OWNER_LABEL]), found["State"] == "running")
        for found in listed
        for name in (each.lstrip("/") for each in (found["Names"] or [])[:1])
        # An image committed from one of our containers would hand the label on.
        if name.startswith("device-runner-")
    ]
