"""A report with many comparisons must not name a winner by luck.

`pytest -m slow -s tests/analysis/test_chance.py` prints these figures, for sweeps of 12 cases with
5% noise. Each cell is for 2, 3 and 5 runs.

    targets  false claims     cases won if 1.2x faster  if 1.5x          if 2x
    2        0%, 0%, 0%       1%, 25%, 98%              78%, 100%, 100%  98%, 100%, 100%
    3        0%, 0%, 0.3%     0%, 13%, 92%              60%, 100%, 100%  98%, 100%, 100%
    6        0%, 0.3%, 0.3%   0%, 1%, 48%               24%, 100%, 100%  88%, 100%, 100%

Single runs gave a false claim in 3% of such sweeps, and noise of 1% against 10% in at most 1%. The
weak spot is a single case whose baseline is far noisier than the rest: three targets with 10%, 1%
and 1% of noise and three runs gave 5.3%.
"""

import re

import numpy as np
import pytest

from runner.report import render
from tests.analysis.build import fit, report, run, target, walls

CLAIM = re.compile(
    r" is [\d.]+x (faster|slower)|widest gap|worth it|it wins|is the fastest (at|in)"
)


def simulated(reports, targets=2, repeats=3, cases=12, noise=(0.05,), gain=1.0):
    """Yields reports in which the last target is `gain` times as fast, and the rest are equal.

    `noise` is that of each target in turn. Start-up has its own, so wall and train differ.
    """
    random = np.random.default_rng(0)

    def one_run(index):
        startup, *epochs = random.lognormal(0, noise[index % len(noise)], 2) / (
            gain if index == targets - 1 else 1
        )
        return run(*fit([30 * epochs[0]] * 2), wall=60 * epochs[0] + 20 * startup)

    for _ in range(reports):
        jobs = {
            f"t{index}": target(
                [[one_run(index) for _ in range(repeats)] for _ in range(cases)],
                price_per_hour=1.0,
                machine_id=str(index),
            )
            for index in range(targets)
        }
        yield report(jobs, sweep=[{"size": str(size)} for size in range(cases)])


def names_one(found):
    winners = any(case.fastest.clear or case.cheapest.clear for case in found.cases)
    sentences = [*found.verdict, *(text for case in found.cases for text in case.verdict)]
    return winners or bool(found.crossovers) or any(map(CLAIM.search, sentences))


def false_share(reports, **keys):
    return sum(map(names_one, simulated(reports, **keys))) / reports


def power(reports, targets=2, **keys):
    """Returns the share of cases that name the target which is really faster."""
    cases = [case for found in simulated(reports, targets, **keys) for case in found.cases]
    return sum(case.clear_winner("fastest") == f"t{targets - 1}" for case in cases) / len(cases)


@pytest.mark.parametrize(("targets", "cases"), [(2, 12), (6, 1)])
def test_equal_targets_rarely_give_a_winner(targets, cases):
    assert false_share(60, targets=targets, cases=cases) <= 0.05


@pytest.mark.parametrize(("repeats", "gain"), [(1, 1.6), (2, 2), (3, 1.5)])
def test_a_true_difference_is_still_found(repeats, gain):
    assert power(5, repeats=repeats, gain=gain) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [2, 3, 5])
@pytest.mark.parametrize("targets", [2, 3, 6])
def test_at_most_5_in_100_sweeps_of_equal_targets_name_one(targets, repeats):
    share = false_share(300, targets=targets, repeats=repeats)
    found = [power(20, targets, repeats=repeats, gain=gain) for gain in (1.2, 1.5, 2)]
    print(f"\n{targets} targets, {repeats} runs: false {share:.3f}, power {np.round(found, 2)}")
    assert share <= 0.05
    assert found[-1] >= 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"repeats": 1},
        {"repeats": 2, "noise": (0.01, 0.1)},
        {"repeats": 3, "noise": (0.01, 0.1)},
        {"targets": 3, "cases": 1, "repeats": 2},
        {"targets": 3, "cases": 1, "repeats": 10},
        {"targets": 6, "cases": 1},
    ],
    ids=str,
)
def test_nor_do_single_runs_unequal_noise_or_one_case(keys):
    share = false_share(300 if keys.get("cases") is None else 1000, **keys)
    print(f"\n{keys}: false {share:.3f}")
    assert share <= 0.05


SLOW, FAST = walls(104.5, 107.5, 110.5), walls(97, 100, 103)


def lucky_sweep():
    jobs = {"a": [SLOW, FAST, *[FAST] * 10], "b": [FAST, SLOW, *[FAST] * 10]}
    return report(jobs, sweep=[{"size": str(size)} for size in range(12)])


def test_a_gap_that_is_clear_alone_is_not_among_twelve_and_keeps_its_interval():
    (alone,), among = report({"a": SLOW, "b": FAST}).cases, lucky_sweep().to_dict()
    assert alone.fastest.clear
    assert not any(case["fastest"]["clear"] for case in among["cases"])
    assert among["crossovers"] == []
    assert among["cases"][0]["speedups"]["b"]["wall"]["low"] == alone.speedups["b"].wall.low > 1
    assert "which may be chance among several comparisons" in among["cases"][0]["verdict"][0]


@pytest.mark.parametrize("kind", ["terminal", "markdown", "html"])
def test_every_format_says_why_there_is_no_winner(kind):
    text = " ".join(render(lucky_sweep(), kind).split())
    assert "No target is clearly the fastest in any case." in text
    assert "2 of the 12 speedups may differ from 1 by chance alone" in text
    assert "winner changes" not in text
    assert "widest gap" not in text


def test_a_winner_must_be_clear_of_every_target_and_not_only_the_next():
    jobs = {"a": walls(99.9, 100, 100.1), "b": walls(109.9, 110, 110.1), "c": walls(70, 120, 170)}
    (case,) = report(jobs, prices=dict.fromkeys(jobs, 1)).cases
    assert (case.fastest.target, case.fastest.runner_up, case.fastest.clear) == ("a", "b", False)
    assert "a looks 17% cheaper than c, but the runs cannot tell." in case.verdict
