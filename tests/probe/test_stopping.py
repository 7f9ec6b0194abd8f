"""Where `--quick` stops a training and what is projected from that, on a fake clock."""

import random
from contextlib import suppress

import pytest

from runner.execution.run import QUICK_WINDOW_SECONDS
from runner_probe.job import channel
from runner_probe.job.hooks import loop
from runner_probe.job.quick import pace
from runner_probe.job.quick.stopper import QuickOptions
from tests.probe.harness import Events, run, stored_events
from tests.probe.scripted import STARTED, FakeClock, Killed, ScriptedFit, capture

WINDOW = QUICK_WINDOW_SECONDS
QUICK = QuickOptions(WINDOW)


@pytest.fixture
def sent(monkeypatch):
    return capture(monkeypatch)


def laps(*seconds):
    return [(each, 1) for each in seconds]


def test_warmup_is_the_first_lap_and_the_slow_ones_after_it():
    assert pace.warmup_laps(laps(9, 1, 1, 1, 1, 1), share=0) == 1
    assert pace.warmup_laps(laps(9, 3, 1.3, 1.2, 1, 1, 1, 1), share=0) == 3
    assert pace.warmup_laps(laps(9, *[1] * 20)) == 6
    assert pace.warmup_laps(laps(9)) == 1


def test_a_pace_needs_a_second_of_warmup_and_most_of_a_window():
    assert pace.settled_steps(laps(9, *[0.25] * 9), 1000, WINDOW, 1) is None
    assert pace.settled_steps(laps(9, *[0.25] * 10), 1000, WINDOW, 1) == 5
    assert pace.settled_steps(laps(9, *[0.25] * 5), 1000, WINDOW, 0.5) == 3


def test_steps_of_ten_seconds_need_three_after_the_first():
    assert pace.settled_steps(laps(20, 10, 10), 1000, WINDOW, 1) is None
    assert pace.settled_steps(laps(20, 10, 11, 9.5), 1000, WINDOW, 1) == 1


def test_a_gentle_trend_counts_only_if_much_work_is_left():
    rising = laps(9, *(1 + n / 1000 for n in range(16)))
    assert pace.settled_steps(rising, 10, WINDOW, 1) is not None
    assert pace.settled_steps(rising, 10_000, WINDOW, 1) is None


@pytest.mark.parametrize("left", [10**6, 2**62, 0], ids=["long", "endless", "unknown"])
def test_irregular_steps_are_timed_for_longer_up_to_a_limit(left):
    draw = random.Random(1)
    noisy = laps(9, *(draw.uniform(0.3, 1.7) for _ in range(40)))
    first = next(n for n in range(2, 42) if pace.settled_steps(noisy[:n], left, WINDOW, 1))
    assert pace.seconds_of(noisy[1 : first - 1]) < 30 <= pace.seconds_of(noisy[1:first])
    assert pace.settled_steps(noisy[:12], 100, WINDOW, 1) is not None


def test_runner_tune_sets_a_lower_limit(monkeypatch):
    monkeypatch.setattr(pace, "_PATIENCE_SECONDS", 5)
    noisy = laps(9, *[0.5, 1.5] * 20)
    assert pace.settled_steps(noisy[:6], 10**6, WINDOW, 1) is None
    assert pace.settled_steps(noisy[:7], 10**6, WINDOW, 1) is not None


def test_a_few_epochs_that_agree_are_not_trusted_if_an_earlier_one_stalled():
    busy = laps(3, 3, 3, 3)
    assert pace.settled_epochs(busy, busy, 1000, 1, WINDOW) == 1
    assert pace.settled_epochs(laps(5, 3, 3, 3), busy, 1000, 1, WINDOW) is None


def test_short_epochs_run_whole(sent):
    fit = ScriptedFit(100, 10, lambda epoch, _: 0.1 if epoch else 0.11, callbacks=0.25)
    events = fit.run(sent, QUICK)
    stop = events.one("stop")
    assert (stop.steady_epochs, stop.epochs_left, stop.stretches) == (3, 96, ())
    assert events.timed.steady == pytest.approx(1.25)
    # The probe's own work is a gap.
    assert events.timed.train == pytest.approx(1.35 + 99 * 1.25, abs=0.2)


@pytest.mark.parametrize("steps", [10, 50, 59, 61, 70, 100, 400, 10_000])
def test_regular_steps_end_within_four_seconds_of_the_warmup(sent, steps):
    step = lambda epoch, step: 5 if epoch == step == 0 else 0.02  # noqa: E731
    events = ScriptedFit(1000, steps, step, validation=steps // 20).run(sent, QUICK)

    warmup = events.all("epoch")[0].seconds if events.all("epoch") else 5
    assert events.one("stop").t - warmup <= 4
    epoch = 0.02 * steps + 0.01 * (steps // 20)
    assert events.timed.train == pytest.approx(5 + 1000 * epoch, rel=0.005)


def test_a_checkpoint_is_timed_where_an_epoch_takes_a_few_seconds(sent):
    events = ScriptedFit(100, 250, 0.02, callbacks=1, has_callbacks=True).run(sent, QUICK)
    assert (len(events.all("epoch")), events.timed.steady) == (1, pytest.approx(6))


def test_short_epochs_that_may_stall_get_five_chances_to_show_it(sent):
    may_stall = {"training": True, "validation": False}
    events = ScriptedFit(1000, 80, 0.02, may_stall=may_stall).run(sent, QUICK)
    assert (events.one("stop").steady_epochs, events.timed.steady) == (5, pytest.approx(1.6))


def test_longer_epochs_that_may_stall_are_not_waited_for(sent):
    may_stall = {"training": True, "validation": False}
    events = ScriptedFit(1000, 300, 0.02, may_stall=may_stall).run(sent, QUICK)
    assert (events.all("epoch"), events.one("stop").may_stall.training) == ([], True)


def test_a_long_epoch_is_abridged_restarted_and_validated(sent):
    step = lambda epoch, step: 0.1 + (2 if step == 0 else 0) + (5 if step == epoch == 0 else 0)  # noqa: E731
    events = ScriptedFit(10, 1000, step, validation=2000, has_callbacks=True).run(sent, QUICK)

    stop = events.one("stop")
    assert events.all("epoch") == []
    assert [stretch.first for stretch in stop.stretches] == [True, False]
    assert (stop.validation.steps, stop.caveats) == (2000, ("callbacks",))
    assert stop.t == pytest.approx(7 + 1.25 + 2 + 1.25 + 0.6, abs=0.6)
    assert events.timed.train == pytest.approx(5 + 10 * (2 + 100 + 20))


@pytest.mark.parametrize(("start", "steps_run"), [(15, 4), (200, 6)])
def test_slow_steps_get_a_second_epoch_only_after_a_slow_start(sent, start, steps_run):
    step = lambda epoch, step: 10 + start * (epoch == step == 0)  # noqa: E731
    events = ScriptedFit(10, 100, step).run(sent, QUICK)
    assert events.one("stop").t == pytest.approx(start + 10 * steps_run, abs=0.1)
    assert events.timed.train == pytest.approx(start + 10_000, abs=0.1)


def test_slow_steps_that_are_faster_in_the_second_epoch_are_timed_anew(sent):
    step = lambda epoch, step: 200 if epoch == step == 0 else 5 if epoch else 10  # noqa: E731
    stop = ScriptedFit(10, 100, step).run(sent, QUICK).one("stop")
    assert [len(stretch.laps) for stretch in stop.stretches] == [4, 4]


def queued(step, dispatch):
    fit = ScriptedFit(1, 100_000, step)
    fit.queues_steps, fit.overlaps, fit.dispatch = True, True, dispatch
    return fit


def test_queued_steps_are_waited_for_only_now_and_then(sent):
    fit = queued(0.0005, 0.001)
    assert fit.run(sent, QUICK).timed.train == pytest.approx(100_000 * 0.001, abs=0.001)
    assert fit.clock.waits < 30


@pytest.mark.parametrize(("step", "limit"), [(0.05, 3), (0.5, 3.1), (10, 41)])
def test_slow_steps_do_not_pile_up_in_the_queue(sent, step, limit):
    events = queued(step, 0.001).run(sent, QUICK)
    assert events.one("stop").t < limit
    assert events.timed.train == pytest.approx(100_000 * step)


@pytest.mark.parametrize(("step", "dispatch"), [(1, 0.5), (0.5, 1), (0.05, 0.03)])
def test_input_that_is_read_while_the_device_works_is_not_added_to_the_step(sent, step, dispatch):
    assert queued(step, dispatch).run(sent, QUICK).timed.steady == pytest.approx(
        100_000 * max(step, dispatch)
    )


def test_the_stall_after_an_abridged_epoch_is_not_taken_for_a_slow_start(sent):
    events = ScriptedFit(10, 1000, 0.1, wait=3, stalls_before_steps=True).run(sent, QUICK)
    assert [s.laps[0][0] for s in events.one("stop").stretches] == pytest.approx([3.1, 0.1])


def test_epochs_with_other_steps_than_planned_are_not_projected(sent):
    fit = ScriptedFit(20, 10, 0.1)
    planned = fit.plan()._replace(steps=20)
    fit.plan = lambda: planned
    events = fit.run(sent, QUICK)

    assert "steps that were planned" in events.one("unstopped").reason
    assert (len(events.all("epoch")), events.all("stop")) == (20, [])


def test_a_fit_that_is_ending_by_itself_is_not_stopped(sent):
    events = ScriptedFit(20, 10, 0.1, is_ending=lambda: True).run(sent, QUICK)
    assert events.all("stop") == []


@pytest.fixture
def marked_loop(sent, monkeypatch):
    """Runs a `runner_probe.epochs` loop whose epochs take `seconds(epoch)`."""

    def go(epochs, seconds, warmup=0):
        clock = FakeClock()
        monkeypatch.setattr(channel, "ACTIVE", True)
        monkeypatch.setattr(loop, "Clock", lambda: clock)
        monkeypatch.setattr(loop, "quick_options", lambda: QuickOptions(WINDOW, warmup))
        monkeypatch.setattr(loop.evidence, "report_process", lambda urgent: None)
        with suppress(Killed):
            for epoch in loop.epochs(epochs):
                clock.queued += seconds(epoch)
                loop.log({"steps": 2**epoch % 7})
        return Events(stored_events(sent, STARTED))

    return go


def test_a_loop_is_projected_without_its_slow_start(marked_loop):
    timed = marked_loop(range(5000), lambda epoch: 12 if epoch < 3 else 0.5).timed
    assert (timed.epoch_count, timed.wall) == (5000, pytest.approx(36 + 4997 * 0.5))


def test_the_warmup_that_the_job_names_is_waited_for(marked_loop):
    assert marked_loop(range(5000), lambda n: 1 if n < 40 else 0.25, 40).timed.steady == 0.25


@pytest.mark.parametrize(
    ("epochs", "seconds", "reason"),
    [
        (iter(range(60)), lambda _: 0.5, "without a length"),
        (range(60), lambda epoch: 0.1 * epoch, "keeps changing"),
    ],
)
def test_a_loop_that_cannot_be_projected_goes_on_and_says_why(marked_loop, epochs, seconds, reason):
    events = marked_loop(epochs, seconds)
    assert reason in events.one("unstopped").reason
    assert (len(events.all("epoch")), events.all("stop")) == (60, [])


def test_a_job_that_is_nearly_over_is_left_to_end(marked_loop):
    events = marked_loop(range(6), lambda _: 1)
    assert (len(events.all("epoch")), events.all("stop")) == (6, [])


@pytest.mark.real
def test_a_real_loop_is_stopped_without_unwinding_and_keeps_no_outputs(tmp_path):
    script = """
        import time, runner_probe
        try:
            for epoch in runner_probe.epochs(range(5000)):
                open("checkpoint", "w").close()
                time.sleep(0.02)
        finally:
            open("finally.txt", "w").close()
    """
    job = run(tmp_path, script, quick_seconds=0.3, warmup=20, outputs=["checkpoint"]).ok()

    assert len(job.all("epoch")) - job.one("stop").steady_epochs >= 20
    assert job.timed.epoch_count == 5000
    assert job.timed.wall > 5000 * 0.02
    assert {path.name for path in job.workdir.iterdir()} == {"train.py", "checkpoint"}
    assert list((job.scratch / "outputs").iterdir()) == []
