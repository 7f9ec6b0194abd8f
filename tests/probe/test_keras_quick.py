"""Where `--quick` stops real Keras fits, and what is projected from that.

The fits run on a fake clock, so the right answer is exact. One job for each Keras holds its cases.
"""

import sys

import pytest

from tests.probe.harness import SCRIPTS, run

pytestmark = pytest.mark.real
WINDOW, STEP = 0.2, 0.02
TENSORFLOW, JAX, KERAS_2 = "keras-tensorflow", "keras-jax", "tf_keras-tensorflow"
# The last case of each job is the one that the supervisor really ends.
CASES = {
    TENSORFLOW: """short rare_validation all_steps_given cached cached_over_epochs unknown_length
        shuffled shuffled_and_repeated workers distributed long""",
    JAX: "tf_data needs_history own_callback named_folder bucket saves_after_validation long",
    KERAS_2: "rare_validation tf_data runs_out long",
    "keras-torch": "long",
}


def on(*kerases):
    """Runs a test on these jobs. Each is one group, so that only one worker starts it."""
    marks = {"keras-torch": [pytest.mark.images]}
    params = [
        pytest.param(name, marks=[pytest.mark.xdist_group(f"quick-{name}"), *marks.get(name, ())])
        for name in kerases
    ]
    return pytest.mark.parametrize("keras", params)


def start(folder, keras, cases, python=sys.executable):
    flavour, backend = keras.split("-")
    env = {"KERAS_BACKEND": backend, "TMPDIR": folder}
    options = {"python": python, "args": [flavour, *cases.split()], "env": env}
    spec = {"quick_seconds": WINDOW, "protect_user_files": True, "outputs": ["*"]}
    return run(folder, SCRIPTS / "stopped.py", **options, **spec)


@pytest.fixture(scope="session")
def jobs():
    return {}


@pytest.fixture
def job(jobs, keras, request, tmp_path_factory):
    if keras not in jobs:
        python = request.getfixturevalue("torch_python") if "torch" in keras else sys.executable
        jobs[keras] = start(tmp_path_factory.mktemp("quick"), keras, CASES[keras], python).ok()
    return jobs[keras]


def case(job, name):
    events = job.case(name)
    events.written = set(job.said[name]["written"])
    return events


def written(job):
    return {path.name for path in job.workdir.iterdir()} - {"train.py"}


@on(*CASES)
def test_a_long_epoch_is_stopped_inside_and_no_model_is_saved(job, keras):
    stop = job.one("stop")
    assert (job.all("epoch"), written(job)) == ([], set())
    assert list((job.scratch / "outputs").iterdir()) == []
    assert (stop.epochs_left, stop.validations_left, stop.caveats) == (5, 5, ("callbacks",))
    assert [(s.steps, s.first) for s in stop.stretches] == [(2000, True), (2000, False)]
    assert stop.validation.steps == 1000
    assert job.timed.projection.validation_seconds == pytest.approx(5 * 1000 * STEP / 2)
    assert job.timed.steady == pytest.approx(2500 * STEP)
    assert job.timed.train == pytest.approx(5 * job.timed.steady)
    assert job.one("device").kind == "cpu"
    # Which iterators are dropped: Keras 2 keeps the one over its training arrays.
    dropped = stop.may_stall and (stop.may_stall.training, stop.may_stall.validation)
    assert dropped == {TENSORFLOW: (True, True), KERAS_2: (False, True)}.get(keras)


@on(JAX)
def test_no_callback_sees_the_end_of_an_abridged_epochs_validation(job):
    events = case(job, "saves_after_validation")
    assert events.one("stop").validation.steps == 4
    assert events.written == set()


@on(TENSORFLOW)
def test_short_epochs_run_whole_with_their_checkpoint(job):
    short = case(job, "short")
    stop, epochs = short.one("stop"), short.all("epoch")
    assert 3 <= stop.steady_epochs < len(epochs) == 1000 - stop.epochs_left
    assert (stop.stretches, stop.caveats) == ((), ())
    assert short.written == {"checkpoint.keras"}
    assert short.timed.steady == pytest.approx(5 * STEP + 4 * STEP / 2)


@on(TENSORFLOW, KERAS_2)
def test_validation_that_is_not_due_yet_is_timed_all_the_same(job):
    projection = case(job, "rare_validation").timed.projection
    assert projection.stop.validations_left == 4
    assert projection.validation_seconds == pytest.approx(4 * 2000 * STEP / 2)


@on(JAX, KERAS_2)
def test_a_dataset_may_stall_on_any_backend(job):
    stop = case(job, "tf_data").one("stop")
    assert stop.steady_epochs >= 5
    assert stop.may_stall.training


@on(TENSORFLOW)
def test_steps_that_use_up_the_dataset_drop_its_iterator(job):
    assert case(job, "all_steps_given").one("stop").may_stall.training


@on(TENSORFLOW)
def test_a_dataset_that_caches_is_timed_in_a_cached_epoch(job):
    cached = case(job, "cached")
    assert cached.all("epoch")[0].seconds == pytest.approx(60 * 5 * STEP)
    assert cached.timed.steady == pytest.approx(60 * STEP)
    assert cached.one("stop").caveats == ("early-stopping",)
    assert "caches" in cached.one("unstopped").reason


@on(TENSORFLOW)
def test_a_cache_that_takes_several_epochs_to_fill_is_waited_for(job):
    cached = case(job, "cached_over_epochs")
    assert len(cached.all("epoch")) - cached.one("stop").steady_epochs >= 8
    assert cached.timed.steady == pytest.approx(5 * STEP)


@on(TENSORFLOW)
def test_an_epoch_of_unknown_length_is_counted_first(job):
    unknown = case(job, "unknown_length")
    assert (unknown.timed.epochs[0].steps, unknown.timed.epoch_count) == (60, 100)
    assert unknown.timed.steady == pytest.approx(60 * STEP)


@on(TENSORFLOW)
def test_a_shuffle_buffer_is_filled_again_in_each_epoch(job):
    restart = case(job, "shuffled").one("stop").stretches[1]
    assert restart.laps[0][0] == pytest.approx(200 * STEP / 4 + STEP)


@on(TENSORFLOW)
def test_a_slow_start_that_cannot_be_tried_again_gets_a_second_epoch(job):
    shuffled = case(job, "shuffled_and_repeated")
    assert shuffled.all("epoch")[0].first_step_seconds == pytest.approx(100 * STEP / 2 + STEP)
    assert not any(stretch.first for stretch in shuffled.one("stop").stretches)
    assert shuffled.timed.steady == pytest.approx(100 * STEP + 100 * STEP / 2)


@on(TENSORFLOW)
def test_a_pydataset_with_workers_is_stopped_and_its_own_hooks_count(job):
    workers = case(job, "workers")
    assert workers.one("stop").input_seconds == pytest.approx(1)
    assert workers.timed.steady == pytest.approx(2000 * STEP + 1)


@on(TENSORFLOW)
def test_an_input_that_may_hide_a_cache_runs_a_whole_epoch(job):
    distributed = case(job, "distributed")
    assert distributed.all("epoch")[0].seconds == pytest.approx(60 * 5 * STEP)
    assert distributed.timed.steady == pytest.approx(60 * STEP)


@on(JAX)
def test_a_callback_that_needs_the_last_epochs_end_does_not_fail_the_run(job):
    assert case(job, "needs_history").timed.train == pytest.approx(5 * 2000 * STEP)


@on(JAX)
def test_the_scripts_own_callback_is_timed_where_an_epoch_is_not_very_long(job):
    timed = case(job, "own_callback").timed
    assert timed.steady == pytest.approx(60 * STEP + 1)
    assert timed.projection.caveats == ()


@on(JAX)
def test_a_checkpoint_that_would_outlive_the_run_is_refused(job):
    assert "checkpoints/best.keras" in case(job, "named_folder").one("refusal").cause


@on(JAX)
def test_a_checkpoint_in_a_bucket_is_refused(job):
    bucket = case(job, "bucket")
    assert "nowhere://bucket/model.keras in a run that is stopped" in bucket.one("refusal").cause
    assert bucket.all("epoch") == []


@on(KERAS_2)
def test_data_that_will_run_out_is_timed_to_its_end(job):
    runs_out = case(job, "runs_out")
    assert "runs out" in runs_out.one("unstopped").reason
    assert (runs_out.all("stop"), runs_out.written) == ([], {"finally.txt"})


def test_a_fit_that_fails_once_abridged_shows_its_error_and_saves_nothing(tmp_path):
    job = start(tmp_path, JAX, "broken_validation")
    assert (job.exit.code, job.all("stop"), written(job)) == (1, [], set())
    assert "ValueError" in job.output
