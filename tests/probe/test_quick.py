"""Where the probe stops real fits and loops, and what is projected from that."""

import sys

import pytest

from runner.analysis.quick.stalls import busy_seconds
from runner.analysis.runs.timed_run import TimedRun
from runner.results.model import Run
from tests.probe.harness import SCRIPTS, run

WINDOW = 0.6
STEP = 0.02
KERASES = [
    "keras-tensorflow",
    "keras-jax",
    "tf_keras-tensorflow",
    pytest.param("keras-torch", marks=pytest.mark.images),
]
LOOP = """
    import time, runner_probe
    try:
        for epoch in runner_probe.epochs({epochs}):
            time.sleep({seconds})
    finally:
        open("finally.txt", "w").close()
"""


@pytest.fixture
def stopped(tmp_path, request):
    def start(case, keras="keras-tensorflow", **spec):
        flavour, backend = keras.split("-")
        python = request.getfixturevalue("torch_python") if backend == "torch" else sys.executable
        options = {"python": python, "args": [flavour, case], "env": {"KERAS_BACKEND": backend}}
        options["env"]["TMPDIR"] = tmp_path
        return run(tmp_path, SCRIPTS / "stopped.py", quick_seconds=WINDOW, **options, **spec)

    return start


def projected(job):
    return TimedRun.of(Run(None, None, job.ok().events))


def about(seconds, sleeps):
    """A sleep is the least that a step takes. Keras, and other tests, add to it."""
    return 0.97 * sleeps < seconds < 3 * sleeps


def written(job):
    return {path.name for path in job.workdir.iterdir()} - {"train.py"}


@pytest.mark.parametrize("keras", KERASES)
def test_a_long_epoch_is_stopped_inside_and_no_model_is_saved(stopped, keras):
    job = stopped("long", keras)
    stop, timed = job.one("stop"), projected(job)
    assert (job.all("epoch"), written(job)) == ([], set())
    assert (stop.epochs_left, stop.validations_left, stop.caveats) == (5, 5, ("callbacks",))
    assert [(s.steps, s.first) for s in stop.stretches] == [(2000, True), (2000, False)]
    assert stop.validation.steps == 1000
    assert about(timed.projection.validation_seconds, 5 * 1000 * STEP / 2)
    assert about(timed.train, 5 * 2500 * STEP)
    assert job.one("device").kind == "cpu"
    # Which iterators are dropped: Keras 2 keeps the one over its training arrays.
    dropped = stop.stalls and (stop.stalls.training, stop.stalls.validation)
    assert dropped == {"keras-tensorflow": (True, True), "tf_keras-tensorflow": (False, True)}.get(
        keras
    )


def test_short_epochs_run_whole_and_their_checkpoint_is_not_kept(stopped):
    job = stopped("short", outputs=["*.keras"])
    stop, epochs = job.one("stop"), job.all("epoch")
    assert 3 <= stop.steady_epochs < len(epochs) == 1000 - stop.epochs_left
    assert (stop.stretches, stop.caveats) == ((), ())
    assert written(job) == {"checkpoint.keras"}
    assert list((job.scratch / "outputs").iterdir()) == []
    steady = epochs[-stop.steady_epochs :]
    # A stall at most doubles an epoch.
    assert 0.9 * min(map(busy_seconds, steady)) < projected(job).steady
    assert projected(job).steady < 2 * max(epoch.seconds for epoch in steady)
    assert (stop.stalls is not None) == (stop.steady_epochs < 16)


@pytest.mark.parametrize("keras", ["keras-tensorflow", "tf_keras-tensorflow"])
def test_validation_that_is_not_due_yet_is_timed_all_the_same(stopped, keras):
    projection = projected(stopped("rare_validation", keras)).projection
    assert projection.stop.validations_left == 4
    assert about(projection.validation_seconds, 4 * 2000 * STEP / 2)


@pytest.mark.parametrize("keras", ["keras-jax", "tf_keras-tensorflow"])
def test_stalls_that_whole_epochs_hold_outside_their_waits_are_not_modelled_too(stopped, keras):
    stop = stopped("tf.data", keras).ok().one("stop")
    assert stop.steady_epochs
    assert stop.stalls is None


def test_steps_that_use_up_the_dataset_drop_its_iterator(stopped):
    assert stopped("all_steps_given").ok().one("stop").stalls.training


def test_a_dataset_that_caches_is_timed_in_a_cached_epoch(stopped):
    job = stopped("cached")
    assert job.all("epoch")[0].seconds > 60 * 4 * STEP
    assert about(projected(job).steady, 60 * STEP)
    assert job.one("stop").caveats == ("early-stopping",)
    assert "caches" in job.one("unstopped").reason


def test_a_cache_that_takes_several_epochs_to_fill_is_waited_for(stopped):
    job = stopped("cached_over_epochs")
    assert len(job.all("epoch")) - job.one("stop").steady_epochs >= 8
    assert about(projected(job).steady, 5 * STEP)


def test_an_epoch_of_unknown_length_is_counted_first(stopped):
    timed = projected(stopped("unknown_length"))
    assert (timed.epochs[0].steps, timed.epoch_count) == (60, 100)
    assert about(timed.steady, 60 * STEP)


def test_a_shuffle_buffer_is_filled_again_in_each_epoch(stopped):
    restart = stopped("shuffled").ok().one("stop").stretches[1]
    assert restart.laps[0][0] > 200 * STEP / 4


def test_a_slow_start_that_cannot_be_tried_again_gets_a_second_epoch(stopped):
    job = stopped("shuffled_and_repeated")
    assert job.all("epoch")[0].first_step_seconds > 100 * STEP / 2
    assert not any(stretch.first for stretch in job.one("stop").stretches)
    assert about(projected(job).steady, 100 * STEP)


def test_a_pydataset_with_workers_is_stopped_and_its_own_hooks_count(stopped):
    job = stopped("workers")
    assert job.one("stop").input_seconds >= 1
    assert about(projected(job).train, 5 * (2000 * STEP + 1))


def test_an_input_that_may_hide_a_cache_runs_a_whole_epoch(stopped):
    job = stopped("distributed")
    assert job.all("epoch")[0].seconds > 60 * 4 * STEP
    assert about(projected(job).steady, 60 * STEP)


def test_a_callback_that_needs_the_last_epochs_end_does_not_fail_the_run(stopped):
    assert about(projected(stopped("needs_history", "keras-jax")).train, 5 * 2000 * STEP)


def test_the_scripts_own_callback_is_timed_where_an_epoch_is_not_very_long(stopped):
    timed = projected(stopped("own_callback", "keras-jax"))
    assert about(timed.steady, 60 * STEP + 1)
    assert timed.projection.caveats == ()


def test_a_checkpoint_that_would_outlive_the_run_is_refused(stopped):
    job = stopped("named_folder", "keras-jax", protect_user_files=True)
    assert "checkpoints/best.keras" in job.one("refusal").cause


def test_data_that_will_run_out_is_timed_to_its_end(stopped):
    job = stopped("runs_out", "tf_keras-tensorflow").ok()
    assert "runs out" in job.one("unstopped").reason
    assert (job.all("stop"), written(job)) == ([], {"finally.txt", "final.keras"})


def test_a_checkpoint_in_a_bucket_is_refused(stopped):
    job = stopped("bucket", "keras-jax")
    assert "nowhere://bucket" in job.one("refusal").cause
    assert (job.exit.code, job.all("epoch")) == (1, [])


def test_a_fit_that_fails_once_abridged_shows_its_error_and_saves_nothing(stopped):
    job = stopped("broken_validation", "keras-jax")
    assert (job.exit.code, job.all("stop"), written(job)) == (1, [], set())
    assert "ValueError" in job.output


def loop(folder, epochs, seconds="0.02", **spec):
    script = LOOP.format(epochs=epochs, seconds=seconds)
    return run(folder, script, quick_seconds=WINDOW / 2, **spec).ok()


def test_a_loop_is_stopped_without_unwinding(tmp_path):
    job = loop(tmp_path, "range(5000)", "0.5 if epoch < 3 else 0.02")
    assert (projected(job).epoch_count, written(job)) == (5000, set())
    assert about(projected(job).wall, 1.5 + 4997 * 0.02)


def test_the_warmup_that_the_job_names_is_waited_for(tmp_path):
    job = loop(tmp_path, "range(5000)", "0.04 if epoch < 40 else 0.01", warmup=40)
    assert about(projected(job).steady, 0.01)


@pytest.mark.parametrize(
    ("epochs", "seconds", "reason"),
    [
        ("iter(range(60))", "0.02", "without a length"),
        ("range(45)", "0.005 * epoch", "keeps changing"),
    ],
)
def test_a_loop_that_cannot_be_projected_goes_on_and_says_why(tmp_path, epochs, seconds, reason):
    job = loop(tmp_path, epochs, seconds)
    assert reason in job.one("unstopped").reason
    assert (job.all("stop"), written(job)) == ([], {"finally.txt"})


def test_a_job_that_is_nearly_over_is_left_to_end(tmp_path):
    job = loop(tmp_path, "range(4)", "0.15")
    assert (len(job.all("epoch")), job.all("stop")) == (4, [])
