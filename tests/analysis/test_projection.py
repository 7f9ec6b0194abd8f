import csv
import io
from pathlib import Path
from statistics import median

import numpy as np
import pytest

from runner.analysis import analyse
from runner.analysis.quick.stalls import stall_after
from runner.report import render
from runner.results import events as ev
from tests.analysis import build

LOGS = Path(__file__).parents[3] / "shared/data/gce-2017"


def by_epochs(seconds, left, *before, number=0, steady=None, stop=None, **fields):
    """Stopped after these epochs, which follow 5 s of start-up and any events `before`."""
    keys = {"fit": number, "model": f"m{number}", "seconds": sum(seconds), "epochs_left": left}
    last = ev.Stop(steady_epochs=steady or len(seconds) - 1, **keys | (stop or {}))
    return build.run(*before, *build.fit(seconds, number, **fields)[:-1], last)


def stretch(pace, steps, lead=0.0, first=True):
    return ev.Stretch(
        laps=[(lead + pace, 1), *[(pace * 10, 10)] * 4], lead=1, steps=steps, first=first
    )


def by_steps(*stretches, **keys):
    stop = ev.Stop(
        fit=0, t=15, seconds=0, abridged_seconds=10, epochs_left=10, stretches=stretches, **keys
    )
    return build.run(ev.FitBegin(fit=0), stop, wall=15)


def thrice(seconds, left, *before, **keys):
    return [by_epochs([s * k for s in seconds], left, *before, **keys) for k in (0.999, 1, 1.001)]


def only(run):
    return build.case({"a": [run]}, quick=True)["targets"]["a"]["runs"][0]


def test_the_whole_job_is_start_up_and_warm_up_and_the_steady_pace():
    run = only(by_epochs([9, 2, 2, 2], 96))
    assert (run["projected"], run["epoch_seconds"]) == (True, [9, 2, 2, 2])
    assert (run["wall_seconds"], run["train_seconds"]) == (5 + 9 + 99 * 2, 9 + 99 * 2)
    assert (run["steady_epoch_seconds"], run["projection"]["epochs"]) == (2, 100)
    assert [run["split"][part] for part in ("startup", "warmup", "steps")] == [5, 7, 200]


def test_validation_counts_as_often_as_it_is_due():
    seconds, validation = [9, 2, 12, 2, 12], [None, None, 10, None, 10]
    stopped = by_epochs(seconds, 95, validation_seconds=validation, stop={"validations_left": 3})
    assert only(stopped)["train_seconds"] == 37 + 95 * 2 + 3 * 10


def test_compiling_is_paid_once_and_the_start_of_an_epoch_each_time():
    stretches = stretch(0.1, 1000, lead=8), stretch(0.1, 1000, lead=3, first=False)
    run = only(by_steps(*stretches, validation=stretch(0.05, 200, lead=1), validations_left=10))
    assert run["wall_seconds"] == pytest.approx(5 + 5 + 1 + 10 * (3 + 100 + 10))
    assert (run["epoch_seconds"], run["projection"]["caveats"]) == ([], [])


def test_a_start_that_was_seen_only_once_may_come_in_every_epoch():
    run = only(by_steps(stretch(0.1, 1000, lead=50)))
    assert run["wall_seconds"] == pytest.approx(5 + 50 + 1000)
    assert run["projection"]["wall_high"] >= 5 + 10 * 150


def test_stretches_that_disagree_are_both_inside_the_range():
    run = only(by_steps(stretch(0.1, 1000), stretch(0.02, 1000, first=False)))
    assert run["projection"]["wall_low"] < 205 < 1005 <= run["projection"]["wall_high"]


def test_validation_that_was_not_timed_is_said_to_be_left_out():
    report = build.report({"a": [by_steps(stretch(0.1, 1000), validations_left=10)]}, quick=True)
    assert report.cases[0].targets["a"].runs[0].projection.caveats == ("validation",)
    assert report.verdict[-1] == "On a, validation could not be timed, and is left out."


def test_a_stop_that_holds_no_pace_gives_no_time():
    run = only(by_steps())
    assert (run["wall_seconds"], run["train_seconds"]) == (None, None)


def test_runs_that_agree_still_leave_the_projections_own_error():
    case = build.case({"a": thrice([9, 4, 4, 4], 996), "b": thrice([9, *[1] * 9], 990)})
    speedup, wall = case["speedups"]["b"], case["targets"]["a"]["wall"]
    assert (speedup["headline"], speedup["steady_per"]) == ("steady", "step")
    assert speedup["steady"]["ratio"] == pytest.approx(4)
    assert speedup["steady"]["high"] / 4 == pytest.approx(1.073, abs=0.003)
    assert (wall["low"], wall["high"]) == pytest.approx((0.95 * 4010, 1.05 * 4010), rel=0.001)
    assert case["findings"] == []


def test_a_run_stopped_in_its_first_epoch_is_compared_with_one_that_ended():
    slow = [by_steps(stretch(pace, 100)) for pace in (0.99, 1, 1.01)]
    case = build.case({"slow": slow, "fast": build.runs([3] + [2] * 9)}, quick=True)
    assert case["speedups"]["fast"]["steady"]["ratio"] == pytest.approx(50)
    assert case["speedups"]["fast"]["wall"]["ratio"] == pytest.approx(1005 / 27)
    assert not case["targets"]["fast"]["runs"][0]["projected"]
    assert case["findings"] == []


def test_work_that_only_the_finished_run_shows_widens_the_interval():
    ended = [build.run(*build.fit([1] * 10), wall=30)] * 3
    wall = build.case({"slow": thrice([10] * 4, 6), "fast": ended})["speedups"]["fast"]["wall"]
    assert wall["ratio"] == pytest.approx(105 / 30)
    assert wall["high"] >= 105 / 15


def test_later_fits_that_only_the_fast_target_reached_are_left_out():
    fast = thrice([20] * 4, 96, *build.fit([1] * 10, model="m0"), number=1)
    report = build.report({"slow": thrice([10] * 4, 6), "fast": fast}, quick=True)
    speedup = report.cases[0].speedups["fast"]
    assert (speedup.steady.ratio, speedup.wall.ratio) == pytest.approx((10, 105 / 15))
    assert "at least 1 more fit call" in report.verdict[-1]


def folds(seconds, count):
    return build.run(*(e for n in range(count) for e in build.fit([seconds] * 10, n, model="m0")))


def test_the_cases_of_a_sweep_cover_the_same_folds():
    runs = [[by_epochs([3] * 4, 6)], [folds(1, 5)]]
    cases = build.report({"a": runs}, sweep=[{"size": "1"}, {"size": "2"}]).cases
    assert [case.targets["a"].wall.seconds for case in cases] == [35, 15]


def test_two_scripts_that_cover_other_folds_are_ranked_by_pace():
    fast = build.target([folds(1, 5)] * 3, command=("python", "other.py"))
    report = build.report({"slow": thrice([3] * 4, 6), "fast": fast}, prices={"slow": 1, "fast": 1})
    assert report.verdict[0].startswith("Rent fast")
    assert not any("With start-up" in sentence for sentence in report.verdict)


def test_each_pass_through_a_loop_is_a_fit_of_its_own():
    def epochs(seconds, count, number):
        return [ev.Epoch(seconds=seconds, loop="t.py:3", loop_pass=number)] * count

    stop = ev.Stop(loop="t.py:3", loop_pass=0, epochs_left=6, steady_epochs=3)
    slow = build.run(*epochs(3, 4, 0), stop)
    fast = build.run(*(epoch for number in range(5) for epoch in epochs(1, 10, number)))
    case = build.case({"slow": [slow], "fast": [fast]})
    assert (case["speedups"]["fast"]["wall"]["ratio"], case["findings"]) == (35 / 15, [])


def test_callbacks_that_only_the_fast_target_ran_count_on_both_sides():
    slow = [by_steps(stretch(0.15, 100), caveats=["callbacks"])] * 3
    fast = thrice([23] * 4, 6, callback_seconds=20, step_seconds=3)
    report = build.report({"slow": slow, "fast": fast})
    steady = report.cases[0].speedups["fast"].steady
    assert steady.ratio == pytest.approx(35 / 23)
    assert steady.low > 1
    assert steady.high >= 5
    assert "taken from another target" in report.verdict[-1]


def test_a_single_validation_batch_that_also_traced_only_widens_the_range():
    traced = ev.Stretch(laps=[(40, 1)], lead=1, steps=1, first=True)
    run = only(by_steps(stretch(0.1, 1000), validation=traced, validations_left=10))
    assert run["wall_seconds"] == pytest.approx(5 + 1000 + 40)
    assert run["projection"]["wall_high"] >= 5 + 1000 + 10 * 40


@pytest.mark.parametrize(("life", "stall"), [(0.4, 0.22), (11, 9.46), (50, 31.9), (500, 1.9)])
def test_a_stall_lasts_until_tensorflows_tuning_thread_next_wakes(life, stall):
    assert stall_after(life) == pytest.approx(stall)


MAY_STALL = {"may_stall": ev.MayStall(training=True, validation=False)}
OLDER = {"stalls": ev.Stalls(trials=20, stalled=10, training=True, validation=False)}


@pytest.mark.parametrize("keys", [MAY_STALL, OLDER])
def test_stalls_that_no_epoch_showed_only_widen_the_range(keys):
    run = only(by_steps(stretch(0.05, 1000), **keys))
    projection = run["projection"]
    assert (run["wall_seconds"], projection["caveats"]) == (pytest.approx(505), ["stalls"])
    assert projection["wall_low"] == pytest.approx(480)
    assert projection["wall_high"] == pytest.approx(505 + 10 * 31.9 * 2 / 3, abs=2)


@pytest.mark.parametrize("waits", [[0] * 3, [0.05] * 3, [2.1] * 3, [2.1, 0] * 6])
def test_the_waits_that_whole_epochs_showed_are_projected_as_they_were(waits):
    expected, waits = sum(waits) / len(waits), [0, *waits]
    run = only(by_epochs([3 + w for w in waits], 90, wait_seconds=waits, stop=MAY_STALL))
    assert run["steady_epoch_seconds"] == pytest.approx(3 + expected)
    assert run["split"]["waiting"] == pytest.approx(sum(waits) + 90 * expected)


def test_many_epochs_without_a_stall_end_the_doubt():
    def caveats(epochs):
        stopped = by_epochs([3] * epochs, 900, wait_seconds=0, stop=MAY_STALL)
        return only(stopped)["projection"]["caveats"]

    assert (caveats(6), caveats(40)) == (["stalls"], [])


def test_the_stalls_of_keras_2_between_epochs_are_projected_as_waiting():
    run = only(by_epochs([3] * 4, 96, gap_seconds=[None, 2, 2, 2]))
    assert run["split"]["waiting"] == pytest.approx(99 * 2)


def test_training_beside_the_stopped_loop_or_fit_is_said_to_be_left_out():
    one, other = (ev.Epoch(seconds=3, loop="t.py:3", loop_pass=number) for number in (0, 1))
    stop = ev.Stop(loop="t.py:3", loop_pass=0, epochs_left=6, steady_epochs=3)

    def caveats(*events):
        return only(build.run(*events))["projection"]["caveats"]

    assert caveats(*[other, one] * 4, stop) == ["parallel"]
    assert caveats(*[other] * 4, *[one] * 4, stop) == []
    assert caveats(ev.FitBegin(fit=7), *[one] * 4, stop) == ["parallel"]


def test_the_stall_after_a_long_first_epoch_is_not_part_of_the_pace():
    run = only(by_epochs([12, 11, 3, 4], 96, wait_seconds=[0, 8, 0, 1]))
    assert run["steady_epoch_seconds"] == 3.5


def test_a_job_that_would_pass_its_timeout_is_told():
    case = build.case({"a": thrice([10] * 4, 96)}, timeout_seconds=60)
    assert "would take longer than its `timeout`" in case["notes"][0]["text"]


def test_an_early_stop_on_one_side_hides_the_totals():
    case = build.case({"slow": thrice([10] * 4, 996), "fast": build.runs([1] * 12)})
    assert [finding["code"] for finding in case["findings"]] == ["unequal-work"]
    assert not any("With start-up" in sentence for sentence in case["verdict"])


def test_losses_are_compared_at_an_epoch_that_both_reached():
    losses = [2, 1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.01]
    slow = thrice([4] * 4, 96, loss=losses[:4])
    assert build.codes({"a": slow, "b": thrice([1] * 8, 92, loss=losses)}) == []
    assert build.codes({"a": slow, "b": thrice([1] * 8, 92, loss=2.0)}) == ["loss-mismatch"]


def test_the_cheapest_goes_by_the_whole_job_and_every_format_marks_it():
    targets = {"a": thrice([36] * 4, 996), "b": thrice([3600, 9, 9, 9], 996)}
    report = build.report(targets, prices={"a": 1, "b": 3.5})
    assert report.verdict[0].startswith("Rent a (≈10.00 a run, ≈10 h) to pay least")
    assert "an early stop" in report.verdict[-1]
    for format in ("terminal", "markdown", "html"):
        text = render(report, format)
        assert text.count("3 h 30 min") == text.count("≈3 h 30 min") > 0
        assert text.count("4.00x") == text.count("≈4.00x") > 0
    assert {row["projected"] for row in csv.DictReader(io.StringIO(render(report, "csv")))} == {
        "true"
    }


def test_the_start_up_of_a_job_of_hours_is_shown_as_measured():
    text = render(
        build.report({"a": thrice([40, 36, 36, 36], 996)}, quick=True), "terminal", details=True
    )
    row = text.partition("Time spent")[2].splitlines()[1]
    assert row.split()[:5] == ["a", "5.00", "s", "≈4.00", "s"]


def test_projected_runs_are_not_pooled_with_measured_ones():
    quick = build.results({"a": thrice([2] * 4, 6)}, folder="/quick", quick=True)
    whole = build.results({"a": build.runs([2] * 10)}, folder="/whole")
    assert list(analyse([whole, quick]).cases[0].targets) == ["a", "a#2"]


def test_the_interval_covers_the_true_time_when_the_pace_drifts_and_stalls():
    random, held = np.random.default_rng(0), 0
    for _ in range(150):
        epochs = random.lognormal(0, 0.03, (3, 1)) * random.lognormal(0, 0.05, (3, 8))
        epochs += 0.5 * (random.random((3, 8)) < 0.1)
        true = 5 + 1000 * 1.052 * random.normal(1, 0.015)
        wall = (
            build.report({"a": [by_epochs(list(e), 992) for e in epochs]})
            .cases[0]
            .targets["a"]
            .wall
        )
        held += wall.low <= true <= wall.high
    assert held >= 0.93 * 150


@pytest.mark.skipif(not LOGS.is_dir(), reason="the published logs are not here")
def test_the_first_epochs_of_real_cloud_logs_predict_their_totals():
    errors = []
    for path in LOGS.glob("**/*.csv"):
        seconds = [float(row["elapsed"]) for row in csv.DictReader(path.read_text().splitlines())]
        if len(seconds) >= 10:
            run = only(by_epochs(seconds[:4], len(seconds) - 4))
            errors.append(abs(run["train_seconds"] / sum(seconds) - 1))
            assert (
                run["projection"]["wall_low"] <= 5 + sum(seconds) <= run["projection"]["wall_high"]
            )
    assert len(errors) == 45
    assert median(errors) < 0.01
    assert max(errors) < 0.04
