import os
import subprocess
from pathlib import Path

import pytest

from runner.errors import NotReadyError
from runner.hosts.local import LocalHost
from runner.machines.machine import Machine
from runner.observer import Observer
from tests.support.daemon import second_daemon
from tests.support.needs import missing
from tests.support.scripted import ScriptedWorkspace
from tests.support.workspace import InProcessWorkspace, Workspace


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Comparisons on one engine wait for each other, so one worker takes all that use it."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        if item.get_closest_marker("docker"):
            item.add_marker(pytest.mark.xdist_group("docker"))


@pytest.fixture(scope="session", autouse=True)
def _own_lock(tmp_path_factory):
    """The tests time nothing that matters, and must not hold up a real comparison."""
    os.environ["RUNNER_LOCK_FILE"] = str(tmp_path_factory.mktemp("lock") / "lock")


@pytest.fixture(scope="session")
def images():
    store = None
    try:
        store = Machine(LocalHost(), Observer()).images
    except NotReadyError as error:
        missing(error.cause)
    if not any(map(store.find, ("runner-base:bookworm", "python:3.11-slim-bookworm"))):
        missing("there is no base image; `make test` gets one")
    return store


@pytest.fixture(scope="session")
def torch_python():
    """The Python that has torch, Lightning, Transformers, Keras, JAX and their libraries."""
    python = Path(__file__).parents[1] / ".venv-torch" / "bin" / "python"
    if not python.exists():
        missing("there is no .venv-torch; `make test` creates it")
    return python


@pytest.fixture(autouse=True)
def _docker_only_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("docker"):
        request.getfixturevalue("images")
    elif not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("DOCKER_HOST", "unix:///no/docker.sock")


@pytest.fixture(params=["process", pytest.param("docker", marks=pytest.mark.docker)])
def engine(request):
    return request.param


@pytest.fixture
def work(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


@pytest.fixture
def cli(tmp_path):
    """Like `work`, but each command runs in this process, which is much faster."""
    return InProcessWorkspace(tmp_path)


@pytest.fixture
def scripted(tmp_path):
    """Like `cli`, but the runs are replayed from scripts, on a fake clock."""
    return ScriptedWorkspace(tmp_path)


@pytest.fixture(scope="session")
def daemon(images):
    with second_daemon(images) as started:
        yield started


@pytest.fixture(scope="session")
def nvidia(tmp_path_factory):
    """The environment in which stand-ins for NVIDIA's two driver libraries load."""
    folder = tmp_path_factory.mktemp("nvidia")
    for source, library in (("cuda.c", "libcuda.so.1"), ("nvml.c", "libnvidia-ml.so.1")):
        path = Path(__file__).parent / "probe" / "stand_ins" / source
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{library}"]
        try:
            subprocess.run(["cc", *flags, "-o", folder / library, path], check=True)
        except FileNotFoundError:
            pytest.skip("needs a C compiler")
    return {"LD_LIBRARY_PATH": folder}
