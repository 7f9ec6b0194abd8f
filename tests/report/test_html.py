import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.report import render, setup
from runner.report.html import axes, bars, cost, curves, gpus, sweep
from runner.report.html.plot import labels_at_line_ends
from runner.report.html.styles import assign_styles
from tests.analysis.build import fit, log, report, run, runs, walls
from tests.report import scenarios
from tests.several_gpus.test_scaling import LADDER


def drawn(chart, found):
    return chart(found, assign_styles(found))


@pytest.mark.parametrize(
    ("scenario", "sections"),
    [
        (scenarios.priced, "verdict cost speedups split epochs telemetry loss notes setup"),
        (scenarios.nine_machines, "verdict cost speedups epochs setup"),
        (scenarios.steps_only, "verdict speedups split steps telemetry loss setup"),
        (scenarios.totals, "verdict speedups setup"),
    ],
)
def test_only_sections_with_data_are_shown_in_order(scenario, sections):
    page = render(scenario(), "html")
    assert re.findall(r'<(?:header|section) id="(\w+)"', page) == sections.split()


def test_nine_targets_differ_in_both_colour_and_shape():
    found = assign_styles(scenarios.nine_machines()).values()
    assert len({style.colour for style in found}) == len({style.shape for style in found}) == 9


def test_every_run_has_a_line_and_its_warmup_is_marked():
    (plot,) = drawn(curves.epoch_plots, scenarios.full())
    assert [line.style.label for line in plot.lines] == ["cpu"] * 3 + ["gpu"] * 3
    assert [mark.x for mark in plot.marks if mark.hollow] == [plot.x.at(1)] * 6
    assert [band.end for band in plot.bands] == [plot.x.at(1.5)]


def test_the_warmup_of_a_later_fit_is_marked_too():
    (plot,) = drawn(curves.epoch_plots, scenarios.stages())
    assert {mark.x for mark in plot.marks if mark.hollow} == {plot.x.at(1), plot.x.at(4)}


def test_a_run_that_failed_is_dashed():
    found = report({"cpu": [run(*fit([2, 1])), run(*fit([2]), status="timeout")]})
    assert [line.dashed for line in drawn(curves.epoch_plots, found)[0].lines] == [False, True]


def test_targets_with_the_same_loss_do_not_hide_each_others_marks():
    (plot,) = drawn(curves.loss_plots, scenarios.full())
    cpu, gpu = ({m.x for m in plot.marks if m.style == style} for style in plot.styles)
    assert cpu.isdisjoint(gpu)


def test_a_diverged_loss_is_drawn_as_far_as_it_is_finite():
    found = report({"cpu": [run(*fit([1] * 5, loss=[-2, 1e30, 1e308, math.inf, math.nan]))]})
    assert len(drawn(curves.loss_plots, found)[0].lines[0].path.split()) == 2


def test_thinning_keeps_the_ends_and_a_lone_spike():
    points = [(at, 9.0 if at == 7777 else 1.0) for at in range(10_000)]
    kept = curves.thin(points, 100)
    assert len(kept) <= 100
    assert {points[0], points[7777], points[-1]} <= set(kept)


@pytest.mark.parametrize("count", [2, pytest.param(5_000, marks=pytest.mark.slow)])
def test_a_hundred_thousand_epochs_stay_under_five_megabytes(count):
    seconds = [1 + at * 7919 % 101 / 100 for at in range(100_000 // count)]
    side = [log(seconds, loss=seconds)] * (count // 2)
    assert len(render(report({"a": side, "b": side}, imported=True), "html").encode()) < 5e6


def test_speedups_are_the_headline_ones_fastest_first():
    found = report({"cpu": walls(400), "l4": walls(200), "h100": walls(50)})
    ((_, rows),) = drawn(bars.speedup_chart, found).groups
    assert [(row.name, row.text.split()[0]) for row in rows] == [
        ("h100", "8.00x"),
        ("l4", "2.00x"),
        ("cpu", "baseline"),
    ]


def test_bars_of_time_spent_are_shares_of_each_targets_own_run():
    ((_, rows),) = drawn(bars.split_groups, scenarios.full())
    assert [sum(part.percent for part in row.parts) for row in rows] == pytest.approx([100, 100])
    assert rows[1].parts[0].percent == pytest.approx(100 * 8 / 151, rel=0.02)


def test_a_step_is_split_into_training_and_waiting_for_input():
    ((_, (_, on_gpu)),) = drawn(bars.step_groups, scenarios.steps_only())
    assert [part.percent for part in on_gpu.parts] == pytest.approx([60, 40])
    assert on_gpu.text == "40% waiting (a step is 20.0 ms)"


def test_each_gpu_has_a_line_of_its_use_over_time():
    (plot,) = drawn(gpus.busy_plots, scenarios.quick_on_two_gpus())
    assert [len(line.path.split()) for line in plot.lines] == [12, 12]
    assert [(mark.x, mark.y) for mark in plot.marks] == [plot.place((12, 96)), plot.place((12, 60))]
    assert drawn(gpus.busy_plots, scenarios.full()) == []


def test_scaling_is_drawn_against_the_ideal():
    (plot,) = drawn(gpus.scaling_plots, report(LADDER))
    assert plot.lines[0].path.split()[-1] == "{:.2f},{:.2f}".format(*plot.place((4, 4)))
    assert (plot.marks[-1].x, plot.marks[-1].y) == pytest.approx(plot.place((4, 126 / 54)))


@pytest.mark.parametrize(
    ("seconds", "ticks"),
    [
        ([0.002, 0.004], "0, 1 ms, 2 ms, 3 ms, 4 ms"),
        ([50, 130], "0, 30 s, 1 min, 1 min 30 s, 2 min"),
        ([4044, 7000], "0, 30 min, 1 h, 1 h 30 min, 2 h"),
        ([60, 200_000], "1 min, 5 min, 30 min, 3 h, 24 h"),
    ],
)
def test_an_axis_gives_durations_as_people_say_them(seconds, ticks):
    assert ", ".join(text for _, text in axes.duration_axis(seconds).ticks) == ticks


def test_the_sweep_is_in_numeric_order_with_its_crossover_shaded():
    found = scenarios.sweep()
    (plot,) = drawn(sweep.sweep_plots, replace(found, cases=found.cases[::-1]))
    assert [text for _, text in plot.x.ticks] == ["8", "32", "128", "512"]
    assert [(band.start, band.end) for band in plot.bands] == [(plot.x.at(0), plot.x.at(2))]
    assert plot.marks[0].tip == "cpu, batch_size=8: 31.0 s"


def test_a_sweep_over_two_params_has_a_chart_for_each_value_of_one():
    plots = drawn(sweep.sweep_plots, scenarios.thirty_cases())
    assert [plot.title for plot in plots] == [f"units={2**n}" for n in range(5, 10)]


def test_unequal_work_is_drawn_neither_as_total_time_nor_as_cost():
    sides = {"a": [runs([5, 4, 4, 4, 4, 4])] * 2, "b": [runs([3, 2, 2])] * 2}
    found = report(sides, sweep=[{"n": "1"}, {"n": "2"}], prices={"a": 1, "b": 1})
    assert drawn(sweep.sweep_plots, found)[0].marks[-1].tip == "b, n=2: 2.00x"
    assert drawn(cost.cost_plots, found) == []


def test_the_dashed_line_joins_the_targets_that_none_beats_on_time_and_cost():
    sides = {"fast": walls(100), "cheap": walls(400), "neither": walls(500)}
    (plot,) = drawn(cost.cost_plots, report(sides, prices={"fast": 9, "cheap": 1, "neither": 2}))
    assert plot.lines[0].path.split() == [f"{m.x:.2f},{m.y:.2f}" for m in plot.marks[:2]]


def test_the_setup_says_once_what_all_targets_share():
    facts = dict(setup.details(scenarios.full()))
    assert facts[None]["Command"] == "python train.py"
    assert (facts["cpu"]["XLA"], facts["gpu"]["XLA"]) == ("off", "on")
    assert "Command" not in facts["gpu"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e99, 1e99), min_size=1, max_size=3))
def test_an_axis_holds_its_values_and_a_few_distinct_ticks(values):
    axis = axes.value_axis(values)
    assert all(-1e-6 <= axis.at(v) <= 100 + 1e-6 for v in [*values, *dict(axis.ticks)])
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 8


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(1e-6, 1e12), min_size=1, max_size=2))
def test_an_axis_of_durations_has_a_few_distinct_ticks(values):
    axis = axes.duration_axis(values)
    assert 2 <= len({text for _, text in axis.ticks}) == len(axis.ticks) <= 8


def test_labels_of_lines_that_end_together_are_spread_in_order():
    names = list(assign_styles(scenarios.nine_machines()).values())
    placed = labels_at_line_ends({style: 99 + at / 10 for at, style in enumerate(names)})
    assert [label.style for label in placed] == names
    assert placed[-1].y == pytest.approx(100)
    assert placed[1].y - placed[0].y > 5
