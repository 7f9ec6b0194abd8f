"""Results that earlier releases stored open whole. The samples are real, and are never edited."""

import json
from pathlib import Path

import pytest

from runner import load_results
from runner.report import FORMATS, render
from runner.results.journal import RepeatsFixed
from runner.results.manifest import FORMAT_VERSION
from runner.results.reader import read_results

SAMPLES = Path(__file__).parent / "formats"


def holds(read, stored):
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_version_has_a_sample():
    assert {path.name for path in SAMPLES.iterdir()} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("name", sorted(path.name for path in (SAMPLES / "v1").iterdir()))
def test_nothing_stored_in_version_1_is_dropped(name):
    folder = SAMPLES / "v1" / name
    results = read_results(folder)
    entries = [*results.facts.values(), *(e for r in results.runs for e in (r.started, r.ended))]
    entries += [RepeatsFixed(case=c, target=t, repeats=n) for (c, t), n in results.repeats.items()]

    manifest = json.loads((folder / "comparison.json").read_text())
    assert holds(results.manifest.model_dump(mode="json"), manifest)
    for stored in lines(folder / "journal.jsonl"):
        assert any(holds(entry.model_dump(mode="json"), stored) for entry in entries)
    for run in results.runs:
        stored = lines(folder / "runs" / run.started.run / "events.jsonl")
        assert holds([event.model_dump(mode="json") for event in run.events], stored)
    assert all("cpu" in render(load_results(folder), format) for format in FORMATS)


def test_a_comparison_of_version_1_gives_its_figures():
    (case,) = load_results(SAMPLES / "v1/compared").to_dict()["cases"]
    cpu, gpu, broken = case["targets"].values()
    first = cpu["runs"][0]

    assert (cpu["status"], gpu["status"], broken["status"]) == ("ok", "ok", "failed")
    assert [run["wall_seconds"] for run in cpu["runs"]] == pytest.approx([7.230922, 6.504788])
    assert first["train_seconds"] == pytest.approx(1.706160)
    assert first["epoch_seconds"] == pytest.approx([0.646259, 0.812204, 0.177655], abs=1e-6)
    assert first["loss"] == pytest.approx([0.460994, 0.129339, 0.120804], abs=1e-6)
    assert "Epoch 3/3" in Path(first["log"]).read_text()
    assert cpu["cost"] == pytest.approx(0.34 * 6.867855 / 3600)
    assert gpu["device"]["used"] == "cpu"
    wall = case["speedups"]["gpu"]["wall"]
    assert [wall[key] for key in ("ratio", "low", "high")] == pytest.approx(
        [0.857403, 0.600921, 1.223357], abs=1e-6
    )


def test_an_import_of_version_1_gives_its_figures():
    targets = load_results(SAMPLES / "v1/imported").to_dict()["cases"][0]["targets"]
    assert targets["cpu"]["runs"][0]["epoch_seconds"] == [3.1, 2.2]
    assert targets["gpu"]["runs"][0]["wall_seconds"] == 151


def test_stopped_runs_of_version_1_are_still_projected():
    (target,) = load_results(SAMPLES / "v1/quick").to_dict()["cases"][0]["targets"].values()
    assert [run["projection"]["epochs"] for run in target["runs"]] == [5, 5, 5]
    assert target["wall"]["seconds"] == pytest.approx(450.6, abs=0.1)


def test_automatic_repeats_of_version_1_keep_their_number():
    assert read_results(SAMPLES / "v1/auto").repeats == {(0, "cpu"): 12}
