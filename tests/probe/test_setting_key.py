"""Each setting of the job key `settings`, as seen from inside the training of a real framework."""

import pytest

from runner_probe.job.settings.shared import cpu_has_bfloat16
from tests.probe.harness import run_cases

pytestmark = [pytest.mark.real, pytest.mark.slow]

FOR_TORCH = {"loader_workers": 2, "fused_optimizer": True, "channels_last": True, "threads": 2}
FOR_KERAS = {"loader_workers": 3, "steps_per_execution": 4, "prefetch": True, "threads": 3}
NEEDS_BFLOAT16 = pytest.mark.skipif(not cpu_has_bfloat16(), reason="this CPU has no bfloat16")


@pytest.fixture(scope="module")
def in_torch(tmp_path_factory, torch_python):
    def train(settings, *cases):
        folder = tmp_path_factory.mktemp("torch")
        return run_cases(folder, "settings_torch.py", cases, settings, python=torch_python)

    return train


@pytest.fixture(scope="module")
def changed(in_torch):
    loaders = ("stream", "sharded_stream", "own_generator", "fails_in_a_worker")
    trainers = ("plain", "lightning", "transformers")
    return in_torch(FOR_TORCH, *trainers, *loaders, "cannot_be_pickled", "sparse", "views")


@pytest.mark.parametrize("style", ["plain", "lightning", "transformers"])
def test_the_settings_reach_each_style_of_torch_script(changed, style):
    said = changed[style]
    assert (said["workers"], said["noted"], said["fused"]) == ([0, 1], ["channels_last"], True)
    assert said["in_effect"].items() >= FOR_TORCH.items()
    assert said["why"] == {}


def test_they_change_neither_the_loss_nor_the_checkpoint(in_torch, changed):
    gpu_only = dict.fromkeys(("tf32", "cudnn_benchmark", "pin_memory"), True)
    own = in_torch(gpu_only, "plain")["plain"]
    assert (own["workers"], own["noted"], own["fused"], own["threads"]) == ([-1], [], False, 1)
    assert set(own["why"]) == set(gpu_only)
    assert changed["plain"]["threads"] == 2
    assert changed["plain"]["losses"] == pytest.approx(own["losses"], rel=1e-3)
    assert changed["plain"]["keys"] == own["keys"]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("stream", "each worker would repeat all the data"),
        ("own_generator", "own random generator"),
        ("fails_in_a_worker", "the dataset fails in a worker"),
        ("cannot_be_pickled", "the dataset fails in a worker"),
    ],
)
def test_a_dataset_that_workers_would_spoil_gets_none(changed, case, reason):
    said = changed[case]
    assert (said["workers"], said["samples"], said["in_effect"]["loader_workers"]) == ([-1], 32, 0)
    assert reason in said["why"]["loader_workers"]


def test_a_stream_that_shards_gets_workers(changed):
    said = changed["sharded_stream"]
    assert (said["workers"], said["samples"]) == ([0, 1], 32)


def test_a_setting_that_the_model_cannot_take_is_left_with_a_reason(changed):
    assert "sparse" in changed["sparse"]["why"]["fused_optimizer"]
    assert changed["views"]["noted"] == []
    assert "the model fails with it" in changed["views"]["why"]["channels_last"]


@NEEDS_BFLOAT16
def test_autocast_covers_the_forward_pass_only(in_torch):
    """The plain loop asserts that its loss is computed outside autocast, from float32."""
    for said in in_torch({"autocast": True}, "plain", "lightning", "transformers").values():
        assert (said["noted"], said["in_effect"]["autocast"]) == (["bf16"], "bf16")


def test_compile_reaches_torch_or_is_left_where_the_compiler_fails(in_torch):
    styles = ("plain", "lightning", "transformers")
    said = in_torch({"compile": True}, *styles, "without_a_loader", "cannot_be_compiled")
    for style in styles:
        assert (said[style]["noted"], said[style]["in_effect"]["compile"]) == (["compiled"], True)
    assert "conv.weight" in said["plain"]["keys"]
    assert (said["without_a_loader"]["graphs"], said["without_a_loader"]["seen"]) == (1, [8, 32])
    assert said["cannot_be_compiled"]["in_effect"]["compile"] is False
    assert "the model fails with it" in said["cannot_be_compiled"]["why"]["compile"]


def test_false_takes_back_the_choices_of_a_torch_script(in_torch):
    off = dict.fromkeys(("compile", "channels_last", "fused_optimizer"), False)
    said = in_torch(off | {"loader_workers": 0}, "own_choices")["own_choices"]
    assert (said["workers"], said["noted"], said["fused"], said["why"]) == ([-1], [], False, {})


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
def test_the_settings_reach_keras_on_tensorflow(tmp_path, keras):
    cases = (keras, "sequence", "tf_data", "open_file", "steered", "tape", "threads")
    said = run_cases(tmp_path, "settings_keras.py", cases, FOR_KERAS)
    for case in ("sequence", "tf_data"):
        assert (said[case]["calls"], said[case]["steps"]) == (3, 12)
        assert said[case]["readers"] > 1
        assert said[case]["in_effect"]["loader_workers"] == 3
    assert said["tf_data"]["in_effect"].items() >= FOR_KERAS.items()
    assert said["open_file"]["readers"] == 1
    assert "share a file" in said["open_file"]["why"]["loader_workers"]
    assert said["steered"]["calls"] == 12
    assert "Schedule may change the training" in said["steered"]["why"]["steps_per_execution"]
    assert said["tape"]["ahead"]
    assert said["threads"]["threads"] == 3


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_settings_reach_keras_on_other_backends(tmp_path, torch_python, backend):
    cases, options = ["keras", "sequence", "uneven_epoch", "threads"], {}
    if backend == "torch":
        cases, options = [*cases, "loader"], {"python": torch_python}
    options["env"] = {"KERAS_BACKEND": backend}
    said = run_cases(tmp_path, "settings_keras.py", cases, FOR_KERAS, **options)
    assert (said["sequence"]["steps"], said["sequence"]["readers"] > 1) == (12, True)
    if backend == "torch":
        assert said["loader"]["readers"] == ["worker-0", "worker-1", "worker-2"]
    assert said["uneven_epoch"]["steps"] == 5
    assert "extra steps" in said["uneven_epoch"]["why"]["steps_per_execution"]
    assert said["threads"]["threads"] == said["threads"]["in_effect"]["threads"] == 3


@NEEDS_BFLOAT16
@pytest.mark.parametrize(("on", "case"), [(True, "sequence"), (False, "own_choices")])
def test_autocast_and_compile_override_a_keras_script(tmp_path, on, case):
    settings = {"autocast": on, "compile": on}
    said = run_cases(tmp_path, "settings_keras.py", ("keras", case), settings)[case]
    assert (said["dtype"], said["jit"]) == ("bfloat16" if on else "float32", on)
    assert said["why"] == {}


def test_a_jax_loop_gets_threads_and_workers_but_no_autocast(tmp_path, torch_python):
    settings = {"threads": 3, "loader_workers": 2, "autocast": True, "tf32": True}
    said = run_cases(tmp_path, "settings_jax.py", ["loop"], settings, python=torch_python)["loop"]
    assert (said["threads"], said["workers"]) == (3, [0, 1])
    assert set(said["why"]) == {"autocast", "tf32"}
