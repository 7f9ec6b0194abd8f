from dataclasses import replace
from pathlib import Path

import pytest

from runner.analysis import analyse
from runner.results import events as ev
from tests.analysis.build import T4, gpu, results, run, target, walls

A100 = T4.model_copy(update={"name": "A100"})


def run_counts(*folders):
    return {name: len(t.runs) for name, t in analyse(folders).cases[0].targets.items()}


def test_equal_machines_pool_their_runs():
    twin = gpu(walls(3), machine_id="two", gpu=T4.model_copy(update={"uuid": "GPU-2"}))
    assert run_counts(results({"gpu": gpu(walls(1, 2))}), results({"gpu": twin}, "/b")) == {
        "gpu": 3
    }


@pytest.mark.parametrize(
    ("other", "keys"),
    [
        (gpu(walls(3), gpu=A100), {}),
        (gpu(walls(3), cores=8), {}),
        (target(walls(3), "auto", fell_back=True), {}),
        (gpu(walls(3), xla=True), {}),
        (gpu(walls(3), versions={"keras": "2"}), {}),
        (gpu([run(ev.Settings(backend="jax"))]), {}),
        (gpu(walls(3)), {"code_hash": "other"}),
        (gpu(walls(3)), {"params": {"epochs": "9"}}),
        (walls(3), {"imported": True}),
    ],
)
def test_namesakes_that_measured_something_else_stay_apart(other, keys):
    first = results({"gpu": gpu([run(ev.Settings(backend="torch"))] * 2)})
    assert run_counts(first, results({"gpu": other}, "/b", **keys)) == {"gpu": 2, "gpu#2": 1}


def test_a_new_name_never_takes_an_existing_one():
    second = results({"gpu": gpu(walls(2), gpu=A100), "gpu#2": walls(1, 1)}, "/b")
    assert run_counts(results({"gpu": gpu(walls(1))}), second) == {"gpu": 1, "gpu#3": 1, "gpu#2": 2}


def test_a_folder_given_twice_or_copied_counts_once():
    whole = results({"cpu": walls(1, 2, 3)})
    early_copy = replace(whole, folder=Path("/copy"), runs=whole.runs[:1])
    assert run_counts(early_copy, whole, whole) == {"cpu": 3}


def test_two_imports_made_in_the_same_second_both_count():
    folders = [results({"cpu": walls(s)}, f"/{s}", imported=True, created="now") for s in (1, 2)]
    assert run_counts(*folders) == {"cpu": 1, "cpu#2": 1}


@pytest.mark.parametrize(("imported", "why"), [(True, "repeat the NAME"), (False, "its price")])
def test_namesakes_keep_their_own_times_and_prices(imported, why):
    folders = [
        results({"gpu": target(walls(time), price_per_hour=price)}, f"/{time}", imported=imported)
        for time, price in ((200, 0.35), (40, 4))
    ]
    found = analyse(folders)
    kept = [(t.wall.seconds, t.price_per_hour) for t in found.cases[0].targets.values()]
    assert kept == [(200, 0.35), (40, 4)]
    assert why in found.notes[0].text


def test_the_price_of_a_folder_without_runs_is_not_dropped_in_silence():
    empty = results({"gpu": gpu([], price_per_hour=1)})
    whole = results({"gpu": gpu(walls(1), price_per_hour=2)}, "/b")
    for folders in ([empty, whole], [whole, empty]):
        assert "priced at 2 an hour. Another folder gives 1" in analyse(folders).notes[0].text


def test_a_target_that_never_ran_in_one_folder_is_not_a_second_target():
    unfinished, whole = results({"gpu": gpu([])}), results({"gpu": gpu(walls(1))}, "/b")
    assert run_counts(unfinished, whole) == run_counts(whole, unfinished) == {"gpu": 1}


@pytest.mark.parametrize(
    ("keys", "what"), [({"code_hash": "new"}, "code"), ({"params": {"n": "2"}}, "params.n")]
)
def test_other_code_or_params_are_a_warning(keys, what):
    folders = [results({"cpu": walls(4)}), results({"gpu": walls(1)}, "/b", **keys)]
    (found,) = [f for f in analyse(folders).cases[0].findings if f.code == "settings-differ"]
    assert (found.severity, list(found.evidence)) == ("warning", [what])


def test_cases_are_matched_by_value_even_where_set_removed_the_axis():
    swept = results({"cpu": [walls(8), walls(6)]}, sweep=[{"n": "1"}, {"n": "2"}])
    first, second = analyse([swept, results({"gpu": walls(2)}, "/b", params={"n": "2"})]).cases
    assert list(first.targets) == ["cpu"]
    assert second.speedups["gpu"].wall.ratio == 3


def test_a_case_that_the_baseline_lacks_has_no_speedups():
    folders = [
        results({"cpu": [walls(8)]}, sweep=[{"n": "1"}]),
        results({"gpu": [walls(1)]}, "/b", sweep=[{"n": "2"}]),
    ]
    assert [case.speedups for case in analyse(folders).cases] == [{}, {}]
