import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from runner.analysis import analyse, missed_speedups
from runner.errors import UsageError
from runner.report import FORMATS, render
from runner.results import events as ev
from tests.analysis.build import gpu, report, results, run, walls
from tests.report import scenarios


def terminal(found, **keys):
    return render(found, "terminal", **{"details": True} | keys)


def prose(found):
    return " ".join(terminal(found).split())


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("scenario", scenarios.ALL)
def test_every_line_without_a_path_fits_the_width(scenario, width):
    found = scenario()
    lines = (terminal(found, width=width) + terminal(found, width=width, details=False)).split("\n")
    assert max(cell_len(line) for line in lines if "/results/" not in line) <= width


@pytest.mark.parametrize("width", [40, 80])
def test_figures_stay_whole_whatever_the_names(width):
    assert "2.61x (2.55-2.67)" in terminal(scenarios.long_names(), width=width)


@pytest.mark.parametrize(
    ("scenario", "texts"),
    [
        (
            scenarios.full,
            ["Tesla T4 (1 of 4 GPUs)", "Xeon, 6 of 24 cores, 6 threads", "--diagnose"],
        ),
        (scenarios.failed, ["exited with code 1", "No module named 'cv2'", "opencv", "set aside"]),
        (scenarios.failed, ["Log: /results/a/runs/005/output.log", "late was not run"]),
        (scenarios.sweep, ["batch_size=128 gpu <- the winner changes"]),
        (scenarios.nine_machines, ["resolution", "38.0 s 1.00 s"]),
        (scenarios.stages, ["fit 2", "write-test cpu 6.15 s 50.0 MB", "model.keras (300 MB)"]),
        (scenarios.merged, ["cpu#2 is cpu from b.", "differs in its hardware and code"]),
    ],
)
def test_the_report_shows_what_was_measured(scenario, texts):
    shown = prose(scenario())
    assert [text for text in texts if text not in shown] == []


def test_with_prices_the_first_line_says_what_to_rent():
    assert terminal(scenarios.nine_machines()).startswith("Answer: Rent cpu-compiled-8")


def test_a_fallback_is_marked_in_every_row():
    rows = re.findall(r"^  gpu.*", terminal(scenarios.fallback()), re.MULTILINE)
    assert len(rows) == 4
    assert all(row.startswith("  gpu (on CPU)") for row in rows)


def test_the_totals_of_unequal_work_are_not_shown_as_a_speedup():
    assert set(re.findall(r"[\d.]+x", terminal(scenarios.early_stop()))) == {"2.00x"}


@pytest.mark.parametrize("place", scenarios.hostile())
def test_names_and_log_text_stay_plain_text(place):
    text = terminal(scenarios.hostile()[place], width=300)
    assert "[bold]<script>$x$ a|b =1+1 :smile:" in text
    assert text.replace("\n", "").isprintable()


def test_the_report_ends_with_its_folders_and_the_pages_that_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [tmp_path / "a", tmp_path / ("b" * 90)]
    folders[0].mkdir()
    (folders[0] / "report.html").touch()
    found = analyse([results({folder.name[0]: walls(2)}, folder) for folder in folders])
    assert terminal(found).splitlines()[-3:] == [
        "Results: a",
        f"Results: {'b' * 90}",
        "Report:  a/report.html",
    ]


def test_colour_adds_only_colour():
    found = scenarios.failed()
    coloured = terminal(found, colour=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured).split() == terminal(found).split()


def test_json_is_the_reports_dict():
    found = scenarios.priced()
    data = json.loads(render(found, "json"))
    assert data == found.to_dict()
    assert (data["format_version"], data["results_dirs"]) == (1, ["/results/a"])


def keys_of(data):
    named_by_the_user = {"params", "sweep", "fixed", "evidence", "versions", "final_metrics"}
    if isinstance(data, list):
        return set().union(*map(keys_of, data))
    if not isinstance(data, dict):
        return set()
    return set(data).union(*(keys_of(v) for k, v in data.items() if k not in named_by_the_user))


def test_every_json_key_is_documented():
    page = (Path(__file__).parents[2] / "docs/json-report.md").read_text()
    reports = [s().to_dict() for s in (scenarios.priced, scenarios.sweep, scenarios.stages)]
    keys = keys_of(reports) - {"cpu", "gpu", "write-test"}
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(UsageError, match="terminal, json"):
        render(scenarios.totals(), "pdf")


seconds = st.sampled_from([0, 5e-324, 1e-7, 0.5, 1, 30, 9e11])
maybe, small = st.none() | seconds, st.none() | st.integers(0, 3)
epoch = st.builds(
    ev.Epoch,
    **dict.fromkeys(["t", "wait_seconds", "step_seconds", "resolution_seconds"], maybe),
    **dict.fromkeys(["fit", "steps", "traces", "rss_bytes"], small),
    seconds=seconds,
    loss=st.none() | st.floats(),
)
event = st.one_of(
    st.builds(
        ev.Steps,
        fit=st.integers(0, 1),
        steps=st.sampled_from([1, 50]),
        seconds=seconds,
        samples=small,
        input_wait_seconds=maybe,
        loss=st.none() | st.floats(),
        approximate=st.booleans(),
    ),
    st.builds(ev.FitBegin, fit=st.integers(0, 3), batch_size=small),
    st.builds(ev.FitEnd, fit=st.integers(0, 3), seconds=seconds),
    st.builds(ev.Phase, name=st.just("load"), seconds=seconds),
    st.builds(ev.Usage, cpu_seconds=maybe, other_cpu_seconds=maybe, disk_read_bytes=small),
    st.builds(ev.Diagnosis, real_step_seconds=maybe, held_step_seconds=maybe),
)
any_runs = st.lists(
    st.builds(
        lambda epochs, events, wall, status: run(
            *epochs, *events, ev.Exit(wall_seconds=wall), status=status
        ),
        st.lists(epoch, max_size=6),
        st.lists(event, max_size=3),
        maybe,
        st.sampled_from(["ok", "ok", "ok", "failed", "wrong-device"]),
    ),
    max_size=3,
)


@settings(
    max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(any_runs, any_runs, st.booleans(), st.dictionaries(st.sampled_from("ab"), seconds))
def test_whatever_was_stored_can_be_reported(one, other, imported, prices):
    found = report({"a": one, "b": gpu(other)}, prices=prices, imported=imported)
    assert len(terminal(found, details=False).splitlines()) <= 24
    assert terminal(found).endswith("\n")
    assert all(render(found, format).endswith("\n") for format in FORMATS)
    assert missed_speedups(found, 1e300)
