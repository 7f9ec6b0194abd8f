import pytest

from runner.devices.inventory import Gpu
from runner.errors import NotReadyError
from runner.machines.preflight import GpuCheck, require_computation, require_driver
from tests.support.nvidia import uuid

T4 = Gpu(0, uuid(0), "Tesla T4", "580.65.06", 7.5)


@pytest.mark.parametrize(
    ("check", "messages", "expected"),
    [
        ({"cuda_build": False}, "", r"(?s)without CUDA.*tensorflow\[and-cuda\]"),
        ({"unloadable": ["libcudnn.so.9"]}, "", r"cannot load libcudnn\.so\.9"),
        ({}, "W Cannot dlopen some GPU libraries", "would train on the CPU"),
        ({"error": "libdevice not found at ./x"}, "", "ptxas, libdevice"),
        ({"error": "CUDA_ERROR_INVALID_PTX"}, "", "no working kernels"),
        ({"error": "CUDA_ERROR_OUT_OF_MEMORY"}, "", "taken by other work"),
        ({"backend": "jax", "cuda_build": False}, "", r"jax\[cuda12\]"),
        ({"error": "new"}, "its own words", r"(?s)could not compute.*new.*its own words"),
    ],
)
def test_a_failed_computation_gets_its_cause(check, messages, expected):
    with pytest.raises(NotReadyError, match=expected):
        require_computation(GpuCheck(ok=False, **check), T4, messages)


def test_another_card_than_the_chosen_one_fails_preflight():
    with pytest.raises(NotReadyError, match=f"it sees {uuid(1)}"):
        require_driver(GpuCheck(driver_loads=True, visible_uuids=[uuid(1)]), T4, True)


@pytest.mark.parametrize(
    ("backend", "command"),
    [
        ("tensorflow", "pip install 'tensorflow[and-cuda]==2.5' 'nvidia-cudnn-cu12<9.11'"),
        ("jax", "pip install 'jax[cuda12]==2.5' 'nvidia-cudnn-cu12<9.11'"),
        ("torch", "pip install 'torch==2.5'"),
    ],
)
def test_the_advice_for_an_old_card_suits_the_framework(backend, command):
    check = GpuCheck(ok=False, backend=backend, version="2.5+cpu", cuda_build=False)
    with pytest.raises(NotReadyError) as raised:
        require_computation(check, Gpu(0, uuid(0), compute_capability=7.0), "")
    assert f"{command}\n" in raised.value.remedy


@pytest.mark.parametrize(
    ("capability", "driver", "error", "version"),
    [
        (9.0, "535.230.02", "The NVIDIA driver on your system is too old (found 12020)", "2.10.0"),
        (7.0, "580.65.06", "CUDA error: no kernel image is available for execution", "2.10.0"),
        (6.0, "580.65.06", "CUDA error: no kernel image is available for execution", "2.7.1"),
    ],
)
def test_a_torch_for_the_wrong_cuda_is_told_a_version_that_works(
    capability, driver, error, version
):
    check = GpuCheck(ok=False, backend="torch", version="2.13.0+cu130", error=error)
    with pytest.raises(NotReadyError, match=f"does not suit .* driver {driver}") as raised:
        require_computation(check, Gpu(0, uuid(0), "Card", driver, capability), "")
    assert raised.value.remedy.endswith(f"pip install 'torch=={version}'")


@pytest.mark.parametrize(
    ("check", "driver", "expected"),
    [
        ({"error": "failed with 'CUDA_ERROR_INVALID_HANDLE'"}, "550.54.15", "driver 555 or later"),
        ({"error": "failed with 'CUDA_ERROR_INVALID_HANDLE'"}, "580.65.06", "could not compute"),
        ({"error": "something else"}, "550.54.15", "could not compute"),
        ({"cuda_build": False, "architecture": "aarch64"}, "580.65.06", r"(?s)for Arm.*JAX.*torch"),
        (
            {"keras": True, "error": "ModuleNotFoundError: No module named 'tensorflow'"},
            "580.65.06",
            r"(?s)Keras cannot be imported with its backend tensorflow.*KERAS_BACKEND",
        ),
    ],
)
def test_a_failure_of_tensorflow_on_hopper_gets_its_own_cause(check, driver, expected):
    gpu = Gpu(0, uuid(0), "H100", driver, 9.0)
    with pytest.raises(NotReadyError, match=expected):
        require_computation(GpuCheck(ok=False, backend="tensorflow", **check), gpu, "")
