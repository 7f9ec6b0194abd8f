"""Finds the containers and processes that any runner has started."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import psutil

from runner.engines.container import OWNER_LABEL
from runner.engines.docker_faults import explained
from runner.lifetime.ownership import Owner, owner_of

if TYPE_CHECKING:
    from docker import APIClient

RUN_VARIABLE = "RUNNER_RUN"
"""Set in every process of the process engine, to the name of its run's scratch folder."""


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


def kill_processes(of_run: Callable[[str], bool]) -> list[int]:
    """Kills the processes whose RUN_VARIABLE is accepted by `of_run`, and returns their ids."""
    killed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            run = process.environ().get(RUN_VARIABLE)
            if run and of_run(run):
                process.kill()
                killed.append(process.pid)
    return killed
