"""Decides which of a machine's targets get their project's own environment, and builds it."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from runner.devices.inventory import Gpu
from runner.engines.base import Placement
from runner.environments.image_store import Image
from runner.environments.project.additions import additions_for
from runner.environments.project.building import IMAGE_PREFIX, Build
from runner.environments.project.choice import Source, find_source, named_source, unlocked_packages
from runner.environments.project.dockerfile import dockerfile_image
from runner.environments.project.plan import plan_for
from runner.environments.project.uv_run import UvRun, launcher, read_uv_run, read_venv_files
from runner.job.environment import AUTO
from runner.job.model import Job, Target
from runner.machines.machine import Machine


@dataclass(frozen=True)
class Project:
    """What a target takes from its project. Without a `source`, that is only how it starts."""

    target: Target  # with the packages of `uv run --with` among its requirements
    source: Source | None
    uv: UvRun | None
    venv_files: tuple[str, ...] = ()  # such as .venv/bin/activate, which a run's copy lacks


def choose_projects(
    job: Job, targets: Sequence[Target], in_docker: Collection[str], machine: Machine
) -> dict[str, Project]:
    """Returns the project of each target that uses one, by name, and announces the choices."""
    projects: dict[str, Project] = {}
    notes: dict[str, list[str]] = {}
    for target in targets:
        project, note = _choose(job, target, target.name in in_docker)
        if project:
            projects[target.name] = project
        if note:
            notes.setdefault(note, []).append(target.name)
    for note, names in notes.items():
        whose = "" if len(names) == len(job.targets) else f" of {', '.join(names)}"
        machine.observer.note(f"The environment{whose} {note}")
    for source in dict.fromkeys(filter(None, (each.source for each in projects.values()))):
        if missing := unlocked_packages(source):
            machine.observer.warn(f"{source.name} lacks {', '.join(missing)}: run `uv lock`")
    return projects


def _choose(job: Job, target: Target, in_docker: bool) -> tuple[Project | None, str | None]:
    command = job.cases[0].launches[target.name].command
    # Our images have no uv, so such a job could only fail.
    needs_uv = in_docker and command[0] == "uv" and not (target.environment or target.requirements)
    source = named_source(job, target)
    if target.image or not (source or target.environment == AUTO or needs_uv):
        return None, None
    uv = read_uv_run(job.folder_of(target), command)
    if uv:
        target = replace(target, requirements=(*target.requirements, *uv.packages))
    note, venv_files = None, read_venv_files(job.folder_of(target), job.root_of(target), command)
    if not (source or target.python_path):
        source = find_source(job, target, uv, in_docker)
        if source and not (in_docker or target.python_version) and (active := _activated()):
            note = (
                f"is the activated one, {active}. To build one from {source.name}, "
                "deactivate it or name that file in the job file's `environment`"
            )
            source = None
    if source:
        note = _describe(source, is_named=target.environment not in (None, AUTO))
    elif not note:
        venv_files = ()  # The runner's own Python cannot stand for the project's environment.
    return (Project(target, source, uv, venv_files) if source or uv or venv_files else None), note


def _activated() -> str | None:
    """Returns the activated environment. conda's base is always active, so it says nothing."""
    conda = (
        None if os.environ.get("CONDA_DEFAULT_ENV") == "base" else os.environ.get("CONDA_PREFIX")
    )
    prefixes = filter(None, (os.environ.get("VIRTUAL_ENV"), conda))
    return next((prefix for prefix in prefixes if os.path.exists(f"{prefix}/bin/python")), None)


def _describe(source: Source, is_named: bool) -> str:
    text = f"comes from {source.name}"
    if source.package and source.kind not in ("uv", "package"):
        text += f" and {source.package.relative_to(source.root)}"
    if others := [str(file.relative_to(source.root)) for file in source.passed_over]:
        text += f". For {' or '.join(others)} instead, name it in `environment`"
    elif source.kind == "dockerfile" and not is_named:
        text += ". If that is not for training, give the job `environment: none`"
    return text


def build_project(
    job: Job, project: Project, machine: Machine, in_docker: bool
) -> tuple[Image | None, list[Placement]]:
    """Finds or builds the environment. Returns its image, and the Pythons to try in it."""
    source, target, observer = project.source, project.target, machine.observer
    assert source
    if source.kind == "dockerfile":
        image, entry = dockerfile_image(source, target.requirements, machine.images, observer)
        # Only an image's .venv is put on the PATH.
        start = (*entry, *launcher([f for f in project.venv_files if f.startswith(".venv/")]))
        return image, [Placement(name, image.id, launcher=start) for name in ("python", "python3")]

    gpus = _gpus_of_peers(job, target, machine)
    plan = plan_for(source, target, project.uv, gpus)
    env = job.cases[0].launches[target.name].env
    build = Build(plan, additions_for(job, target, gpus, in_docker), env)
    built = build.in_image(machine.images, observer) if in_docker else None
    prefix = IMAGE_PREFIX if built else build.in_folder(observer)
    # The scripts that activate conda's packages are written for bash.
    shell = "bash" if source.kind == "conda" else "sh"
    start = (shell, f"{prefix}/activate.sh", *launcher(project.venv_files))
    return built, [Placement(f"{prefix}/bin/python", built.id if built else None, launcher=start)]


def _gpus_of_peers(job: Job, target: Target, machine: Machine) -> list[Gpu]:
    """Returns the GPUs of this machine's targets that ask for the same environment.

    They all get one build, so that the device is their only difference. Finished targets count
    too, so that a resumed comparison gets the environment that it began with.
    """
    peers = [
        peer
        for peer in job.targets
        if (peer.host, peer.cloud, peer.environment, peer.image)
        == (target.host, target.cloud, target.environment, target.image)
    ]
    return list(dict.fromkeys(gpu for peer in peers for gpu in machine.gpus_for(peer.device)))
