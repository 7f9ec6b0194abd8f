"""How the formats show steps, for jobs with and without epochs."""

import csv
import re

import pytest

from runner.report import render, setup, tables
from runner.report.html import curves
from runner.report.html.styles import assign_styles
from runner.results import events as ev
from tests.analysis.build import report, run, runs, stepped, stepped_runs, target
from tests.report import scenarios


def cells(table):
    return {r.name: dict(zip(table.columns, r.cells, strict=True)) for r in table.rows if r.cells}


def only_plot(chart, found):
    (plot,) = chart(found, assign_styles(found))
    return plot


def xs(line):
    return [point.split(",")[0] for point in line.path.split()]


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_a_job_without_epochs_shows_its_steps_and_never_speaks_of_epochs(format):
    text = re.sub(r"<[^>]*>", "", render(scenarios.steps_only(), format, details=True))
    assert "epoch" not in text.lower()
    figures = ["2000", "20.0 ms", "1600", "40%", "9.00 s", "4.00 s", "3.00 GB", "10.0x", "torch"]
    assert [figure for figure in figures if figure not in text] == []


def test_the_ratio_of_a_job_without_epochs_is_by_the_step_and_is_given_once():
    found = scenarios.steps_only()
    assert cells(tables.speedups_table(found))["gpu"]["steady step"].startswith("10.0x (")
    assert cells(tables.steps_table(found))["gpu"] == {
        "count": "2000",
        "steady step": "20.0 ms",
        "samples/s": "1600",
        "input wait": "40%",
    }


def test_a_job_with_epochs_gets_both_ratios():
    keys = {"epochs": 3, "validation": 10.0, "scales": [1]}
    found = report({"a": stepped_runs(100, 0.4, **keys), "b": stepped_runs(100, 0.1, **keys)})
    assert cells(tables.speedups_table(found))["b"]["steady epoch"] == "2.50x"
    assert cells(tables.steps_table(found))["b"]["speedup"] == "4.00x"


def test_ranks_are_shown_and_steps_of_unlike_size_get_no_ratio():
    found = scenarios.two_ranks()
    assert cells(tables.steps_table(found)) == {
        "one": {"count": "400", "ranks": "1", "steady step": "100 ms", "samples/s": "320"},
        "two": {"count": "200", "ranks": "2", "steady step": "100 ms", "samples/s": "640"},
    }
    assert [row["fit"] for row in csv.DictReader(render(found, "csv").splitlines())] == ["1"] * 8


@pytest.mark.parametrize(
    ("framework", "libraries"),
    [("torch", ""), ("lightning", ", lightning"), ("keras", ", keras 3"), (None, ", keras 3")],
)
def test_the_setup_names_the_framework_and_no_library_that_went_unused(framework, libraries):
    job = runs([2], ev.Settings(framework=framework, backend="torch"))
    found = report({"a": target(job, versions={"torch": "2", "keras": "3"})})
    assert setup.summaries(found)["a"][1] == f"docker, torch 2{libraries}"


def test_each_stage_without_epochs_shows_its_steps():
    job = [run(*stepped(100, 0.1), *stepped(400, 0.5, number=1))]
    assert cells(tables.fits_table(report({"a": job})))["a"] == {
        "calls": "1",
        "steps": "400",
        "train": "3 min 20 s",
        "steady step": "500 ms",
    }


def test_the_csv_has_one_row_for_a_run_of_steps():
    rows = list(csv.DictReader(render(scenarios.steps_only(), "csv").splitlines()))
    expected = {"ranks": 1, "run_steps": 2000, "steady_step_seconds": 0.02}
    expected |= {"samples_per_second": 1600, "input_wait_share": 0.4, "run_warmup_seconds": 9}
    expected |= {"run_validation_seconds": 4, "gpu_peak_memory_bytes": 3e9}
    assert {key: float(rows[4][key]) for key in expected} == pytest.approx(expected)
    assert [(row["framework"], row["epoch"], row["steps"]) for row in rows] == [
        ("torch", "", "")
    ] * 6


def test_charts_go_by_the_step_with_the_warmup_marked():
    plot = only_plot(curves.step_plots, scenarios.steps_only())
    assert (plot.x_title, plot.y_title) == ("Step", "Time for each step")
    assert plot.x.ticks[-1] == (2000, "2,000")
    assert [mark.x for mark in plot.marks if mark.hollow] == [plot.x.at(1)] * 6
    assert plot.marks[-1].y == pytest.approx(plot.place((2000, 0.0202))[1])
    assert [band.end for band in plot.bands] == [plot.x.at(1.5)]


def test_an_approximate_window_gives_its_loss_but_not_its_time():
    events = stepped(8, 0.1, loss=1.0)
    events[3] = ev.Steps(fit=0, steps=2, seconds=50, loss=1.0, approximate=True)
    found = report({"a": [run(*events)]})
    pace, loss = only_plot(curves.step_plots, found), only_plot(curves.loss_plots, found)
    assert xs(pace.lines[0]) == [f"{pace.x.at(step):.2f}" for step in (1, 2, 8)]
    assert (len(xs(loss.lines[0])), pace.y.high < 1) == (4, True)


@pytest.mark.parametrize(
    ("other", "step_lines", "epoch_lines"),
    [
        (stepped_runs(50, 0.1, epochs=1), 6, 0),
        (stepped_runs(50, 0.1, epochs=2), 6, 0),
        (runs([5, 5]), 3, 6),
    ],
)
def test_one_epoch_gets_no_chart_unless_a_target_has_only_epochs(other, step_lines, epoch_lines):
    found = report({"a": stepped_runs(50, 0.1, epochs=1), "b": other})
    assert len(only_plot(curves.step_plots, found).lines) == step_lines
    plots = curves.epoch_plots(found, assign_styles(found))
    assert sum(len(plot.lines) for plot in plots) == epoch_lines


def test_a_job_with_epochs_is_drawn_by_the_epoch_and_by_the_step():
    assert only_plot(curves.epoch_plots, scenarios.two_ranks()).x_title == "Epoch"
    assert only_plot(curves.step_plots, scenarios.two_ranks()).x_title == "Step"


def test_the_steps_of_an_epoch_that_was_cut_short_are_drawn_for_slow_and_fast_alike():
    plot = only_plot(curves.step_plots, scenarios.quick_on_two_gpus())
    assert plot.x.log
    assert xs(plot.lines[0]) == [f"{plot.x.at(step):.2f}" for step in range(1, 6)]
    assert plot.lines[1].path.split()[1] == "{:.2f},{:.2f}".format(*plot.place((2, 0.005)))
