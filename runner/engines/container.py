"""One container, from its creation to its removal."""

import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.engines.archives import unpack_outputs
from runner.engines.base import Ending
from runner.engines.docker_faults import explained
from runner.engines.lines import whole_lines
from runner.engines.reconnect import Reconnect
from runner.errors import NotReadyError
from runner.hosts.base import Answer, EngineLost
from runner.lifetime.ownership import our_mark
from runner.lifetime.signals import uninterrupted
from runner.lifetime.threads import interruptible, interruptibly

if TYPE_CHECKING:
    from docker import APIClient

ROOT = "/runner"
OWNER_LABEL = "device-runner.owner"
_REMOVAL_SECONDS = 30
_CHUNK_BYTES = 2**18


class Container:
    def __init__(self, client: "APIClient", name: str, reconnect: Reconnect) -> None:
        self._client = client
        self._name = name
        self._reconnect = reconnect

    def put(self, folder: str, archive: bytes | Iterable[bytes]) -> None:
        abandoned = threading.Event()

        def chunks() -> Iterator[bytes]:
            for chunk in [archive] if isinstance(archive, bytes) else archive:
                # The engine removes no container while a copy into it goes on.
                if abandoned.is_set():
                    raise EngineLost("the copy was abandoned")
                yield chunk

        try:
            with explained("copy files into a container"):
                interruptibly(lambda: self._client.put_archive(self._name, folder, chunks()))
        finally:
            abandoned.set()

    def holds(self, path: str) -> bool:
        from docker.errors import NotFound

        with explained("look into a container"), suppress(NotFound):
            return bool(list(self._client.get_archive(self._name, path)[0]))
        return False

    def start(self) -> None:
        with explained("start a container"):
            self._client.start(self._name)

    def answer(self, seconds: int) -> Answer:
        with explained(f"finish a check within {seconds:g} s"):
            ended = interruptibly(lambda: self._client.wait(self._name, timeout=seconds))
            stdout = self._client.logs(self._name, stderr=False).decode(errors="replace")
            return Answer(ended["StatusCode"], stdout, self._errors())

    def lines(self) -> Iterator[bytes]:
        """The whole stream, again and again, until the reader has seen its last line.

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
                return Ending(self._errors(), out_of_memory=self._state()["OOMKilled"])

        return self._reconnect.retry(ask)

    def fetch_outputs(self, destination: Path) -> None:
        """Not through the SDK, whose stream has no timeout and cannot be closed half way."""
        client = self._client
        url = f"{client.base_url}/v{client.api_version}/containers/{self._name}/archive"
        query = {"path": f"{ROOT}/scratch/outputs"}
        abandoned = threading.Event()

        def fetch() -> None:
            with (
                explained("copy the outputs back"),
                client.get(url, params=query, stream=True, timeout=client.timeout) as response,
            ):
                if response.status_code != HTTPStatus.NOT_FOUND:
                    response.raise_for_status()
                    chunks = response.iter_content(_CHUNK_BYTES)
                    unpack_outputs(takewhile(lambda _: not abandoned.is_set(), chunks), destination)

        try:
            self._reconnect.retry(fetch)
        finally:
            abandoned.set()

    def _state(self) -> dict[str, Any]:
        with explained("inspect the run"):
            return dict(self._client.inspect_container(self._name)["State"])

    def _errors(self) -> str:
        return self._client.logs(self._name, stdout=False, tail=200).decode(errors="replace")


@contextmanager
def container(client: "APIClient", reconnect: Reconnect, **config: Any) -> Iterator[Container]:
    # Named by us, so that it can be removed even if the answer to `create` never came.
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
    """Whether it is gone. Ctrl-C waits for this, so a dead link is not waited for."""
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
