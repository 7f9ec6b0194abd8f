"""Damage is an error that names the file. What a kill or a full disk leaves is no damage."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from runner import ResultsError
from runner.results.damage import event_faults
from runner.results.events import Epoch, Exit, Usage
from runner.results.journal import RunEnded
from runner.results.reader import read_results
from tests.support.scripted import trains

SAMPLES = Path(__file__).parent / "formats/v1"


@pytest.fixture
def compared(scripted):
    scripted.job(repeats=2, targets={"a": {}, "b": {}})
    scripted.script("a", trains(4, 4, 4))
    assert scripted.compare().code == 0
    return scripted


def cut(lines):
    whole = "".join(lines)
    return [whole[:end] for end in range(0, len(whole) - 1, 37)] + [
        "".join(lines[:end]) for end in range(len(lines))
    ]


def lost(lines):
    return ["".join(lines[:at] + lines[at + 1 :]) for at in range(len(lines))]


def repeated(lines):
    return ["".join(lines[: at + 1] + lines[at:]) for at in range(len(lines))]


def errors(folder, path, damage):
    """The message that each way to damage the file gives, or "" where the folder still opens."""
    messages, whole = [], path.read_text()
    for text in damage(whole.splitlines(keepends=True)):
        path.write_text(text)
        try:
            read_results(folder)
            messages.append("")
        except ResultsError as error:
            messages.append(error.cause)
    path.write_text(whole)
    return messages


def test_any_damage_to_the_events_of_a_good_run_names_the_file(compared):
    path = compared.out / "runs/001-a/events.jsonl"
    others = [(compared.out / "runs/002-b/events.jsonl").read_text()]
    others += [path.read_text().replace('"seconds":4.0', '"seconds":9.0', 1)]
    for damage in (cut, lost, repeated, lambda _: others):
        assert all(f"{path} is damaged" in said for said in errors(compared.out, path, damage))


def test_other_line_ends_and_spacing_are_no_damage(compared):
    before = compared.stored_report().report
    for path in compared.out.rglob("*.jsonl"):
        lines = [json.dumps(json.loads(line)) for line in path.read_text().splitlines()]
        path.write_bytes("\r\n\r\n".join(lines).encode())
    assert compared.stored_report().report == before


@pytest.mark.parametrize(
    ("run", "damages"),
    [("auto/runs/001-cpu", (cut, lost, repeated)), ("cnn-jax/runs/002-cpu", (cut, repeated))],
)
def test_damage_is_found_in_what_the_first_release_stored(tmp_path, run, damages):
    folder = shutil.copytree(SAMPLES / run.split("/")[0], tmp_path / run.split("/")[0])
    path = tmp_path / run / "events.jsonl"
    for damage in damages:
        assert all(f"{path} is damaged" in said for said in errors(folder, path, damage))


def test_an_epoch_that_the_first_release_stored_is_missed_by_its_time(tmp_path):
    folder = shutil.copytree(SAMPLES / "compared", tmp_path / "compared")
    path = folder / "runs/001-cpu/events.jsonl"
    said = zip(path.read_text().splitlines(), errors(folder, path, lost), strict=True)
    of_epochs = [message for line, message in said if '"type":"epoch"' in line]
    assert of_epochs[:2] == [f"{path} is damaged: an epoch is lost"] * 2


@pytest.mark.parametrize(
    ("ends", "faults"), [((2, 6, 8), ["an epoch is lost"]), ((2, 4, 6), []), ((2, 6, 10), [])]
)
def test_a_hole_in_an_uncounted_loop_is_told_from_an_early_stop(ends, faults):
    events = [Epoch(seconds=2, t=t, loop_pass=0, planned_epochs=4) for t in ends]
    events += [Usage(), Exit()]
    assert list(event_faults(events, 5, RunEnded(run="a", status="ok"), False, 99)) == faults


def test_an_import_of_the_first_release_may_not_lose_a_run_or_half_a_line(tmp_path):
    folder = shutil.copytree(SAMPLES / "imported", tmp_path / "imported")
    events, journal = folder / "runs/001-cpu/events.jsonl", folder / "journal.jsonl"
    assert errors(folder, events, lambda lines: ["", lines[0] + lines[1][:9]]) == [
        f"{events} is damaged: it is empty",
        f"{events} is damaged: it is cut short",
    ]
    assert errors(folder, journal, lambda lines: ["".join(lines[:2])]) == [
        f"{journal} is damaged: it does not list 002-gpu"
    ]


def test_a_repeated_or_lost_line_of_the_journal_is_named(compared):
    path = compared.out / "journal.jsonl"
    # The facts of a target come again with each `resume`, and they count nothing twice.
    twice = [said.partition(" is damaged")[0] for said in errors(compared.out, path, repeated)]
    assert twice == ["", "", *(f"{path}:{number}" for number in range(4, 12))]
    assert [said.partition(" is damaged: ")[2] for said in errors(compared.out, path, lost)] == [
        "the facts of a are lost",
        "the facts of b are lost",
        "the start of 001-a is lost",
        "the end of 001-a is lost",
        "the start of 002-b is lost",
        "the end of 002-b is lost",
        "the start of 003-b is lost",
        "",  # The last run of a target may have been killed. It is reported as interrupted.
        "the start of 004-a is lost",
        "",
    ]


def test_runs_that_the_journal_has_lost_are_named(compared, caplog):
    path = compared.out / "journal.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    assert compared.stored_report().code == 1
    assert f"{path} has lost lines. It does not list 004-a" in caplog.text
    path.unlink()
    assert f"{path} is missing" in compared.stored_report().stderr


@pytest.mark.parametrize(
    "damage", [lambda run: os.truncate(run / "events.jsonl", 9), shutil.rmtree]
)
def test_the_errors_command_opens_the_other_runs_and_resume_replaces_the_bad_one(compared, damage):
    damage(compared.out / "runs/004-a")
    refused = compared.resume()
    assert refused.code == 2
    subprocess.run(shlex.split(refused.stderr.rpartition("without it: ")[2]), check=True)

    rest = compared.stored_report()
    assert (rest.code, [run["status"] for run in rest.runs("a")]) == (1, ["ok", "interrupted"])
    done = compared.resume()
    assert (done.code, [run["epoch_seconds"] for run in done.runs("a")]) == (0, [[4, 4, 4]] * 2)


def test_the_name_of_a_deleted_run_is_not_used_again(scripted):
    scripted.job()
    scripted.script("a", [KeyboardInterrupt()], trains(1))
    scripted.compare()
    shutil.rmtree(scripted.out / "runs")
    assert scripted.resume().code == 0
    assert os.listdir(scripted.out / "runs") == ["002-a"]


@pytest.mark.parametrize("command", [("compare", "job.yaml"), ("import", "a=1s", "b=2s")])
def test_a_kill_at_any_write_leaves_a_folder_that_can_be_used(scripted, monkeypatch, command):
    """Copies the folder after each change to it, as a kill at that moment would have left it."""
    scripted.job()
    copies, numbers = [], itertools.count()

    def copy_after(change):
        def changed(path, *arguments, **options):
            result = change(path, *arguments, **options)
            if path.is_relative_to(scripted.out):
                copies.append(shutil.copytree(scripted.out, scripted.root / f"{next(numbers)}"))
            return result

        return changed

    with monkeypatch.context() as patch:
        for name in ("mkdir", "open", "rename"):
            patch.setattr(Path, name, copy_after(getattr(Path, name)))
        assert scripted.runner(*command, "--out", scripted.out).code == 0

    states = {tuple(sorted(p.relative_to(copy) for p in copy.rglob("*"))): copy for copy in copies}
    assert len(states) >= 7
    for folder in states.values():
        if not (folder / "comparison.json").exists():
            assert scripted.runner(*command, "--out", folder).code == 0
        else:
            assert scripted.runner("report" if "import" in command else "resume", folder).code == 0


@pytest.mark.parametrize(
    ("names", "code"),
    [(["runs/"], 0), (["runs/", "code.json"], 0), (["code.json"], 2), (["runs/", "runs/mine"], 2)],
)
def test_only_a_half_made_folder_is_taken_over(scripted, names, code):
    scripted.job()
    scripted.out.mkdir()
    for name in names:
        (scripted.out / name).mkdir() if name.endswith("/") else (scripted.out / name).touch()
    assert ("--out accepts this folder" in scripted.resume().stderr) == (code == 0)
    assert scripted.runner("compare", "job.yaml", "--out", scripted.out).code == code
