import numpy as np
import pytest

from runner.analysis import wording
from runner.analysis.statistics import ratio_of

TRIALS = 2000


@pytest.mark.parametrize("runs", [3, 5, 10])
@pytest.mark.parametrize("noise", [(0.1, 0.1), (0.02, 0.2), (0.15, 0.05)])
def test_the_interval_covers_the_true_ratio_about_95_times_in_100(runs, noise):
    random = np.random.default_rng(0)
    slow, fast = (
        mean * random.lognormal(-(sigma**2) / 2, sigma, (TRIALS, runs))
        for mean, sigma in zip((394, 151), noise, strict=True)
    )
    ratios = map(ratio_of, slow.tolist(), fast.tolist())
    covered = sum(ratio.low <= 394 / 151 <= ratio.high for ratio in ratios)
    assert 0.93 <= covered / TRIALS <= 0.98


def test_the_interval_matches_one_worked_from_a_t_table():
    # Both sides have a cv of 0.1 and 3 runs, so 4 degrees of freedom: t is 2.776.
    ratio = ratio_of([18, 20, 22], [9, 10, 11])
    margin = np.exp(2.776 * (2 * 0.01 / 3) ** 0.5)
    assert (ratio.low, ratio.ratio, ratio.high) == pytest.approx((2 / margin, 2, 2 * margin), 1e-3)


def test_one_run_on_either_side_gives_no_interval():
    assert ratio_of([4], [1, 3]).low is ratio_of([4, 5], [2]).high is None


@pytest.mark.parametrize("bad", [[0], [0, 0], [0, 1], [5e-324], [None], []])
def test_a_zero_or_missing_time_gives_no_ratio(bad):
    assert ratio_of(bad, [1, 2]) is ratio_of([1, 2], bad) is None


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (394.2, "6 min 34 s"),
        (9.996, "10.0 s"),
        (0.9999, "1.00 s"),
        (0.0271, "27.1 ms"),
        (0.00004, "40.0 us"),
        (3151.47, "53 min"),
        (36000, "10 h"),
        (0, "0 s"),
        (None, "-"),
    ],
)
def test_times_are_written_with_three_digits(seconds, text):
    assert wording.seconds(seconds) == text
