import csv
import io
import math
import re
from pathlib import Path

import pytest

from runner.report import render
from runner.report.csv import STEP_COLUMNS
from tests.analysis.build import fit, report, run, runs, target
from tests.report import scenarios


def rows(found):
    return list(csv.DictReader(io.StringIO(render(found, "csv"))))


def column(found, name):
    return [row[name] for row in rows(found)]


def test_each_epoch_is_a_row_that_also_holds_its_run():
    learnt = fit([3.0, 1.25], loss=[2.5, -0.5], metrics={"accuracy": 0.75})
    found = report({"cpu": [run(*learnt)]}, prices={"cpu": 0.5}, params={"units": "8"})
    older = [line.rsplit(",", len(STEP_COLUMNS))[0] for line in render(found, "csv").splitlines()]
    assert older[1:] == [
        "cnn,1,cpu,cpu,Xeon,false,0.5,1,ok,false,10.25,4.25,1.25,1,1,true,3.0,100,2.5,8,0.75",
        "cnn,1,cpu,cpu,Xeon,false,0.5,1,ok,false,10.25,4.25,1.25,2,1,false,1.25,100,-0.5,8,0.75",
    ]


@pytest.mark.parametrize("scenario", scenarios.ALL)
def test_the_epochs_are_those_of_the_json_report(scenario):
    found = scenario()
    targets = [t for case in found.to_dict()["cases"] for t in case["targets"].values()]
    expected = [s for t in targets for each in t["runs"] for s in each["epoch_seconds"]]
    assert [float(s) for s in column(found, "epoch_seconds") if s] == expected


def test_totals_have_a_row_each():
    shown = [(r["target"], r["wall_seconds"], r["epoch"]) for r in rows(scenarios.totals())]
    assert shown == [("cpu", "394.0", ""), ("gpu", "151.0", "")]


def test_failures_and_targets_that_never_ran_are_not_lost():
    shown = [(r["target"], r["run"], r["status"]) for r in rows(scenarios.failed())]
    assert shown[-4:] == [
        ("old", "1", "failed"),
        ("old", "2", "failed"),
        ("gpu", "1", "wrong-device"),
        ("late", "", "interrupted"),
    ]


def test_a_sweeps_params_are_columns():
    pairs = {(row["case"], row["param_batch_size"]) for row in rows(scenarios.sweep())}
    assert pairs == {("1", "8"), ("2", "32"), ("3", "128"), ("4", "512")}


def test_a_diverged_loss_is_not_taken_for_a_missing_one():
    found = report({"cpu": [run(*fit([1, 1, 1], loss=[None, math.inf, math.nan]))]})
    assert column(found, "loss") == ["", "inf", "nan"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((formula, f"'{formula}") for formula in ("=1+1", "+A1", "-1+1", "@SUM(A1)", " =1")),
        *((harmless, harmless) for harmless in ("-1", "-1e-3", "+.5", "010", 'a,"b"', "a=1")),
        ("\t=1", r"\t=1"),
    ],
)
def test_only_text_that_could_be_a_formula_gets_an_apostrophe(text, cell):
    found = report({text: target(runs([2]), params={"p": text})}, job=text)
    assert {row[key] for row in rows(found) for key in ("job", "target", "param_p")} == {cell}


@pytest.mark.parametrize("place", ["target", "param", "value", "job"])
def test_names_stay_plain_text(place):
    text = render(scenarios.hostile()[place], "csv")
    assert "[bold]<script>$x$ a|b =1+1 :smile:" in text
    assert text.replace("\n", "").isprintable()
    assert len({len(row) for row in csv.reader(text.splitlines())}) == 1


def test_every_column_is_documented():
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    assert set(rows(scenarios.totals())[0]) <= set(re.findall(r"`(\w+)`", page))
