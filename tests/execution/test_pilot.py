"""`repeats: auto`, on scripted machines."""

from tests.support.scripted import crashes, trains

# Stein's method gives 2 * (4.303 * 0.02 / ln 1.05)^2 = 6.2, so 7 runs.
VARIES_BY_2_PERCENT = [trains(wall_seconds=seconds) for seconds in (98, 100, 102)]
VARIES_WIDELY = [trains(wall_seconds=seconds) for seconds in (100, 130, 100)]


def fixed(work):
    return {entry["target"]: entry["repeats"] for entry in work.journal("repeats")}


def test_a_noisy_pilot_gets_the_most_runs_and_a_broken_one_no_more(scripted):
    scripted.job(targets={"a": {}, "broken": {}})
    scripted.script("a", *VARIES_WIDELY)
    scripted.script("broken", crashes())
    done = scripted.compare("--repeats", "Auto")

    assert (len(done.runs("a")), done.status("a"), len(done.runs("broken"))) == (30, "ok", 1)
    assert "The first 3 runs of a vary widely, so it gets 30, the maximum" in done.stderr
    assert "may be wider than 5%" in done.case["notes"][0]["text"]
    assert done.report["sources"][0]["invocation"][-2:] == ["--repeats", "Auto"]


def test_each_target_gets_its_own_number_which_later_runs_do_not_change(scripted):
    scripted.job(repeats="auto", targets={"a": {}, "b": {}})
    scripted.script("a", *VARIES_BY_2_PERCENT, trains(wall_seconds=500))
    scripted.script("b", trains(wall_seconds=50))
    done = scripted.compare()

    assert scripted.started() == "a0 b0 b1 a1 a2 b2 a3 a4 a5 a6"
    assert (done.code, fixed(scripted)) == (0, {"a": 7, "b": 3})
    assert "The first 3 runs of a show that it needs 7 in all." in done.stderr


def test_resume_keeps_the_number_that_the_pilot_fixed(scripted):
    scripted.job(repeats="auto")
    scripted.script("a", *VARIES_BY_2_PERCENT, trains(), [KeyboardInterrupt()], trains())
    assert scripted.compare().status() == "interrupted"
    done = scripted.resume()

    assert (done.code, len(done.runs())) == (0, 7)
    assert [entry["repeats"] for entry in scripted.journal("repeats")] == [7]


def test_resume_decides_for_a_pilot_that_had_just_ended(scripted):
    scripted.job(repeats="auto")
    scripted.script("a", *VARIES_BY_2_PERCENT)
    scripted.compare()
    journal = scripted.out / "journal.jsonl"
    journal.write_text(journal.read_text().partition('{"type":"repeats"')[0])
    assert scripted.stored_report().code == 1
    done = scripted.resume()

    assert (done.code, len(done.runs()), fixed(scripted)) == (0, 7, {"a": 7})
