"""The probe decides where to stop and the host projects from that, so they must judge alike."""

from itertools import product

from runner.analysis.quick import estimate
from runner.analysis.runs import training, warmup
from runner_probe.job.quick import pace, stopper


def test_they_use_the_same_thresholds():
    assert pace.CLEARLY_SLOW == warmup.CLEARLY_SLOW == estimate.ALIKE_PACES
    assert pace.GROUPS == estimate.GROUPS
    assert stopper.ALIKE_STEPS == training.ALIKE_STEPS


def test_they_work_out_the_same_pace():
    laps = [(2.0, 1), (1.0, 4), (0.5, 2)]
    assert pace.pace_of(laps) == estimate.pace_of(laps) == 0.5


def test_step_counts_that_the_host_calls_alike_never_make_the_probe_give_up():
    for one, other in product(range(1, 60), repeat=2):
        if training.steps_alike(one, other):
            assert stopper.steps_are_alike(one, other)
        elif stopper.steps_are_alike(one, other):
            # The probe allows one step more.
            assert training.steps_alike(min(one, other), max(one, other) - 1)
