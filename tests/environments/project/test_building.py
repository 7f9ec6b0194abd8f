"""Real builds. Those that are not marked slow install only from an index on disk."""

import shutil
import subprocess
import sys
from io import BytesIO

import pytest

from runner.devices.inventory import Gpu
from runner.engines.archives import pack
from runner.environments.project.additions import additions_for
from runner.environments.project.building import Build, BuildLog
from runner.environments.project.choice import find_source
from runner.environments.project.plan import plan_for
from runner.errors import NotReadyError
from runner.observer import Observer
from tests.environments.test_images import server
from tests.support.projects import FLOWERS, PYPROJECT, add_wheel
from tests.support.sshd import configure_ssh
from tests.support.sshd import vm as ssh_vm

pytestmark = pytest.mark.real
PYTHON = "{}.{}".format(*sys.version_info)


def build(job, gpus=()):
    """Returns the versions in the job's environment."""
    target = job.targets[0]
    plan = plan_for(find_source(job, target, None, False), target, None, gpus)
    prefix = Build(plan, additions_for(job, target, gpus, False), {}).in_folder(Observer())
    return {path.stem for path in prefix.glob("lib/*/site-packages/*.dist-info")}


def test_a_locked_project_is_built_once_and_its_runs_import_their_own_copy(index, cli, uv):
    del cli.env["VIRTUAL_ENV"]
    cli.write(".python-version", PYTHON)
    cli.write("pyproject.toml", PYPROJECT)
    cli.write("src/flowers/__init__.py", FLOWERS)
    lock = [uv, "lock", "--resolution", "lowest", "--default-index", index.as_uri()]
    subprocess.run(lock, cwd=cli.folder, env=cli.env, check=True)
    cli.job(command="uv run --extra train flowers-train", engine="process", environment="auto")

    first = cli.compare()
    cli.write("src/flowers/__init__.py", FLOWERS.replace("first", "second"))
    second = cli.compare()

    assert "The environment comes from uv.lock\nBuilding" in first.stderr
    assert "Building" not in second.stderr
    assert (first.log(), second.log()) == ("first 1.2 1 3\n", "second 1.2 1 3\n")
    cli.write("uv.lock", (cli.folder / "uv.lock").read_text() + "# changed")
    assert "changed" in cli.resume().stderr
    assert "venvs" in cli.runner("clean", "--caches").stderr


def test_a_script_that_uses_its_venv_or_poetry_gets_the_activated_environment(cli):
    cli.write("requirements.txt", "tiny")
    lines = ["set -e", ". .venv/bin/activate", ".venv/bin/python train.py", "poetry install"]
    cli.write("run.sh", "\n".join([*lines, "poetry run python train.py", "deactivate"]))
    script = "import sys; print(sys.prefix)"
    cli.job(script, command="sh run.sh", engine="process", environment="auto")
    done = cli.compare()
    assert done.code == 0
    assert done.log().splitlines().count(cli.env["VIRTUAL_ENV"]) == 2
    assert not (cli.folder / ".venv").exists()


def test_a_gpu_gets_cuda_for_the_same_versions_and_an_imported_framework_is_added(index, project):
    cuda = "Provides-Extra: {0}\nRequires-Dist: {1}; extra == '{0}'"
    add_wheel(index, "tensorflow-cpu", "2.20.0")
    for version in ("2.20.0", "2.22.0"):
        add_wheel(index, "tensorflow", version, cuda.format("and-cuda", "nvidia-cudnn-cu12"))
    for version in ("0.12.1", "99"):
        add_wheel(index, "jax", version, cuda.format("cuda12", "jax-cuda12-plugin"))
    for name, version in [
        *(("nvidia-cudnn-cu12", version) for version in ("9.10.2.21", "9.99")),
        *(("torch", version) for version in ("2.5.0", "2.5.0+cpu", "2.10.0")),
        ("jax-cuda12-plugin", "1"),
        ("numpy", "1"),
    ]:
        add_wheel(index / "cpu" if "+" in version else index, name, version)
    requirements = "--extra-index-url ${CPU_INDEX}\ntensorflow-cpu\ntorch==2.5.0+cpu"
    code = "import jax, tensorflow, torch"
    files = {".python-version": PYTHON, "requirements.txt": requirements, "train.py": code}
    v100 = Gpu(index=0, uuid="GPU-1", name="V100", compute_capability=7.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CPU_INDEX", (index / "cpu").as_uri())
        installed = build(project(files), [v100])

    assert installed == {
        *("tensorflow-2.20.0", "nvidia_cudnn_cu12-9.10.2.21", "torch-2.5.0"),
        *("jax-0.12.1", "jax_cuda12_plugin-1", "numpy-1"),
    }


def test_a_new_import_builds_only_if_the_project_lacks_it(index, project):
    for name in ("jax", "torch", "numpy"):
        add_wheel(index, name, "1")
    files = {".python-version": PYTHON, "requirements.txt": "jax"}
    built = [build(project(files | {"train.py": f"import {m}"})) for m in ("torch", "jax", "os")]
    assert built == [{"jax-1", "torch-1", "numpy-1"}, {"jax-1"}, {"jax-1"}]
    assert len(list(index.parent.glob("cache/*/venvs/*/complete"))) == 2


def test_a_package_that_cannot_be_installed_leaves_its_dependencies(index, project, caplog):
    without_its_code = {".python-version": PYTHON, "pyproject.toml": PYPROJECT}
    assert build(project(without_its_code)) == {"tiny-2"}
    assert "The project's package failed to install" in caplog.text


def test_a_broken_line_is_not_blamed_on_the_python(index, project):
    with pytest.raises(NotReadyError, match="tiny=1") as raised:
        build(project({".python-version": PYTHON, "requirements.txt": "tiny=1"}))
    assert raised.value.remedy.startswith("Correct that line")


def test_a_mistyped_url_is_shown_without_its_login():
    log = BuildLog(Observer(), {})
    log.add("error: Distribution not found at: file:///a/@%20https:/me:swordfish@host/b.whl")
    assert log.last_lines.endswith("https:/host/b.whl")


def test_a_failed_build_says_why_without_its_credentials(index, project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    with server(index) as address:
        line = f"tiny @ http://me:swordfish@{address}/${{TOKEN}}/tiny-1-py3-none-any.whl"
        job = project({".python-version": PYTHON, "requirements.txt": line})
        with pytest.raises(NotReadyError, match="from requirements") as raised:
            build(job)
    assert "/${TOKEN}/tiny-1" in str(raised.value)
    assert "swordfish" not in str(raised.value)
    assert not list(index.parent.glob("cache/*/venvs/*/complete"))


@pytest.mark.docker
def test_a_dockerfile_is_built_once_and_its_entrypoint_runs(cli, images):
    cli.write("enter.sh", 'echo a banner; export WORD=entered; exec "$@"')
    cli.write(
        "docker/Dockerfile",
        f'FROM {images.base.name}\nCOPY enter.sh /\nENTRYPOINT ["sh", "/enter.sh"]',
    )
    cli.job("import os; print(os.environ['WORD'])", environment="auto", engine="docker")
    first = cli.compare()
    cli.write("train.py", "print('changed')")
    second = cli.compare()
    images.engine.client.remove_image(cli.journal("target")[0]["image"])

    assert (first.log(), second.log()) == ("entered\n", "changed\n")
    assert "Building" in first.stderr
    assert "Building" not in second.stderr


PACKAGE = {
    "pyproject.toml": """
        [project]
        name = "flowers"
        version = "1.2"
        optional-dependencies = {train = ["idna"]}
        scripts = {flowers-train = "flowers:main"}
        [tool.setuptools]
        packages = ["flowers"]
        package-dir = {flowers = "odd/place"}
    """,
    "odd/place/__init__.py": FLOWERS.replace('"tiny", "extra"', '"idna", "six"'),
    "setup.py": """
        import setuptools
        open("generated.txt", "w").close()
        setuptools.setup()
    """,
    "pins/old.txt": "idna==3.7",
    "go.sh": "test -f generated.txt && uv sync && uv run flowers-train",
}
KINDS = {
    "requirements.txt": "-c pins/old.txt\n.[train]",
    "environment.yml": """
        channels: [conda-forge]
        dependencies: [python=3.10, idna=3.7, {pip: ['-e .[train]']}]
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("file", KINDS)
def test_a_package_in_an_odd_place_is_imported_from_the_runs_copy(work, engine, file):
    del work.env["VIRTUAL_ENV"]
    for name, text in {**PACKAGE, file: KINDS[file]}.items():
        work.write(name, text)
    work.job(command="sh go.sh", environment=file, requirements=["six==1.16.0"], engine=engine)
    first = work.compare()
    code = work.folder / "odd/place/__init__.py"
    code.write_text(code.read_text().replace("first", "second"))
    second = work.compare()

    assert first.log().endswith("first 1.2 3.7 1.16.0\n")
    assert second.log().endswith("second 1.2 3.7 1.16.0\n")
    assert "Building" not in second.stderr


@pytest.mark.slow
def test_a_conflict_in_environment_yml_is_shown(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(NotReadyError, match=r"(?s)idna.*0\.0\.1.*Could not solve"):
        build(project({"environment.yml": "dependencies: [idna=0.0.1]"}))


@pytest.mark.slow
@pytest.mark.docker
def test_another_machine_builds_the_environment_and_keeps_no_credentials(index, work, daemon, uv):
    """That machine has no network, so its base gets our uv, and the project holds its wheels."""
    dockerfile = f"FROM {daemon.base}\nCOPY uv /usr/bin/\nRUN chmod +x /usr/bin/uv"
    context = BytesIO(pack({"Dockerfile": dockerfile.encode(), "uv": uv.read_bytes()}))
    list(
        daemon.client.build(
            fileobj=context, custom_context=True, tag="with-uv", network_mode="host"
        )
    )
    work.env |= {"RUNNER_BASE_IMAGE": "with-uv", "UV_INDEX_PRIVATE_PASSWORD": "swordfish"}
    for name in ("tiny", "extra"):
        shutil.copytree(index / name, work.folder / "wheels", dirs_exist_ok=True)
    work.write("requirements.txt", "--no-index\n-f wheels\n-e .[train]")
    work.write("pyproject.toml", PYPROJECT)
    work.write("src/flowers/__init__.py", FLOWERS)
    work.job(command="flowers-train", environment="auto", host="ssh://vm")
    with ssh_vm(daemon) as vm:
        configure_ssh(work, f"Host vm\n{vm.ssh_lines()}")
        first, second = work.compare(), work.compare()

    assert first.log() == second.log() == "first 1.2 2 3\n"
    assert "Building" not in second.stderr
    saved = b"".join(daemon.client.get_image(work.journal("target")[0]["image"]))
    assert b"flowers-train" in saved
    assert b"PRIVATE_PASSWORD" not in saved


@pytest.mark.slow
@pytest.mark.docker
def test_requirements_go_on_top_of_a_dockerfile_with_its_own_user(work, images):
    lines = "WORKDIR /app\nRUN python3 -m venv .venv && chown -R 1000 /app\nUSER 1000"
    work.write("Dockerfile", f"FROM {images.base.name}\n{lines}")
    code = "import os, six, sys; print(os.getuid(), sys.prefix)"
    work.job(code, command="uv run train.py", environment="Dockerfile", requirements=["six"])
    assert work.compare().log() == "1000 /app/.venv\n"
