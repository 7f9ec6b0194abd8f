"""Real runs of typed commands, notebooks and revisions, and the advice when one fails."""

import json
import subprocess
import sys

import pytest

from tests.job.test_project import commit, git, notebook
from tests.support.scripted import crashes

TRAIN = """
import sys, runner_probe, flowers
from pathlib import Path
print("got", flowers.NAME, open("../conf/a").read(), open("../data/b").read(), sys.argv[1:])
Path("../data/cache").write_text("A small dataset is copied, so it can be written to.")
for epoch in runner_probe.epochs(range(2)):
    pass
"""
ONCE = ("--device", "cpu", "--repeats", "1", "--format", "json")


def project(work):
    files = {"src/flowers/__init__.py": "NAME = 'rose'", "src/flowers/train.py": TRAIN}
    for name, text in (files | {"conf/a": "A", "data/b": "B", ".gitignore": "data"}).items():
        work.write(name, text)
    work.write("scripts/.keep", "")
    git(work.folder, "init", "--quiet", "--initial-branch", "main")
    commit(work.folder, {})
    root, work.folder = work.folder, work.folder / "scripts"
    return root


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param("process", marks=pytest.mark.real),
        pytest.param("docker", marks=pytest.mark.docker),
    ],
)
def test_a_project_runs_from_one_command_at_two_revisions(work, engine):
    root = project(work)
    git(root, "checkout", "--quiet", "-b", "topic")
    commit(root, {"src/flowers/__init__.py": "NAME = 'tulip'"})
    flags = ("--engine", engine, "--ref", "main", "--ref", "HEAD", "--out", work.out, *ONCE)

    done = work.runner("compare", *flags, "--", "python", "-m", "flowers.train", "--out", "x")

    assert done.code == 0, done.stderr
    assert "got rose A B ['--out', 'x']" in done.log("main")
    assert "got tulip A B" in done.log("HEAD")
    assert "code" not in json.dumps([each["message"] for each in done.case["findings"]])
    assert git(root, "status", "--porcelain", "--ignored") == "!! data/"
    assert [path.name for path in (root / "data").iterdir()] == ["b"]


@pytest.mark.real
@pytest.mark.parametrize("last_cell", ["print('done')", "1 / 0"])
def test_a_notebook_runs_with_its_magics_and_its_errors(work, last_cell):
    loop = "%%time\nimport runner_probe\nfor _ in runner_probe.epochs(range(n)):\n    pass"
    work.write("train.ipynb", notebook("%env A=1\n%gui tk\n!echo shell $A\nn = 3", loop, last_cell))

    done = work.runner("compare", "train.ipynb", "--engine", "process", "--out", work.out, *ONCE)

    assert done.code == (1 if last_cell == "1 / 0" else 0), done.stderr
    assert "shell 1" in done.log("cpu")
    assert ("ZeroDivisionError" in done.log("cpu")) == bool(done.code)
    assert len(done.runs("cpu")[0]["epoch_seconds"]) == 3


@pytest.mark.real
@pytest.mark.parametrize("cell", ["!python train.py", "%run train.py"])
def test_a_notebook_fails_with_a_script_that_it_starts(work, cell):
    work.write("train.py", "1 / 0")
    work.write("train.ipynb", notebook("!no-nvidia-smi", "print('began')", cell, "print('ended')"))
    command = [sys.executable, "-m", "runner_probe.notebook", "train.ipynb"]
    env = work.env | {"IPYTHONDIR": str(work.root / "ipython")}

    done = subprocess.run(command, cwd=work.folder, env=env, capture_output=True, text=True)

    assert (done.returncode, "began" in done.stdout, "ended" in done.stdout) == (1, True, False)
    assert "ZeroDivisionError" in done.stdout + done.stderr


@pytest.mark.real
def test_a_revision_imports_its_own_code_although_the_checkout_is_on_the_path(work):
    root = project(work)
    script = "import leaf, loose.part\nprint('got', leaf.AGE, loose.part.AGE)"
    modules = ("packages/leaf/__init__.py", "packages/loose/part.py")
    commit(root, {"scripts/train.py": script} | dict.fromkeys(modules, "AGE = 'old'"))
    commit(root, dict.fromkeys(modules, "AGE = 'new'"))
    work.env["PYTHONPATH"] = str(root / "packages")  # As `pip install -e` would do.
    flags = ("--engine", "process", "--ref", "HEAD~1", "--out", work.out, *ONCE)

    done = work.runner("compare", "train.py", *flags)

    assert (done.code, done.log("HEAD~1").strip()) == (0, "got old old")


@pytest.mark.real
def test_a_script_that_goes_back_to_the_users_folder_is_stopped(work):
    root = project(work)
    work.write("run.sh", f"cd '{root}'\npython -c \"open('model.pt', 'w')\"")

    done = work.runner("compare", "--engine", "process", "--out", work.out, *ONCE, "--", "run.sh")

    assert done.code == 1
    assert "left the run's copy of the project" in done.runs("cpu")[0]["cause"]
    assert not (root / "model.pt").exists()


@pytest.mark.real
def test_the_shared_case_with_data_beside_its_folder(work):
    work.write("data/numbers.txt", "1 2 3")
    work.write("job/train.py", 'print(sum(map(int, open("../data/numbers.txt").read().split())))')
    work.write("job/job.yaml", "command: python train.py")

    done = work.runner("compare", "job/job.yaml", "--engine", "process", "--out", work.out, *ONCE)

    assert (done.code, done.log("cpu").strip()) == (0, "6")


def test_a_typed_command_is_resumed_at_the_commit_that_it_began_with(scripted):
    root = project(scripted)
    scripted.script("main", [KeyboardInterrupt()], crashes(1, code=0))
    flags = ("--ref", "main", "--out", scripted.out, *ONCE)
    assert scripted.runner("compare", *flags, "--", "python", "-m", "flowers.train").code == 130
    began = git(root, "rev-parse", "main")
    commit(root, {"conf/a": "later"})

    done = scripted.runner("resume", scripted.out, "--format", "json")

    assert done.code == 0, done.stderr
    manifest = json.loads((scripted.out / "comparison.json").read_text())
    assert manifest["targets"]["main"]["commit"] == began
    assert manifest["invocation"][-4:] == ["--", "python", "-m", "flowers.train"]


@pytest.mark.parametrize(
    ("files", "module", "remedy"),
    [
        (["src/flowers/__init__.py"], "flowers", "env: {PYTHONPATH: src}"),
        (["lib/flowers.py"], "flowers", "env: {PYTHONPATH: lib}"),
        (
            ["flowers/a.py"],
            "flowers.b",
            "The project has its own flowers, and there is no flowers.b",
        ),
        (["../src/flowers/a.py"], "flowers", "root: .."),
        (["pkg/__init__.py", "pkg/yaml.py"], "yaml", "pip install pyyaml"),
        ([], "flowers", "First check that flowers is the name of the package that you mean."),
    ],
)
def test_a_missing_module_of_the_project_is_never_to_be_installed(scripted, files, module, remedy):
    for name in files:
        scripted.write(name, "")
    scripted.job()
    scripted.script("a", crashes(output=f"ModuleNotFoundError: No module named '{module}'"))

    said = scripted.compare().runs()[0]["remedy"]

    assert remedy in said
    assert ("pip install" in said) == (not files or module == "yaml")


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("No module named 'helpers'", "helpers is the project's own, and is not committed in main"),
        ("No module named 'vendored'", "add to .runnerignore:  !vendor"),
        ("No module named 'google'", "google.colab exists only on Colab"),
        ("No such file or directory: 'words.txt'", "words.txt is not committed in main"),
        ("No module named 'clip'", "Install the packages that the project lists in setup.py"),
        ("open file '/a/scratch/b/job/scripts/trian.py'", "trian.py is not in the job's folder"),
        ("open file '/runner/job/conf/b'", "../conf/b is not in the job's folder"),
        ("Parent directory checkpoints does not exist.", "let it make the folder"),
    ],
)
def test_advice_neither_installs_a_stranger_nor_shares_old_checkpoints(scripted, error, remedy):
    root = project(scripted)
    commit(root, {".gitignore": "vendor\ncheckpoints", "setup.py": ""})
    for name in ("helpers.py", "vendor/vendored/a.py", "words.txt", "checkpoints/last.pt"):
        scripted.write(name, "")
    name, refs = ("main", ("--ref", "main")) if "main" in remedy else ("cpu", ())
    scripted.script(name, crashes(output=error))

    done = scripted.runner(
        "compare", *refs, "--out", scripted.out, *ONCE, "--", "python", "helpers.py"
    )

    assert remedy in done.runs(name)[0]["remedy"]


@pytest.mark.parametrize(
    "arguments", [(), ("job.yaml", "--", "python", "x.py"), ("python", "train.py"), ("--",)]
)
def test_a_job_or_a_command_is_needed_and_not_both(scripted, arguments):
    scripted.job()
    done = scripted.runner("compare", *arguments)
    assert (done.code, "or give a command after --" in done.stderr) == (2, True)


def test_a_lone_job_file_after_two_dashes_is_still_a_job(scripted):
    scripted.job(name="written")
    done = scripted.runner("compare", "--dry-run", "--", "job.yaml")
    assert done.stdout.startswith("written:")


def test_init_in_a_project_writes_its_job_and_no_example(scripted):
    scripted.write("main.py", "import keras\nmodel.fit(x, y)\n")

    assert "python main.py" in scripted.runner("init").stderr
    assert sorted(path.name for path in scripted.folder.iterdir()) == ["job.yaml", "main.py"]
    assert "$ python main.py" in scripted.runner("compare", "job.yaml", "--dry-run").stdout
    assert scripted.runner("init", "--", "python", "main.py").code == 2
