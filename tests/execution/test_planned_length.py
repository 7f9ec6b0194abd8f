"""What the report says when `--quick` has read a loop's length, and when it has not."""

import pytest

from runner.results.events import BySteps, Exit, FitBegin, Steps, Stop


def stopped(step, **plan):
    laps = [(10 * step, 10)] * 4
    by_steps = BySteps(laps=laps, steps_done=50, **plan)
    return [
        1,
        FitBegin(fit=0, inferred=True),
        *[Steps(fit=0, seconds=10 * step, steps=10)] * 5,
        Stop(fit=0, seconds=50 * step, epochs_left=0, by_steps=by_steps),
        Exit(code=0, wall_seconds=1 + 50 * step),
    ]


def compare(scripted, **plan):
    targets = {"slow": {"price_per_hour": 1.8}, "fast": {"price_per_hour": 3.6}}
    scripted.job(targets=targets, repeats=3)
    scripted.script("slow", stopped(0.4, **plan))
    scripted.script("fast", stopped(0.1, **plan))
    done = scripted.compare("--quick")
    return done.case, " ".join(done.report["verdict"])


def test_the_report_says_where_the_length_came_from(scripted):
    case, text = compare(scripted, planned_steps=900, source="the loops at train.py:7 and 9")

    assert "900 steps (from the loops at train.py:7 and 9)" in text
    assert "--total-steps" not in text
    assert case["targets"]["slow"]["train"]["seconds"] == pytest.approx(360)


def test_an_unknown_length_gives_a_speedup_and_the_cost_of_1000_steps(scripted):
    case, text = compare(scripted)
    slow = case["targets"]["slow"]

    assert (slow["train"], slow["cost"]) == (None, None)
    assert case["speedups"]["fast"]["step"]["ratio"] == pytest.approx(4)
    assert "1,000 steps take ≈1 min 40 s and cost ≈0.1" in text
    assert "--total-steps" in text
