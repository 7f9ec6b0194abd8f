"""Work that a quick run would miss, and a length that the user gives, through the command."""

import shutil
from pathlib import Path

import pytest

from runner.results.events import Epoch, Exit, Stop, Unseen

CASES = Path(__file__).parent / "cases"
BRANCH = Unseen(kind="branch", place="train.py:5", times=4)


def stopped(seconds, *unseen):
    loop = {"loop": "train.py:3", "loop_pass": 0}
    stop = Stop(epochs_left=195, steady_epochs=4, unseen=unseen, **loop)
    return [
        1,
        *[Epoch(seconds=seconds, **loop)] * 5,
        stop,
        Exit(code=0, wall_seconds=1 + 5 * seconds),
    ]


def compare(scripted, *unseen, prices=(1, 3)):
    targets = {
        name: {"price_per_hour": x} for name, x in zip(("slow", "fast"), prices, strict=True)
    }
    scripted.job(targets=targets, repeats=3)
    scripted.script("slow", stopped(1.0, *unseen))
    scripted.script("fast", stopped(0.25, *unseen))
    return scripted.compare("--quick").case


def test_nothing_is_called_the_cheapest_if_work_was_unseen(scripted):
    assert compare(scripted)["cheapest"]["target"] == "fast"
    case = compare(scripted, BRANCH)
    assert (case["cheapest"], case["fastest"]["target"]) == (None, "fast")
    assert "only for the work that --quick timed" in " ".join(case["verdict"])
    found = next(each for each in case["findings"] if each["code"] == "unseen-work")
    assert "left out the branch at train.py:5 (due 4 times)" in found["message"]


def test_a_cache_that_was_not_measured_widens_the_interval(scripted):
    case = compare(scripted, Unseen(kind="cache", place="Decoded", saves_share=0.8))
    wall = case["speedups"]["fast"]["wall"]
    assert wall["low"] < 1 < 12 < wall["high"]
    assert "`warmup: 1`" in str(case["findings"])


def test_total_steps_reaches_each_targets_probe_and_the_flag_wins(scripted):
    scripted.job(total_steps=500, targets={"a": {}, "b": {"total_steps": 250}})
    scripted.compare("--quick")
    done = scripted.compare("--quick", "--total-steps", "70")
    given = [[x.options.total_steps for x in scripted.engines[name].requests] for name in "ab"]
    assert given == [[500, 70], [250, 70]]
    assert "--total-steps 70" in " ".join(done.report["sources"][0]["invocation"])


@pytest.mark.parametrize("text", ["0", "-3", "1.5", "many"])
def test_total_steps_must_be_a_whole_number(scripted, text):
    scripted.job()
    done = scripted.compare("--quick", f"--total-steps={text}")
    assert done.code == 2
    assert "--total-steps" in done.stderr
    assert "is not a whole number from 1" in done.stderr


def test_total_steps_without_quick_gets_a_warning(scripted):
    scripted.job()
    assert "no effect without --quick" in scripted.compare("--total-steps", "70").stderr


def run_case(cli, name):
    shutil.copytree(CASES / name, cli.folder, dirs_exist_ok=True)
    done = cli.compare("--quick", "--repeats", "1", "--engine", "process")
    assert done.code == 0, done.stderr
    return done.case


@pytest.mark.slow
@pytest.mark.real
def test_a_rare_evaluation_is_named_by_its_line(cli):
    case = run_case(cli, "rare-evaluation")
    found = [each["evidence"] for each in case["findings"] if each["code"] == "unseen-work"]
    assert found == [{"unseen": [{"kind": "branch", "place": "train.py:8", "times": 4}]}] * 2
    assert case["cheapest"] is None


@pytest.mark.slow
@pytest.mark.real
def test_a_loader_that_caches_is_timed_in_a_later_epoch(cli):
    case = run_case(cli, "loader-caches")
    assert case["speedups"]["fast"]["train"]["ratio"] > 2
    assert "unseen-work" not in str(case["findings"])
