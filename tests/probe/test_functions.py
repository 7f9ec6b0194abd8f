"""What the probe finds in unedited JAX and GradientTape loops, on a fake clock."""

from statistics import mean

import pytest

from tests.probe.harness import run_paced
from tests.probe.test_torch import paces

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("function-loops")]
EPOCHS = [10] * 3


@pytest.fixture(scope="module")
def jax(torch_python, tmp_path_factory):
    return run_paced(tmp_path_factory.mktemp("jax"), "jax_loops.py", python=torch_python)


@pytest.fixture(scope="module", params=["keras", pytest.param("tf_keras", marks=pytest.mark.slow)])
def tape(request, tmp_path_factory):
    return run_paced(tmp_path_factory.mktemp("tape"), "tape_loops.py", args=[request.param])


def check_steps(run, name, steps, samples, epochs, pace):
    """The case runs twice. In milliseconds, most of its steps are counted as a routine."""
    for events, unit in ((run.case(name), 1), (run.case(name + "/ms"), 0.001)):
        counted = events.each("steps", "samples")

        assert events.one("fit-begin").inferred
        assert not events.all("untimed")
        assert sum(events.each("steps", "steps")) == steps
        assert (sum(counted) if all(counted) else None) == samples
        assert events.each("epoch", "steps") == epochs
        assert paces(events) == {tuple(round(seconds * unit, 6) for seconds in pace)}
        if events.result:
            assert events.one("fit-end").loss == pytest.approx(mean(events.result[-20:]))


@pytest.mark.parametrize(
    ("name", "steps", "samples", "epochs", "pace"),
    [
        ("optax_with_validation", 30, 114, EPOCHS, (4, 1)),
        ("updated_by_hand", 30, 114, EPOCHS, (4, 1)),
        ("no_epochs", 40, 160, [], (4, 1)),
        ("nested_and_cached", 30, 114, EPOCHS, (4, 1)),
        ("compiled_anew_for_each_call", 30, 114, EPOCHS, (4, 1)),
        ("flax_linen", 30, 114, EPOCHS, (4, 1)),
        ("flax_nnx", 30, 114, EPOCHS, (4, 1)),
        ("gradient_and_update_apart", 30, 114, EPOCHS, (4, 1)),
        ("on_several_devices", 30, 114, EPOCHS, (4, 1)),
        ("method_with_a_static_switch", 30, 114, EPOCHS, (4, 1)),
        ("eager", 30, None, EPOCHS, (4, 1)),
        ("gan", 30, 114, EPOCHS, (4, 1)),
        ("accumulated_in_a_scan", 30, 114, EPOCHS, (4, 1)),
        ("unrolled_steps", 20, 40, [], (3.5, 0.5)),
        ("picks_its_own_batch", 30, None, EPOCHS, (4, 1)),
        ("one_matrix_by_hand", 30, 114, EPOCHS, (4, 1)),
        ("adversarial_training", 30, 114, EPOCHS, (4, 1)),
        ("attack_after_each_epoch", 30, 114, EPOCHS, (4, 1)),
        ("saliency_after_each_epoch", 30, 114, EPOCHS, (4, 1)),
        ("eager_saliency_after_each_epoch", 30, 114, EPOCHS, (4, 1)),
        ("loss_under_attack_after_each_epoch", 30, 114, EPOCHS, (4, 1)),
        ("updated_if_the_loss_is_finite", 30, 114, EPOCHS, (4, 1)),
        ("gradient_checked_before_training", 30, 114, EPOCHS, (4, 1)),
        ("rounds_on_the_same_weights", 40, 160, [10] * 4, (4, 1)),
        ("shorter_last_epoch", 29, 116, [10, 10, 9], (4, 1)),
        ("last_epoch_ended_by_a_limit", 29, 116, [10, 10], (4, 1)),
    ],
)
def test_jax_steps_samples_epochs_pace_and_loss(jax, name, steps, samples, epochs, pace):
    check_steps(jax, name, steps, samples, epochs, pace)


@pytest.mark.parametrize(
    ("name", "steps", "epochs"),
    [
        ("eager", 30, EPOCHS),
        ("compiled", 30, EPOCHS),
        ("compiled_on_arrays", 30, EPOCHS),
        ("method_with_a_switch", 30, EPOCHS),
        ("only_the_gradient_is_compiled", 30, EPOCHS),
        ("nested_functions", 30, EPOCHS),
        ("passes_without_named_epochs", 30, EPOCHS),
        ("no_epochs", 40, []),
        ("gan", 30, EPOCHS),
        ("eager_gan", 30, EPOCHS),
        ("scaled_loss", 30, EPOCHS),
        ("mirrored", 30, EPOCHS),
        ("adversarial_training", 30, EPOCHS),
        ("attack_after_each_epoch", 30, EPOCHS),
        ("eager_attack_after_each_epoch", 30, EPOCHS),
    ],
)
def test_tape_steps_samples_epochs_pace_and_loss(tape, name, steps, epochs):
    check_steps(tape, name, steps, 114 if epochs else 160, epochs, (4, 1))


@pytest.mark.parametrize(
    ("name", "seconds", "validation"),
    [
        ("optax_with_validation", [51, 59, 59], 12),
        ("method_with_a_static_switch", [51, 52, 52], 12),
        ("gradient_and_update_apart", [41, 42, 42], 2),
        ("flax_nnx", [41, 43, 43], 3),
        ("attack_after_each_epoch", [51, 52, 52], 12),
        ("saliency_after_each_epoch", [51, 52, 52], 12),
    ],
)
def test_a_compiled_function_that_only_reads_the_weights_validates(jax, name, seconds, validation):
    events = jax.case(name)
    assert events.each("epoch", "seconds") == pytest.approx(seconds)
    assert events.each("epoch", "validation_seconds") == pytest.approx([validation] * 3)


@pytest.mark.parametrize(
    ("name", "validation"),
    [("eager", 12), ("compiled", 12), ("compiled_on_arrays", 11), ("method_with_a_switch", 11)],
)
def test_a_tape_loops_validation_is_found_from_its_dataset_or_its_function(tape, name, validation):
    assert tape.case(name).each("epoch", "validation_seconds") == pytest.approx([validation] * 3)


@pytest.mark.parametrize("name", ["eagerly", "between_functions", "by_a_switch"])
def test_batches_that_a_tape_loop_accumulates_are_one_step(tape, name):
    check_steps(tape, "accumulated_" + name, 15, 114, [5] * 3, (8, 2))


@pytest.mark.parametrize("name", ["the_optimizer", "a_compiled_optimizer"])
def test_batches_that_a_keras_optimizer_accumulates_are_one_step(tape, name):
    if "accumulated_by_" + name not in tape.said:
        pytest.skip("The optimizers of Keras 2 cannot accumulate.")
    check_steps(tape, "accumulated_by_" + name, 15, 114, [5] * 3, (8, 2))


@pytest.mark.parametrize(("name", "seconds"), [("multi_steps", 8), ("multi_steps/ms", 0.008)])
def test_batches_that_optax_accumulates_are_one_step(jax, name, seconds):
    events = jax.case(name)

    assert events.each("epoch", "steps") == [5] * 3
    assert events.each("epoch", "samples") == [38] * 3
    assert events.timed.steady_step == pytest.approx(seconds)
    assert events.one("fit-end").loss == pytest.approx(mean(events.result))
    assert set(events.each("steps", "input_wait_seconds")) == {None}


@pytest.mark.parametrize(("name", "unit"), [("folds", 1), ("folds/ms", 0.001)])
def test_folds_that_share_a_compiled_function_are_separate_fits(jax, name, unit):
    events = jax.case(name)

    assert events.each("epoch", "fit") == [0, 0, 0, 1, 1, 1]
    assert events.each("fit-end", "seconds") == pytest.approx([119 * unit] * 2)


def test_a_gradient_that_is_only_checked_does_not_begin_the_training(jax):
    assert jax.case("gradient_checked_before_training").one("fit-end").seconds == pytest.approx(119)


def test_an_accumulation_of_unknown_length_is_untimed(jax):
    events = jax.case("multi_steps_on_a_schedule")
    assert "accumulates" in events.all("untimed")[0].reason
    assert not events.timed.fits


@pytest.mark.parametrize("name", ["changed", "missing"])
def test_a_jax_whose_private_functions_differ_is_untimed(jax, name):
    (event,) = jax.case(name).events
    assert event.reason.startswith("the probe cannot read the compiled functions of JAX 0.")


def test_a_dataset_of_one_batch_gives_exact_steps(tape):
    check_steps(tape, "one_batch_in_each_epoch", 3, 12, [1] * 3, (4, 1))


def test_a_scan_over_steps_counts_each_of_them(jax):
    events = jax.case("scan_over_steps")

    assert events.each("epoch", "steps") == EPOCHS
    assert events.each("epoch", "samples") == [40] * 3
    assert events.each("epoch", "loss")[-1] == pytest.approx(mean(events.result[-10:]))
    assert events.each("epoch", "validation_seconds") == pytest.approx([3] * 3)
    assert events.timed.steady_step == pytest.approx(4)


def test_averaging_the_weights_is_no_validation_and_a_batch_may_have_their_shape(jax):
    events = jax.case("averaged_weights_and_a_batch_of_their_shape")
    assert events.one("fit-end").validation_seconds is None
    assert sum(events.each("steps", "samples")) == 80


@pytest.mark.parametrize(
    "name",
    [
        "loop_of_unknown_length",
        "scan_outside_jit",
        "eager_by_hand",
        "only_an_attack",
        "updated_when_a_counter_says",
    ],
)
def test_jax_steps_that_cannot_be_counted_are_said_to_be_untimed(jax, name):
    assert [event.type for event in jax.case(name).events] == ["untimed"]


@pytest.mark.parametrize("name", ["loop_in_the_graph", "updated_by_hand", "mirrored_and_eager"])
def test_tape_steps_that_cannot_be_counted_are_said_to_be_untimed(tape, name):
    events = tape.case(name)
    assert events.one("untimed")
    assert not events.timed.fits


@pytest.mark.parametrize(
    ("name", "policy", "parameters"),
    [("gan", "float32", 18), ("flax_linen", "mixed_bfloat16", 9), ("eager", "float32", 9)],
)
def test_the_trained_arrays_prove_the_device_and_the_precision(jax, name, policy, parameters):
    events = jax.case(name)
    settings = events.one("settings")

    assert (settings.framework, settings.dtype_policy) == ("jax", policy)
    assert (events.one("device").kind, events.one("model").parameters) == ("cpu", parameters)


def test_the_trained_variables_prove_the_device(tape):
    events = tape.case("gan")
    assert (events.one("settings").framework, events.one("settings").xla) == ("tensorflow", False)
    assert (events.one("device").kind, events.one("model").parameters) == ("cpu", 18)


def test_the_fit_of_keras_is_counted_once_and_its_train_on_batch_is_a_step(tape):
    assert not tape.case("keras_fit").one("fit-begin").inferred
    assert sum(tape.case("keras_fit").each("steps", "steps")) == 30
    assert tape.case("train_on_batch").each("epoch", "steps") == EPOCHS


def test_a_marked_loop_keeps_its_epochs_and_gains_steps(jax, tape):
    for run in (jax.case("marked").timed, tape.case("marked").timed):
        assert [epoch.loop is not None for epoch in run.epochs] == [True] * 3
        assert run.steady_step == pytest.approx(4)


def test_the_probe_leaves_compiled_functions_and_their_weights_as_they_were(jax, tape):
    for run in (jax, tape):
        checks = run.case("left_as_it_was").result
        assert checks == dict.fromkeys(checks, True)
