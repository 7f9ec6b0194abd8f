import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from runner.job import load_job
from tests.support.needs import missing
from tests.support.projects import add_wheel


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a project, and returns the job that trains it."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    root = tmp_path / "project"

    def write(files, keys="environment: auto", command="python train.py"):
        for name, text in {"train.py": "", **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text))
        (root / "job.yaml").write_text(f"command: {command}\ndevice: cpu\n{keys}")
        return load_job(root / "job.yaml")

    return write


@pytest.fixture
def uv():
    found = shutil.which("uv", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return Path(found or missing("there is no uv; `make test` installs it"))


@pytest.fixture
def index(tmp_path, monkeypatch, uv):
    """The only index that builds see. It has `tiny` 1 and 2, and `extra` 3."""
    for name, version in (("tiny", "1"), ("tiny", "2"), ("extra", "3")):
        add_wheel(tmp_path / "index", name, version)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "index"
