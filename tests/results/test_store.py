import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runner import ResultsError, load_results
from runner.results.events import Epoch, Exit
from runner.results.journal import RunEnded
from runner.results.manifest import Manifest, StoredCase, StoredTarget
from runner.results.reader import read_results
from runner.results.writer import ResultsWriter


@pytest.fixture
def folder(tmp_path):
    manifest = Manifest(
        runner_version="0",
        created="2026-01-01T00:00:00+00:00",
        job="j",
        baseline="../a",
        targets={"../a": StoredTarget()},
        cases=(StoredCase(),),
    )
    run = ResultsWriter.create(tmp_path / "results", manifest).start_run(0, "../a", 0)
    run.add(Epoch(seconds=1.5, loss=math.nan), Epoch(seconds=0.1 + 0.2), Exit(wall_seconds=2))
    run.end(RunEnded(run=run.name, status="ok"))
    return tmp_path / "results"


@pytest.fixture
def events(folder):
    return folder / "runs/001-a/events.jsonl"


def test_events_come_back_exactly_from_strict_json(folder, events):
    first, second = read_results(folder).runs[0].all(Epoch)
    assert math.isnan(first.loss)
    assert second.seconds == 0.1 + 0.2
    assert json.loads(events.read_text().splitlines()[0])["loss"] == "NaN"


def test_a_torn_last_line_and_a_later_releases_additions_are_passed_over(folder, events):
    added = '{"type": "new"}\n{"type": "epoch", "se'
    events.write_text(events.read_text().replace('"loss"', '"new": 1, "loss"') + added)
    assert [epoch.seconds for epoch in read_results(folder).runs[0].all(Epoch)] == [1.5, 0.1 + 0.2]


def test_damage_that_could_change_a_figure_is_an_error(folder, events):
    events.write_text(events.read_text().replace("1.5", "-1.5"))
    with pytest.raises(ResultsError, match=r"events.jsonl:1 is damaged"):
        read_results(folder)
    events.unlink()
    with pytest.raises(ResultsError, match="is missing"):
        read_results(folder)


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "comparison.json").write_text('{"format_version": 99}')
    with pytest.raises(ResultsError, match="Upgrade"):
        read_results(folder)


def test_the_parent_of_results_points_to_the_newest(folder):
    with pytest.raises(ResultsError, match=f"newest one inside it is {folder}"):
        read_results(folder.parent)


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 2), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=6))
def test_any_damage_gives_a_report_or_our_error(folder, events, which, place, length, junk):
    path = (folder / "comparison.json", folder / "journal.jsonl", events)[which]
    whole = path.read_bytes()
    start = int(place * len(whole))
    path.write_bytes(whole[:start] + junk + whole[start + length :])
    try:
        outcome = load_results(folder).to_dict()["format_version"]
    except ResultsError as error:
        outcome = error.exit_code
    finally:
        path.write_bytes(whole)
    assert outcome in (1, 2)
