"""Building and finding images. The Dockerfiles are the real ones, with next to nothing locked."""

import http.server
import shutil
import ssl
import subprocess
import threading
import zipfile
from contextlib import contextmanager

import pytest

from runner import resources
from runner.devices.choice import CPU
from runner.environments.image_store import Image, Recipe
from runner.environments.images import stock_image, stock_recipe
from runner.environments.interpreters import python_for
from runner.errors import NotReadyError
from runner.job.model import Target
from runner.machines.reach import reach
from runner.observer import Observer
from tests.support.sshd import configure_ssh
from tests.support.sshd import vm as ssh_vm


class Listener(Observer):
    def __init__(self):
        self.lines = []

    def building(self, line):
        self.lines.append(line)


@pytest.fixture
def lock(tmp_path, monkeypatch):
    root = tmp_path / "resources"
    shutil.copytree(resources.IMAGES, root / "images")
    shutil.copy(resources.ROOT / "Dockerfile.cpu", root)
    monkeypatch.setattr(resources, "ROOT", root)
    monkeypatch.setattr(resources, "IMAGES", root / "images")
    return root / "images/tensorflow.lock"


@contextmanager
def server(folder, certificate=None):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def translate_path(self, path):
            # A proxy is asked for whole URLs.
            return super().translate_path(path.removeprefix("http://index.invalid"))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            listening.socket = context.wrap_socket(listening.socket, server_side=True)
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{listening.server_port}"
        listening.shutdown()


@pytest.fixture
def index(tmp_path):
    """A package index that holds one package, `tiny`."""
    (tmp_path / "index/tiny").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "index/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "WORD = 'installed'")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return tmp_path / "index"


def test_both_dockerfiles_install_the_same_tensorflow_in_the_same_steps():
    cpu, gpu = (
        (resources.ROOT / f"Dockerfile.{flavour}").read_text().partition("ARG BASE_IMAGE")[2]
        for flavour in ("cpu", "gpu")
    )
    assert cpu.startswith("=python:3.11-slim-bookworm\n")
    assert gpu.startswith(cpu)


@pytest.mark.docker
def test_an_image_is_built_on_the_remote_machine_once_and_again_when_a_lock_changes(
    work, daemon, lock, monkeypatch
):
    lock.write_text("")
    listener = Listener()
    with ssh_vm(daemon) as vm:
        configure_ssh(work, f"Host vm\n{vm.ssh_lines()}")
        monkeypatch.setenv("PATH", work.env["PATH"])
        with reach("ssh://vm", listener) as machine:
            image = stock_image(machine.images, "cpu")
            assert any(line.startswith("Step") for line in listener.lines)
            assert daemon.client.inspect_image(image.name)["Id"] == image.id

            listener.lines.clear()
            assert stock_image(machine.images, "cpu") == image
            assert listener.lines == []

            lock.write_text("# changed")
            assert machine.images.find(stock_recipe(machine.images, "cpu").tag) is None


@pytest.mark.docker
def test_a_build_gets_through_a_private_certificate_authority(
    images, lock, index, tmp_path, monkeypatch
):
    certificate = tmp_path / "private.crt"
    openssl = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=private -days 1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    subprocess.run([*openssl.split(), *names, *files], check=True, capture_output=True)
    lock.write_text("tiny==1\n")
    with server(index, certificate) as address:
        monkeypatch.setenv("PIP_INDEX_URL", f"https://{address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        image = stock_image(images, "cpu")
    compiled = "ls /opt/venv/lib/*/site-packages/__pycache__"
    listing = subprocess.check_output(["docker", "run", "--rm", image.id, "sh", "-c", compiled])
    images.engine.client.remove_image(image.name)
    assert b"tiny.cpython" in listing


@pytest.mark.real
def test_requirements_are_installed_once_and_through_a_proxy(work, index, engine, request):
    work.job("import numpy, tiny; print(tiny.WORD)", engine=engine, requirements=["tiny==1"])
    with server(index) as address:
        work.env |= {
            "PIP_INDEX_URL": "http://index.invalid",
            "PIP_TRUSTED_HOST": "index.invalid",
            "http_proxy": f"http://{address}",
        }
        first = work.compare()
    second = work.compare()
    if engine == "docker":
        request.getfixturevalue("images").engine.client.remove_image(
            work.journal("target")[0]["image"]
        )

    assert first.log() == second.log() == "installed\n"
    assert "Building" in first.stderr
    assert "Building" not in second.stderr


def test_a_failed_step_of_a_virtual_environment_shows_its_last_lines(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", work.env["XDG_CACHE_HOME"])
    python = work.tool("broken-python", "#!/bin/sh\nseq 30\necho no venv >&2\nexit 1\n")
    listener = Listener()
    with pytest.raises(NotReadyError, match=r"-m venv .*` failed") as raised:
        python_for(Target("t", CPU, python_path=python, requirements=("tiny",)), None, listener)

    assert listener.lines == [*map(str, range(1, 31)), "no venv"]
    assert raised.value.remedy.split("\n") == listener.lines[-12:]


@pytest.mark.docker
def test_without_a_base_auto_takes_the_process_engine_and_docker_exits_3(work, tmp_path):
    with server(tmp_path / "nothing") as registry:
        work.env["RUNNER_BASE_IMAGE"] = f"{registry}/python:3.11"
        work.job()
        automatic, insisted = work.compare(), work.compare("--engine", "docker")

    assert automatic.case["targets"]["a"]["engine"] == "process"
    assert "Using the process engine, since the runner cannot get a base image" in automatic.stderr
    assert insisted.code == 3


@pytest.mark.docker
def test_a_build_that_would_fill_the_disk_is_refused(images, lock, monkeypatch):
    monkeypatch.setattr("runner.environments.images.BUILD_GIGABYTES", {"cpu": 10**6})
    lock.write_text("# never built")
    with pytest.raises(NotReadyError, match=r"GB free.*\n.*docker system prune"):
        stock_image(images, "cpu")


def test_a_derived_tag_survives_a_rebuild_of_our_image_but_not_a_new_image_of_the_users():
    def tag(name, image_id):
        return Recipe("device-runner-derived", Image(name, image_id, "amd64"), {}).tag

    assert tag("device-runner-cpu:abc", "1") == tag("device-runner-cpu:abc", "2")
    assert tag("theirs:latest", "1") != tag("theirs:latest", "2")
