"""What the probe records of a training's first steps."""

import sys

import pytest

from runner_probe.job import curve
from runner_probe.job.quick.stopper import QuickOptions
from tests.probe.harness import KERASES, SCRIPTS, run
from tests.probe.scripted import ScriptedFit, capture


def recorded(job, fit, field):
    return [
        each for event in job.all("curve") if event.fit == fit for each in getattr(event, field)
    ]


class WithLoss(ScriptedFit):
    def curve_points(self, steps, losses, wanted):
        return [(step + 1, 0.5) for step in range(min(steps, wanted))]


@pytest.fixture
def sent(monkeypatch):
    monkeypatch.setattr(curve, "IS_ON", True)
    monkeypatch.setattr(curve, "wants_batches", False)
    monkeypatch.setattr(curve, "_fits", iter(range(9)))
    return capture(monkeypatch)


def test_nothing_is_recorded_unless_the_run_asks(monkeypatch):
    assert not WithLoss(2, 10, 0.1).run(capture(monkeypatch)).all("curve")


def test_only_the_first_steps_are_recorded_and_no_wait_is_added(sent, monkeypatch):
    fits = [WithLoss(3, 700, 0.01), WithLoss(3, 700, 0.01)]
    for fit in fits:
        fit.queues_steps = True
        fit.run(sent)
        monkeypatch.setattr(curve, "IS_ON", False)
    points = [point for event in sent if event["type"] == "curve" for point in event["losses"]]
    assert [step for step, _ in points] == list(range(1, curve.MAX_STEPS + 1))
    assert fits[0].clock.waits == fits[1].clock.waits > 0


def test_the_curve_survives_a_stop_and_ends_where_steps_were_skipped(sent):
    job = WithLoss(10, 5000, 0.1).run(sent, QuickOptions(8.0))
    first, second = (sum(n for _, n in each.laps) for each in job.one("stop").stretches)
    assert second > 10
    assert first - 10 <= len(recorded(job, 0, "losses")) <= first


@pytest.mark.real
def test_a_torch_loop_gives_each_loss_and_counts_repeated_samples(torch_python, tmp_path):
    job = run(tmp_path, SCRIPTS / "curve_torch.py", python=torch_python, record_curve=True).ok()
    for fit, own in enumerate(job.said):
        steps, losses = zip(*recorded(job, fit, "losses"), strict=True)
        assert steps == tuple(range(1, len(own) + 1))
        assert losses == pytest.approx(own, nan_ok=True)
    shuffled, doubled = recorded(job, 0, "batches"), recorded(job, 1, "batches")
    # No batch of the validation is among them.
    assert [(each.rows, each.new_rows[0]) for each in shuffled] == [(8, 8)] * 12 + [(8, 0)] * 21
    assert [each.is_new for each in doubled[:24]] == [(True, True), (True, False)] * 12
    # The pass that the first training left unfinished does not hide the second one's epochs.
    assert [epoch.steps for epoch in job.all("epoch")] == [12, 12, 24, 24, 24]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*KERASES, "keras-torch"])
def test_keras_gives_the_loss_of_each_call_and_not_its_running_mean(name, request, tmp_path):
    flavour, backend = name.split("-")
    python = request.getfixturevalue("torch_python") if backend == "torch" else sys.executable
    options = {"python": python, "args": [flavour], "env": {"KERAS_BACKEND": backend}}
    job = run(tmp_path, SCRIPTS / "curve_keras.py", record_curve=True, **options).ok()
    single, several = (dict(recorded(job, fit, "losses")) for fit in (0, 1))
    assert single == pytest.approx({n + 1: n % 10 + 1 for n in range(20)}, rel=1e-4)
    assert several == pytest.approx({4: 2.5, 8: 6.5, 10: 9.5, 14: 2.5, 18: 6.5, 20: 9.5}, rel=1e-4)
