import pytest

from runner.analysis import missed_speedups
from runner.report import render
from runner.results import events as ev
from tests.analysis.build import codes, fit, log, report, run, runs, side_by_side, stepped

PATTERN = {"epoch_pattern": r"took (?P<time>\S+)"}


def lines(seconds, at, step=0.01):
    """A run in which `epoch_pattern` read `seconds` from lines that came `at` these moments."""
    pairs = zip(seconds, at, strict=True)
    return run(*(ev.Epoch(seconds=s, t=t, resolution_seconds=step) for s, t in pairs), wall=at[-1])


IMPOSSIBLE = {
    "the epochs took 4 min 10 s in a run of 300 ms": lines([50] * 5, [0.1, 0.15, 0.2, 0.25, 0.3]),
    "after the first took 9.00 s in a span of 3.00 s": lines([1, 2, 3, 4], [21, 22, 23, 24]),
    "3 of 4 epochs took no time": lines([9, 0, 0, 0], [9] * 4, step=None),
    "steps and validation took 15.0 s in epochs of 6.00 s": run(
        *fit([2] * 3, validation_seconds=5)
    ),
    "steps and validation took 9.00 s in epochs of 6.00 s": run(*fit([2] * 3, step_seconds=3)),
    "the epochs took 6.00 s in a fit of 2.00 s": run(*fit([2] * 3, overhead=-4)),
    "training took 10.0 s in a run of 3.00 s": run(*stepped(100, 0.1), wall=3),
    "an epoch took no time": run(*fit([2, 2, 0, 2])),
}


@pytest.mark.parametrize("claim", IMPOSSIBLE)
def test_impossible_times_leave_only_the_wall_time(claim):
    wrong = IMPOSSIBLE[claim]
    found = report({"a": [wrong] * 2, "b": [wrong] * 2}, **PATTERN)
    (case,) = found.to_dict()["cases"]
    assert {each["code"] for each in case["findings"]} == {"impossible-times"}
    assert claim in case["findings"][0]["message"]
    speedup, target = case["speedups"]["b"], case["targets"]["b"]
    assert (speedup["headline"], speedup["wall"]["ratio"]) == ("wall", 1)
    assert [speedup[key] for key in ("train", "steady", "step")] == [None] * 3
    assert not any(
        target[key] for key in ("train", "first_epoch", "steady", "steady_step", "split")
    )
    assert claim in " ".join(render(found, "terminal").split())
    assert "Time for each" not in render(found, "html")


@pytest.mark.parametrize(
    "possible",
    [
        lines([1] * 5, [0.6, 1.2, 1.8, 2.4, 3], step=1),
        lines([2] * 4, [9] * 4),
        lines([0, 0.1, 0.1], [1, 1.06, 1.12], step=0.1),
        run(*side_by_side(*(fit([2] * 3, number) for number in range(4)))),
    ],
    ids=["rounded up", "printed at the end", "rounded to zero", "overlapping"],
)
def test_rounding_late_printing_and_overlap_are_possible(possible):
    assert codes({"a": [possible]}, **PATTERN) == []


def test_a_projection_may_outlast_its_run_but_not_rest_on_impossible_epochs():
    def stopped(wall):
        stop = ev.Stop(fit=0, seconds=6, epochs_left=97, steady_epochs=2)
        return [run(*fit([2] * 3)[:-1], stop, wall=wall)]

    assert codes({"a": stopped(12)}, quick=True) == []
    found = report({"a": runs([2] * 100), "b": stopped(1)}, quick=True)
    assert found.cases[0].targets["b"].wall is None
    assert missed_speedups(found, 0.1) == ["b has no speedup: some of the times cannot be true."]


def test_an_imported_log_cannot_outlast_the_total_of_its_target():
    def total(seconds):
        return run(ev.Exit(wall_seconds=seconds, resolution_seconds=0.1))

    found = report({"a": [log([50] * 5), total(0.3)], "b": [total(100)]}, imported=True)
    assert found.verdict == ("b has no speedup: some of the times cannot be true.",)
    assert codes({"a": [log([50] * 5), total(240)]}, imported=True) == []
