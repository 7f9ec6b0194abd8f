"""Runs a job in a container."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.devices.inventory import Gpu
from runner.devices.support import compiles_kernels
from runner.engines.archives import JOB_FOLDER, PROBE_MAIN, DataFiles, joined, pack, probe_files
from runner.engines.base import ANSWER_SECONDS, Placement, Question, RunRequest
from runner.engines.container import OWNER_LABEL, ROOT, Container, Reconnect, container
from runner.engines.docker_faults import explained
from runner.hosts.base import Answer, Host
from runner.lifetime.ownership import our_mark
from runner.lifetime.threads import interruptibly
from runner.observer import Observer

if TYPE_CHECKING:
    from docker import APIClient

DOWNLOAD_CACHE_VOLUME = "device-runner-keras"  # Users' engines already hold it under this name.
DATA_VOLUME_PREFIX = "device-runner-data-"
_FOLDERS = (JOB_FOLDER, "scratch", "cache")
_JOB, _SCRATCH, _CACHE, _DATA = (f"{ROOT}/{name}" for name in (*_FOLDERS, "data"))


class DockerEngine:
    name = "docker"

    def __init__(self, host: Host, observer: Observer) -> None:
        self.host = host
        self.reconnect = Reconnect(host, observer)
        self._observer = observer
        self.client: APIClient = host.docker()
        with explained("describe itself"):
            self.info: dict[str, Any] = self.client.info()
            version = self.client.version()
        self.is_podman = "podman" in json.dumps(version.get("Components", "")).lower()
        self.title = f"{'Podman' if self.is_podman else 'Docker'} {version.get('Version')}"

    def ask(self, placement: Placement, question: Question) -> Answer:
        mounts = []
        if question == "check" and any(map(compiles_kernels, placement.gpus)):
            # The runs then find the kernels that the driver compiled for the check.
            mounts.append(_mount("volume", DOWNLOAD_CACHE_VOLUME, _CACHE, read_only=False))
            placement = replace(placement, env={**placement.env, "RUNNER_PROBE_CACHE": _CACHE})
        with self._container(placement, [question], mounts) as made:
            files = {f"{ROOT}/{name}": text for name, text in probe_files().items()}
            made.put("/", pack(files, [_CACHE]))
            made.start()
            return made.answer(ANSWER_SECONDS)

    @contextmanager
    def start(self, request: RunRequest) -> Iterator[Container]:
        placement = request.placement
        spec = replace(request.spec(_JOB, _SCRATCH), cache_folder=_CACHE, compiled_in=_CACHE)
        if not self.info.get("MemoryLimit"):
            # Rootless engines often lack the cgroup, and would drop the limit with a warning.
            spec = replace(spec, memory_bytes=placement.memory_bytes)
        # The run's files are in a volume without a name, so that they are on the plain disk:
        # some storage drivers slow a container's own files down, and hide what is read from them.
        mounts = [
            _mount("volume", "", ROOT, read_only=False)
            | {"VolumeOptions": {"Labels": {OWNER_LABEL: our_mark()}}},
            _mount("volume", DOWNLOAD_CACHE_VOLUME, _CACHE, read_only=False),
        ]
        mounts += [
            _mount("bind", path, request.path_of(name, _JOB)) for name, path in request.data.items()
        ]
        # A volume is always a folder, and the data may be one file; so the job gets a link.
        mounts += [
            _mount("volume", name, f"{_DATA}/{name}") for name in {*request.uploads.values()}
        ]
        links = {
            request.path_of(name, JOB_FOLDER): f"{_DATA}/{volume}/content"
            for name, volume in request.uploads.items()
        }
        with self._container(placement, ["run", f"{ROOT}/spec.json"], mounts) as made:
            files = probe_files() | {"spec.json": spec.to_json().encode()}
            made.put(ROOT, joined(pack(files, _FOLDERS, links), request.code))
            request.before_start()
            made.start()
            yield made

    def upload(self, source: Path, placement: Placement) -> str:
        """Sends data to the engine, unless it is there already. Returns the name of its volume."""
        files = DataFiles(source)
        volume = DATA_VOLUME_PREFIX + interruptibly(files.content_hash)[:24]
        mounts = [_mount("volume", volume, _DATA, read_only=False)]
        with self._container(placement, [], mounts) as made:
            if not made.has_file(f"{_DATA}/complete"):
                size = f"{files.total_bytes / 1e6:,.1f} MB"
                self._observer.note(f"Uploading {source} ({size}) to {self.host.name}")
                made.put(_DATA, files.archive())
                made.put(_DATA, pack({"complete": b"yes"}))
        return volume

    def _container(
        self, placement: Placement, arguments: list[str], mounts: Sequence[object] = ()
    ) -> AbstractContextManager[Container]:
        host_config: dict[str, object] = {
            # Podman's init is often not installed; the probe reaps its own children anyway.
            "Init": not self.is_podman,
            "Mounts": list(mounts),
            "NetworkMode": "default" if placement.network else "none",
            # Only what is written to it takes memory; the default 64 MB breaks data loaders.
            "ShmSize": placement.memory_bytes or self.info["MemTotal"],
            # The log is the probe's stream. The engine's own settings could rotate it away.
            "LogConfig": {"Type": "json-file", "Config": {"max-size": "100g"}},
        }
        if placement.gpus:
            host_config["DeviceRequests"] = [self._device_request(placement.gpus)]
        if placement.cores and self.info.get("CPUSet"):
            host_config["CpusetCpus"] = ",".join(map(str, placement.cores))
        if placement.memory_bytes and self.info.get("MemoryLimit"):
            # With swap, a job over its limit would crawl, and be reported as merely slow.
            host_config["Memory"] = host_config["MemorySwap"] = placement.memory_bytes
        return container(
            self.client,
            self.reconnect,
            image=placement.image,
            entrypoint=[*placement.launcher, placement.python, f"{ROOT}/{PROBE_MAIN}"],
            command=arguments,
            environment=placement.environment(),
            healthcheck={"test": ["NONE"]},
            host_config=host_config,
        )

    def _device_request(self, gpus: Sequence[Gpu]) -> dict[str, object]:
        # WSL2 can only grant all GPUs; CUDA_VISIBLE_DEVICES then picks ours.
        is_wsl = "microsoft" in self.info.get("KernelVersion", "").lower()
        uuids = [gpu.uuid for gpu in gpus]
        if self.is_podman:
            # Podman drops any other kind of request silently.
            names = ["all"] if is_wsl else uuids
            return {"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={name}" for name in names]}
        choice: dict[str, object] = {"Count": -1} if is_wsl else {"DeviceIDs": uuids}
        return {"Driver": "nvidia", "Capabilities": [["gpu"]], **choice}


def _mount(kind: str, source: object, target: str, read_only: bool = True) -> dict[str, object]:
    return {"Type": kind, "Source": str(source), "Target": target, "ReadOnly": read_only}
