"""What the probe finds in unedited PyTorch loops. They run on a fake clock, so times are exact."""

import json
import subprocess
from statistics import mean

import pytest

from tests.probe.harness import SCRIPTS, run, run_paced

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("torch-loops")]


@pytest.fixture(scope="module")
def loops(torch_python, tmp_path_factory):
    return run_paced(tmp_path_factory.mktemp("loops"), "torch_loops.py", python=torch_python)


@pytest.fixture(scope="module")
def trainers(torch_python, tmp_path_factory):
    return run_paced(tmp_path_factory.mktemp("trainers"), "trainers.py", python=torch_python)


def paces(events):
    """The step and its wait for input, in each exact window after a fit's first."""
    windows, seen = [], set()
    for window in events.all("steps"):
        if window.fit in seen and not window.approximate:
            windows.append(window)
        seen.add(window.fit)
    return {
        (round(w.seconds / w.steps, 6), round(w.input_wait_seconds / w.steps, 6)) for w in windows
    }


@pytest.mark.parametrize(
    ("name", "steps", "samples", "epochs", "pace"),
    [
        ("with_validation", 30, 114, [10] * 3, (4, 1)),
        ("validation_without_no_grad", 30, 114, [10] * 3, (4, 1)),
        ("passes_until_a_step_limit", 35, 134, [10] * 3, (4, 1)),
        ("epochs_until_a_step_limit", 39, 150, [10] * 3, (4, 1)),
        ("epochs_without_a_loader", 30, 120, [10] * 3, (4, 1)),
        ("epochs_of_an_endless_loader", 30, 120, [10] * 3, (4, 1)),
        ("one_epoch_in_each_call", 30, 120, [10] * 3, (4, 1)),
        ("new_optimizer_each_epoch", 30, 114, [10] * 3, (4, 1)),
        ("no_epochs", 40, 160, [], (4, 1)),
        ("variable_reused_for_the_result", 40, 160, [], (4, 1)),
        ("new_iterator_each_step", 40, 160, [], (4, 1)),
        ("two_loaders", 30, 234, [10] * 3, (5, 2)),
        ("accumulation", 9, 144, [3] * 3, (16, 4)),
        ("accumulation_across_epochs", 10, 160, [2, 3, 2, 3], (16, 4)),
        ("gan", 30, 114, [10] * 3, (10, 1)),
        ("gan_without_a_loader", 30, 120, [10] * 3, (10, 1)),
        ("subclass_and_scaler", 10, 40, [], (4, 1)),
        ("forward_passes_that_train_nothing", 30, 114, [10] * 3, (4, 1)),
        ("validation_with_gradients", 30, 114, [10] * 3, (4, 1)),
        ("left_in_evaluation_mode", 30, 114, [10] * 3, (4, 1)),
        ("argument_named_module", 5, 20, [], (4, 1)),
        ("empty_step_first", 30, 114, [10] * 3, (4, 1)),
        ("steps_inside_backward", 30, 114, [10] * 3, (4, 1)),
        ("profiled", 30, 114, [10] * 3, (4, 1)),
        ("closure", 5, 60, [], (9, 0)),
    ],
)
def test_steps_samples_epochs_and_pace(loops, name, steps, samples, epochs, pace):
    events = loops.case(name)

    assert events.one("fit-begin").inferred
    assert sum(events.each("steps", "steps")) == steps
    assert sum(events.each("steps", "samples")) == samples
    assert events.each("epoch", "steps") == epochs
    assert paces(events) == {pace}


def test_steps_that_are_counted_as_a_routine_give_the_same_figures(loops):
    def figures(events, unit):
        windows = events.all("steps")
        return [
            sum(w.steps for w in windows),
            None if any(w.samples is None for w in windows) else sum(w.samples for w in windows),
            *events.each("epoch", "steps"),
            *events.each("epoch", "samples"),
            *(round(seconds / unit, 3) for seconds in events.each("epoch", "seconds")[1:]),
            *(round(seconds / unit, 3) for seconds in events.each("fit-end", "seconds")[:1]),
            round(sum(w.input_wait_seconds or 0 for w in windows if not w.approximate) / unit, 3),
        ]

    for name in (name.removesuffix("/ms") for name in loops.said if name.endswith("/ms")):
        assert figures(loops.case(name + "/ms"), 0.001) == figures(loops.case(name), 1), name
    fast = loops.case("with_validation/ms")
    assert fast.each("epoch", "loss") == pytest.approx([mean(each) for each in fast.result])
    assert len(fast.all("steps")) < 10


def test_an_epoch_has_its_validation_and_its_loss_but_no_test_from_outside_the_loop(loops):
    events = loops.case("with_validation")

    assert events.each("epoch", "seconds") == pytest.approx([52, 59, 59])
    assert events.each("epoch", "validation_seconds") == pytest.approx([12] * 3)
    assert events.each("epoch", "callback_seconds") == pytest.approx([0, 7, 7], abs=1e-6)
    assert events.each("epoch", "loss") == pytest.approx([mean(each) for each in events.result])
    end = events.one("fit-end")
    assert (end.seconds, end.validation_seconds) == pytest.approx((170, 36))
    assert end.loss == pytest.approx(mean(events.result[1] + events.result[2]))


def test_validation_is_found_from_its_loader_alone_or_from_the_model_alone(loops):
    by_loader = loops.case("validation_without_no_grad")
    assert by_loader.each("epoch", "validation_seconds") == pytest.approx([12] * 3)
    assert loops.case("no_epochs").one("fit-end").validation_seconds == pytest.approx(4 * 6)


@pytest.mark.parametrize("name", ["validation_of_a_copy", "validation_beside_the_compiler"])
def test_validation_without_a_loader_or_a_watched_model_is_in_no_step(loops, name):
    events = loops.case(name)
    exact = [window for window in events.all("steps")[1:] if not window.approximate]

    assert events.one("fit-end").validation_seconds == pytest.approx(4 * 6)
    assert {round(window.seconds / window.steps, 6) for window in exact} == {4}


def test_a_copy_of_the_model_that_runs_in_each_step_is_part_of_the_step(loops):
    events = loops.case("teacher_in_each_step")
    assert events.each("epoch", "step_seconds") == pytest.approx([70] * 3)


def test_the_wait_is_unknown_if_the_next_batch_is_made_before_the_backward_pass(loops):
    events = loops.case("next_batch_before_backward")

    assert set(events.each("steps", "input_wait_seconds")) == {None}
    assert events.timed.steady_step == pytest.approx(4)


def test_training_in_evaluation_mode_is_no_validation(loops):
    events = loops.case("left_in_evaluation_mode")
    assert events.each("epoch", "validation_seconds") == pytest.approx([12] * 3)


def test_a_loader_that_reads_ahead_or_is_cycled_keeps_the_totals(loops):
    ahead, cycled = loops.case("read_ahead"), loops.case("cycled")

    assert ahead.each("epoch", "samples") == [38] * 3
    assert ahead.each("epoch", "step_seconds") == pytest.approx([40] * 3)
    assert (cycled.all("epoch"), sum(cycled.each("steps", "samples"))) == ([], 160)


@pytest.mark.parametrize(
    ("name", "steps"),
    [("folds", [20] * 3), ("models_made_beforehand", [10] * 3), ("warm_up_first", [5, 30])],
)
def test_each_model_and_each_loop_is_a_fit_of_its_own(loops, name, steps):
    events = loops.case(name)
    windows = events.all("steps")

    fits = events.each("fit-end", "fit")
    assert [sum(w.steps for w in windows if w.fit == fit) for fit in fits] == steps
    assert len(set(events.each("fit-end", "model"))) == 1


def test_the_probe_keeps_no_model_or_batch_alive(loops):
    assert loops.case("folds").result == [True] * 3
    assert loops.case("left_as_it_was").each("epoch", "steps") == [3, 3]


def test_the_loss_is_that_of_the_script_and_not_a_scaled_or_repeated_one(loops):
    assert loops.case("subclass_and_scaler").one("fit-end").loss == 0.5
    assert loops.case("accumulation").one("fit-end").loss == 1
    closure = loops.case("closure")
    assert closure.one("fit-end").loss == pytest.approx(mean(closure.result))


@pytest.mark.parametrize(
    ("name", "policy", "parameters"),
    [
        ("gan", "float32", 6),
        ("subclass_and_scaler", "mixed_bfloat16", 3),
        ("sequence_first", "float64", 36),
    ],
)
def test_the_weights_prove_the_device_and_the_precision(loops, name, policy, parameters):
    events = loops.case(name)
    settings = events.one("settings")

    assert (settings.framework, settings.dtype_policy) == ("torch", policy)
    assert (events.one("device").kind, events.one("model").parameters) == ("cpu", parameters)


@pytest.mark.parametrize("name", ["sequence_first", "episodes", "single_samples"])
def test_samples_are_not_guessed_where_the_first_dimension_may_not_count_them(loops, name):
    assert set(loops.case(name).each("steps", "samples")) == {None}


def test_samples_are_unknown_after_batches_that_had_no_backward_pass(loops):
    assert loops.case("validation_that_looks_like_training").each("epoch", "samples") == [38, None]


def test_a_call_in_the_capture_of_a_cuda_graph_is_no_validation_and_waits_for_nothing(loops):
    events = loops.case("inference_captured_in_a_cuda_graph")
    assert events.one("fit-end").validation_seconds is None


def test_what_the_probe_wraps_can_still_be_pickled_and_exported(loops):
    assert loops.case("pickled_and_exported").result == [True, True]


def test_a_marked_loop_keeps_its_epochs_and_gains_steps(loops):
    run = loops.case("marked").timed
    assert [(epoch.loop is not None, epoch.seconds) for epoch in run.epochs] == [
        (True, pytest.approx(40))
    ] * 3
    assert run.steady_step == pytest.approx(4)


@pytest.mark.parametrize("name", ["updated_by_hand", "steps_in_the_thread_of_autograd"])
def test_training_whose_updates_cannot_be_followed_is_said_to_be_untimed(loops, name):
    events = loops.case(name)
    assert [event.type for event in events.events] == ["untimed"]


@pytest.mark.parametrize("name", ["lightning", "transformers", "accelerate"])
def test_a_trainers_epochs_with_accumulation(trainers, name):
    events = trainers.case(name)

    for epoch in events.all("epoch"):
        assert (epoch.steps, epoch.samples, epoch.loss) == (5, 38, 0.5)
        assert (epoch.seconds, epoch.step_seconds, epoch.validation_seconds) == pytest.approx(
            (52, 40, 12)
        )
    assert events.one("fit-end").seconds == pytest.approx(3 * 52)
    assert 0 not in events.each("steps", "samples")[-2:]
    assert events.one("settings").framework == name.replace("accelerate", "torch")


@pytest.mark.parametrize(
    ("name", "metric"), [("lightning", "val_loss"), ("transformers", "eval_loss")]
)
def test_a_trainer_gives_its_plan_and_metrics_and_a_cut_epoch_is_none(trainers, name, metric):
    events = trainers.case(name + "_by_steps")
    begin = events.one("fit-begin")

    assert (begin.planned_epochs, begin.planned_steps, begin.planned_total_steps) == (3, 10, 25)
    assert sum(events.each("steps", "steps")) == events.result == 25
    assert events.each("epoch", "step_seconds") == pytest.approx([40, 40])
    assert events.each("epoch", "metrics") == [{metric: 0.5}] * 2


def test_the_probe_changes_no_loss_and_adds_no_graph_or_graph_break(tmp_path, torch_python):
    script = SCRIPTS / "compiled.py"
    with subprocess.Popen([torch_python, script], stdout=subprocess.PIPE, text=True) as bare:
        events = run(tmp_path, script, python=torch_python).ok()
        assert events.said == json.loads(bare.stdout.read().partition("SAID ")[2])

    assert events.each("epoch", "steps") == [5] * 3 * len(events.said)
    assert all(events.each("epoch", "validation_seconds"))
    # The validation compiles again, which is no recompilation of the step.
    assert events.each("epoch", "traces")[3:6] == [1, 0, 0]
