"""The top of the page: the answer, its chart, and the warnings."""

import html
import re
from pathlib import Path

import pytest

from runner import load_results
from runner.prices import Price
from runner.report import render
from runner.report.html.cost import cost_plots
from runner.report.html.styles import assign_styles
from runner.report.html.totals import total_charts
from tests.analysis.build import report, stepped_runs, walls
from tests.report import scenarios

SAMPLES = Path(__file__).parents[1] / "results/formats/v1"


def charts(found):
    drawn = total_charts(found, assign_styles(found))
    return {chart.title: [(bar.name, bar.text) for bar in chart.bars] for chart in drawn}


def text_of(found):
    return html.unescape(re.sub(r"<[^>]*>", "", render(found, "html")))


def test_on_a_real_h100_the_chart_shows_faster_training_in_a_longer_job():
    found = load_results(SAMPLES / "cnn-jax")
    (chart,) = total_charts(found, assign_styles(found))
    assert [(bar.name, bar.text) for bar in chart.bars] == [("cpu", "11.9 s"), ("gpu", "14.4 s")]
    cpu, gpu = ([part.percent for part in bar.parts] for bar in chart.bars)
    assert sum(gpu) / sum(cpu) == pytest.approx(1.21, abs=0.01)
    assert cpu[0] > 4 * gpu[0]


def test_projected_times_and_costs_are_marked():
    assert charts(scenarios.quick_on_two_gpus()) == {
        "Time for the whole job": [("gpu", "≈16 min 49 s"), ("cpu", "≈2 days 8 h")],
        "Cost of one run": [("gpu", "≈0.841"), ("cpu", "≈5.56")],
    }


def test_money_keeps_its_sign_on_bars_and_axes():
    prices = {"a": Price(1), "b": Price(2), "c": Price(9)}
    for price in prices.values():
        price.currency = "$"
    found = report({"a": walls(7200), "b": walls(1800), "c": walls(1200)}, prices=prices)
    assert charts(found)["Cost of one run"] == [("b", "$1.00"), ("a", "$2.00"), ("c", "$3.00")]
    (plot,) = cost_plots(found, assign_styles(found))
    assert [text for _, text in plot.y.ticks] == ["$0", "$1", "$2", "$3"]


def test_unequal_work_is_drawn_by_its_pace():
    assert list(charts(scenarios.early_stop())) == ["Time for each step after warm-up"]


def test_a_sweep_of_the_batch_size_on_one_target_is_drawn_by_its_samples_a_second():
    cases = [stepped_runs(50, 0.1, batch_size=32), stepped_runs(50, 0.2, batch_size=128)]
    found = report({"a": cases}, sweep=[{"batch_size": "32"}, {"batch_size": "128"}])
    assert list(charts(found).values()) == [[("batch_size=128", "640"), ("batch_size=32", "320")]]


def test_any_other_sweep_on_one_target_is_drawn_by_its_time():
    found = report({"a": [walls(90), walls(30)]}, sweep=[{"workers": "0"}, {"workers": "4"}])
    assert charts(found) == {
        "Time for the whole job": [("workers=4", "30.0 s"), ("workers=0", "90.0 s")]
    }


def test_a_cpu_is_not_compared_with_itself():
    found = load_results(SAMPLES / "compared")
    assert charts(found) == {}
    assert "Speedup over" not in text_of(found)


@pytest.mark.parametrize(
    "scenario", [scenarios.priced, scenarios.steps_only, scenarios.fallback, scenarios.early_stop]
)
def test_each_sentence_is_said_once(scenario):
    found = scenario()
    text = text_of(found)
    for sentence in found.answer.sentences:
        assert text.count(sentence.replace("`", "")) == 1
    for finding in found.cases[0].findings:
        if finding.code not in found.answer.told:
            assert text.count(finding.message.replace("`", "")) == 1
            assert text.count(finding.remedy.replace("`", "")) == 1
