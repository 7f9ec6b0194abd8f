"""What a comparison says while it runs, on a scripted machine."""

from itertools import chain

import pytest

from runner.cli.progress import _LiveObserver
from runner.progress import PlannedRun, Progress
from runner.results.events import Epoch, Exit, FitBegin, FitEnd, Steps, Unstopped, Untimed
from tests.analysis.build import stepped, windows
from tests.support.scripted import Clock, trains

DONE = Exit(code=0, wall_seconds=99)


def shown(scripted, *events, flags=(), **keys):
    scripted.job(**keys)
    scripted.script("a", [*events, DONE])
    lines = scripted.compare(*flags).stderr.splitlines()
    return [line.removeprefix("[1/1] a, run 1: ") for line in lines[1:]]


def following(*events):
    progress = Progress(stops_early=False, clock=Clock())
    run = progress.start(PlannedRun(case=0, target="a", repeat=0, label="a"))
    for event in events:
        run.add(event)
    return run, progress


def plan(fit=0, **planned):
    return FitBegin(fit=fit, inferred=True, **planned)


def test_progress_counts_runs_and_estimates_the_time_left(scripted):
    scripted.job(repeats=2)
    scripted.script("a", [FitBegin(fit=0, planned_epochs=4), *trains(3, 3, 3, 3)])

    assert scripted.compare().stderr.splitlines() == [
        "[1/2] a, run 1: started",
        "[1/2] a, run 1: epoch 1/4 took 3.00 s, about 0:22 left",
        "[1/2] a, run 1: epoch 3/4 took 3.00 s, about 0:16 left",
        "[1/2] a, run 1: 13.00 s",
        "[2/2] a, run 2: started, about 0:13 left",
        "[2/2] a, run 2: epoch 1/4 took 3.00 s, about 0:09 left",
        "[2/2] a, run 2: epoch 3/4 took 3.00 s, about 0:03 left",
        "[2/2] a, run 2: 13.00 s",
    ]


def test_planned_steps_give_the_time_left_and_a_slow_first_step_does_not(scripted):
    events = windows(200, 0.125, first_seconds=30)
    assert shown(scripted, plan(planned_total_steps=200), *events) == [
        "step 1/200",
        "step 8/200 at 125 ms, about 0:24 left",
        "step 64/200 at 125 ms, about 0:17 left",
        "step 128/200 at 125 ms, about 0:09 left",
        "step 192/200 at 125 ms, about 0:01 left",
        "99.00 s, 200 steps",
    ]


def test_a_loop_without_a_plan_shows_no_end(scripted):
    assert shown(scripted, *stepped(20, 0.1)) == ["step 8 at 100 ms", "99.00 s, 20 steps"]


def advice(scripted, *events, **keys):
    lines = " ".join(" ".join(shown(scripted, *events, **keys)).split()).split("At this pace, ")
    return [line.partition(". With --quick")[0] for line in lines[1:]]


def test_a_long_comparison_names_quick_once_and_as_soon_as_its_pace_is_known(scripted):
    events = plan(planned_total_steps=1000), *windows(20, 0.5)
    assert advice(scripted, *events, repeats=3) == ["the runs need about 24:56 more"]


def test_without_a_plan_quick_is_named_once_the_repeats_must_take_ten_minutes(scripted):
    said = advice(scripted, plan(), *windows(500, 0.5), repeats=3)
    assert said == ["the runs need at least 7:28 more"]  # Twice the 224 s of the first 7 windows.


@pytest.mark.parametrize(
    ("events", "keys"),
    [
        ([FitBegin(fit=0, planned_epochs=100), *trains(60, *[1] * 99)], {}),
        ([plan(planned_total_steps=1000), *windows(20, 0.5)], {}),
        ([plan(planned_total_steps=9000), *windows(20, 0.5)], {"flags": ["--quick"]}),
        (trains(*[100] * 9), {"epoch_pattern": "epoch", "repeats": 3}),
    ],
    ids=["slow first epoch", "short", "quick already", "cannot be stopped"],
)
def test_quick_is_not_named_where_it_would_not_help(scripted, events, keys):
    assert advice(scripted, *events, **keys) == []


def test_ranks_are_one_training(scripted):
    events = [plan(planned_epochs=2, planned_steps=64), *stepped(64, 0.125, epochs=2)[1:]]
    ranks = [
        [event.model_copy(update={"rank": rank, "fit": 1 - rank}) for event in events]
        for rank in (1, 0)
    ]
    assert shown(scripted, *chain(*zip(*ranks, strict=True))) == [
        "step 8/128 at 125 ms, about 0:15 left",
        "step 64/128 at 125 ms, about 0:08 left",
        "epoch 1/2 done, step 128/128 at 125 ms, about 0:00 left",
        "99.00 s, 128 steps",
    ]


def test_the_time_left_includes_the_validations_to_come():
    events = stepped(10, 0.5, epochs=1, validation=3)[1:-1]
    _, progress = following(plan(planned_epochs=5, planned_steps=10), *events)
    assert progress.seconds_left() == 4 * (5 + 3)


def test_windows_that_say_nothing_of_the_pace_only_count():
    odd = [
        Steps(fit=0, steps=1, seconds=9, **why) for why in ({"approximate": True}, {"traces": 1})
    ]
    run, _ = following(plan(), *windows(8, 0.5), *odd * 4)
    assert (run.steps, run.step_seconds) == (16, 0.5)


def test_a_scripts_own_epochs_replace_the_inferred_ones():
    inferred, own = Epoch(fit=0, seconds=1), Epoch(seconds=2, loop="t.py:3", planned_epochs=5)
    run, progress = following(plan(), inferred, own, own, inferred)
    assert (run.epochs, run.planned_epochs, progress.seconds_left()) == (2, 5, 6)


def test_fits_add_up_and_those_side_by_side_end_with_the_slowest():
    first = [plan(planned_total_steps=100), *windows(8, 1), FitEnd(fit=0, seconds=8)]
    both = [plan(1, planned_total_steps=20), plan(2, planned_total_steps=20)]
    run, progress = following(*first, *both, *windows(8, 2, number=1), *windows(8, 1, number=2))
    assert (run.steps, run.planned_steps, progress.seconds_left()) == (24, 48, 24)


def test_an_untimed_fit_is_told_of_once_and_its_steps_are_dropped(scripted):
    scripted.job(repeats=2)
    untimed = Untimed(fit=0, reason="its optimizer is unknown")
    scripted.script("a", [plan(), *windows(2, 1), untimed, untimed, *windows(9, 1), DONE])
    assert [line for line in scripted.compare().stderr.splitlines() if "step" in line] == [
        "Warning: The steps of a cannot be timed: its optimizer is unknown."
    ]


def test_a_job_that_quick_does_not_stop_gets_its_time_left(scripted):
    events = [plan(planned_total_steps=128), Unstopped(reason="it cannot"), *windows(8, 0.5)]
    assert "step 8/128 at 500 ms, about 1:00 left" in shown(scripted, *events, flags=["--quick"])


def test_steps_that_will_outlast_the_vm_are_told_of_early(scripted):
    events = [plan(planned_total_steps=7208), *windows(8, 1)]
    lines = shown(scripted, *events, cloud={"accelerators": "T4", "max_hours": 1})
    assert "the runs need about 2:00:00 more, and the VM ends in 59:52" in " ".join(lines)


def test_an_hour_of_steps_prints_about_a_line_a_minute(scripted):
    assert 60 < len(shown(scripted, *[Steps(fit=0, steps=10, seconds=4)] * 900)) < 90


def test_the_live_line_has_epochs_steps_and_the_time_left():
    events = stepped(100, 0.25, epochs=1, tail=20)[1:-1]
    observer = _LiveObserver()
    observer.run_started(*following(plan(planned_epochs=4, planned_steps=100), *events))
    assert [line.plain for line in observer.__rich__().renderables] == [
        "[1/1] a, run 1: epoch 1/4 done, step 120/400 at 250 ms, about 1:10 left"
    ]
