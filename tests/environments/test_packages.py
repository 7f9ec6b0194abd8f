import pytest

from runner.devices.choice import CPU
from runner.devices.inventory import Gpu
from runner.environments.packages import install_steps, starts_empty
from runner.job.model import Target

T4, V100 = Gpu(0, "GPU-0", compute_capability=7.5), Gpu(0, "GPU-0", compute_capability=7.0)


@pytest.mark.parametrize(
    ("python", "requirements", "gpu", "steps", "empty"),
    [
        (None, (), None, [], False),
        (None, ("pandas", "tensorflow-datasets"), T4, ["pandas\ntensorflow-datasets"], False),
        (None, ("TensorFlow==2.18",), T4, ["TensorFlow[and-cuda]==2.18"], True),
        (None, ("jax>=0.5",), V100, ["jax[cuda12]>=0.5\n-c old-cards.txt"], False),
        (None, ("tensorflow_cpu==2.18",), T4, ["tensorflow_cpu==2.18"], True),
        ("3.7", ("tensorflow==2.1.0",), None, ["tensorflow==2.1.0"], True),
        ("3.10", ("pandas",), T4, ["tensorflow[and-cuda]\npandas"], True),
        ("3.12", ("torch",), None, ["torch"], True),
    ],
)
def test_what_is_installed(python, requirements, gpu, steps, empty):
    target = Target("t", CPU, python_version=python, requirements=requirements)
    assert (install_steps(target, gpu), starts_empty(target)) == (steps, empty)


@pytest.mark.parametrize(
    ("line", "with_cuda"),
    [
        ("tensorflow==2.18 --hash=sha256:00", "tensorflow[and-cuda]==2.18 --hash=sha256:00"),
        ("tensorflow --hash=sha256:00", "tensorflow[and-cuda] --hash=sha256:00"),
        ("tensorflow>=2.1.*", "tensorflow[and-cuda]>=2.1.*"),
        ("jax ; os_name == 'posix'", "jax[cuda12] ; os_name == 'posix'"),
        ("jax @ https://host.invalid/jax.zip", "jax[cuda12] @ https://host.invalid/jax.zip"),
    ],
)
def test_a_framework_is_recognised_whatever_follows_its_name(line, with_cuda):
    assert install_steps(Target("t", CPU, requirements=(line,)), T4) == [with_cuda]


@pytest.mark.parametrize(
    "line",
    [
        "jax[cuda13]",
        "jax [cuda13] >= 0.7",
        "https://host.invalid/tensorflow-2.18-py3-none-any.whl",
        "git+https://host.invalid/jax@main",
        "--extra-index-url https://host.invalid/tensorflow",
        "./tensorflow",
    ],
)
def test_urls_options_and_chosen_extras_are_left_as_written(line):
    target = Target("t", CPU, requirements=(line,))
    assert (install_steps(target, T4), starts_empty(target)) == ([line], False)


def test_a_recent_python_gets_the_locked_versions():
    (step,) = install_steps(Target("t", CPU, python_version="3.12.4"), T4)
    assert "\ntensorflow==" in step
    assert "nvidia-cudnn-cu12==9.10." in step
