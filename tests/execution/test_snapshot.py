import tarfile

import pytest

from runner.errors import JobError
from runner.execution.snapshot import snapshot
from runner.job import load_job
from runner.observer import Observer


@pytest.fixture(autouse=True)
def _cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def copied(work):
    with (
        snapshot(load_job(work.folder), Observer()) as code,
        tarfile.open(code.copies["a"].archive) as tar,
    ):
        return {member.name.removeprefix("job/"): member for member in tar if not member.isdir()}


def code_hash(work):
    with snapshot(load_job(work.folder), Observer()) as code:
        return code.code_hash


def test_ignored_files_environments_and_results_stay_behind(work):
    work.job(data={"set": "set"})
    work.write(".gitignore", "*.bin\n/build/\n")
    work.write(".runnerignore", "notes\n!needed.bin\n")
    work.write("pkg/.gitignore", "local.py")
    behind = ["a.bin", "build/x", "notes/x", "pkg/local.py", ".git/HEAD", "set/x", "env/pyvenv.cfg"]
    behind += ["runner-results/x", "old/comparison.json", "old/runs/x"]
    for name in (*behind, "needed.bin", "pkg/build/y", "local.py"):
        work.write(name, "")

    names = {name for name in copied(work) if "ignore" not in name}
    assert names == {"job.yaml", "train.py", "needed.bin", "pkg/build/y", "local.py"}


@pytest.mark.parametrize(("rules", "kept"), [("*.bin", False), ("*", True)])
def test_the_repository_above_counts_unless_it_ignores_the_whole_job(work, rules, kept):
    work.job()
    work.write("a.bin", "")
    (work.root / ".git").mkdir()
    (work.root / ".gitignore").write_text(rules)
    assert ("a.bin" in copied(work)) == kept


def test_a_link_out_of_the_folder_is_copied_as_its_file(work):
    work.job()
    (work.root / "outside.py").write_text("x = 1")
    (work.folder / "out.py").symlink_to(work.root / "outside.py")
    (work.folder / "in.py").symlink_to(work.folder / "train.py")
    (work.folder / "dangling").symlink_to("nowhere")

    members = copied(work)
    assert members["out.py"].isreg()
    assert members["in.py"].linkname == "train.py"
    assert "dangling" not in members


def test_something_large_that_is_left_out_gets_its_data_line(work, caplog):
    work.job()
    work.write(".gitignore", "images/")
    work.write("images/all.npy", "x" * 11_000_000)
    copied(work)
    assert "data: {images: images}" in caplog.text


def test_a_folder_past_the_limit_is_refused(work, monkeypatch):
    monkeypatch.setattr("runner.execution.listing.MAX_BYTES", 5000)
    work.job()
    work.write("videos/a", "x" * 6000)
    with pytest.raises(JobError, match=r"data: \{videos: videos\}"):
        copied(work)


def test_the_hash_follows_the_code_and_not_the_job_file_or_logs(work):
    work.job()
    first = code_hash(work)
    work.job(repeats=9)
    work.write("nohup.out", "noise")
    assert code_hash(work) == first
    work.write("helper.py", "")
    assert code_hash(work) != first
