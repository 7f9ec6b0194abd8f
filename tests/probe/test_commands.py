"""`facts` and `check`."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.probe.harness import PACKAGE, ask, environment


def call(folder, code, python=sys.executable):
    env = environment(folder, {"PYTHONPATH": PACKAGE.parent})
    return subprocess.check_output([python, "-c", code], env=env, text=True).strip()


def test_facts_describe_this_machine_without_importing_a_framework(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit(1)")
    (tmp_path / "tensorflow_cpu-9.1.dist-info").mkdir()
    facts = ask(tmp_path, "facts", env={"PYTHONPATH": tmp_path})
    assert facts["versions"]["tensorflow"] == "9.1"
    assert facts["versions"]["numpy"] == version("numpy")
    assert facts["versions"]["python"] == platform.python_version()
    assert set(facts["allowed_cores"]) == os.sched_getaffinity(0)
    assert (facts["interpreter"], facts["architecture"]) == (sys.executable, platform.machine())
    assert facts["machine_id"] == ask(tmp_path, "facts")["machine_id"]


def test_one_thread_of_each_core_comes_first(tmp_path):
    for core, siblings in enumerate(["0-1", "0-1", "2-3", "2-3"]):
        (tmp_path / f"cpu{core}" / "topology").mkdir(parents=True)
        (tmp_path / f"cpu{core}" / "topology" / "thread_siblings_list").write_text(siblings)
    code = f"from runner_probe.facts import *; print(physical_first([0, 1, 2, 3], '{tmp_path}'))"
    assert call(tmp_path, code) == "[0, 2, 1, 3]"


@pytest.mark.real
def test_check_with_no_framework_lists_the_cards_and_has_no_verdict(tmp_path, nvidia):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    report = ask(tmp_path, "check", python=tmp_path / "bare/bin/python", env=nvidia)
    assert (report["ok"], report["backend"], report["driver_loads"]) == (None, None, True)
    assert [uuid[:6] for uuid in report["visible_uuids"]] == ["GPU-00", "GPU-10", "MIG-20"]


@pytest.mark.real
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_check_fails_where_no_gpu_is_visible(tmp_path, backend):
    (tmp_path / "keras.json").write_text(f'{{"backend": "{backend}"}}')
    report = ask(tmp_path, "check", env={"KERAS_HOME": tmp_path})
    assert (report["ok"], report["backend"], report["version"]) == (
        False,
        backend,
        version(backend),
    )
    assert "gpu" in report["error"].lower()
    assert report["visible_uuids"] == []
    if backend == "tensorflow" and report["cuda_build"] and not report["driver_loads"]:
        assert "libcudnn.so.9" in report["unloadable"]


@pytest.mark.parametrize(
    ("env", "chosen"),
    [
        ({"RUNNER_PROBE_FRAMEWORK": "tensorflow", "KERAS_BACKEND": "torch"}, "tensorflow"),
        ({"KERAS_BACKEND": "torch"}, "torch"),
        ({"KERAS_BACKEND": "openvino"}, "jax"),
    ],
)
def test_check_takes_the_runners_choice_and_then_that_of_keras(tmp_path, env, chosen):
    (tmp_path / "keras.json").write_text('{"backend": "jax"}')
    for name in ("tensorflow", "torch", "jax"):
        (tmp_path / f"{name}.py").touch()
    fakes = {"KERAS_HOME": tmp_path, "PYTHONPATH": tmp_path}
    assert ask(tmp_path, "check", env=env | fakes)["backend"] == chosen


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "keras", "device"),
    [
        ("tensorflow", "keras", "CPU"),
        ("tensorflow", "tensorflow.keras", "CPU"),
        ("tensorflow", "tf_keras", "CPU"),
        ("jax", "keras", "cpu"),
        ("torch", "keras", "cpu"),
    ],
)
def test_the_training_steps_give_the_expected_weights_on_a_cpu(
    tmp_path, torch_python, backend, keras, device
):
    code = f"""if True:
        import os
        from runner_probe import check
        os.environ.update(KERAS_BACKEND={backend!r}, RUNNER_PROBE_KERAS={keras!r})
        check.on_{backend}.__defaults__ = ({device!r},)
        report = check.check()
        print(*map(report.get, ["ok", "keras", "backend", "error"]))
    """
    python = torch_python if backend == "torch" else sys.executable
    assert call(tmp_path, code, python) == f"True True {backend} None"


@pytest.mark.real
def test_check_blames_the_backend_that_keras_lacks_and_not_the_one_installed(
    tmp_path, torch_python
):
    report = ask(tmp_path, "check", python=torch_python, env={"RUNNER_PROBE_KERAS": "keras"})
    assert (report["ok"], report["keras"], report["backend"]) == (False, True, "tensorflow")
    assert report["error"].startswith("ModuleNotFoundError: No module named 'tensorflow'")


@pytest.mark.real
def test_check_on_torch(tmp_path, torch_python):
    report = ask(tmp_path, "check", python=torch_python)
    assert (report["ok"], report["backend"]) == (False, "torch")
    code = "import torch; from runner_probe import check; print(check.on_torch(torch, {}, 'cpu'))"
    assert call(tmp_path, code, torch_python) == "None"
