import random

import pytest

from benchmarks import replay, traces
from benchmarks.bench import Bench
from benchmarks.loops import FRAMEWORKS


def replayed(trace, shape, loop="keras"):
    return replay.replay(trace, replay.SHAPES[shape], replay.LOOPS[loop], random.Random(0))


@pytest.mark.parametrize("loop", replay.LOOPS)
@pytest.mark.parametrize("shape", replay.SHAPES)
def test_regular_steps_are_projected_exactly_and_soon(shape, loop):
    comparison = replayed([3.0] + [0.1] * 200, shape, loop)
    assert comparison.together.error == pytest.approx(0, abs=0.001)
    assert max(comparison.timed_seconds) < 4


def test_a_change_that_no_run_saw_counts_as_a_miss():
    trace = [0.1] * 10_000 + [100.0] * 10
    comparison = replayed(trace, "one_epoch")
    assert comparison.together.error == pytest.approx(-0.5, abs=0.01)
    assert [row.met for row in replay.judge("", [comparison]) if row.goal] == [False] * 3


def test_each_recording_has_every_framework():
    recordings = [traces.load(path) for path in traces.FOLDER.glob("*.json")]
    assert {tuple(recording) for recording in recordings} == {FRAMEWORKS}


@pytest.mark.slow
def test_the_intervals_of_three_runs_hold_the_truth_of_the_recordings(tmp_path):
    rows = replay.measure(Bench(tmp_path / "replay")).rows
    # On a busy machine, single runs miss the goal: some end in a calm moment.
    assert {row.met for row in rows if row.goal and "single" not in row.measure} == {True}
