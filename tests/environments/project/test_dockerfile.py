"""What the engine is sent of a project's Dockerfile, and how its image is entered."""

import tarfile

import pytest

from runner.environments.image_store import Image
from runner.environments.project.choice import named_source
from runner.environments.project.dockerfile import dockerfile_image
from runner.errors import NotReadyError
from runner.observer import Observer


class Store:
    """Records a build instead of making it."""

    architecture = "amd64"

    def __init__(self, entrypoint=()):
        self.entrypoint = lambda _image: list(entrypoint)

    def find(self, _tag):
        return None

    def get(self, tag):
        return Image(tag, "id", "amd64")

    def build_context(self, _tag, dockerfile, context, _arguments):
        self.dockerfile = dockerfile
        with tarfile.open(fileobj=context) as tar:
            self.sent = set(tar.getnames())


@pytest.fixture
def build(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def build(files, store):
        job = project(files, f"environment: {next(iter(files))}")
        return dockerfile_image(named_source(job, job.targets[0]), (), store, Observer())

    return build


def test_only_what_is_copied_is_sent_and_ignored_files_only_if_they_are_named(build):
    store = Store()
    files = {
        "docker/Dockerfile": 'FROM a\nCOPY --chown=1 ["wheels", "/w"]\nCOPY --from=b c /',
        ".gitignore": "wheels\n.env",
        ".dockerignore": "job.yaml\n.*ignore\ndocker",
        "wheels/a.whl": "",
        ".env": "",
    }
    build(files, store)
    assert store.sent == {"Dockerfile", "wheels/a.whl"}
    build(files | {"docker/Dockerfile": "FROM a\nCOPY . /app"}, store)
    assert store.sent == {"Dockerfile", ".dockerignore", "train.py"}


def test_buildkits_cache_is_left_out_and_its_other_features_are_refused(build):
    store = Store()
    build({"Dockerfile": "FROM a\nRUN --mount=type=cache,target=/c pip install b"}, store)
    assert store.dockerfile.split() == ["FROM", "a", "RUN", "pip", "install", "b"]
    with pytest.raises(NotReadyError, match=r"needs BuildKit for `--mount`"):
        build({"Dockerfile": "FROM a\nRUN --mount=type=secret,id=c true"}, store)


@pytest.mark.parametrize(
    ("entrypoint", "runs"),
    [
        (["/enter.sh"], True),
        (["/opt/nvidia/nvidia_entrypoint.sh"], True),
        (["conda", "run", "-n", "train"], True),
        (["bash", "-c", 'source /setup && exec "$@"', "--"], True),
        (["/serve.sh"], False),
        (["/train.sh"], False),
        (["sh", "-c", 'python prepare.py; exec gosu me "$@"', "--"], True),
        (["sh", "-c", 'exec torchrun -m flowers "$@"', "--"], False),
        (["python", "train.py"], False),
        (["/bin/sh", "-c", "python train.py"], False),
        (["/bin/bash", "-l"], False),
    ],
)
def test_an_entrypoint_is_run_only_if_it_passes_the_command_on(build, entrypoint, runs):
    files = {"Dockerfile": "FROM a\nCOPY *.sh /", "enter.sh": 'exec "$@"', "serve.sh": "serve"}
    files["train.sh"] = '# Not exec "$@"\nexec python \\\n train.py "$@"'
    _, entry = build(files, Store(entrypoint))
    assert (list(entry[: len(entrypoint)]) == entrypoint) is runs


def test_a_compiled_entrypoint_from_the_project_is_run(build, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/tini").write_bytes(b"\x7fELF\x02\x01\x01\0\xff")
    _, entry = build({"Dockerfile": "FROM a\nCOPY tini /"}, Store(["/tini", "--"]))
    assert entry[:2] == ("/tini", "--")
