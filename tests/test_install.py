"""The product as a user installs it, away from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def run(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """A wheel made as for a release, and the one that pip makes when it installs from git."""
    root = tmp_path_factory.mktemp("wheels")
    copy = root / "source"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    run(sys.executable, "-m", "build", "--outdir", root / "release", copy)
    for git in ("init", "add .", "-c user.name=t -c user.email=t@t.invalid commit -m all"):
        run("git", *git.split(), cwd=copy)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", root / "git", f"git+file://{copy}")
    shutil.rmtree(copy)
    return {wheel.parent.name: wheel for wheel in root.glob("*/*.whl")}


@pytest.mark.real
def test_installing_from_git_gives_the_same_files_as_a_release(wheels):
    assert contents(wheels["git"]) == contents(wheels["release"])


@pytest.mark.docker
def test_init_and_compare_work_once_installed(work, wheels):
    venv = work.root / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-compile", wheels["release"])

    work.command = [venv / "bin/runner"]
    assert work.runner("init").code == 0
    small = ["--set", "epochs=2", "--set", "samples=256", "--repeats", "1", "--only", "one-core"]
    done = work.compare(*small)

    assert done.code == 0
    assert "Building" not in done.stderr, "the same inputs name the same image"
    assert len(done.runs("one-core")[0]["epoch_seconds"]) == 2
    assert (work.out / "report.html").exists()
