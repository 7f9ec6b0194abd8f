"""Runs the commands of the guides, as the pages give them. Only GPUs and clouds are stand-ins."""

import shlex
from pathlib import Path

import pytest
import yaml

from tests.docs.pages import ROOT, blocks
from tests.docs.reader import TRAIN, activate, in_process, newest_case, shell
from tests.support import sky as stand_in
from tests.support.nvidia import card, install_cards, python_that_passes_preflight
from tests.support.scripted import trains

GUIDES = ROOT / "docs/guides"


def heavy(test):
    return pytest.mark.slow(pytest.mark.real(test))


@pytest.fixture
def project(work, torch_python):
    """A reader's PyTorch project, with its environment activated and the runner installed."""
    work.write("train.py", TRAIN)
    activate(work, torch_python)
    work.tool("runner", f'#!/bin/sh\nexec {shlex.join(work.command)} "$@"\n')
    return work


def assert_projects_50_epochs(case, names):
    assert list(case["targets"]) == names
    for target in case["targets"].values():
        assert [(run["projected"], run["steps"]) for run in target["runs"]] == [(True, 2500)] * 3


@heavy
def test_compare_my_project(project):
    typed, from_file = blocks(GUIDES / "compare.md", "sh")
    shell(project, typed)
    assert_projects_50_epochs(newest_case(project), ["cpu", "gpu"])

    project.write("job.yaml", *blocks(GUIDES / "compare.md", "yaml"))
    shell(project, from_file)
    assert_projects_50_epochs(newest_case(project), ["one-core", "two-cores"])


@heavy
def test_choose_a_cloud_gpu_shows_the_offers_before_it_rents(project):
    sky = stand_in.install(project.root / "bin", prices={"T4": 0.5, "A10G": 1.0})
    project.write("job.yaml", *blocks(GUIDES / "cloud-gpu.md", "yaml"))
    _installs_skypilot, compare = blocks(GUIDES / "cloud-gpu.md", "sh")
    assert "At most $1.5" in shell(project, compare, code=2).stderr
    assert sky.running() == []


def test_choose_a_cloud_gpu_compares_the_rented_machines(scripted):
    scripted.write("train.py", TRAIN)
    scripted.write("job.yaml", *blocks(GUIDES / "cloud-gpu.md", "yaml"))
    scripted.script("t4", trains(10, 10, 9))
    scripted.script("a10", trains(3, 3, 3))
    in_process(scripted, blocks(GUIDES / "cloud-gpu.md", "sh")[-1])
    assert newest_case(scripted)["speedups"]["a10"]["wall"]["ratio"] == 3


@heavy
def test_speed_up_my_job(project):
    slow_rows = """
class SlowRows(TensorDataset):
    def __getitem__(self, index):
        time.sleep(0.003)
        return super().__getitem__(index)

loader = DataLoader(SlowRows("""
    project.write("train.py", TRAIN.replace("loader = DataLoader(TensorDataset(", slow_rows))
    done = shell(project, *blocks(GUIDES / "speed-up.md", "sh"))
    assert "num_workers" in done.stdout


@heavy
def test_several_cards(project, torch_python, nvidia):
    install_cards(project, card(0), card(1))
    ddp = (ROOT / "tests/several_gpus/ddp.py").read_text()
    project.write("train.py", ddp.replace("*sys.argv[1:]", '"each"'))
    project.write("cpu_as_gpu.py", (ROOT / "tests/probe/stand_ins/cpu_as_gpu.py").read_text())
    python = Path(python_that_passes_preflight(project, 0, 1, python=torch_python))
    python.rename(python.with_name("python"))
    project.env |= {"VIRTUAL_ENV": str(project.root)} | {k: str(v) for k, v in nvidia.items()}

    shell(project, *blocks(GUIDES / "several-cards.md", "sh"))
    (row,) = newest_case(project)["scaling"]
    assert (row["gpus"], row["reference_gpus"], row["fixed_batch"]) == (2, 1, "per-gpu")


@heavy
def test_guard_a_pull_request(project):
    commit = "git add train.py && git -c user.name=t -c user.email=t@t.invalid commit -m change"
    shell(project, f"git init -b main && {commit} && git update-ref refs/remotes/origin/main main")
    project.write("train.py", TRAIN.replace("STEP_SECONDS = 0.02", "STEP_SECONDS = 0.08"))
    shell(project, f"git switch -c slower && {commit}")
    shell(project, *blocks(GUIDES / "pull-request.md", "sh"), code=4)

    workflow = yaml.safe_load(*blocks(GUIDES / "pull-request.md", "yaml"))
    summary = project.root / "summary.md"
    project.env |= {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary)}
    shell(project, workflow["jobs"]["speed"]["steps"][-1]["run"], code=4)
    assert "slower" in summary.read_text()


@pytest.mark.parametrize(
    ("block", "measure", "ratio"), [(0, "train", 4), (1, "train", 4), (2, "wall", 795 / 300)]
)
def test_use_old_logs(cli, block, measure, ratio):
    for name, seconds in (("cpu", 40), ("gpu", 10)):
        keras = f"100/100 - {seconds}s - {seconds * 10}ms/step - loss: 0.6832"
        cli.write(f"{name}.log", "".join(f"Epoch {n}/3\n{keras}\n" for n in (1, 2, 3)))
        cli.write(f"{name}.txt", "".join(f"epoch {n} took {seconds}.00 sec\n" for n in (1, 2, 3)))
    in_process(cli, blocks(GUIDES / "old-logs.md", "sh")[block])
    assert newest_case(cli)["speedups"]["gpu"][measure]["ratio"] == pytest.approx(ratio)
