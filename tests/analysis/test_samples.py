"""Comparisons of jobs whose steps or samples differ, and of jobs with only wall time."""

import pytest

from runner import load_results
from runner.analysis import analyse
from tests.analysis.build import (
    ON_GPU,
    case,
    codes,
    gpu,
    report,
    results,
    run,
    runs,
    side_by_side,
    stepped,
    stepped_runs,
    target,
    walls,
)
from tests.results.test_pinned_reports import SAMPLES


def with_batch(size, job):
    return target(job, params={"batch": str(size)}, machine_id=str(size))


@pytest.mark.parametrize(
    "job",
    [
        lambda size, step: stepped_runs(100, step, batch_size=size),
        lambda size, step: stepped_runs(100, step, batch_size=size, epochs=3),
        lambda size, step: stepped_runs(3200 // size, step, batch_size=size, epochs=size // 16),
        lambda size, step: runs([100 * step] * 3, batch_size=size),
    ],
)
def test_a_fixed_number_of_steps_is_ranked_by_the_sample(job):
    jobs = {"bs32": with_batch(32, job(32, 0.1)), "bs256": with_batch(256, job(256, 0.4))}
    found = case(jobs, prices={"bs32": 1, "bs256": 1})
    speedup = found["speedups"]["bs256"]
    assert (speedup["headline"], speedup["steady_per"]) == ("steady", "sample")
    assert speedup["steady"]["ratio"] == pytest.approx(2)
    assert found["verdict"][0].startswith("Rent bs256 (1.00 an hour): it is the cheapest and the")
    assert "for the same number of samples" in found["verdict"][0]
    assert found["verdict"][3].endswith("so their totals are not compared.")
    assert codes(jobs) == ["unequal-work"]


def test_every_target_is_ranked_by_the_sample_even_if_two_did_equal_work():
    steps = {"slow": (32, 0.2), "fast": (32, 0.1), "large": (256, 0.4)}
    jobs = {n: with_batch(b, stepped_runs(100, s, batch_size=b)) for n, (b, s) in steps.items()}
    fastest = case(jobs)["fastest"]
    assert (fastest["target"], fastest["runner_up"], fastest["measure"]) == (
        "large",
        "fast",
        "steady",
    )


def test_the_same_samples_in_fewer_steps_are_equal_work():
    jobs = {
        "bs32": with_batch(32, stepped_runs(800, 0.1)),
        "bs256": with_batch(256, stepped_runs(100, 0.4, batch_size=256)),
    }
    speedup = case(jobs)["speedups"]["bs256"]
    assert (speedup["headline"], codes(jobs)) == ("wall", [])
    assert (speedup["steady"]["ratio"], speedup["step"]["ratio"]) == pytest.approx((2, 0.25))


def test_more_ranks_with_the_same_steps_do_more_work():
    two = side_by_side(stepped(100, 0.1), stepped(100, 0.1, number=1), ranked=True)
    found = case({"one": [run(*stepped(100, 0.1))], "two": [run(*two)]})
    assert found["speedups"]["two"]["steady"]["ratio"] == pytest.approx(2)
    assert "two did 6400 samples and one did 3200, so their totals" in found["verdict"][1]


def test_asking_for_fewer_epochs_does_not_make_a_target_the_fastest():
    short = target(stepped_runs(100, 0.2, epochs=2), params={"epochs": "2"})
    found = case({"long": stepped_runs(100, 0.1, epochs=20), "short": short})
    assert (found["fastest"]["target"], found["speedups"]["short"]["headline"]) == ("long", "wall")


def test_a_job_that_stopped_early_is_compared_by_the_step():
    found = case({"a": stepped_runs(500, 0.1), "b": stepped_runs(100, 0.2)})
    assert "2.00x slower" in found["verdict"][0]
    assert found["verdict"][1] == "b did 100 steps and a did 500, so their totals are not compared."
    assert found["findings"][0]["message"].startswith(
        "b did 100 steps (3200 samples), but a did 500"
    )


def test_steps_of_an_unknown_size_get_a_warning_if_the_params_differ():
    jobs = {str(b): with_batch(b, stepped_runs(100, b / 320, batch_size=None)) for b in (32, 256)}
    assert "check that a step is the same work" in case(jobs)["verdict"][-1]


def test_the_verdict_gives_the_steady_step_where_warm_up_hides_it():
    fast = gpu(stepped_runs(100, 0.01, ON_GPU, first_seconds=20))
    verdict = case({"cpu": stepped_runs(100, 0.1), "gpu": fast})["verdict"]
    assert verdict[0].startswith("gpu trains 10.0x faster than cpu")
    assert verdict[1] == "Use cpu for this job of 100 steps, and gpu from 223 steps on."


def test_a_break_even_price_that_start_up_holds_down_is_only_for_this_length():
    jobs = {"cpu": stepped_runs(100, 0.14), "gpu": gpu(stepped_runs(100, 0.01, ON_GPU))}
    assert "2.9 times the price of cpu in a job of this length" in case(jobs)["verdict"][-1]


def test_a_sweep_of_jobs_without_epochs_has_a_crossover():
    jobs = {
        "cpu": [stepped_runs(100, step) for step in (0.01, 1)],
        "gpu": gpu([stepped_runs(100, 0.1, ON_GPU)] * 2),
    }
    (change,) = report(jobs, sweep=[{"n": "1"}, {"n": "2"}]).crossovers
    assert (change.winner_before, change.winner_after) == ("cpu", "gpu")


def test_wall_time_alone_is_called_so_and_gives_no_break_even_price():
    speedup, doubt, caveat, *rest = load_results(SAMPLES / "resnet18-plain-torch").verdict
    assert "1.77x faster" in speedup
    assert doubt.startswith("Do not rely on this yet. gpu was given a GPU, but nothing shows")
    assert "worth it" not in str(rest)
    assert caveat.startswith("Only wall time is known. It includes start-up")


def test_a_run_with_no_steps_is_invalid_only_beside_steps_in_its_own_folder():
    new = results({"new": stepped_runs(100, 0.1)})
    merged = analyse([new, results({"old": walls(8, 8)}, "/b")])
    assert merged.cases[0].speedups["old"].wall.ratio == pytest.approx(2)
    assert case({"new": stepped_runs(100, 0.1), "idle": walls(8, 8)})["speedups"] == {}


def test_steps_of_an_unknown_size_are_not_compared_if_an_epoch_has_fewer():
    small, large = (stepped_runs(n, s, epochs=1, batch_size=None) for n, s in ((80, 1), (10, 4)))
    speedup = case({"a": with_batch(32, small), "b": with_batch(256, large)})["speedups"]["b"]
    assert (speedup["steady"], speedup["train"]["ratio"]) == (None, pytest.approx(2))
