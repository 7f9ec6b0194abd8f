"""A setting that was asked for and not applied is reported, and earns no speedup."""

import pytest

from runner.analysis import missed_speedups
from runner.results.events import Settings
from tests.analysis.build import ON_GPU, case, codes, finding, gpu, report, runs, target


def trained(seconds=1.0, *events, **used):
    return runs([seconds] * 5, Settings(backend="torch", **used), *events, startup=0.0)


@pytest.mark.parametrize(
    ("asked", "used", "ignored"),
    [
        ({"precision": "float"}, {"dtype_policy": "float32"}, False),
        ({"precision": "double"}, {"dtype_policy": "float64"}, False),
        ({"precision": "mixed"}, {"dtype_policy": "mixed_bfloat16"}, False),
        ({"precision": "mixed"}, {"dtype_policy": "mixed_float16"}, False),
        ({"xla": False}, {"xla": False}, False),
        ({}, {"dtype_policy": "float16", "xla": True}, False),
        ({"precision": "mixed"}, {"dtype_policy": "bfloat16"}, True),
        ({"precision": "float"}, {"dtype_policy": "mixed_float16"}, True),
        ({"precision": "double"}, {}, True),
        ({"xla": False}, {"xla": True}, True),
        ({"xla": False}, {}, True),
    ],
)
def test_what_was_asked_is_judged_by_what_was_seen(asked, used, ignored):
    assert ("setting-ignored" in codes({"a": target(trained(**used), **asked)})) == ignored


def test_the_finding_names_each_setting():
    asked = target(trained(dtype_policy="float32"), precision="double", xla=True)
    found = finding("setting-ignored", {"a": asked})
    assert found["message"] == (
        "a asked for `precision: double`, but trained with precision float32; and for `xla: true`, "
        "but nothing shows that it was applied. That setting does not explain any difference "
        "in time."
    )
    assert found["evidence"]["settings"] == {
        "precision": {"asked": "double", "observed": "float32"},
        "xla": {"asked": True, "observed": None},
    }


def test_one_run_that_ignored_the_setting_is_enough():
    mixed = trained(dtype_policy="float32")[:1] + trained(dtype_policy="mixed_bfloat16")
    assert "setting-ignored" in codes({"a": target(mixed, precision="mixed")})


@pytest.mark.parametrize("baseline", ["plain", "mixed"])
@pytest.mark.parametrize("seen", [[Settings(dtype_policy="float32")], []])
def test_targets_that_differ_only_in_an_ignored_setting_get_no_ratio(baseline, seen):
    targets = {
        "plain": target(runs([5.0] * 5, *seen), price_per_hour=1),
        "mixed": target(runs([4.0] * 5, *seen), price_per_hour=1, precision="mixed"),
    }
    whole = report(targets, baseline=baseline)
    (other,) = set(targets) - {baseline}
    assert whole.verdict == (
        f"{other} has no speedup: it differs from {baseline} only in a setting that was not seen "
        "to be applied.",
    )
    only = whole.to_dict()["cases"][0]
    assert [only["speedups"][other][key] for key in ("wall", "train", "steady")] == [None] * 3
    assert (only["fastest"], only["cheapest"]) == (None, None)
    assert missed_speedups(whole, 0.1)


@pytest.mark.parametrize(
    "fast",
    [
        gpu(trained(0.5, ON_GPU, dtype_policy="float32", xla=False), xla=True),
        target(trained(0.5, dtype_policy="float32", xla=False), xla=True, cpus=4),
        target(trained(0.5, dtype_policy="float32", xla=False), xla=True, params={"size": "1"}),
        target(trained(0.5, dtype_policy="mixed_bfloat16", xla=False), xla=True, precision="mixed"),
    ],
)
def test_a_real_difference_keeps_its_ratio(fast):
    targets = {"plain": trained(dtype_policy="float32", xla=False), "fast": fast}
    assert case(targets)["speedups"]["fast"]["train"]["ratio"] == pytest.approx(2)
    assert finding("setting-ignored", targets)["evidence"]["same_as"] == []


def test_an_ignored_setting_does_not_win_among_targets_that_beat_the_baseline():
    targets = {
        "cpu": trained(10, dtype_policy="float32"),
        "gpu": gpu(trained(2, ON_GPU, dtype_policy="float32")),
        "mixed": gpu(trained(1, ON_GPU, dtype_policy="float32"), precision="mixed"),
    }
    assert case(targets)["fastest"]["clear"] is False


@pytest.mark.parametrize(
    ("asked", "in_effect", "ignored"),
    [
        ({"autocast": True}, {"autocast": "fp16"}, False),
        ({"autocast": "bf16"}, {"autocast": "fp16"}, True),
        ({"autocast": False}, {"autocast": False}, False),
        ({"loader_workers": 0}, {"loader_workers": 0}, False),
        ({"loader_workers": 0}, {}, True),
        ({"compile": True}, {"compile": False}, True),
    ],
)
def test_each_of_the_settings_is_judged_by_what_was_in_effect(asked, in_effect, ignored):
    found = codes({"a": target(trained(in_effect=in_effect), settings=asked)})
    assert ("setting-ignored" in found) == ignored


def test_a_setting_that_the_probe_left_is_named_with_its_reason_and_gets_no_ratio():
    left = {"in_effect": {"loader_workers": 0}, "not_applied": {"loader_workers": "it is so"}}
    targets = {
        "plain": trained(in_effect={"loader_workers": 0}),
        "four": target(trained(0.5, **left), settings={"loader_workers": 4}),
    }
    message = finding("setting-ignored", targets)["message"]
    assert message.startswith("four asked for `loader_workers: 4`, but it is so. It is other")
    assert case(targets)["speedups"]["four"]["train"] is None
    two = target(trained(in_effect={"loader_workers": 2}), settings={"loader_workers": 2})
    assert case(targets | {"plain": two})["speedups"]["four"]["train"] is not None
