from dataclasses import replace

import pytest

from benchmarks.quick import SHAPES, Figures, judge, planned_epochs, scaled_seconds

GOOD = Figures(
    full_seconds=[3590, 3600, 3610],
    answer_seconds=90,
    after_first_step_seconds=[3, 3, 3, 3, 3, 9],
    projected_seconds=3700,
    low=3500,
    high=3900,
)


@pytest.mark.parametrize(
    ("changes", "missed"),
    [
        ({}, []),
        ({"answer_seconds": 109}, ["`--quick` answers sooner by"]),
        ({"after_first_step_seconds": [4.1] * 6}, ["a quick run's end, after its first step"]),
        ({"projected_seconds": 3800}, ["error of the projection"]),
        ({"projected_seconds": 3800, "full_seconds": [3300, 3600, 3900]}, []),
        ({"projected_seconds": None}, ["error of the projection"]),
        ({"low": 3601}, ["its interval"]),
        ({"low": None, "high": None}, ["its interval"]),
    ],
)
def test_each_goal_is_judged_by_itself(changes, missed):
    rows = judge(SHAPES["quick-jax"], replace(GOOD, **changes))
    assert [row.measure.removeprefix("JAX: ") for row in rows if row.met is False] == missed


def test_a_job_paced_by_sleep_must_be_within_2_percent():
    rows = judge(SHAPES["paced-jax"], replace(GOOD, full_seconds=[3600]))
    assert [row.goal for row in rows if row.met is False] == ["within 2%"]


def test_a_short_run_stands_for_an_hour_with_its_start_up_and_first_epoch_counted_once():
    run = {"wall_seconds": 60, "epoch_seconds": [30, 9, 11]}
    assert planned_epochs(run) == 357
    assert scaled_seconds(run, 357) == 3600
    assert scaled_seconds(run, 3) == 60
