"""The README shows a real result, and its commands take a new reader to a report."""

import shlex
import sys

import pytest

import runner
from tests.docs.pages import ROOT, blocks
from tests.docs.reader import TRAIN, activate, in_process, newest_case, shell

README = ROOT / "README.md"
H100_RESULTS = "tests/results/formats/v1/cnn-jax"


def test_the_gpu_result_is_the_start_of_the_real_report(cli):
    assert f"`runner report {H100_RESULTS}`" in README.read_text()
    (shown,) = blocks(README, "text")
    printed = in_process(cli, shlex.join(["runner", "report", str(ROOT / H100_RESULTS)])).stdout
    assert "faster" in shown
    assert printed[: len(shown)] == shown


def test_the_hardware_and_the_method_are_those_of_the_stored_runs():
    cpu, gpu = runner.load_results(ROOT / H100_RESULTS).to_dict()["cases"][0]["targets"].values()
    text = " ".join(README.read_text().split())
    assert "NVIDIA H100" in text
    assert gpu["device"]["name"].startswith("NVIDIA H100")
    assert f"{cpu['setup']['cores']} Xeon cores" in text
    assert "Xeon" in cpu["setup"]["cpu_model"]
    for target in (cpu, gpu):
        assert (target["engine"], target["setup"]["backend"]) == ("process", "jax")
        for run in target["runs"]:
            assert not run["projected"]
            assert f"{len(target['runs'])} full runs of {len(run['epoch_seconds'])} epochs" in text


def test_it_gives_the_test_command_that_ci_runs():
    assert blocks(README, "sh")[-1].strip() in (ROOT / ".ci/run").read_text().splitlines()


@pytest.mark.real
@pytest.mark.slow
def test_a_new_reader_installs_it_and_compares_and_tunes_a_pytorch_project(work, torch_python):
    compare, install, tune, _test = blocks(README, "sh")
    tools = work.root / "tools"
    shell(work, f"{sys.executable} -m venv {tools} && {tools}/bin/pip install pipx")
    work.tool("pipx", f'#!/bin/sh\nexec {tools}/bin/pipx "$@"\n')
    work.env |= {"PIPX_HOME": str(work.root / "pipx"), "PIPX_BIN_DIR": str(work.root / "bin")}
    work.env["PIPX_MAN_DIR"] = str(work.root / "man")
    shell(work, install, folder=ROOT)
    assert (work.root / "bin/runner").exists()

    work.write("train.py", TRAIN)
    work.write("requirements.txt", "torch\n")
    activate(work, torch_python)
    shell(work, compare)
    assert newest_case(work)["speedups"]["gpu"]["wall"]["projected"]

    assert "faster" in shell(work, tune).stdout
