"""`judge` on made-up curves, whose right verdict is plain."""

import math
import random

import pytest

from runner.results.events import Curve, Epoch, SeenBatch
from runner.results.journal import RunStarted
from runner.results.model import Run
from runner.tuning.sameness import Sameness, judge


def falling(steps, seed=0, rate=0.02, noise=0.05):
    chance = random.Random(seed)
    return [(0.2 + 2 * math.exp(-rate * n)) * chance.lognormvariate(0, noise) for n in range(steps)]


def curve(losses, fit=0, per_call=1, **fields):
    ends = range(per_call, len(losses) + 1, per_call)
    points = tuple((end, sum(losses[end - per_call : end]) / per_call) for end in ends)
    return Curve(fit=fit, losses=points, **fields)


def run(*events, repeat=0):
    return Run(RunStarted(run="run", case=0, target="cpu", repeat=repeat), None, list(events))


def originals(*events, steps=200, **shape):
    return [run(curve(falling(steps, n, **shape)), *events, repeat=n) for n in (0, 1)]


def verdict(losses, **fields):
    return judge(originals(), [run(curve(losses, **fields))])


def epoch(steps, samples=None):
    return Epoch(fit=0, seconds=1.0, steps=steps, samples=samples)


def test_only_the_steps_that_every_run_reached_are_compared():
    reason = "its loss follows the original's for 60 steps"
    assert verdict(falling(60)) == Sameness("same", 60, reason)
    assert verdict(falling(900)).steps == 200


def test_several_steps_in_a_call_are_compared_with_their_mean():
    found = verdict(falling(900), per_call=32)
    assert (found.outcome, found.steps) == ("same", 192)


def test_a_trial_is_compared_with_the_original_that_has_its_seed():
    assert (
        "follows"
        in judge(originals(noise=0.5), [run(curve(falling(9, 1, noise=0.5)), repeat=1)]).reason
    )


def test_other_random_numbers_pass_but_only_after_enough_steps():
    assert verdict(falling(200, seed=7)).outcome == "same"
    assert verdict(falling(10, seed=7)).reason == "too few steps ran to compare the loss (10)"


@pytest.mark.parametrize("rate", [0, 0.01, 0.05, -0.01])
def test_a_loss_that_falls_at_another_rate_differs(rate):
    found = verdict(falling(200, rate=rate))
    assert found.outcome == "differs"
    assert found.reason.startswith("its loss in steps ")


def test_a_gap_that_two_seeds_also_show_passes():
    wide = [run(curve(falling(200, n, rate)), repeat=n) for n, rate in enumerate((0.02, 0.026))]
    trial = [run(curve(falling(200, rate=0.025)))]
    assert judge(wide, trial).outcome == "same"
    assert judge(originals(), trial).outcome == "differs"


def test_a_run_of_very_few_steps_does_not_cut_the_others_short():
    before = [*originals(), run(curve(falling(4, 2)), repeat=2)]
    found = judge(before, [run(curve(falling(6))), run(curve(falling(50, 1)), repeat=1)])
    assert (found.outcome, found.steps) == ("same", 50)


def test_a_loss_that_is_not_finite_counts_even_after_the_originals_stopped():
    assert verdict([*falling(300), math.nan]).reason == "its loss was not finite by step 301"


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_loss_that_is_not_finite_differs(bad):
    assert verdict([*falling(2), bad]) == Sameness(
        "differs", 3, "its loss was not finite by step 3"
    )


def test_an_original_that_is_not_finite_proves_nothing():
    broken = [run(curve([math.nan] * 50))]
    assert judge(broken, broken) == Sameness("unknown", 0, "the original's own loss is not finite")


def test_a_loss_too_noisy_to_show_any_learning_is_unknown():
    shape = {"rate": 0.001, "noise": 1.0}
    found = judge(originals(steps=40, **shape), [run(curve(falling(40, 8, **shape)))])
    assert found.outcome == "unknown"


def test_a_loss_below_zero_is_judged_too():
    def shifted(*args, **shape):
        return curve([loss - 1 for loss in falling(200, *args, **shape)])

    before = [run(shifted(n), repeat=n) for n in (0, 1)]
    assert judge(before, [run(shifted(7))]).outcome == "same"
    assert judge(before, [run(shifted(rate=0.005))]).outcome == "differs"


def test_without_a_loss_nothing_is_called_the_same():
    blind = [run(Curve(fit=0))]
    assert judge(blind, blind) == Sameness("unknown", 0, "the probe cannot see this job's loss")
    assert judge([run()], [run()]).reason == "the probe saw no training steps to compare"


def test_a_constant_loss_proves_nothing():
    flat = [run(curve([0.0] * 50))]
    assert judge(flat, flat).outcome == "unknown"


def test_one_training_that_differs_decides_for_the_job():
    def job(rate):
        return run(curve(falling(200)), curve(falling(100, rate=rate), fit=1))

    assert judge([job(0.02)], [job(0)]).outcome == "differs"


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (
            [epoch(50, 800)],
            [epoch(100, 1600)],
            "an epoch has 1,600 samples, where the original's has 800",
        ),
        ([epoch(50)], [epoch(33)], "an epoch has 33 steps, where the original's has 50"),
        ([epoch(50)], [], "its first epoch goes on after 200 steps, where the original's has 50"),
        ([], [epoch(50)], "an epoch has 50 steps, where the original's has at least 200"),
    ],
)
def test_an_epoch_of_another_length_differs_even_if_the_loss_agrees(before, after, reason):
    found = judge(originals(*before), [run(curve(falling(200)), *after)])
    assert (found.outcome, found.reason) == ("differs", reason)


def test_the_short_batches_of_several_workers_do_not_count_as_more_data():
    trial = run(curve(falling(200)), epoch(54, 800))
    assert judge(originals(epoch(50, 800)), [trial]).outcome == "same"


def test_repeated_samples_differ_even_where_no_loss_is_seen():
    def seeing(new_rows):
        batches = tuple(SeenBatch(rows=8, new_rows=(n,), is_new=(n > 0,)) for n in new_rows)
        return [run(Curve(fit=0, batches=batches))]

    found = judge(seeing([8] * 10), seeing([8, 0] * 20))
    reason = (
        "it repeats its data: 40 of its first 80 samples were different, against 80 in the original"
    )
    assert (found.outcome, found.reason) == ("differs", reason)
