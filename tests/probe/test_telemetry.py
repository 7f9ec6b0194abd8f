import pytest

from tests.probe.harness import run
from tests.support.nvidia import uuid

pytestmark = pytest.mark.real

STEER = """
import os, time, runner_probe
def set_gpu(state, seconds):
    with open("next", "w") as file:
        file.write(state)
    os.rename("next", os.environ["CARD_STATE"])
    time.sleep(seconds)
"""


@pytest.fixture
def gpu_usage(tmp_path, nvidia):
    def measure(script, uuid="GPU-whole", before="0 0 0"):
        (tmp_path / "card").write_text(before)
        env = nvidia | {"CARD_STATE": tmp_path / "card"}
        result = run(tmp_path, STEER + script, env=env, gpu_uuid=uuid).ok()
        return result.one("usage").gpu, result.exit.wall_seconds

    return measure


def test_utilisation_is_of_the_epochs_and_energy_of_the_run(gpu_usage):
    script = (
        "time.sleep(0.6); set_gpu('0 80 50', 0.1)\nfor _ in runner_probe.epochs('a'): time.sleep(1)"
    )
    gpu, _ = gpu_usage(script, before="0 30 8")
    assert (gpu.timeline[-1][1], sorted(gpu.timeline)) == (80, list(gpu.timeline))
    assert 1.7 <= gpu.timeline[-1][0] < 600
    assert gpu.model_dump(exclude={"timeline"}) == {
        "utilisation_percent": 80,
        "utilisation_before_percent": 30,
        "memory_before_bytes": 3e9,
        "peak_memory_bytes": 8e9,
        "power_watts": 70,
        "energy_joules": 42,
        "lost": None,
    }


def test_without_an_energy_counter_power_is_summed(gpu_usage):
    gpu, wall_seconds = gpu_usage("", uuid="GPU-old")
    assert gpu.energy_joules == pytest.approx(70 * wall_seconds)


def test_a_mig_instance_has_no_utilisation_and_the_whole_gpus_power(gpu_usage):
    gpu, _ = gpu_usage("", uuid="MIG-part")
    assert (gpu.utilisation_percent, gpu.utilisation_before_percent) == (None, None)
    assert (gpu.power_watts, gpu.lost, gpu.timeline) == (70, None, ())


@pytest.mark.parametrize(("status", "text"), [(15, "GPU is lost"), (999, "Unknown Error")])
def test_a_gpu_lost_mid_run_is_reported(gpu_usage, status, text):
    gpu, _ = gpu_usage(f"set_gpu('{status} 0 0', 0)")
    assert (gpu.lost, gpu.energy_joules) == (text, None)


def test_a_gpu_that_the_driver_does_not_know_has_no_telemetry(gpu_usage):
    assert gpu_usage("", uuid="GPU-other")[0] is None


def test_each_of_several_gpus_has_its_own_figures(tmp_path, nvidia):
    for index, state in enumerate(["0 0 0", "15 0 0"]):
        (tmp_path / f"card{index}").write_text(state)
    uuids = [uuid(1), "GPU-other", uuid(0)]
    env = nvidia | {"CARD_STATE": tmp_path / "card"}
    usage = run(tmp_path, "", env=env, gpu_uuid=uuids[0], gpu_uuids=uuids).ok().one("usage")
    figures = [(gpu.lost, gpu.power_watts) for gpu in usage.gpus]
    assert figures == [("GPU is lost", None), (None, None), (None, 70)]
    assert usage.gpu == usage.gpus[0]
