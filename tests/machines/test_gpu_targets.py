"""GPU targets, with stand-ins for the GPUs."""

import io
import json
import sys
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import runner
from runner.devices.choice import parse_device
from runner.devices.inventory import Gpu
from runner.engines.archives import pack
from runner.engines.base import Placement, RunRequest
from runner.engines.docker import DockerEngine
from runner.errors import NotReadyError
from runner.execution.outcome import Evidence, judge
from runner.frameworks import JAX
from runner.hosts.docker_client import Endpoint
from runner.hosts.local import LocalHost
from runner.job import load_job
from runner.lifetime.threads import pause
from runner.machines.machine import Machine
from runner.machines.passed_checks import check_unless_passed
from runner.machines.prepare import ReadyTarget, prepare
from runner.observer import Observer
from runner.results.events import Device, Exit, GpuUsage, Usage
from tests.support import sky as stand_in
from tests.support.daemon import second_daemon
from tests.support.nvidia import card, install_cards, python_that_passes_preflight, uuid
from tests.support.scripted import crashes, trains

PAIR = {"cpu": {"device": "cpu"}, "gpu": {"device": "auto"}}
FOUR = [card(0, busy=90), card(1), card(2, "A100", "8.0", 400), card(3, "H100", "9.0", 700, 99)]


@pytest.fixture
def machine(work, monkeypatch):
    """This machine with four GPUs, for code that is called in this process."""
    install_cards(work, *FOUR)
    for name in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, work.env[name])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Machine(LocalHost(), Observer())


@pytest.mark.parametrize(("device", "chosen"), [("auto", 2), ("1", 1), (uuid(3), 3)])
def test_each_kind_of_device_option_gets_its_card(machine, device, chosen):
    assert [gpu.uuid for gpu in machine.gpus_for(parse_device(device))] == [uuid(chosen)]


@pytest.mark.docker
def test_the_container_gets_exactly_the_chosen_card_and_an_unusable_one_stops_it(work, daemon):
    work.env["DOCKER_HOST"] = daemon.url
    daemon.granted()  # This forgets the containers of earlier tests.
    install_cards(work, *FOUR)
    work.job(targets={"cpu": {}, "gpu": {"device": 1}})
    done = work.compare()

    assert [env["NVIDIA_VISIBLE_DEVICES"] for env in daemon.granted()] == [uuid(1)]
    assert done.code == 3
    assert "libcuda.so.1 does not load" in done.stderr
    assert "Building" not in done.stderr
    assert not work.out.exists()
    assert daemon.client.containers(all=True) == []


@pytest.mark.docker
def test_a_missing_toolkit_is_named_by_compare_and_by_doctor(work, images):
    install_cards(work, card(0))
    work.job(targets=PAIR)
    with second_daemon(images, hook=False) as daemon:
        work.env["DOCKER_HOST"] = daemon.url
        compared, examined = work.compare(), work.runner("doctor")

    assert compared.code == 3
    assert "nvidia-container-toolkit" in compared.stderr
    assert examined.code == 0, "a comparison of CPU targets could still run"
    assert "FAIL  container toolkit" in examined.stdout
    assert "nvidia-container-toolkit" in examined.stdout


@pytest.mark.docker
def test_a_card_too_old_for_the_image_is_refused_before_any_build(work):
    k80 = card(0, "Tesla K80", driver_version="470.256.02")
    del k80["compute_cap"]
    install_cards(work, k80)
    work.job(targets=PAIR)
    done = work.compare()

    assert done.code == 3
    assert "Tesla K80" in done.stderr
    assert "CUDA 11" in done.stderr


def test_a_card_that_does_not_exist_exits_3_and_lists_those_that_do(work, machine):
    with pytest.raises(NotReadyError) as raised:
        runner.compare(work.job(engine="process"), out=work.out, devices=["cpu", "5"])

    assert raised.value.exit_code == 3
    assert all(uuid(index) in str(raised.value) for index in range(4))


@pytest.mark.real
def test_a_card_that_real_tensorflow_cannot_use_stops_the_comparison(work):
    install_cards(work, card(0))
    work.job(engine="process", targets=PAIR)
    done = work.compare()

    assert done.code == 3
    assert not work.out.exists()


@pytest.mark.real
def test_a_granted_card_that_keras_did_not_use_gives_no_speedup(work):
    install_cards(work, card(0))
    script = """
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import keras, numpy as np
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(np.ones((8, 2)), np.ones(8), verbose=0)
    """
    work.write("keras_job.py", script)
    gpu = {"device": "auto", "command": "python keras_job.py"}
    work.job(python=python_that_passes_preflight(work), repeats=2, targets={"cpu": {}, "gpu": gpu})
    done = work.compare()

    assert done.code == 1
    assert [run["status"] for run in done.runs("gpu")] == ["wrong-device"]
    assert work.journal("run-started")[0]["target"] == "gpu", "the fault shows before the CPU run"
    assert done.case["speedups"] == {}
    assert "wrong-device" in done.findings


@pytest.mark.real
def test_without_evidence_the_speedup_is_given_with_a_warning(work):
    install_cards(work, *FOUR)
    script = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    work.job(script, python=python_that_passes_preflight(work, 2), targets=PAIR)
    done = work.compare()

    assert done.code == 0
    assert (done.log("cpu"), done.log("gpu")) == ("-1\n", f"{uuid(2)}\n")
    assert "device-unverified" in done.findings
    assert done.case["targets"]["gpu"]["device"]["used"] is None
    assert "1 of 4 GPUs" in " ".join(work.runner("report", work.out, "--details").stdout.split())


@pytest.mark.real
def test_a_run_that_has_kernels_compiled_for_a_new_card_is_set_aside(work):
    install_cards(work, card(0, "B200", "10.0"))
    work.env["CUDA_CACHE_PATH"] = str(work.root / "kernels")
    script = "import os; os.makedirs(os.environ['CUDA_CACHE_PATH'] + '/a/b', exist_ok=True)"
    work.job(script, python=python_that_passes_preflight(work), device=0)
    work.compare()
    assert ["set_aside" in ended for ended in work.journal("run-ended")] == [True, False]


def test_preflight_tries_the_framework_that_the_script_picks(work, machine):
    work.write("fakes/jax.py", "raise RuntimeError('the fake jax was imported')")
    env = {"KERAS_BACKEND": "torch", "PYTHONPATH": str(work.folder / "fakes")}
    cpu_job = load_job(work.job("import jax", python=sys.executable, env=env))
    assert prepare(cpu_job, cpu_job.targets, machine)["a"].framework == JAX

    # The real probe, except that it sees the card.
    sees_card = f'''s/"driver_loads.*/"driver_loads": true, "visible_uuids": ["{uuid(1)}"]}}/'''
    python = work.tool("gpu-python", f"#!/bin/sh\n{sys.executable} \"$@\" | sed '{sees_card}'\n")
    gpu_job = load_job(work.job("import jax", python=str(python), env=env, device=1))
    with pytest.raises(NotReadyError, match=r"jax could not compute.*the fake jax was imported"):
        prepare(gpu_job, gpu_job.targets, machine)


def test_preflight_tries_each_backend_of_a_sweep_once(work, machine):
    asked = work.root / "asked"
    note = f'[ "$2" = check ] && echo $RUNNER_PROBE_KERAS $KERAS_BACKEND >> {asked}'
    passing = python_that_passes_preflight(work, 1)
    python = work.tool("noting-python", f'#!/bin/sh\n{note}\nexec {passing} "$@"\n')
    sweep = {"backend": ["jax", "torch"], "size": [1, 2]}
    env = {"KERAS_BACKEND": "${backend}", "SIZE": "${size}"}
    job = load_job(work.job("import keras", python=str(python), device=1, sweep=sweep, env=env))
    prepare(job, job.targets, machine)
    assert asked.read_text() == "keras jax\nkeras torch\n"


@pytest.mark.real
def test_a_passed_check_is_remembered_until_something_changes(work, machine, monkeypatch):
    check = Mock()
    monkeypatch.setattr("runner.machines.prepare.check_computation", check)
    packages = work.root / "packages"
    packages.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(packages))

    def checks(*cards, script="import jax", device=1):
        install_cards(work, *(cards or FOUR))
        check.reset_mock()
        job = load_job(work.job(script, python=sys.executable, device=device))
        prepare(job, job.targets, Machine(LocalHost(), Observer()))
        return check.call_count

    check.side_effect = NotReadyError("no")
    with pytest.raises(NotReadyError):
        checks()
    check.side_effect = None
    assert [checks(), checks()] == [1, 0]
    assert checks(device=2) == 1
    assert checks(script="import torch") == 1
    assert checks(card(0), card(1, driver_version="999.1")) == 1
    assert checks(card(0), card(1, busy=90)) == 1
    (packages / "jax-9.dist-info").mkdir()
    assert [checks(), checks()] == [1, 0]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(packages))
    assert checks() == 1


def test_a_failed_run_on_a_gpu_makes_the_next_comparison_check_again(scripted, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", scripted.env["XDG_CACHE_HOME"])
    check, gpu = Mock(), Gpu(0, uuid(0), driver_version="580")
    scripted.job(device=0)
    for script, calls in ((trains(1), 1), (crashes(), 2)):
        check_unless_passed(check, gpu)
        scripted.script("a", script)
        scripted.runner("compare", scripted.folder / "job.yaml")
        check_unless_passed(check, gpu)
        assert check.call_count == calls


def test_cpu_targets_get_ready_during_the_check_and_its_failure_stops_them(
    work, machine, monkeypatch
):
    building = threading.Event()

    def python_for(target, gpu, observer):
        while not gpu:
            building.set()
            pause(60)
        return sys.executable

    def check(*_):
        raise NotReadyError(f"the CPU target had begun: {building.wait(60)}")

    monkeypatch.setattr("runner.machines.prepare.python_for", python_for)
    monkeypatch.setattr("runner.machines.prepare.check_computation", check)
    job = load_job(work.job(engine="process", targets=PAIR))
    with pytest.raises(NotReadyError, match="had begun: True"):
        prepare(job, job.targets, machine)


@pytest.mark.docker
@pytest.mark.slow
def test_a_run_in_a_container_finds_the_kernels_that_preflight_had_compiled(work, daemon):
    # The check imports this in place of JAX, and it writes where the driver would.
    compiles = "import os; os.makedirs(os.path.expanduser('~/.nv/ComputeCache/a/b'))"
    layer = f'FROM {daemon.base}\nRUN mkdir /fake && echo "{compiles}" > /fake/jax.py\nUSER nobody'
    built = daemon.client.build(fileobj=io.BytesIO(layer.encode()), tag="fake-jax", rm=True)
    assert b"Successfully" in b"".join(built)
    engine = Machine(LocalHost(Endpoint(daemon.url)), Observer()).images.engine
    env = {"PYTHONPATH": "/fake", "HOME": "/tmp"}
    placement = Placement("python3", "fake-jax", (Gpu(0, uuid(0), "H100", None, 9.0),), env=env)
    engine.ask(placement, "check")

    (work.root / "code.tar").write_bytes(pack({}, ["job"]))
    request = RunRequest(placement, ["ls", "/tmp/.nv/ComputeCache/a/b"], work.root / "code.tar")
    with engine.start(request) as running:
        ending = next(e for e in map(json.loads, running.lines()) if e["type"] == "exit")
    daemon.granted()
    assert (ending["code"], ending["cache_grew"]) == (0, False)


@pytest.mark.parametrize(
    ("is_podman", "kernel", "expected"),
    [
        (True, "6.8.0", {"DeviceIDs": [f"nvidia.com/gpu={uuid(1)}"]}),
        (True, "6.6.87.2-microsoft-standard-WSL2", {"DeviceIDs": ["nvidia.com/gpu=all"]}),
        (False, "6.6.87.2-microsoft-standard-WSL2", {"Count": -1}),
    ],
)
def test_under_wsl2_an_engine_is_asked_for_all_cards(is_podman, kernel, expected):
    engine = SimpleNamespace(is_podman=is_podman, info={"KernelVersion": kernel})
    request = DockerEngine._device_request(engine, [Gpu(1, uuid(1))])
    assert {key: request[key] for key in request.keys() & {"Count", "DeviceIDs"}} == expected


@pytest.mark.real
@pytest.mark.parametrize(("script", "code"), [("import keras", 3), ("import jax", 2)])
def test_a_gh200_is_refused_for_tensorflow_before_the_question_of_renting(work, script, code):
    sky = stand_in.install(work.tool("sky", "").parent)
    work.job(script, device="gpu", cloud={"accelerators": "GH200"})
    done = work.compare()

    assert done.code == code
    assert ("has an Arm CPU" in " ".join(done.stderr.split())) == (code == 3)
    assert all("--dryrun" in call for call in sky.calls())


def test_the_shells_keras_backend_beats_the_scripts_default(work, machine, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    script = "os.environ.setdefault('KERAS_BACKEND', 'torch')\nimport keras"
    job = load_job(work.job(script, python=sys.executable))
    assert prepare(job, job.targets, machine)["a"].framework == JAX


T4 = Gpu(0, uuid(0))
INSTANCE = Gpu(0, "MIG-aaaaaaaa-0000", parent_uuid=uuid(0))


@pytest.mark.parametrize(
    ("granted", "seen", "status"),
    [
        (T4, Device(kind="gpu", uuid=uuid(0)), "ok"),
        (T4, Device(kind="gpu", uuid=uuid(1)), "wrong-device"),
        (T4, Device(kind="cpu"), "wrong-device"),
        (None, Device(kind="gpu", uuid=uuid(0)), "wrong-device"),
        (INSTANCE, Device(kind="gpu", uuid="GPU-aaaaaaaa-0000"), "ok"),
        (INSTANCE, Device(kind="gpu", uuid="MIG-bbbbbbbb-0000"), "wrong-device"),
        (T4, Usage(gpu=GpuUsage(lost="GPU is lost")), "failed"),
    ],
)
def test_a_run_that_exits_0_is_judged_by_its_evidence(granted, seen, status):
    evidence = Evidence()
    evidence.add(seen)
    evidence.add(Exit(code=0))
    ready = ReadyTarget(
        None, None, Placement("python", gpus=(granted,) if granted else ()), None, {}, {}
    )
    assert judge("run", evidence, ready, None).status == status
