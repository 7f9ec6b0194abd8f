"""The figures of steps, with and without epochs."""

import pytest

from runner import load_results
from runner.analysis import missed_speedups
from runner.analysis.figures.repeats import runs_needed
from runner.results import events as ev
from tests.analysis.build import (
    case,
    codes,
    fit,
    report,
    results,
    run,
    runs,
    side_by_side,
    stepped,
    stepped_runs,
    windows,
)
from tests.results.test_pinned_reports import SAMPLES


def figures(*events, **keys):
    return case({"a": [run(*events)]}, **keys)["targets"]["a"]["runs"][0]


def loop(*laps, **fields):
    """An unedited loop. Each lap is a window's steps, its seconds, and perhaps more fields."""
    made = [ev.Steps(fit=0, steps=n, seconds=s, **fields | dict(*more)) for n, s, *more in laps]
    return [ev.FitBegin(fit=0, inferred=True), *made]


def test_a_job_without_epochs_has_every_figure_of_steps_and_no_epoch():
    events = stepped(200, 0.05, first_seconds=2.05, validation=3, input_wait_share=0.2, loss=0.7)
    found = figures(*events)
    assert (found["steps"], found["samples"], found["ranks"]) == (200, 6400, 1)
    assert found["steady_step_seconds"] == pytest.approx(0.05)
    assert found["samples_per_second"] == pytest.approx(640)
    assert found["input_wait_share"] == pytest.approx(0.2)
    assert (found["train_seconds"], found["final_loss"]) == (pytest.approx(15), 0.7)
    split = {"startup": 5, "warmup": 2, "steps": 10, "waiting": None, "validation": 3, "rest": 1}
    assert found["split"] == pytest.approx(split)
    assert (found["epoch_seconds"], found["loss"], found["steady_epoch_seconds"]) == ([], [], None)


def test_windows_for_charts_count_on_through_all_fits():
    job = [run(*stepped(30, 0.1), *stepped(30, 0.1, number=1))]
    shown = report({"a": job}).cases[0].targets["a"].runs[0].windows
    assert [w.last_step for w in shown] == [1, 2, 4, 8, 16, 30, 31, 32, 34, 38, 46, 60]
    assert [w.last_step for w in shown if w.warmup] == [1, 31]


STEADY = [(10, 1.0)] * 6


@pytest.mark.parametrize(
    ("laps", "step"),
    [
        ([(1, 9)], None),
        ([(1, 9), (1, 0.1)], 0.1),
        ([(1, 9), (1, 5), (1, 0.1)], 0.1),
        ([(1, 9), (1, 0.1), (2, 4), (4, 0.4), *STEADY], 0.1),
        ([(1, 9), *[(10, 2)] * 3, *STEADY], 0.1),
        ([(1, 9), *STEADY, (10, 8, {"traces": 1}), *STEADY], 0.1),
        ([(1, 9), *STEADY, (1, 8, {"traces": 1})], 0.1),
        ([(1, 9), *[(1, 3, {"traces": 1})] * 9], 3),
        ([(1, 9), *STEADY, (10, 14), *STEADY], 0.2),
        ([(1, 9), *STEADY, (100, 0.01, {"approximate": True}), *STEADY], 0.1),
        ([(1, 9), (100, 0.01, {"approximate": True})], None),
    ],
)
def test_the_steady_step_leaves_out_warm_up_and_approximate_windows(laps, step):
    found = figures(*loop(*laps))
    assert found["steady_step_seconds"] == pytest.approx(step)
    assert found["steps"] == sum(lap[0] for lap in laps)
    assert found["train_seconds"] == pytest.approx(sum(lap[1] for lap in laps))


def test_a_job_with_one_epoch_has_a_steady_step_and_a_warm_up():
    found = figures(*stepped(100, 0.1, epochs=1, first_seconds=3.1))
    assert (found["steady_epoch_seconds"], found["steady_step_seconds"]) == (
        None,
        pytest.approx(0.1),
    )
    assert (found["split"]["warmup"], found["split"]["steps"]) == pytest.approx((3, 10))


def test_steps_after_the_last_epoch_count_and_are_no_epoch():
    found = figures(*stepped(100, 0.1, epochs=2, tail=50, loss=lambda done: done))
    assert (found["steps"], found["train_seconds"]) == (250, pytest.approx(25))
    assert (found["epoch_seconds"], found["final_loss"]) == (pytest.approx([10, 10]), 50)
    assert found["split"]["steps"] == pytest.approx(25)


def test_the_steps_of_a_warm_up_epoch_are_not_steady():
    events = [ev.FitBegin(fit=0, inferred=True)]
    for step in (0.3, 0.1):
        events += [*windows(100, step), ev.Epoch(fit=0, seconds=100 * step, steps=100)]
    assert figures(*events)["steady_step_seconds"] == pytest.approx(0.1)


def test_the_slow_start_that_every_epoch_has_is_steady_even_after_a_short_first_epoch():
    events = [ev.FitBegin(fit=0, inferred=True)]
    for _ in range(3):
        events += [*loop((1, 1.1), (4, 0.4), (5, 0.5))[1:], ev.Epoch(fit=0, seconds=2, steps=10)]
    assert figures(*events)["steady_step_seconds"] == pytest.approx(0.2)


def test_a_short_training_before_the_real_one_is_warm_up():
    found = figures(*stepped(3, 2.0), *stepped(500, 0.1, number=1))
    assert (found["steps"], found["steady_step_seconds"]) == (503, pytest.approx(0.1))
    assert found["split"]["warmup"] == pytest.approx(3 * 1.9)


def test_two_stages_have_their_own_speedups_and_count_by_their_steps():
    def job(head, whole):
        return [run(*stepped(100, head), *stepped(300, whole, number=1))]

    found = case({"a": job(0.1, 0.5), "b": job(0.1, 0.1)})
    assert found["targets"]["a"]["steady_step"]["seconds"] == pytest.approx(0.4)
    assert [f["steady"]["ratio"] for f in found["speedups"]["b"]["fits"]] == pytest.approx([1, 5])
    assert [(f["epochs"], f["steps"]) for f in found["targets"]["a"]["fits"]] == [
        (0, 100),
        (0, 300),
    ]


def test_jobs_without_epochs_are_compared_by_the_step():
    jobs = {"a": stepped_runs(1000, 0.4), "b": stepped_runs(1000, 0.1, startup=35)}
    speedup = case(jobs)["speedups"]["b"]
    assert (speedup["headline"], speedup["steady_per"]) == ("wall", "step")
    assert speedup["step"] == speedup["steady"]
    assert speedup["step"]["low"] < speedup["step"]["ratio"] == pytest.approx(4)
    assert speedup["train"]["ratio"] == pytest.approx(4)
    assert (speedup["break_even_epochs"], speedup["break_even_steps"]) == (None, 101)
    assert codes(jobs) == []
    assert [len(missed_speedups(report(jobs), minimum)) for minimum in (2.9, 3)] == [0, 1]


def test_auto_repeats_go_by_the_step_if_runs_stop_after_a_set_time():
    job = [run(*stepped(round(10 / step), step), wall=16) for step in (0.098, 0.1, 0.102)]
    assert runs_needed(results({"a": job})) == {(0, "a"): 7}


@pytest.mark.parametrize("epochs", [0, 4])
def test_ranks_are_one_training_with_their_samples_added(epochs):
    ranks = (stepped(50, 0.1, epochs=epochs, number=rank) for rank in range(2))
    jobs = {"one": [run(*stepped(100, 0.1, epochs=epochs))]}
    jobs["two"] = [run(*side_by_side(*ranks, ranked=True))]
    found = case(jobs)
    two, speedup = found["targets"]["two"]["runs"][0], found["speedups"]["two"]
    assert (len(two["epoch_seconds"]), two["ranks"]) == (epochs, 2)
    assert (two["steps"], two["samples_per_second"]) == (50 * (epochs or 1), pytest.approx(640))
    ratios = [speedup[key]["ratio"] for key in ("train", "steady", "step")]
    assert (ratios, speedup["headline"], codes(jobs)) == (pytest.approx([2, 2, 1]), "wall", [])


def marked(seconds, number=0, **fields):
    return [ev.Epoch(seconds=s, loop="train.py:9", loop_pass=number, **fields) for s in seconds]


def test_the_ranks_of_a_marked_loop_are_one_training():
    two = side_by_side(marked([1] * 4, steps=5), marked([1] * 4, 1, steps=5), ranked=True)
    speedup = case({"a": [run(*marked([2] * 4, steps=10))], "b": [run(*two)]})["speedups"]["b"]
    assert speedup["headline"] == "wall"
    assert (speedup["train"]["ratio"], speedup["steady"]["ratio"]) == (2, 2)


def test_each_training_of_a_rank_is_joined_with_the_same_one_of_the_others():
    ranks = (stepped(50, 0.1, number=r) + stepped(200, 0.2, number=r + 2) for r in range(2))
    found = figures(*side_by_side(*ranks, ranked=True))
    assert (found["steps"], found["samples"], found["train_seconds"]) == (
        250,
        16000,
        pytest.approx(45),
    )


def test_samples_are_unknown_if_a_rank_sent_nothing():
    events = side_by_side(stepped(50, 0.1, epochs=2), [], ranked=True)
    found = figures(*events)
    assert (found["ranks"], found["samples"], found["samples_per_second"]) == (2, None, None)


@pytest.mark.parametrize(
    "fold",
    [
        lambda seconds, number: marked([seconds] * 3, number),
        lambda seconds, number: fit([seconds] * 3, number),
        lambda seconds, number: stepped(30, seconds / 10, number=number),
    ],
)
def test_trainings_that_overlap_count_by_the_clock(fold):
    serial = run(*(event for number in range(4) for event in fold(0.3, number)))
    parallel = run(*side_by_side(*(fold(0.45, number) for number in range(4))))
    found = case({"serial": [serial], "parallel": [parallel]})
    assert found["speedups"]["parallel"]["train"]["ratio"] == pytest.approx(3.6 / 1.35)
    assert found["targets"]["parallel"]["split"]["steps"] == pytest.approx(1.35)


@pytest.mark.parametrize("loop_name", ["train.py:9", None])
def test_marked_and_pattern_epochs_win_over_inferred_ones(loop_name):
    own = [ev.Epoch(seconds=15, loop=loop_name)] * 2
    found = figures(*side_by_side(own, stepped(100, 0.1, epochs=3)))
    assert (found["epoch_seconds"], found["train_seconds"]) == ([15, 15], 30)
    assert (found["steps"], found["steady_step_seconds"]) == (300, pytest.approx(0.1))


def test_samples_go_by_the_inferred_steps_if_a_marked_loop_counts_batches():
    found = figures(*side_by_side(marked([5, 5], steps=200), stepped(100, 0.1)))
    assert (found["steps"], found["samples"]) == (400, 3200)


def test_an_inferred_fit_inside_a_stopped_loop_is_no_parallel_training():
    stop = ev.Stop(loop="train.py:9", loop_pass=0, epochs_left=7, steady_epochs=2)
    found = figures(*side_by_side([*marked([1] * 3), stop], stepped(30, 0.1)[:-1]))
    assert (found["train_seconds"], found["projection"]["caveats"]) == (pytest.approx(10), [])
    assert (found["steps"], found["steady_step_seconds"]) == (None, pytest.approx(0.1))


@pytest.mark.parametrize("number", [None, 0])
def test_an_untimed_job_has_only_wall_time(number):
    found = figures(*stepped(50, 0.1, epochs=2), ev.Untimed(reason="why", fit=number))
    assert (found["train_seconds"], found["steps"], found["epoch_seconds"]) == (None, None, [])
    assert found["wall_seconds"] == pytest.approx(16)


def test_results_without_windows_take_the_step_from_their_epochs():
    found = case({"a": runs([9, 3, 3], step_seconds=[8, 2, 2])})["targets"]["a"]
    assert (found["steady_step"]["seconds"], found["samples_per_second"]) == (0.02, None)


def test_step_times_of_the_jax_queue_are_withheld_and_its_epochs_stay():
    targets = load_results(SAMPLES / "cnn-jax").cases[0].targets
    cpu, gpu = targets["cpu"], targets["gpu"]
    assert (cpu.steady_step, cpu.split.steps, cpu.split.validation) == (None, None, None)
    assert cpu.steady.seconds == pytest.approx(0.79, abs=0.02)
    assert gpu.steady_step.seconds == pytest.approx(0.004, rel=0.05)


def test_samples_a_second_agree_with_the_mean_step_of_uneven_runs():
    found = case({"a": [run(*stepped(100, step)) for step in (0.1, 0.3)]})["targets"]["a"]
    assert found["samples_per_second"] == pytest.approx(32 / found["steady_step"]["seconds"])
