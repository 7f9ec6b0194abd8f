"""Findings that weaken the number."""

import random

import pytest

from runner.report import render
from runner.results import events as ev
from tests.analysis.build import (
    ON_GPU,
    case,
    codes,
    finding,
    fit,
    gpu,
    log,
    report,
    run,
    runs,
    stepped,
    target,
    walls,
)

JOB = [3, 2, 2]


def test_a_fallback_is_a_cpu_and_a_warning():
    targets = {"cpu": runs(JOB), "gpu": target(runs(JOB), "auto", fell_back=True)}
    device = case(targets)["targets"]["gpu"]["device"]
    assert (device["requested"], device["used"], device["name"]) == ("auto", "cpu", "Xeon")
    assert codes(targets) == ["gpu-fallback"]


def test_one_run_on_the_wrong_device_takes_away_the_speedup():
    wrong = run(ev.Device(kind="cpu"), status="wrong-device", remedy="Mend it.")
    targets = {"cpu": runs(JOB), "gpu": gpu([*runs(JOB, ON_GPU), wrong])}
    found = finding("wrong-device", targets)
    assert (found["severity"], found["remedy"]) == ("invalid", "Mend it.")
    assert case(targets)["speedups"] == {}
    assert case(targets)["targets"]["gpu"]["device"]["used"] == "cpu"


def test_a_gpu_with_no_evidence_keeps_its_speedup_with_a_warning():
    targets = {"cpu": runs(JOB), "gpu": gpu(runs(JOB))}
    assert codes(targets) == ["device-unverified"]
    assert "gpu" in case(targets)["speedups"]
    assert case(targets)["targets"]["gpu"]["device"]["used"] is None


@pytest.mark.parametrize(
    ("machine", "price", "expected"),
    [("one", 2, ["price-assumed"]), ("two", 2, []), ("one", 1, [])],
)
def test_a_price_is_assumed_only_beside_a_pricier_target(machine, price, expected):
    targets = {"cpu": runs(JOB), "gpu": gpu(runs(JOB, ON_GPU), machine_id=machine)}
    assert codes(targets, prices={"cpu": 1, "gpu": price}) == expected


def test_with_no_epochs_only_wall_is_compared():
    targets = {"cpu": runs(JOB), "other": target(walls(5, 5), command=("python", "loop.py"))}
    assert codes(targets) == ["no-epochs"]
    assert case(targets)["speedups"]["other"]["headline"] == "wall"


@pytest.mark.parametrize(
    ("other", "unit", "ratio"),
    [
        (runs([1, 1]), "step", 2),
        (runs([1, 1, 1], steps=50), "step", 1),
        (runs([1, 1], steps=25, batch_size=128), "sample", 2),
        ([run(*fit([1] * n)) for n in (2, 3, 9)], "step", 2),
    ],
)
def test_unequal_work_is_compared_by_pace(other, unit, ratio):
    targets = {"cpu": runs(JOB), "other": other}
    speedup = case(targets)["speedups"]["other"]
    assert codes(targets) == ["unequal-work"]
    assert (speedup["headline"], speedup["steady_per"]) == ("steady", unit)
    assert speedup["steady"]["ratio"] == pytest.approx(ratio)


def test_more_epochs_of_a_cheap_fit_do_not_read_as_speed():
    def job(cheap):
        return [run(*fit([1] * cheap), *fit([9] * 3, 1, model="all"))]

    assert case({"a": job(3), "b": job(30)})["speedups"]["b"]["steady"]["ratio"] == pytest.approx(1)


def test_logs_of_different_lengths_are_compared_by_epoch():
    logs = {"cpu": [log([4] * 9, steps=9)], "gpu": [log([1] * 3, steps=90)]}
    speedup = case(logs, imported=True)["speedups"]["gpu"]
    assert (speedup["headline"], speedup["steady"]["ratio"]) == ("steady", 4)


def test_targets_that_differ_on_purpose_may_do_other_work_and_reach_other_losses():
    other = target(runs([1, 1], steps=7, loss=9.0), params={"batch": "512"})
    assert codes({"cpu": runs(JOB, loss=0.5), "other": other}) == []


def ending_at(*losses, first=2.3):
    return [run(*fit([1, 1], loss=[first, loss])) for loss in losses]


@pytest.mark.parametrize(
    ("one", "other", "seed", "fires"),
    [
        ([0.5, 0.51, 0.52], [0.9, 0.91, 0.92], 0, True),
        ([0.5, 0.51, 0.52], [0.9, 0.91, 0.92], None, True),
        ([0.5], [0.9], 0, True),
        ([0.5], [0.9], None, False),
        ([0.2], [2.3], None, True),
        ([0.5], [float("nan")], None, True),
        ([0.5], [0.5002], 0, False),
        ([1e-5], [3e-3], 0, False),
        ([0.3, 0.5, 0.7], [0.6, 0.8, 1.0], 0, False),
    ],
)
def test_losses_mismatch_only_beyond_rounding_and_chance(one, other, seed, fires):
    found = codes({"a": ending_at(*one), "b": ending_at(*other)}, seed=seed)
    assert found == ["loss-mismatch"] * fires


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_unseeded_healthy_runs_hardly_ever_mismatch(repeats):
    draw = random.Random(0)

    def side():
        return ending_at(*(draw.gauss(0.6, 0.12) for _ in range(repeats)))

    alarms = sum(bool(codes({"a": side(), "b": side()}, seed=None)) for _ in range(500))
    assert alarms / 500 < 0.01


@pytest.mark.parametrize(
    ("theirs", "ours", "stored", "severity"),
    [
        ({"xla": False}, {"xla": True}, {"xla": True}, "advice"),
        (
            {"dtype_policy": "float32"},
            {"dtype_policy": "float64"},
            {"precision": "double"},
            "advice",
        ),
        ({"versions": {"keras": "3"}}, {"versions": {"keras": "2"}}, {}, "warning"),
        ({"versions": {"keras": "3"}}, {"versions": {"keras": "2"}}, {"python": "3.7"}, "advice"),
    ],
)
def test_settings_that_the_job_asked_for_are_only_advice(theirs, ours, stored, severity):
    other = gpu(runs(JOB, ev.Settings(**ours), ON_GPU), **stored)
    targets = {"cpu": runs(JOB, ev.Settings(**theirs)), "gpu": other}
    assert finding("settings-differ", targets)["severity"] == severity


@pytest.mark.parametrize("name", ["xla", "tf32"])
def test_what_a_framework_turns_on_for_a_gpu_is_set_up_and_no_warning(name):
    off, on = ev.Settings(**{name: False}), ev.Settings(**{name: True})
    found = report({"cpu": runs(JOB, off), "gpu": gpu(runs(JOB, on, ON_GPU))})
    assert found.cases[0].findings == ()
    assert f"gpu: Tesla T4, {name.upper()}." in render(found, "terminal")


def test_xla_on_only_one_of_two_cpus_is_a_warning():
    targets = {str(on): runs(JOB, ev.Settings(xla=on)) for on in (False, True)}
    assert finding("settings-differ", targets)["severity"] == "warning"


def test_threads_and_unknown_settings_are_no_difference():
    one, other = ev.Settings(threads=1, xla=True), ev.Settings(threads=2)
    assert codes({"a": runs(JOB, one), "b": runs(JOB, other)}) == []


def reading(*sizes_and_walls):
    return [run(*fit(JOB), ev.Usage(disk_read_bytes=n), wall=wall) for n, wall in sizes_and_walls]


@pytest.mark.parametrize(
    ("side", "key"),
    [
        (runs([20, 20], scales=(1, 1, 3)), "deviation_share"),
        (runs(JOB, ev.Usage(other_cpu_seconds=13)), "other_cpu_share"),
        (
            runs(JOB, ev.Usage(gpu=ev.GpuUsage(utilisation_before_percent=80))),
            "gpu_utilisation_before_percent",
        ),
        (reading((10**9, 20), (0, 14), (0, 14)), "most_disk_read_bytes"),
    ],
)
def test_noisy_names_its_cause(side, key):
    assert key in finding("noisy", {"cpu": side})["evidence"]


def test_a_cold_cache_shows_against_the_other_target_when_there_is_one_run():
    found = finding("noisy", {"a": reading((10**9, 20)), "b": reading((0, 14))})
    assert found["target"] == "a"


def test_reading_the_disk_in_every_run_or_at_no_cost_is_not_noise():
    assert codes({"a": reading((10**9, 20), (10**9, 14))}) == []
    assert codes({"a": reading((10**9, 14), (0, 14))}) == []


@pytest.mark.parametrize(
    ("settings", "fires"),
    [
        ({"xla": True}, True),
        ({"versions": {"tensorflow": "2.1.0"}}, False),
        ({"backend": "jax"}, False),
        ({"dtype_policy": "float64"}, False),
    ],
)
def test_a_seed_makes_losses_comparable_only_where_it_draws_the_same_weights(settings, fires):
    one = [run(*fit([1], loss=0.45))]
    other = [run(*fit([1], loss=0.55), ev.Settings(**settings))]
    assert ("loss-mismatch" in codes({"a": one, "b": other})) == fires


ON_CPU = ev.Device(kind="cpu")


def seen_on(device, events, at=2):
    return [*events[:at], device, *events[at:]]


@pytest.mark.parametrize("devices", [(ON_GPU, ON_CPU), (ON_CPU, ON_GPU)])
def test_a_run_with_one_fit_on_the_cpu_does_not_count_as_on_the_gpu(devices):
    fits = [seen_on(device, fit(JOB, number)) for number, device in enumerate(devices)]
    targets = {"gpu": gpu([run(*fits[0], *fits[1])])}
    assert case(targets)["targets"]["gpu"]["device"]["used"] is None
    assert case(targets)["verdict"][0].startswith("On gpu (partly on CPU), the whole job")
    assert "some of its fits on the CPU" in finding("wrong-device", targets)["message"]


@pytest.mark.parametrize(("next_model", "used"), [("m", "gpu"), ("other", None)])
def test_a_model_that_is_moved_to_the_cpu_after_training_was_on_the_gpu(next_model, used):
    moved = seen_on(ON_CPU, seen_on(ON_GPU, stepped(100, 0.1)), at=-1)
    targets = {"gpu": gpu([run(*moved, *fit(JOB, 1, model=next_model))])}
    assert case(targets)["targets"]["gpu"]["device"]["used"] == used
