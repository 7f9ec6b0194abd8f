"""Removes what dead runners left behind, and nothing else."""

import shutil
from collections.abc import Iterator

from runner import resources
from runner.engines.container import OWNER_LABEL, remove_container, runner_containers
from runner.engines.docker import DATA_VOLUME_PREFIX, DOWNLOAD_CACHE_VOLUME, DockerEngine
from runner.engines.docker_faults import explained
from runner.engines.process import kill_processes
from runner.environments.image_store import REPOSITORIES
from runner.errors import NotReadyError
from runner.hosts.sky import end_vm, leftover_vms
from runner.lifetime.ownership import abandoned_folders, is_abandoned, owner_of
from runner.lifetime.threads import map_in_threads
from runner.machines.machine import Machine
from runner.machines.reach import claim
from runner.observer import Observer


def end_leftover_vms(observer: Observer) -> Iterator[str]:
    """Ends the VMs of dead runners and yields their names. Then raises if any did not end."""

    def end(name: str) -> NotReadyError | None:
        observer.note(f"Ending the VM {name}")
        try:
            end_vm(name)
        except NotReadyError as error:
            return error
        return None

    for name in leftover_vms("elsewhere"):
        observer.warn(
            f"The VM {name} may be billing, and its runner cannot be traced from here. "
            f"If none is using it: sky down --yes {name}"
        )
    names = leftover_vms()
    failures = map_in_threads(end, names)
    yield from (name for name, failed in zip(names, failures, strict=True) if not failed)
    if any(failures):
        raise NotReadyError("\n".join(str(failure) for failure in failures if failure))


def clean_this_computer(observer: Observer) -> Iterator[str]:
    """Removes the processes, folders and VMs of dead runners, and yields a name for each."""
    yield from (f"process {pid}" for pid in kill_processes(is_abandoned))
    for folder in abandoned_folders():
        shutil.rmtree(folder, ignore_errors=True)
        yield f"folder {folder}"
    yield from (f"VM {name}" for name in end_leftover_vms(observer))


def clean_containers(engine: DockerEngine, observer: Observer) -> Iterator[str]:
    for found in runner_containers(engine.client):
        if found.owner == "dead":
            if not remove_container(engine.client, found.name):
                raise NotReadyError(f"the engine did not remove {found.name}", "Try again.")
            yield f"container {found.name}"
        elif found.owner == "elsewhere":
            observer.note(
                f"Leaving {found.name}: a runner on another computer started it, and may need it"
            )
    # After a restart of the engine, a run's volume can be left without its container.
    with explained("remove a run's volume"):
        for volume in engine.client.volumes(filters={"label": OWNER_LABEL})["Volumes"] or ():
            if owner_of(volume["Labels"][OWNER_LABEL]) == "dead":
                engine.client.remove_volume(volume["Name"])
                yield f"volume {volume['Name']}"


def clean_caches(machine: Machine, engine: DockerEngine | None) -> Iterator[str]:
    # A live comparison may be between two runs, with nothing that marks its image as in use.
    with claim(machine):
        if machine.host.is_local:
            names = ("venvs", "data-hashes", "compiled", "passed-checks")
            for folder in (resources.cache_dir() / name for name in names):
                if folder.exists():
                    shutil.rmtree(folder, ignore_errors=True)
                    yield f"folder {folder}"
        if engine:
            yield from _clean_engine_caches(engine, machine.observer)


def _clean_engine_caches(engine: DockerEngine, observer: Observer) -> Iterator[str]:
    client = engine.client
    with explained("list its images and volumes"):
        volumes = [volume["Name"] for volume in client.volumes()["Volumes"] or ()]
        tags = [tag for image in client.images() for tag in image["RepoTags"] or ()]
    removals = [
        (f"volume {name}", name, client.remove_volume)
        for name in volumes
        if name == DOWNLOAD_CACHE_VOLUME or name.startswith(DATA_VOLUME_PREFIX)
    ] + [
        (f"image {tag}", tag, client.remove_image)
        for tag in tags
        if tag.removeprefix("localhost/").partition(":")[0] in REPOSITORIES
    ]
    for title, name, remove in removals:
        try:
            with explained(f"remove the {title}"):
                remove(name)
        except NotReadyError as error:
            observer.warn(error.cause)
        else:
            yield title
