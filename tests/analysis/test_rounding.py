"""A time that was typed or printed carries its resolution into intervals and verdicts."""

import numpy as np
import pytest

from runner.analysis import missed_speedups, wording
from runner.results import events as ev
from tests.analysis.build import report, run

PATTERN = r"took (?P<seconds>[\d.]+)"


def totals(*seconds, step=60):
    return [run(ev.Exit(wall_seconds=each, resolution_seconds=step)) for each in seconds]


def ends(ratio):
    return ratio.low, ratio.high


def test_equal_readings_do_not_narrow_the_interval(cli):
    done = cli.runner("import", *["a=3m"] * 3, *["b=2m"] * 3)
    text = " ".join(done.stdout.split())
    assert "a and b show no clear difference (95%: 1.00-2.33)" in text
    assert "The total of a has few digits" in text
    assert "worth it" not in text


@pytest.mark.parametrize("repeats", [2, 3, 10])
@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2])
def test_the_interval_of_whole_minutes_covers_the_true_ratio(repeats, noise):
    random, covered = np.random.default_rng(0), 0
    for means in random.uniform(120, 600, (100, 2)):
        read = (np.round(mean * random.lognormal(0, noise, repeats) / 60) * 60 for mean in means)
        jobs = {name: totals(*times.tolist()) for name, times in zip("ab", read, strict=True)}
        wall = report(jobs, imported=True).cases[0].speedups["b"].wall
        covered += wall.low <= means[0] / means[1] <= wall.high
    assert covered >= 95


@pytest.mark.parametrize("stored_step", [0.1, None], ids=["today", "older release"])
def test_one_decimal_of_a_pattern_allows_a_true_ratio_far_from_1(stored_step):
    # Epochs of 0.14 s and of 0.06 s both print as 0.1.
    printed = [run(*[ev.Epoch(seconds=0.1, resolution_seconds=stored_step)] * 4)] * 3
    speedup = report({"a": printed, "b": printed}, epoch_pattern=PATTERN).cases[0].speedups["b"]
    assert ends(speedup.train) == ends(speedup.steady) == pytest.approx((1 / 3, 3))


@pytest.mark.parametrize(
    ("typed", "expected"), [(("3m", "2m"), (1, 7 / 3)), (("180s", "2m0s"), (1.48963, 1.51046))]
)
def test_a_total_of_an_older_release_gets_its_resolution_from_the_command(typed, expected):
    jobs = {"a": totals(180, 180, step=None), "b": totals(120, 120, step=None)}
    invocation = ("runner", "import", *[f"a={typed[0]}", f"b={typed[1]}"] * 2)
    wall = report(jobs, imported=True, invocation=invocation).cases[0].speedups["b"].wall
    assert (wall.low, wall.high) == pytest.approx(expected, rel=1e-5)


def test_the_time_of_a_whole_imported_training_carries_its_resolution():
    def whole(seconds):
        return [run(ev.FitEnd(fit=0, seconds=seconds, epochs=3, resolution_seconds=1), ev.Exit())]

    train = (
        report({"a": whole(3) * 2, "b": whole(2) * 2}, imported=True).cases[0].speedups["b"].train
    )
    assert ends(train) == pytest.approx((1, 7 / 3))


@pytest.mark.parametrize(
    ("seconds", "minimum", "passes"),
    [
        ((180, 120), 1.2, False),
        ((120, 120), 0.95, False),
        ((180, 120), 1, True),
        ((600, 120), 5, True),
    ],
)
def test_the_gate_fails_if_rounding_hides_which_target_is_faster(seconds, minimum, passes):
    found = report({"a": totals(seconds[0]), "b": totals(seconds[1])}, imported=True)
    assert ["too coarsely rounded" in miss for miss in missed_speedups(found, minimum)] == (
        [] if passes else [True]
    )


def test_a_narrow_interval_is_not_written_as_one_number():
    assert wording.interval(1.4994, 1.5006) == "1.499-1.501"


def test_a_coarse_ratio_of_single_runs_is_not_shown_bare():
    found = report({"a": totals(300), "b": totals(120)}, imported=True)
    assert wording.ratio(found.cases[0].speedups["b"].wall) == "2.50x (1.80-3.67)"


@pytest.mark.parametrize(("totals", "limit"), [("a=3m b=1m", "1.67"), ("a=180s b=60s", "3.0")])
def test_a_break_even_price_holds_however_the_times_were_rounded(cli, totals, limit):
    done = cli.runner("import", *totals.split(), "--out", cli.out, "--format", "json")
    assert f"b is worth it at up to {limit} times the price of a." in done.report["verdict"][2]
