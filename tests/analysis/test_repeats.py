from dataclasses import replace

import numpy as np
import pytest

from runner.analysis import analyse
from runner.analysis.figures.repeats import runs_for_pilot, runs_needed
from runner.analysis.statistics import ratio_of
from tests.analysis import build
from tests.analysis.test_projection import by_epochs

TRIALS = 2000


def two_stages(random, mean, sigma):
    runs = (mean * random.lognormal(-(sigma**2) / 2, sigma, 30)).tolist()
    return runs[: runs_for_pilot(runs[:3])]


@pytest.mark.parametrize(
    "noise", [(0.005, 0.005), (0.02, 0.02), (0.03, 0.03), (0.005, 0.05), (0.1, 0.1), (0.02, 0.2)]
)
def test_the_two_stage_interval_covers_the_true_ratio(noise):
    random, covered, wide = np.random.default_rng(0), 0, 0
    for _ in range(TRIALS):
        sides = two_stages(random, 394, noise[0]), two_stages(random, 151, noise[1])
        ratio = ratio_of(*sides, (True, True))
        covered += ratio.low <= 394 / 151 <= ratio.high
        wide += max(map(len, sides)) < 30 and ratio.high / ratio.ratio > 1.06
    assert wide / TRIALS < 0.1
    assert covered / TRIALS >= 0.92


def test_the_number_of_runs_follows_from_the_pilot():
    # A cv of 2%: 2 * (4.303 * 0.02 / ln 1.05)^2 = 6.2.
    pilots = [100, 100, 100], [98, 100, 102], [50, 100, 150], [0, 0, 0], [1, 9]
    assert list(map(runs_for_pilot, pilots)) == [3, 7, 30, 3, 3]


def auto(targets, fixed):
    return replace(build.results(targets, repeats=3, auto_repeats=True), repeats=fixed)


def test_the_report_takes_the_spread_from_the_pilot_and_the_mean_from_all_runs():
    targets = {"a": build.walls(98, 100, 102, *[103.5] * 4), "b": build.walls(51, 51, 51)}
    report = analyse([auto(targets, {(0, "a"): 7, (0, "b"): 3})])
    wall = report.cases[0].speedups["b"].wall
    assert (wall.ratio, wall.high) == pytest.approx((2, 2 * np.exp(4.303 * 0.02 / 7**0.5)), 1e-4)
    assert report.all_ok


def test_runs_that_contradict_the_pilot_widen_the_interval():
    ratio = ratio_of([98, 100, 102, 100, 200, 100, 190], [100] * 3, (True, True))
    assert ratio.low < 1


@pytest.mark.parametrize("fixed", [{}, {(0, "a"): 7}])
def test_a_pilot_alone_is_unfinished(fixed):
    report = analyse([auto({"a": build.walls(98, 100, 102)}, fixed)])
    assert report.cases[0].targets["a"].status == "interrupted"


def test_a_pilot_with_a_failed_run_calls_for_nothing():
    assert runs_needed(auto({"a": [*build.walls(1, 9), build.run(status="failed")]}, {})) == {}


def test_the_pilot_goes_by_the_steady_pace_where_that_is_the_headline():
    stopped = [by_epochs([first, 1, 1, 1], 96) for first in (1, 30, 60)]
    uneven = [build.run(*build.fit([1] * epochs)) for epochs in (5, 10, 20)]
    for runs in (stopped, uneven):
        assert runs_needed(auto({"a": runs}, {})) == {(0, "a"): 3}
