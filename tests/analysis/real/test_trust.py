"""Real Keras jobs whose work, settings or results differ, and jobs of several fits."""

import pytest

from tests.analysis.real.running import assert_split_adds_up, causes, compare
from tests.examples.running import found

pytestmark = pytest.mark.real


def test_a_target_that_diverges_and_so_stops_early_in_other_settings_is_told_all_three(cli):
    stops = {"env": {"RATE": "1e30"}, "xla": True, "precision": "double"}
    case = compare(cli, "plain", {"base": {}, "stops": stops}).case
    evidence = found(case, "unequal-work")["stops"]["evidence"]
    assert (evidence["epochs"], evidence["baseline_epochs"]) == ([3], [6])
    speedup = case["speedups"]["stops"]
    assert (speedup["headline"], speedup["steady_per"]) == ("steady", "step")
    assert list(found(case, "loss-mismatch")) == ["stops"]
    ((target, finding),) = found(case, "settings-differ").items()
    assert (target, finding["severity"]) == ("stops", "advice")
    assert finding["evidence"] == {
        "xla": {"baseline": False, "target": True, "asked": True},
        "precision": {"baseline": "float32", "target": "float64", "asked": True},
    }


@pytest.mark.slow
def test_a_finite_loss_that_went_elsewhere_is_a_mismatch(cli):
    case = compare(cli, "plain", {"base": {}, "crawls": {"env": {"RATE": "1e-5"}}}).case
    assert list(found(case, "loss-mismatch")) == ["crawls"]


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 3])
def test_unseeded_losses_differ_without_a_mismatch(cli, repeats):
    done = compare(cli, "plain", {"a": {}, "b": {}}, seed=None, repeats=repeats)
    assert done.runs("a")[0]["loss"] != done.runs("b")[0]["loss"]
    assert "loss-mismatch" not in done.findings


@pytest.mark.slow
def test_pretraining_and_fine_tuning_each_have_their_own_warmup(cli):
    done = compare(cli, "fine_tuning", {"a": {}})
    fits = done.case["targets"]["a"]["fits"]
    assert [(fit["calls"], fit["epochs"]) for fit in fits] == [(1, 3), (1, 4)]
    assert {0, 3} <= set(done.runs()[0]["warmup_epochs"])
    assert causes(done.case) == set()
    assert_split_adds_up(done.runs()[0])


@pytest.mark.slow
def test_folds_are_one_kind_of_fit(cli):
    done = compare(cli, "folds", {"a": {}})
    (fit,) = done.case["targets"]["a"]["fits"]
    assert (fit["calls"], fit["epochs"]) == (5, 15)
    assert {0, 3, 6, 9, 12} <= set(done.runs()[0]["warmup_epochs"])
    assert causes(done.case) == set()
    assert_split_adds_up(done.runs()[0])


@pytest.mark.slow
def test_thousands_of_fits_make_a_short_report(work):
    done = compare(work, "many_fits", {"a": {}})
    assert found(done.case, "fit-in-loop")["a"]["evidence"]["fit_calls"] == 2000
    assert len(work.runner("report", work.out).stdout.splitlines()) <= 24
    assert len(done.stderr.splitlines()) < 200
