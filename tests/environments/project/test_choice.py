"""Which file an environment comes from, and what its build depends on. Nothing is built."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from runner import resources
from runner.devices.inventory import Gpu
from runner.environments.project.additions import additions_for, preferred_versions
from runner.environments.project.choice import find_source, named_source
from runner.environments.project.files import toml_of
from runner.environments.project.plan import plan_for
from runner.environments.project.uv_run import read_uv_run, read_venv_files
from runner.errors import JobError
from runner.machines.projects import choose_projects
from tests.support.projects import PYPROJECT

CONDA = "dependencies: [numpy]"
ALL = {
    "uv.lock": "version = 1",
    "environment.yml": CONDA,
    "requirements.txt": "numpy",
    "pyproject.toml": PYPROJECT,
    "Dockerfile": "FROM python",
}


def choose(job, in_docker=True):
    """Returns the name of the chosen file, and what was announced."""
    notes = []
    machine = SimpleNamespace(observer=SimpleNamespace(note=notes.append, warn=notes.append))
    chosen = choose_projects(job, job.targets, {"cpu"} if in_docker else (), machine).get("cpu")
    return chosen and chosen.source and chosen.source.name, "".join(notes)


def plan(job, gpus=()):
    target = job.targets[0]
    uv = read_uv_run(job.folder, job.cases[0].launches["cpu"].command)
    source = named_source(job, target) or find_source(job, target, uv, True)
    return plan_for(source, target, uv, gpus)


def gpu(capability):
    return Gpu(index=0, uuid="GPU-1", name="card", compute_capability=capability)


@pytest.mark.parametrize("first", range(len(ALL)))
def test_the_first_file_in_the_order_is_taken_and_announced(project, first):
    files = dict(list(ALL.items())[first:])
    chosen, said = choose(project(files))
    assert chosen == next(iter(files))
    assert all(name in said for name in files if name != "pyproject.toml")


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "[tool.ruff]\nline-length = 100"},
        {"pyproject.toml": "[project]\nrequires-python = '>=3.9'\n[tool.ruff]"},
        {"setup.cfg": "[flake8]", "requirements.txt": "# none yet\n"},
        {"environment.yml": "name: CartPole-v1"},
    ],
)
def test_a_file_that_lists_no_packages_is_passed_over(project, files):
    assert choose(project(files)) == (None, "")


@pytest.mark.parametrize("keys", ["", "environment: none", "environment: auto\nimage: mine"])
def test_the_projects_files_are_not_read_unless_asked(project, keys):
    assert choose(project(ALL, keys)) == (None, "")


def test_uv_run_in_a_container_could_only_fail_without_them(project):
    job = project(ALL, "", "uv run train.py")
    assert choose(job)[0] == "uv.lock"
    assert choose(job, in_docker=False)[0] is None


def test_processes_cannot_use_a_dockerfile(project):
    assert choose(project({"Dockerfile": "FROM python"}), in_docker=False)[0] is None


def test_an_activated_environment_wins_over_auto_in_processes_only(project, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", sys.prefix)
    chosen, said = choose(project(ALL), in_docker=False)
    assert chosen is None
    assert f"is the activated one, {sys.prefix}" in said
    assert choose(project(ALL))[0] == "uv.lock"
    assert choose(project(ALL, "environment: uv.lock"), in_docker=False)[0] == "uv.lock"
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert choose(project(ALL), in_docker=False)[0] == "uv.lock"


def test_the_nearest_folder_wins_and_the_search_ends_at_the_root(project):
    job = project({"requirements.txt": "numpy", "a/environment.yml": CONDA, "a/b/c.py": ""})
    below = replace(job, source=job.folder / "a/b/job.yaml")
    assert choose(below)[0] is None
    assert choose(replace(below, depth=2))[0] == "a/environment.yml"


def test_a_member_of_a_workspace_gets_its_lock(project):
    job = project({"uv.lock": "[manifest]\nmembers = ['flowers']", "a/pyproject.toml": PYPROJECT})
    made = plan(replace(job, source=job.folder / "a/job.yaml", depth=1))
    assert (made.source.name, made.settings["folder"]) == ("uv.lock", "a")


def test_a_lock_that_lacks_a_dependency_gets_a_warning(project):
    assert "uv.lock lacks tiny: run `uv lock`" in choose(project(ALL))[1]
    assert "lacks" not in choose(project({"uv.lock": "[[package]]\nname = 'tiny'"}))[1]


def test_a_package_above_the_copied_folder_asks_for_root(project):
    job = project(ALL)
    target = replace(job.targets[0], environment="../pyproject.toml")
    with pytest.raises(JobError, match=r"root: \.\."):
        plan(replace(job, source=job.folder / "a/job.yaml", targets=(target,)))


def test_a_scripts_inline_metadata_counts_only_under_uv_run(project):
    files = {**ALL, "train.py": "# /// script\n# dependencies = ['numpy']\n# ///\n"}
    assert choose(project(files, command="uv run train.py"))[0] == "train.py"
    assert choose(project(files))[0] == "uv.lock"


@pytest.mark.parametrize(
    ("change", "rebuilds"),
    [
        ({"src/flowers/__init__.py": "changed = True", "README.md": "new"}, False),
        ({"pyproject.toml": PYPROJECT + "[tool.ruff]\nfix = true"}, False),
        ({"pyproject.toml": PYPROJECT.replace("tiny", "tiny<2")}, True),
        ({"more/pins.txt": "tiny==2"}, True),
        ({"src/flowers/fast.c": "int x;"}, True),
        ({".python-version": "3.12"}, True),
    ],
)
def test_only_what_changes_the_packages_makes_a_new_build(project, change, rebuilds):
    files = {
        "pyproject.toml": PYPROJECT,
        "requirements.txt": "-e .[train]\n-r more/base.txt",
        "more/base.txt": "-c pins.txt",
        "more/pins.txt": "tiny==1",
    }
    before, after = plan(project(files)), plan(project(files | change))
    assert ((before.inputs, before.settings) != (after.inputs, after.settings)) is rebuilds


@pytest.mark.parametrize("line", ["-r gone.txt", "-e ..", "/usr", "a @ file:///usr"])
def test_a_path_outside_the_project_is_refused_at_its_line(project, line):
    with pytest.raises(JobError, match=r"requirements.txt:2: .* is not in the project"):
        plan(project({"requirements.txt": f"numpy\n{line}"}))


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"requirements.txt": "numpy"}, "3.11"),
        ({"pyproject.toml": "[project]\nname = 'a'\nrequires-python = '>=3.12'"}, "3.12"),
        ({"pyproject.toml": "[project]\nname = 'a'\nrequires-python = '>=3.8,<3.11'"}, "3.10"),
        ({"pyproject.toml": "[project]\nname = 'a'\nrequires-python = '==3.10.4'"}, "3.10.4"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '~3.9'"}, "3.9"),
        ({"setup.py": "setup(python_requires='>=3.13')"}, "3.13"),
        ({"pyproject.toml": PYPROJECT, ".python-version": "3.13.1\n"}, "3.13"),
    ],
)
def test_the_python_is_one_that_the_project_allows(project, files, version):
    assert plan(project(files)).settings["python"] == version


def test_a_gpu_takes_condas_builds_for_the_cpu_out_but_keeps_the_versions(project):
    packages = "[python=3.10, cpuonly, pytorch-cpu=2.5, jaxlib=0.4.30=cpu_py310, {pip: [timm]}]"
    job = project({"environment.yml": f"name: x\nprefix: /home/x\ndependencies: {packages}"})
    first, second = map(yaml.safe_load, plan(job, [gpu(8.0)]).settings["conda"])
    assert second == {
        "channels": ["conda-forge"],
        "dependencies": ["python=3.10", "pytorch=2.5", "jaxlib=0.4.30", "pip"],
    }
    assert first["dependencies"] == [*second["dependencies"], "pytorch=*=*cuda*"]
    assert ["cpuonly" in file for file in plan(job).settings["conda"]] == [True]


def test_the_preferred_torch_is_the_same_with_and_without_a_gpu_unless_that_is_a_p100():
    assert preferred_versions([]) == preferred_versions([gpu(9.0)])
    assert preferred_versions([gpu(6.0)])["torch"] == "2.7.1"


@pytest.mark.parametrize(
    ("code", "packages"),
    [
        ("import keras", ["keras", "tensorflow"]),
        ("import os; os.environ['KERAS_BACKEND'] = 'jax'; import keras", ["jax", "keras"]),
        ("import haiku, pandas", ["dm-haiku", "jax"]),
        ("try:\n import torch\nexcept ImportError: pass", []),
    ],
)
def test_the_frameworks_that_the_code_needs_are_ensured(project, code, packages):
    job = project({"train.py": code})
    imported = additions_for(job, job.targets[0], [], True)["imported"]
    assert [package for _, package in imported] == packages


def test_the_options_of_uv_end_where_the_command_begins(project):
    script = """
        uv sync --group train --extra "$EXTRA"  # --extra no
        echo 'a; b' && uv run -p 3.12 --with 'a[x,y]>=1,<2,b' --extra=gpu t.py --group c
    """
    asked = read_uv_run(project({"go.sh": script}).folder, ["sh", "go.sh"])
    assert asked.options == ["--group=train", "--extra=gpu"]
    assert (asked.packages, asked.python, asked.script) == (["a[x,y]>=1,<2", "b"], "3.12", "t.py")


@pytest.mark.parametrize(
    ("words", "started"),
    [
        ("run --extra gpu --frozen python t.py --extra x", "python t.py --extra x"),
        ("--quiet run --group=a t.py -m", "python t.py -m"),
        ("run -m pkg.train", "python -m pkg.train"),
        ("run -- echo --with x", "--with x"),
        ("sync --all-extras", ""),
        ("pip install -e .", ""),
    ],
)
def test_uv_only_starts_the_command_during_a_run(tmp_path, words, started):
    (tmp_path / "python").write_text('#!/bin/sh\necho python "$@"')
    (tmp_path / "python").chmod(0o755)
    command = ["sh", resources.IMAGES / "project/uv.sh", *words.split()]
    printed = subprocess.check_output(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True)
    assert printed.strip() == started


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("source .venv/bin/activate && python train.py", ("sub/.venv/bin/activate",)),
        ("../venv/bin/torchrun train.py", ("venv/bin/torchrun",)),
        ("python -m venv .venv\n. .venv/bin/activate", ()),
        ("env-old/bin/python a.py; /opt/venv/bin/python a.py; ../../env/bin/python a.py", ()),
    ],
)
def test_only_the_projects_usual_venv_is_stood_in_for(tmp_path, script, files):
    assert read_venv_files(tmp_path / "sub", tmp_path, ["sh", "-c", script]) == files


def test_the_runners_own_python_does_not_stand_in_for_a_venv(project):
    job = project({}, command=".venv/bin/python train.py")
    assert choose_projects(job, job.targets, (), None) == {}


def test_a_dockerfile_that_was_not_named_comes_with_a_way_out(project):
    files = {"Dockerfile": "FROM nginx"}
    assert "`environment: none`" in choose(project(files))[1]
    assert "none" not in choose(project(files, "environment: Dockerfile"))[1]


def test_poetrys_lock_wins_over_the_runners_versions(project):
    lock = "".join(
        f'[[package]]\nname = "{name}"\nversion = "{version}"\n'
        for name, version in (("Torch", "2.1.0+cpu"), ("tiny", "1"), ("tiny", "2"))
    )
    job = project({"pyproject.toml": '[tool.poetry]\nname = "a"', "poetry.lock": lock})
    assert plan(job).settings["preferred"] == preferred_versions(()) | {"torch": "2.1.0"}


def test_a_poetry_project_that_is_no_package_gives_its_dependencies(project, tmp_path):
    text = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntiny = "^1"'
    planned = plan(project({"pyproject.toml": text}))
    assert planned.settings["attempts"] == [["pyproject.toml"]]
    (tmp_path / "sent.toml").write_bytes(planned.files["pyproject.toml"])
    sent = toml_of(tmp_path / "sent.toml")
    assert {*sent["tool"]["poetry"]} == {
        "name",
        "version",
        "description",
        "authors",
        "dependencies",
    }
    assert sent["build-system"]["requires"] == ["poetry-core"]
