"""What the recorder makes of a hook's calls, on a fake clock."""

import pytest

from runner_probe.job.training import Plan
from tests.probe.scripted import ScriptedFit, capture


@pytest.fixture
def sent(monkeypatch):
    return capture(monkeypatch)


def test_an_epoch_is_the_sum_of_its_parts(sent):
    step = lambda epoch, step: 2 if step == 0 else 0.1  # noqa: E731
    events = ScriptedFit(2, 11, step, validation=30, wait=0.25, callbacks=0.5).run(sent)

    for epoch in events.all("epoch"):
        assert (epoch.steps, epoch.validation_steps) == (11, 30)
        assert (epoch.loss, epoch.metrics) == (0.5, {"accuracy": 0.9})
        assert (epoch.first_step_seconds, epoch.median_step_seconds) == pytest.approx((2, 0.1))
        parts = (epoch.wait_seconds, epoch.step_seconds, epoch.validation_seconds)
        assert (*parts, epoch.callback_seconds) == pytest.approx((0.25, 3, 0.3, 0.5))
        assert (epoch.seconds, epoch.cpu_seconds) == pytest.approx((4.05, 2.025))


def test_a_fit_gives_its_plan_and_its_time_without_the_probes_own_work(sent):
    events = ScriptedFit(3, 10, 0.1).run(sent)

    begin, end = events.one("fit-begin"), events.one("fit-end")
    assert (begin.planned_epochs, begin.planned_steps, begin.batch_size) == (3, 10, 32)
    assert (end.seconds, end.t, end.model) == (pytest.approx(3), pytest.approx(3.003), "model")
    assert [epoch.gap_seconds is None for epoch in events.all("epoch")] == [True, False, False]


def test_queued_steps_count_until_they_are_done(sent):
    fit = ScriptedFit(1, 10, 0.1, validation=5)
    fit.queues_steps = True
    epoch = fit.run(sent).one("epoch")

    assert (epoch.step_seconds, epoch.wait_seconds) == pytest.approx((1.01, 0))
    assert (epoch.first_step_seconds, epoch.median_step_seconds) == pytest.approx((0.101, 0.101))
    assert epoch.validation_seconds == pytest.approx(0.05)


def test_the_probe_waits_for_a_queue_once_in_a_hundred_steps_at_most(sent):
    fit = ScriptedFit(2, 5000, 0.1)
    fit.queues_steps = True
    windows = fit.run(sent).all("steps")

    assert [window.steps for window in windows[:6]] == [1, 4, 16, 64, 100, 100]
    assert sum(window.steps for window in windows) == 10_000
    assert [w.seconds / w.steps for w in windows] == pytest.approx([0.101] * len(windows))
    assert fit.clock.waits == len(windows) < 105


def test_windows_share_out_an_epochs_samples_and_a_short_last_call(sent):
    fit = ScriptedFit(2, 10, 0.1)
    fit.steps_per_call, fit.plan = 4, lambda: Plan(2, 10, 32, samples=300)
    events = fit.run(sent)

    assert events.each("steps", "steps") == [4, 6, 8, 2]
    assert events.each("steps", "seconds") == pytest.approx([0.4, 0.6, 0.8, 0.2])
    assert events.each("epoch", "samples") == [300, 300]


def test_a_short_last_call_of_grouped_steps_is_counted_as_it_ran(sent):
    fit = ScriptedFit(1, 10, 0.1, validation=5)
    fit.steps_per_call = 4
    epoch = fit.run(sent).one("epoch")

    assert (epoch.steps, epoch.step_seconds, epoch.validation_steps) == (10, pytest.approx(1), None)


def test_an_epoch_without_a_step_has_no_loss(sent):
    epoch = ScriptedFit(1, 0, 0.1).run(sent).one("epoch")
    assert (epoch.steps, epoch.loss, epoch.metrics, epoch.step_seconds) == (0, None, {}, None)


def test_a_hook_that_fails_loses_only_that_measurement(sent, capfd):
    fit = ScriptedFit(1, 10, 0.1)
    fit.count_traces = lambda: 1 / 0
    epoch = fit.run(sent).one("epoch")

    assert (epoch.seconds, epoch.traces) == (pytest.approx(1), None)
    assert "the probe skipped" in capfd.readouterr().err
