"""`--max-slowdown`, and the outcome of either gate in every format."""

import numpy as np
import pytest

from runner.analysis import with_gates
from runner.report import FORMATS
from tests.analysis.build import report, runs, target, walls
from tests.support.scripted import trains


def gate(targets, percent=5):
    (found,) = with_gates(report(targets), None, percent).gates
    return found


def at(ref, *seconds):
    return target(walls(*seconds), ref=ref, commit=ref * 10)


@pytest.mark.parametrize(
    ("after", "outcome", "reason"),
    [
        ((119, 120, 121), "failed", "changes wall time by +20.0% against a (95%: +17."),
        ((99, 100, 101), "passed", "changes wall time by +0.0% against a"),
        ((50, 51, 49), "passed", "by -50.0%"),
        # The means are over the limit, and only the interval keeps these from failing.
        ((105, 106, 107), "undecided", "The runs cannot tell if it is over 5% slower"),
        ((90, 130, 170), "undecided", "+30.0%"),
        ((200,), "undecided", "one run gives no interval"),
    ],
)
def test_only_a_clear_slowdown_fails(after, outcome, reason):
    found = gate({"a": walls(99, 100, 101), "b": walls(*after)})
    assert found.outcome == outcome
    assert reason in found.reasons[0]


@pytest.mark.parametrize(("startup", "outcome"), [(100, "failed"), (50, "passed")])
def test_start_up_does_not_hide_a_slower_training_unless_the_job_is_faster(startup, outcome):
    found = gate({"a": runs([1, 1, 1], startup=100), "b": runs([2, 2, 2], startup=startup)})
    assert found.outcome == outcome
    assert ("changes training time by +100.0%" in found.reasons[0]) == (outcome == "failed")


def test_noise_seldom_trips_the_gate_even_at_the_limit():
    random = np.random.default_rng(0)

    def noisy(mean):
        return walls(*random.normal(mean, 0.05 * mean, 3).tolist())

    outcomes = [gate({"a": noisy(100), "b": noisy(105)}).outcome for _ in range(100)]
    assert outcomes.count("failed") <= 5


def test_between_revisions_each_target_is_compared_with_itself():
    targets = {"cpu@main": at("main", 99, 100, 101), "cpu@HEAD": at("HEAD", 99, 100, 101)}
    targets |= {"gpu@main": at("main", 9.9, 10, 10.1), "gpu@HEAD": at("HEAD", 19.9, 20, 20.1)}

    found = gate(targets)

    assert found.outcome == "failed"
    (reason,) = found.reasons
    assert reason.startswith("gpu@HEAD changes wall time by +100.0% against gpu@main")
    assert any("gpu@HEAD is 2.00x slower than gpu@main" in s for s in report(targets).verdict)


def test_one_target_decides_nothing():
    assert gate({"a": walls(1, 1, 1)}).outcome == "undecided"


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_states_the_outcome_of_a_gate(cli, format):
    times = [f"{name}={seconds}s" for name in "ab" for seconds in ("99.9", "100.0", "100.1")]
    limits = ("--min-speedup", "1.01", "--max-slowdown", "5%")

    done = cli.runner("import", *times, *limits, "--format", format)

    assert done.code == 4
    if format == "json":
        found = [(each["flag"], each["limit"], each["outcome"]) for each in done.report["gates"]]
        assert found == [("--min-speedup", 1.01, "failed"), ("--max-slowdown", 5, "passed")]
    elif format == "csv":
        header, first, *_ = done.stdout.splitlines()
        assert header.endswith(",min_speedup,max_slowdown")
        assert first.endswith(",failed,passed")
    else:
        assert "--min-speedup 1.01: failed" in done.stdout
        assert "--max-slowdown 5: passed" in done.stdout


def test_a_slowdown_exits_4_and_is_in_the_stored_page(scripted):
    scripted.job(targets={"a": {}, "b": {}}, repeats=2)
    scripted.script("a", trains(10), trains(10.01))
    scripted.script("b", trains(20), trains(20.01))

    assert scripted.compare("--max-slowdown", "5").code == 4
    assert "--max-slowdown 5: failed" in (scripted.out / "report.html").read_text()
    assert scripted.runner("report", scripted.out, "--max-slowdown", "100").code == 0
    assert scripted.runner("report", scripted.out, "--max-slowdown", "-1").code == 2
