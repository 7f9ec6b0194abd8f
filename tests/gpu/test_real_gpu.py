"""`make test-gpu`: the real thing, on each engine and Keras backend that this machine has."""

import shutil

import pytest

from runner import resources
from runner.hosts.gpus import find_gpus
from runner.hosts.local import LocalHost
from runner.results.events import Device, Usage
from runner.results.reader import read_results
from tests.gpu.machine import PYTHON, has_docker, is_installed, keep_results

pytestmark = [pytest.mark.real, pytest.mark.gpu]

BACKENDS = ("tensorflow", "jax", "torch")


@pytest.fixture(scope="module", autouse=True)
def gpus():
    return find_gpus(LocalHost()) or pytest.fail("this machine has no NVIDIA GPU")


@pytest.fixture(params=["docker", *BACKENDS])
def way(request, work):
    shutil.copy(resources.EXAMPLES / "cnn.py", work.folder)
    if request.param == "docker":
        return {"engine": "docker"} if has_docker() else pytest.skip("no Docker engine")
    if not is_installed("keras", request.param):
        pytest.skip(f"{PYTHON} lacks keras or {request.param}")
    return {"python": PYTHON, "env": {"KERAS_BACKEND": request.param}}


def test_there_is_something_to_test():
    assert has_docker() or is_installed("torch") or any(is_installed("keras", b) for b in BACKENDS)


def test_the_gpu_does_the_work_and_it_is_proved_and_measured(work, way, gpus):
    targets = {"cpu": {"device": "cpu"}, "gpu": {"device": "auto"}}
    work.job(command="python cnn.py --epochs 6", repeats=2, targets=targets, **way)
    done = work.compare()
    keep_results(work, way.get("env", {}).get("KERAS_BACKEND", "docker"))

    assert done.code == 0, done.stderr
    assert [done.case["targets"][name]["device"]["used"] for name in targets] == ["cpu", "gpu"]
    doubts = {"gpu-fallback", "device-unverified", "loss-mismatch", "unequal-work"}
    assert not done.findings & doubts
    assert done.case["speedups"]["gpu"]["wall"]["low"] > 0

    results = read_results(work.out)
    run = next(run for run in results.runs if run.started.target == "gpu")
    assert run.last(Device).uuid == results.facts["gpu"].gpu.uuid
    assert run.last(Device).peak_memory_bytes > 0
    if not any(gpu.partitioned for gpu in gpus):
        assert run.last(Usage).gpu.utilisation_percent is not None
        assert run.last(Usage).gpu.energy_joules > 0


def test_a_script_that_hides_its_gpu_gets_no_speedup(work, way):
    script = """
        import os
        os.environ.update(CUDA_VISIBLE_DEVICES="-1", JAX_PLATFORMS="cpu")
        import cnn
        cnn.main()
    """
    command = "python train.py --epochs 1 --samples 256"
    work.job(script, command=command, targets={"cpu": {}, "gpu": {"device": "auto"}}, **way)
    done = work.compare()

    assert (done.code, done.status("gpu")) == (1, "wrong-device")
    assert done.case["speedups"] == {}


def test_doctor_finds_the_card(work, gpus):
    done = work.runner("doctor")
    assert done.code == 0
    assert any(gpu.uuid in done.stdout for each in gpus for gpu in (each, *each.instances))
