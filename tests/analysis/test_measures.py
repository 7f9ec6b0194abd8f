import sys

import pytest

from runner.report import render
from runner.results import events as ev
from tests.analysis.build import ON_GPU, case, fit, gpu, log, report, run, runs, walls


def first_run(*events, **keys):
    return case({"cpu": [run(*events)]}, **keys)["targets"]["cpu"]["runs"][0]


def test_a_run_has_wall_train_and_steady_times():
    found = first_run(*fit([5, 2, 4], overhead=0.5, loss=[3.0, None, float("nan")]))
    assert (found["wall_seconds"], found["train_seconds"]) == (17, 11.5)
    assert (found["epoch_seconds"], found["steady_epoch_seconds"]) == ([5, 2, 4], 3)
    assert found["loss"] == [3, None, None]
    assert found["projected"] is False


def test_what_is_unknown_is_null():
    assert first_run(*fit([5]))["steady_epoch_seconds"] is None
    empty = first_run()
    assert empty["train_seconds"] is empty["split"] is empty["telemetry"] is None


@pytest.mark.parametrize(
    ("seconds", "warmup"),
    [
        ([5, 1, 1, 1], [0]),
        ([1, 5, 5, 5], [0]),
        ([9, 6, 1, 1, 1], [0, 1]),
        ([1176, 1116, 235, 154, 119], [0, 1, 2]),
        ([5, 1, 1, 9, 1, 1], [0]),
        ([0.5, 0.004, 0.002, 0.002], [0]),
    ],
)
def test_warmup_is_the_first_epoch_and_those_still_slow(seconds, warmup):
    assert first_run(*fit(seconds))["warmup_epochs"] == warmup


def test_a_stall_is_not_warmup():
    assert first_run(*fit([3, 5, 1, 1], wait_seconds=[0, 4, 0, 0]))["warmup_epochs"] == [0]


def test_an_epoch_that_is_slow_in_one_run_only_is_not_warmup():
    found = case({"cpu": [run(*fit([3, 3, 1, 1])), run(*fit([3, 1, 1, 1]))]})
    assert found["targets"]["cpu"]["runs"][0]["warmup_epochs"] == [0]


def test_the_longest_warmup_applies_to_every_target():
    found = case({"cpu": runs([4, 4, 4, 4, 4]), "gpu": runs([9, 6, 1, 1, 1])})
    assert found["targets"]["cpu"]["runs"][0]["warmup_epochs"] == [0, 1]
    assert found["speedups"]["gpu"]["steady"]["ratio"] == pytest.approx(4)


@pytest.mark.parametrize(("warmup", "steady"), [(0, 3), (2, 1), (3, None)])
def test_the_job_may_set_the_warmup(warmup, steady):
    assert first_run(*fit([6, 2, 1]), warmup=warmup)["steady_epoch_seconds"] == steady


def test_fits_that_differ_have_their_own_warmup_and_speedup():
    def job(head, whole):
        return [run(*fit([9, head, head]), *fit([9, whole, whole], 1, model="unfrozen"))]

    found = case({"cpu": job(2, 12), "gpu": job(2, 3)})
    assert found["targets"]["gpu"]["runs"][0]["warmup_epochs"] == [0, 3]
    assert [fit["steady"]["ratio"] for fit in found["speedups"]["gpu"]["fits"]] == [1, 4]


def test_folds_are_one_kind_of_fit_and_each_warms_up():
    folds = [event for k in range(5) for event in fit([4, 1, 1], k, steps=100 + k % 2)]
    found = case({"cpu": [run(*folds)]})["targets"]["cpu"]
    assert [(fit["calls"], fit["epochs"]) for fit in found["fits"]] == [(5, 15)]
    assert found["steady"]["seconds"] == 1


def test_a_loop_around_fit_calls_is_not_counted_twice():
    calls = [event for k in range(2) for event in fit([1], k)]
    found = first_run(*calls, ev.Epoch(seconds=2.1, t=7.05))
    assert (found["train_seconds"], found["epoch_seconds"]) == (2, [1, 1])


def test_a_loop_after_a_fit_adds_to_the_training_time():
    assert first_run(*fit([1, 1]), ev.Epoch(seconds=3), ev.Epoch(seconds=3))["train_seconds"] == 8


def test_the_split_adds_up_to_the_wall_time():
    epochs = fit(
        [10, 5, 3],
        step_seconds=[7, 2, 2],
        wait_seconds=[0.5, 2, 0],
        validation_seconds=[2, 0.5, 0.5],
    )
    assert first_run(*epochs)["split"] == {
        "startup": 5,
        "warmup": 6.5,
        "steps": 6,
        "waiting": 2.5,
        "validation": 1.5,
        "rest": 2.5,
    }


def test_a_single_epoch_has_its_first_step_as_warmup():
    epoch = fit([10], step_seconds=10.0, first_step_seconds=4.0, median_step_seconds=0.5)
    assert first_run(*epoch)["split"]["warmup"] == 3.5


def test_phases_add_up_and_are_compared():
    def job(seconds):
        return [run(*[ev.Phase(name="load", seconds=seconds, disk_read_bytes=10)] * 2)]

    found = case({"npy": job(3), "mapped": job(1)})
    assert found["targets"]["npy"]["phases"]["load"]["time"]["seconds"] == 6
    assert found["targets"]["npy"]["phases"]["load"]["disk_read_bytes"] == 20
    assert found["speedups"]["mapped"]["phases"]["load"]["ratio"] == 3
    assert found["findings"] == []


def test_only_ok_timed_runs_enter_the_figures():
    others = [run(wall=99, set_aside="download"), run(wall=99, purpose="diagnose", status="failed")]
    assert report({"cpu": [*others, *walls(2, 4)]}).all_ok
    mixed = {"cpu": [*others, *walls(2), run(wall=99, status="timeout"), *walls(4)]}
    found = case(mixed)["targets"]["cpu"]
    assert (found["status"], found["wall"]["seconds"], len(found["runs"])) == ("timeout", 3, 3)
    assert not report(mixed).all_ok


def test_a_target_with_no_runs_is_not_ok_and_has_no_speedup():
    found = report({"cpu": walls(1), "gpu": gpu([])})
    assert not found.all_ok
    assert found.cases[0].speedups == {}
    assert found.cases[0].targets["gpu"].device.used is None


def test_a_baseline_with_no_valid_run_gives_no_speedups():
    found = case({"cpu": [run(status="failed")], "a": walls(1), "b": walls(2)})
    assert found["speedups"] == {}
    assert found["verdict"][0].startswith("There is no comparison: cpu failed.")


def test_logs_compare_on_train_whatever_their_step_counts():
    found = case({"cpu": [log([6, 4], steps=1000)], "gpu": [log([3, 2], steps=10)]}, imported=True)
    speedup = found["speedups"]["gpu"]
    assert (speedup["headline"], speedup["train"]["ratio"], speedup["wall"]) == ("train", 2, None)
    assert found["findings"] == []


def test_a_total_is_never_divided_by_a_log():
    found = case(
        {"cpu": walls(394), "gpu": [log([4, 1])]}, imported=True, prices={"cpu": 1, "gpu": 1}
    )
    assert [found["speedups"]["gpu"][key] for key in ("wall", "train", "cost_ratio")] == [None] * 3
    assert "not the same measure" in found["verdict"][0]


@pytest.mark.parametrize("seconds", [[0, 0, 0], [1, 0, 0]])
def test_epochs_shorter_than_their_rounding_give_no_ratio(seconds):
    logs = {"cpu": [log([5, 5, 5])], "gpu": [log(seconds, resolution_seconds=1.0)]}
    assert case(logs, imported=True)["speedups"]["gpu"]["train"] is None


def test_params_are_numbers_only_where_nothing_is_lost():
    params = {"a": "128", "b": "0.5", "c": "3.10", "d": "007", "e": "nan", "f": "true"}
    typed = {"a": 128, "b": 0.5, "c": "3.10", "d": "007", "e": "nan", "f": True}
    assert case({"cpu": walls(1)}, params=params)["params"] == typed


def long_job(fits, epochs, models):
    events = [e for k in range(fits) for e in fit([0.01] * epochs, k, model=str(k % models))]
    job = run(*events, ON_GPU)
    return {"cpu": [job], "gpu": gpu([job])}


@pytest.mark.parametrize("size", [(1, 10_000, 1), (3000, 1, 1), (999, 2, 999)])
def test_a_very_long_job_is_reported_compactly(size):
    assert len(render(report(long_job(*size)), "terminal", details=True).splitlines()) < 70


def lines_executed(targets):
    """Counts the work of reporting, which unlike its time is the same on any machine."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace if "/runner/" in frame.f_code.co_filename else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        render(report(targets), "terminal")
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("size", [lambda n: (1, n, 1), lambda n: (n, 1, 1), lambda n: (n, 2, n)])
def test_reporting_takes_work_in_proportion_to_the_job(size):
    small, large = (lines_executed(long_job(*size(n))) for n in (100, 200))
    assert small < large <= 2.05 * small
