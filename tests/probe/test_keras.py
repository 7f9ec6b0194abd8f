"""One job for each Keras, scripts/fits.py, holds all the cases: importing Keras is slow."""

import itertools
import math
import sys

import pytest

from tests.probe.harness import KERASES, SCRIPTS, run

pytestmark = pytest.mark.real


@pytest.fixture(
    scope="module",
    params=[
        # Each is one group, so that only one of pytest's workers runs its job.
        *(pytest.param(name, marks=pytest.mark.xdist_group(f"fits-{name}")) for name in KERASES),
        pytest.param("keras-torch", marks=pytest.mark.images),
    ],
)
def job(request, tmp_path_factory):
    flavour, backend = request.param.split("-")
    python = request.getfixturevalue("torch_python") if backend == "torch" else sys.executable
    options = {"python": python, "args": [flavour], "env": {"KERAS_BACKEND": backend}, "seed": 1}
    result = run(tmp_path_factory.mktemp("fits"), SCRIPTS / "fits.py", **options).ok()
    result.flavour, result.backend = flavour, backend
    return result


def of(job, name, kind="epoch"):
    order = job.said["order"]
    return [e for e in job.all(kind) if e.fit is not None and order[e.fit] == name]


def model_of(job, name):
    key = of(job, name, "fit-end")[0].model
    return next(model for model in job.all("model") if model.key == key)


def test_an_epoch_encloses_the_scripts_own_timers(job):
    epochs, own = of(job, "timed"), job.said["own"]
    for epoch, seconds in zip(epochs, own["first"], strict=True):
        assert epoch.seconds >= seconds + 0.01
    for epoch, seconds in zip(epochs, own["last"], strict=True):
        assert epoch.seconds >= seconds
        assert epoch.callback_seconds >= 0.01
        assert epoch.rss_bytes > 50e6
    assert [epoch.loss for epoch in epochs] == pytest.approx(own["losses"])


def test_each_part_of_an_epoch_gets_its_own_time(job):
    epochs = of(job, "paced")
    assert len(epochs) == 3
    for epoch in epochs:
        assert (epoch.steps, epoch.validation_steps) == (10, 3)
        assert set(epoch.metrics) == {"mae", "val_loss", "val_mae"}
        steps = (epoch.median_step_seconds, epoch.step_seconds)
        assert steps == pytest.approx((0.002, 0.02), abs=1e-6)
        others = (epoch.wait_seconds, epoch.validation_seconds, epoch.callback_seconds)
        assert others == pytest.approx((0, 0.0015, 0.007), abs=1e-6)
        assert epoch.seconds == pytest.approx(0.0288, abs=1e-6)
    assert epochs[0].first_step_seconds == pytest.approx(0.002, abs=1e-6)
    windows = of(job, "paced", "steps")
    assert sum(window.steps for window in windows) == 30
    assert sum(window.seconds for window in windows) == pytest.approx(0.06, abs=1e-6)
    assert sum(window.samples for window in windows) == sum(epoch.samples for epoch in epochs)
    assert of(job, "paced", "fit-end")[0].seconds == pytest.approx(3 * 0.0288, abs=1e-6)


def test_a_fit_announces_its_plan(job):
    for name, planned in (("timed", (3, 10, 8)), ("nested", (2, 10, 8)), ("many", (1, 1, 1))):
        begin = of(job, name, "fit-begin")[0]
        assert (begin.planned_epochs, begin.planned_steps, begin.batch_size) == planned


def test_what_a_callback_trains_or_evaluates_is_not_counted(job):
    numbers = list(range(len(job.said["order"])))
    assert [event.fit for event in job.all("fit-begin")] == numbers
    assert [event.fit for event in job.all("fit-end")] == numbers
    assert [(e.steps, e.validation_seconds) for e in of(job, "nested")] == [(10, None)] * 2


def test_fits_inside_a_custom_loop_count_as_its_epochs(job):
    assert [epoch.planned_epochs for epoch in job.all("epoch") if epoch.fit is None] == [2, 2]


def test_callbacks_work_in_any_form_and_are_left_as_they_were(job):
    assert (job.said["callbacks"], job.said["forms"]) == (3, [1, 1, False])
    assert [epoch.steps for epoch in of(job, "bare") + of(job, "list")] == [10, 10]
    if job.backend != "tensorflow":
        assert job.said["async"] is True


def test_steps_are_the_real_ones(job):
    assert [epoch.steps for epoch in of(job, "generator")] == [4, 4]
    assert [epoch.steps for epoch in of(job, "runs-out")] == [5, 2]
    assert [epoch.steps for epoch in of(job, "grouped")] == [10, 10]


def test_only_the_first_epoch_is_traced(job):
    traces = [epoch.traces for epoch in of(job, "timed")]
    assert traces in ([[None] * 3] if job.backend == "torch" else [[1, 0, 0], [2, 0, 0]])


def test_freezing_a_layer_makes_another_model(job):
    whole, frozen = model_of(job, "timed"), model_of(job, "frozen")
    assert (whole.parameters, whole.trainable_parameters) == (49, 49)
    assert (frozen.parameters, frozen.trainable_parameters) == (49, 9)
    assert model_of(job, "many") is whole


def test_a_loss_that_is_not_finite_is_kept(job):
    assert math.isnan(of(job, "frozen")[0].loss)


def test_recurrent_layers_that_miss_cudnn_are_named(job):
    assert {slow.layer: slow.reason for slow in model_of(job, "recurrent").rnn_without_cudnn} == {
        "dropped": "recurrent_dropout=0.1",
        "relu": "activation='relu', reset_after=False",
    }


def test_device_and_settings_are_reported_only_when_they_change(job):
    settings, *later = job.all("settings")
    inputs = [each.in_effect for each in (settings, *later)]
    assert all(before != after for before, after in itertools.pairwise(inputs))
    assert job.one("device").kind == "cpu"
    assert (settings.backend, settings.xla) == (job.backend, job.backend == "jax")
    assert (settings.dtype_policy, settings.tf32) == ("float32", False)
    assert set(settings.versions) == {"python", "numpy", job.flavour, job.backend}


def test_a_fit_leaves_out_the_probes_own_work_and_does_not_keep_the_model(job):
    ends = of(job, "many", "fit-end")
    assert all(end.seconds < own for own, end in zip(job.said["many"], ends, strict=True))
    assert job.said.get("freed", True)
