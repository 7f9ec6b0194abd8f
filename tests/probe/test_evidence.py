"""Which card did the work. There is no GPU here, so the driver and the frameworks are stand-ins."""

from pathlib import Path

import pytest

from tests.probe.harness import run

pytestmark = pytest.mark.real

T4 = "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"
A100 = "GPU-10111213-1415-1617-1819-1a1b1c1d1e1f"
MIG = "MIG-20212223-2425-2627-2829-2a2b2c2d2e2f"
FRAMEWORKS = (Path(__file__).parent / "stand_ins" / "frameworks.py").read_text()
LOOP = "\nfor _ in runner_probe.epochs('a'): queue.append(0.2)"


@pytest.fixture
def train(tmp_path, nvidia):
    def go(setup):
        script = "import os, runner_probe; from frameworks import *\n" + setup
        return run(tmp_path, script, files={"frameworks.py": FRAMEWORKS}, env=nvidia).ok()

    return go


@pytest.mark.parametrize("framework", ["tensorflow", "jax", "torch"])
def test_the_card_is_named_and_waited_for(train, framework):
    result = train(f"start(1); {framework}(1)" + LOOP)
    device, settings = result.one("device"), result.one("settings")
    assert (device.kind, device.uuid, device.name) == ("gpu", A100, "NVIDIA A100")
    assert device.peak_memory_bytes == 5_000_000
    assert (settings.backend, settings.tf32) == (framework, True)
    assert result.one("epoch").seconds >= 0.2


@pytest.mark.parametrize(("visible", "uuid", "tf32"), [("0", T4, False), ("2", MIG, True)])
def test_the_scripts_own_choice_of_card_shows(train, visible, uuid, tf32):
    result = train(f"os.environ['CUDA_VISIBLE_DEVICES'] = '{visible}'; start(0); torch(0)" + LOOP)
    assert (result.one("device").uuid, result.one("settings").tf32) == (uuid, tf32)


def test_the_probe_never_loads_the_driver_itself(train):
    result = train("torch(None)" + LOOP + "\nprint('libcuda' in open('/proc/self/maps').read())")
    assert (result.one("device").kind, result.output) == ("cpu", "False\n")


def test_a_card_that_something_else_may_use_gives_no_claim(train):
    assert train("start(0); torch(0, peak=0)" + LOOP).all("device") == []


def test_a_phase_before_the_card_starts_is_no_evidence_of_the_cpu(train):
    result = train("torch(None)\nwith runner_probe.phase('load'): pass\nstart(0); torch(0)" + LOOP)
    assert result.one("device").kind == "gpu"


def test_each_card_of_a_process_is_named(train):
    device = train("start(0); torch(1); use_every_card()" + LOOP).one("device")
    assert (device.uuid, [gpu.uuid for gpu in device.gpus]) == (T4, [T4, A100])


def test_a_rank_keeps_its_number_after_its_process_group_has_ended(train):
    ended = "\ndel os.environ['RANK']; torch(0)\nwith runner_probe.phase('save'): pass"
    result = train("os.environ.update(RANK='1', WORLD_SIZE='2'); start(1); torch(1)" + LOOP + ended)
    assert [(each.rank, each.uuid) for each in result.all("device")] == [(1, A100), (1, T4)]


def test_the_parts_of_a_card_that_tensorflow_split_are_that_card(train):
    device = train("start(0); start(1); tensorflow(1, parts=2)" + LOOP).one("device")
    assert (device.uuid, device.gpus) == (A100, None)


def test_a_card_that_holds_only_passing_copies_of_the_weights_counts(tmp_path, nvidia):
    script = """
        from frameworks import *
        from unittest.mock import Mock
        from runner_probe.job import evidence, frameworks
        start(0); torch(1); use_every_card()
        view = Mock(backend="torch", framework="torch", package="torch", describe=dict)
        view.places.return_value = [frameworks.Place("gpu", 0)]
        view.uses_jit.return_value = view.dtype_policy.return_value = None
        view.own_settings.return_value = view.input_settings.return_value = None
        evidence.report_model(view)
    """
    files, cards = {"frameworks.py": FRAMEWORKS}, [T4, A100]
    result = run(tmp_path, script, files=files, env=nvidia, gpu_uuid=T4, gpu_uuids=cards).ok()
    assert [gpu.uuid for gpu in result.one("device").gpus] == cards
