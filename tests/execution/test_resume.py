"""`runner resume`, on scripted machines. test_real_faults.py kills real runners."""

import pytest

from runner.errors import NotReadyError
from runner.results.events import Epoch
from tests.support.scripted import crashes, trains

TWO = {"a": {}, "b": {}}
KEYS = {"targets": TWO, "env": {"RATE": "1", "TOKEN": "old"}}


@pytest.fixture
def interrupted(scripted):
    """A comparison that Ctrl-C ended during b's only run."""
    scripted.job(**KEYS)
    scripted.script("b", [Epoch(seconds=9), KeyboardInterrupt()], trains(1, 1))
    assert scripted.compare().code == 130
    return scripted


def test_only_what_is_missing_runs_with_the_seed_that_it_would_have_had(scripted):
    scripted.job(repeats=3, seed=10, targets=TWO)
    scripted.script("a", trains(2), [Epoch(seconds=9), KeyboardInterrupt()], trains(3))
    assert scripted.compare().code == 130
    done = scripted.resume()

    assert (done.code, scripted.started()) == (0, "a0 b0 b1 a1 a1 a2 b2")
    assert [run["epoch_seconds"] for run in done.runs("a")] == [[2], [3], [3]]
    assert [request.options.seed for request in scripted.engines["a"].requests] == [10, 11, 11, 12]


def test_a_journal_that_ends_anywhere_is_resumed_with_no_run_lost_or_repeated(scripted):
    scripted.job(repeats=2, targets=TWO)
    scripted.compare()
    journal = scripted.out / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    assert len(lines) == 10

    for whole, torn in enumerate(lines):
        kept = "".join(lines[:whole])
        journal.write_text(kept + torn[: 20 * (whole % 3)])
        done = scripted.resume()

        assert done.code == 0
        assert journal.read_text().startswith(kept)
        ok = {end["run"] for end in scripted.journal("run-ended") if end["status"] == "ok"}
        made = [
            (r["target"], r["repeat"]) for r in scripted.journal("run-started") if r["run"] in ok
        ]
        assert sorted(made) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
        assert [len(done.runs(name)) for name in TWO] == [2, 2]


def test_a_torn_journal_is_reported_and_resumed(interrupted):
    journal = interrupted.out / "journal.jsonl"
    journal.write_text(journal.read_text()[:-30])
    interrupted.write("added-later.txt", "not part of this comparison")

    before = interrupted.stored_report()
    assert (before.code, before.status("a"), before.status("b")) == (1, "ok", "interrupted")
    after = interrupted.resume()
    assert after.code == 0
    assert after.runs("a")[0]["epoch_seconds"] == before.runs("a")[0]["epoch_seconds"]
    assert [run["epoch_seconds"] for run in after.runs("b")] == [[1, 1]]
    assert interrupted.resume().report == after.report


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"script": "print('edited')"}, "code has changed: train.py"),
        ({"env": {"RATE": "2", "TOKEN": "old"}}, "has changed: the values of env (RATE)"),
        ({"command": "python train.py 9 9"}, "has changed: command, params or env"),
        ({"repeats": "auto"}, "has changed: repeats\n"),
    ],
)
def test_changed_code_or_settings_are_refused(interrupted, changes, said):
    interrupted.job(**KEYS | changes)
    done = interrupted.resume()
    assert (done.code, interrupted.started()) == (2, "a0 b0")
    assert said in done.stderr


def test_a_token_a_price_and_the_timeout_may_change(interrupted):
    interrupted.job(targets=TWO, env={"RATE": "1", "TOKEN": "new"}, price_per_hour=3, timeout="1h")
    assert interrupted.resume().code == 0


@pytest.mark.parametrize("where", [{}, {"cloud": {"accelerators": "T4"}}], ids=["own", "rented"])
def test_changed_hardware_is_refused_and_does_not_spoil_a_later_resume(scripted, where):
    scripted.job(**where)
    scripted.script("a", [KeyboardInterrupt()], trains(2))
    scripted.compare()
    scripted.facts["cpu_model"] = "Z80"
    refused = scripted.resume()

    assert refused.code == 2
    assert "the CPU was Xeon, is Z80" in refused.stderr
    scripted.facts["cpu_model"] = "Xeon"
    assert scripted.resume().code == 0


def test_a_dropped_target_stays_dropped_and_one_that_had_no_machine_runs(scripted):
    scripted.job(repeats=2, targets={"a": {}, "b": {"cloud": {"accelerators": "T4"}}})
    scripted.script("a", crashes())
    scripted.machines["T4"].hold_error = NotReadyError("sold out")
    scripted.compare()
    scripted.machines["T4"].hold_error = None
    done = scripted.resume()

    assert [run["status"] for run in done.runs("a")] == ["failed"]
    assert [run["status"] for run in done.runs("b")] == ["ok", "ok"]


def test_imported_logs_cannot_be_resumed(cli):
    cli.runner("import", "cpu=394s", "--out", cli.out)
    done = cli.resume()
    assert done.code == 2
    assert "holds imported logs" in done.stderr
