import random

import pytest

from runner.analysis.quick.estimate import sampling_error


def laps(seconds):
    return [(each, 1) for each in seconds]


def test_laps_that_agree_have_no_error():
    assert sampling_error([]) == sampling_error(laps([2])) == sampling_error(laps([2] * 99)) == 0


def test_independent_laps_have_students_interval():
    assert sampling_error(laps([9, 11, 10])) == pytest.approx(4.303 / 3**0.5, abs=0.001)


def test_the_same_laps_are_less_certain_if_neighbours_are_alike():
    seconds = [0.9] * 128 + [1.1] * 128
    assert sampling_error(laps(seconds)) > 0.2  # The rest of the job may have either pace.
    random.Random(0).shuffle(seconds)
    assert sampling_error(laps(seconds)) < 0.03
