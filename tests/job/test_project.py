"""What a typed command, a notebook and `root` resolve to, and what their runs get."""

import json
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from runner.errors import JobError, UsageError
from runner.execution.snapshot import snapshot
from runner.job import Overrides, load_job
from runner.observer import Observer
from runner.starter import job_file_for, training_commands

TRAINS = "import torch\nfor x in data:\n    loss.backward()\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "KERAS_BACKEND"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    return tmp_path / "repo"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def typed(folder, *command, **overrides):
    return load_job(folder, Overrides(command=command, **overrides))


def launch(job):
    return job.cases[0].launches["cpu"]


def copy_of(job):
    """Returns a run's working folder, its PYTHONPATH and its files."""
    with snapshot(job, Observer()) as code, tarfile.open(code.copies["cpu"].archive) as tar:
        names = {each.name.removeprefix("job/") for each in tar if not each.isdir()}
        return code.copies["cpu"].working_folder, code.copies["cpu"].python_path, names


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]})


def test_a_command_in_a_subfolder_gets_the_repository_and_keeps_its_folder(repo):
    write(repo, {"src/pkg/train.py": "", "conf/a.yaml": "", "scripts/x.sh": ""})
    job = typed(repo / "scripts", "python", "-m", "pkg.train", "--lr", "3e-4")

    assert (job.name, job.root, job.targets[0].environment) == ("pkg.train", repo, "auto")
    assert launch(job).command == ("python", "-m", "pkg.train", "--lr", "3e-4")
    assert copy_of(job) == (
        "scripts",
        ["../src"],
        {"src/pkg/train.py", "conf/a.yaml", "scripts/x.sh"},
    )


def test_without_a_repository_the_root_has_a_project_file_and_is_never_home(tmp_path, monkeypatch):
    write(
        tmp_path, {"home/.git/x": "", "home/p/pyproject.toml": "", "home/p/s/a": "", "home/q/a": ""}
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    assert typed(tmp_path / "home/p/s", "true").root == tmp_path / "home/p"
    assert typed(tmp_path / "home/q", "true").root == tmp_path / "home/q"


@pytest.mark.parametrize(
    ("files", "python_path"),
    [
        ({"pyproject.toml": "[project]\n", "pkg/__init__.py": ""}, ["."]),
        ({"pyproject.toml": "[tool.ruff]\n", "pkg/__init__.py": ""}, []),
        # On PYTHONPATH, this src/datasets would hide Hugging Face's.
        ({"src/datasets/a.py": "", "train.py": "import datasets\nfrom src.datasets import a"}, []),
        ({"src/__init__.py": "", "setup.py": ""}, ["."]),
        ({"setup.py": "setup(package_dir={'': 'lib'})", "lib/pkg/a.py": ""}, ["lib"]),
        ({"pyproject.toml": '[project]\nwhere = ["python"]', "python/pkg/a.py": ""}, ["python"]),
    ],
)
def test_the_copy_of_an_installed_project_is_the_one_that_is_imported(repo, files, python_path):
    write(repo, {"train.py": ""} | files)
    assert copy_of(typed(repo, "python", "train.py"))[1] == python_path


@pytest.mark.parametrize(
    ("words", "command"),
    [
        (["python train.py --name 'a b'"], ("python", "train.py", "--name", "a b")),
        (["cd . && python train.py"], ("sh", "-c", "cd . && python train.py")),
        (["HF_TOKEN=hf_abc A=1 python train.py"], ("python", "train.py")),
        (["A=1 cd . && B=2 true"], ("sh", "-c", "A=1 cd . && B=2 true")),
        (["# no command"], ("# no command",)),
        (["train.py", "--fast"], ("python", "train.py", "--fast")),
        (["run.sh"], ("bash", "run.sh")),
        (["sh", "-c", "echo ${HOME} ${gpus}"], ("sh", "-c", "echo ${HOME} 0")),
        (["python", "{repo}/train.py", "--out={repo}/o/"], ("python", "train.py", "--out=o/")),
    ],
)
def test_commands_as_people_type_them(repo, words, command):
    write(repo, {"train.py": "", "run.sh": ""})
    words = [word.replace("{repo}", str(repo)) for word in words]
    found = launch(typed(repo, *words)).command
    assert found == command


def test_variables_before_the_command_and_the_frameworks_own_reach_the_job(repo, monkeypatch):
    write(repo, {"train.py": ""})
    for name, value in {"KERAS_BACKEND": "jax", "TF_TOKEN_app": "x", "TORCH_HOME": "/x"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", f"{repo}/lib:/opt/x")

    env = launch(typed(repo, "MODE=a=b", "python", "train.py")).env

    assert env.items() >= {("MODE", "a=b"), ("KERAS_BACKEND", "jax"), ("PYTHONPATH", "lib:/opt/x")}
    assert not env.keys() & {"TF_TOKEN_app", "TORCH_HOME"}


def test_the_python_of_a_virtual_environment_is_run_where_it_is(repo):
    write(repo, {"train.py": "", ".venv/bin/python": "", ".venv/bin/torchrun": ""})
    (repo / ".venv/bin/python").chmod(0o755)
    job = typed(repo, ".venv/bin/torchrun", "train.py")

    assert launch(job).command == ("torchrun", "train.py")
    assert (job.targets[0].python_path, job.targets[0].engine) == (
        repo / ".venv/bin/python",
        "process",
    )


def test_ignored_data_is_copied_and_earlier_outputs_are_not(repo):
    kept = ["data/a.bin", "words.csv", "vectors/glove.txt", "pkg/_version.py", "runs/base/best.pt"]
    left = ["checkpoints/last.pt", "runs/other/log.csv", "exp1/last.pt", ".env", "secret_data/a"]
    write(repo, dict.fromkeys([*kept, *left, "train.py", "pkg/__init__.py"], ""))
    patterns = ["data", "*.csv", "vectors", "_version.py", "runs", "checkpoints", "exp1", ".env"]
    write(repo, {".gitignore": "\n".join(patterns), ".runnerignore": "secret_data"})
    options = ["--embed", "vectors/glove.txt", "--init=runs/base/best.pt", "--save-dir", "exp1"]
    job = typed(repo, "python", "train.py", *options)

    files = copy_of(job)[2]

    assert files >= set(kept)
    assert not files & set(left)
    assert "data looks like the job's data, so each run gets a copy of it" in job.notes


@pytest.mark.parametrize(
    ("name", "is_warned_of"),
    [("out/ckpt.pt", True), ("checkpoints/best.pt", True), ("pkg/checkpoint/save.py", False)],
)
def test_a_checkpoint_that_git_does_not_ignore_is_warned_of(repo, caplog, name, is_warned_of):
    write(repo, {name: ""})
    copy_of(typed(repo, "true"))
    assert ("resumes from it" in caplog.text) == is_warned_of


def test_large_data_is_shared_and_not_copied(repo, monkeypatch):
    monkeypatch.setattr("runner.job.found_data._MAX_COPIED_BYTES", 10)
    write(repo, {"s/train.py": "", "data/a": "x" * 10})
    job = typed(repo / "s", "python", "train.py")

    assert job.data == {"../data": repo / "data"}
    assert copy_of(job)[2] == {"s/train.py"}


def test_data_at_an_absolute_path_is_brought_in_and_outputs_go_to_the_copy(repo, tmp_path):
    write(tmp_path, {"repo/train.py": "", "images/a": "", "old/a": ""})
    outputs = ("--output-dir", f"{tmp_path}/old", f"--save={tmp_path}/new/model.pt")
    job = typed(repo, "python", "train.py", f"{tmp_path}/images", *outputs)

    assert job.data == {"runner-data/1/images": tmp_path / "images"}
    assert launch(job).command[2:] == (
        *("runner-data/1/images", "--output-dir", "runner-output/4"),
        "--save=runner-output/5/model.pt",
    )
    with snapshot(job, Observer()) as code, tarfile.open(code.copies["cpu"].archive) as tar:
        assert all(tar.getmember(f"job/runner-output/{number}").isdir() for number in (4, 5))


def test_paths_through_a_link_to_the_project_are_pointed_at_the_copy(repo, tmp_path):
    write(repo, {"train.py": ""})
    (link := tmp_path / "link").symlink_to(repo)
    job = typed(repo, "env", f"PYTHONPATH={link}/lib:{repo}", "python", f"{link}/train.py")

    assert launch(job).command == ("python", "train.py")
    assert launch(job).env["PYTHONPATH"] == "lib:."


def test_found_data_brings_no_checkpoint_no_credential_and_nothing_forbidden(repo):
    kept = ["data/a.bin", "data/output/mask.png", "data/ckpt/base.pt", "images/a.png"]
    left = ["data/.env", "data/kaggle.json", "data/checkpoints/last.pt", "data/private/a"]
    left += ["models/a.pt", "nets/ckpt-3.index", "weights.hdf5", "data/ckpt/last.pt"]
    write(repo, dict.fromkeys([*kept, *left, "train.py"], ""))
    write(repo, {".gitignore": "data\nmodels\nnets\n*.hdf5\nimages/*"})
    write(repo, {".runnerignore": "data/private"})
    options = ["--model_dir", "models", "--dir=nets", "images", "--init-ckpt", "data/ckpt/base.pt"]

    files = copy_of(typed(repo, "python", "train.py", *options))[2]

    assert files == {*kept, "train.py", ".gitignore", ".runnerignore"}


def test_a_job_file_gets_the_data_beside_its_folder_and_nothing_else_from_there(tmp_path):
    script = "open('../data/n.txt'); open('../out/m.pt', 'w')"
    write(tmp_path, {"job/train.py": script, "data/n.txt": "", "out/m.pt": "", "other/x": ""})
    job = load_job(tmp_path / "job/train.py")

    assert copy_of(job) == ("job", [], {"job/train.py", "data/n.txt"})
    assert job.targets[0].environment is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("root: below", "root: it must be the job's folder or one above"),
        ("root: ../nowhere", "nowhere does not exist"),
        ("data: {../repo: below}", "must be a place inside or beside the job's folder"),
        ("data: {d: 's3://user:password@bucket/x'}", "this is an address (s3://). Download it"),
    ],
)
def test_mistakes_in_root_and_data(repo, keys, message):
    write(repo, {"job.yaml": f"command: [sh]\n{keys}", "below/a": ""})
    with pytest.raises(JobError) as error:
        load_job(repo)
    assert message in str(error.value)
    assert "password" not in str(error.value)


def test_a_mistake_in_a_typed_command_names_no_file_or_line(repo):
    write(repo, {"train.py": ""})
    with pytest.raises(JobError, match=r"^command: \S+trian.py does not exist; did you mean"):
        typed(repo, "python", "trian.py")


def test_a_notebook_gets_ipython_and_what_it_installs_before_any_run(repo):
    cells = ["!pip install -q timm 'einops>=0.7'\n%pip install -r x.txt", "%%time\nimport torch"]
    write(repo, {"my book.ipynb": notebook(*cells), "broken.ipynb": "{"})
    job = load_job(repo / "my book.ipynb")

    assert job.targets[0].requirements == ("ipython", "timm", "einops>=0.7")
    assert launch(job).command == ("my book.ipynb",)
    assert launch(typed(repo, "python", "my book.ipynb")).command == launch(job).command
    with pytest.raises(UsageError, match=r"broken\.ipynb cannot be read as a notebook"):
        load_job(repo / "broken.ipynb")


def test_init_finds_the_script_that_trains(repo):
    main = "from pkg import loop\nif __name__ == '__main__':\n    loop.run()\n"
    loop = "def run():\n    loss.backward()\n"
    write(repo, {"src/pkg/__init__.py": "", "src/pkg/train.py": main, "src/pkg/loop.py": loop})
    write(repo, {"plot.py": "print(1)", "tests/train.py": TRAINS, "a.ipynb": notebook(TRAINS)})

    assert training_commands(repo) == [("python", "-m", "pkg.train"), ("a.ipynb",)]


def test_the_job_file_of_init_resolves_as_the_command_does(repo, tmp_path, monkeypatch):
    write(tmp_path, {"repo/s/train.py": "", "images/a": "", "repo/data/a": ""})
    monkeypatch.setenv("API_TOKEN", "hf_abcdefghijklmnop")
    command = ["API_TOKEN=hf_abcdefghijklmnop", "MODE=no", "python", "train.py", "a b", "${x}", "*"]
    command.append(f"{tmp_path}/images")
    text = job_file_for([command], repo / "s")
    write(repo, {"s/job.yaml": text})

    written, direct = load_job(repo / "s"), typed(repo / "s", *command)

    assert "hf_abc" not in text
    for key in ("name", "targets", "cases", "data", "copied", "root", "is_project"):
        assert getattr(written, key) == getattr(direct, key), key


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT).strip()


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "change")


@pytest.fixture
def history(repo):
    """`main` and `feature/x` differ in train.py, and the checkout has a third version."""
    git(repo, "init", "--quiet", "--initial-branch", "main")
    attributes = {".gitattributes": "s/train.py export-ignore", ".gitignore": "data"}
    commit(repo, {"s/train.py": "old", "data/a": "1"} | attributes)
    git(repo, "checkout", "--quiet", "-b", "feature/x")
    commit(repo, {"s/train.py": "new"})
    write(repo, {"s/train.py": "uncommitted"})
    return repo


def test_each_revision_runs_its_own_code_with_the_users_data(history, caplog):
    before = (
        git(history, "status", "--porcelain", "--ignored"),
        (history / ".git/index").read_bytes(),
    )
    job = typed(history / "s", "python", "train.py", refs=("main", "feature/x"), devices=("cpu",))

    with snapshot(job, Observer()) as code:
        for name, text in {"main": b"old", "feature/x": b"new"}.items():
            with tarfile.open(code.copies[name].archive) as tar:
                assert tar.extractfile("job/s/train.py").read() == text
                assert tar.extractfile("job/data/a").read() == b"1"

    assert job.baseline == "main"
    assert job.targets[0].commit == git(history, "rev-parse", "main")
    assert "feature/x runs as it was committed, without your changes since" in caplog.text
    assert (history / ".git/index").read_bytes() == before[1]
    assert git(history, "status", "--porcelain", "--ignored") == before[0]


@pytest.mark.parametrize("ref", [None, "HEAD"])
def test_a_project_is_copied_as_git_sees_it(history, ref):
    write(history, {"pkg/data/__init__.py": "", "pkg/data/old.bin": "", "token.txt": ""})
    write(history, {".git/info/exclude": "token.txt"})
    git(history, "add", "--force", "pkg/data/__init__.py")
    commit(history, {"job.yaml": json.dumps({"command": ["true"], "root": ".", "ref": ref})})

    files = copy_of(load_job(history))[2]

    assert "pkg/data/__init__.py" in files
    assert not files & {"token.txt", "pkg/data/old.bin"}


@pytest.mark.parametrize("max_copied_bytes", [1, 10**8])
def test_a_revision_keeps_its_own_code_in_a_data_folder(history, monkeypatch, max_copied_bytes):
    monkeypatch.setattr("runner.job.found_data._MAX_COPIED_BYTES", max_copied_bytes)
    commit(history, {"datasets/load.py": "old"})
    commit(history, {"datasets/load.py": "new", "datasets/added.py": ""})
    write(history, {"datasets/untracked.bin": ""})
    job = typed(history, "true", refs=("HEAD~1", "HEAD"), devices=("cpu",))

    with snapshot(job, Observer()) as code, tarfile.open(code.copies["HEAD~1"].archive) as tar:
        assert tar.extractfile("job/datasets/load.py").read() == b"old"
        assert "job/datasets/added.py" not in tar.getnames()
        assert "job/datasets/untracked.bin" in tar.getnames()


def test_what_cannot_follow_a_revision_is_warned_of(history, caplog):
    commit(history, {"tables/a": "1", "same/a": "1", "pkg/__init__.py": "", ".gitignore": "*.so"})
    commit(history, {"tables/a": "2", "pkg/fast.so": ""})
    write(history, {"job.yaml": "command: [sh]\ndata: {tables: tables, same: same}"})
    os.utime(history / "same/a", (1, 1))
    index = (history / ".git/index").read_bytes()

    with snapshot(load_job(history, Overrides(refs=("HEAD~1", "HEAD"))), Observer()):
        warned = re.findall(r"Every revision gets (\S+) from your folder", caplog.text)

    assert warned == ["pkg/fast.so", "tables"]
    assert (history / ".git/index").read_bytes() == index


def test_several_targets_are_named_after_both_and_flags_take_the_written_name(history):
    flags = {"refs": ("main", "HEAD"), "prices": {"gpu": 2}, "baseline": "gpu"}
    job = typed(history, "true", **flags)

    prices = {target.name: target.price_per_hour for target in job.targets}
    assert prices == {"cpu@main": None, "cpu@HEAD": None, "gpu@main": 2, "gpu@HEAD": 2}
    assert job.baseline == "gpu@main"


def test_a_revision_has_its_submodules_as_they_were(history, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    git(library, "init", "--quiet")
    commit(library, {"a.py": "first"})
    git(history, "submodule", "add", "--quiet", str(library), "lib")
    commit(history, {})
    commit(history / "lib", {"a.py": "second"})

    job = typed(history, "true", refs=("HEAD",), devices=("cpu",))
    with snapshot(job, Observer()) as code, tarfile.open(code.copies["HEAD"].archive) as tar:
        assert tar.extractfile("job/lib/a.py").read() == b"first"


@pytest.mark.parametrize(
    ("refs", "message"),
    [
        (("mian",), "--ref: git knows no revision 'mian'"),
        (("^main",), "--ref: git knows no revision"),
        (("--all",), "--ref: git knows no revision '--all'"),
        (("main", "main"), "--ref: a revision is named twice"),
        (("",), "--ref: the revision is empty"),
    ],
)
def test_bad_revisions(history, refs, message):
    with pytest.raises(JobError, match=message):
        typed(history, "true", refs=refs)


def test_a_revision_needs_a_repository(tmp_path):
    write(tmp_path, {"job.yaml": "command: [sh]\ntargets: {old: {ref: main}, now: {}}"})
    with pytest.raises(JobError, match=r"job.yaml:2: ref: git failed in .* not a git repository"):
        load_job(Path(tmp_path))
