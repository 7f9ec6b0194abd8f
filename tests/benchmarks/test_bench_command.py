import json
import sys

import pytest

from benchmarks import __main__ as command
from benchmarks.bench import JOBS, Bench, BenchError
from benchmarks.goals import Outcome, at_most
from runner.job import load_job
from runner.job.model import Overrides

KNOWN = ["probe", "quick-short", "quick-long"]


def test_benchmarks_are_chosen_by_name_or_family():
    assert command.choose([], KNOWN) == KNOWN
    assert command.choose(["quick-long", "quick"], KNOWN) == ["quick-long", "quick-short"]
    with pytest.raises(BenchError, match="'quik'; there are probe, "):
        command.choose(["quik"], KNOWN)


@pytest.mark.parametrize("path", sorted(JOBS.glob("*.yaml")), ids=lambda path: path.name)
def test_the_runner_accepts_the_job(path):
    assert load_job(path, Overrides()).targets


def test_a_command_gives_its_output_and_peak_memory(tmp_path):
    finished = Bench(tmp_path / "b").run("big", [sys.executable, "-c", "print(len(b'x' * 10**8))"])
    assert finished.stdout.read_text() == "100000000\n"
    assert finished.peak_memory_bytes > 1e8


def missing_its_goal(bench):
    return Outcome([at_most("Slow", 2, 1, "x")], {"seconds": 2})


def failing(bench):
    bench.run("broken", [sys.executable, "-c", "raise SystemExit('no engine')"])


def queued(bench):
    said = "Warning: Waiting for another comparison on this machine to end"
    bench.run("late", [sys.executable, "-c", f"import sys; sys.stderr.write({said!r})"])
    return Outcome([], {})


def interrupted(bench):
    raise KeyboardInterrupt


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(*benchmarks):
        named = {each.__name__: each for each in benchmarks}
        monkeypatch.setattr(command, "benchmarks", lambda: named)
        monkeypatch.setattr(sys, "argv", ["benchmarks", "--out", str(tmp_path / "out")])
        return command.main()

    return run


def test_a_missed_goal_is_reported_and_is_no_failure(run, capsys):
    assert run(missing_its_goal) == 0
    assert "| Slow | 2x | 1x at most | **no** |" in capsys.readouterr().out


def test_a_failed_command_gives_no_figure_and_stops_no_other_benchmark(run, capsys):
    assert run(failing, missing_its_goal) == 1
    printed = capsys.readouterr()
    assert "| failing | could not be measured |" in printed.out
    assert "| Slow |" in printed.out
    assert "no engine" in printed.err


def test_a_time_that_holds_a_wait_for_the_lock_is_marked(run, capsys):
    run(queued)
    assert "another comparison held up late | undisturbed | **no** |" in capsys.readouterr().out


def test_finished_figures_outlive_an_interruption(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(missing_its_goal, interrupted)
    figures = json.loads((tmp_path / "out" / "figures.json").read_text())
    assert figures["missing_its_goal"]["raw"] == {"seconds": 2}
