"""The step recorder without a framework: a device that queues, loops, and the run's other modes."""

import pytest

from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.sources import Updater
from tests.probe.harness import Events, run, stored_events
from tests.probe.scripted import STARTED, FakeClock, capture


class Queue(FakeClock):
    """A device that works while the script goes on, as a GPU does."""

    busy_until = 0.0

    def launch(self, seconds):
        self.busy_until = max(self.busy_until, self.time) + seconds

    def after_queued_work(self):
        self.time, self.waits = max(self.time, self.busy_until), self.waits + 1
        return self.time


class Queued(Updater):
    backend, queues_steps = "none", True

    def weights(self):
        return {"w": (2, 3)}

    def places(self, framework):
        return []


def train(monkeypatch, *, epochs, steps, host, device, between=0.0, syncs=False):
    sent, clock, updater = capture(monkeypatch), Queue(), Queued()
    recorder = StepRecorder(clock)
    for _epoch in range(epochs):
        for _ in range(steps):
            recorder.begin_work(32)
            clock.time += host
            clock.launch(device)
            recorder.end_update(updater)
        if syncs:
            clock.time = max(clock.time, clock.busy_until)
        clock.time += between
    recorder.end_process()
    return Events(stored_events(sent, STARTED)), clock


@pytest.mark.parametrize(("host", "device"), [(0.0019, 0.035), (0.035, 0.0019), (0.01, 0.01)])
@pytest.mark.parametrize(("between", "syncs"), [(0, False), (5, True)])
def test_steps_are_timed_on_the_devices_clock(monkeypatch, host, device, between, syncs):
    options = {"host": host, "device": device, "between": between, "syncs": syncs}
    events, clock = train(monkeypatch, epochs=4, steps=500, **options)

    assert events.each("epoch", "steps") == [500] * 4
    assert events.timed.steady_step == pytest.approx(max(host, device), rel=0.015)
    later_epochs = events.each("epoch", "seconds")[1:]
    assert later_epochs == pytest.approx([500 * max(host, device) + between] * 3, rel=0.015)
    assert clock.waits < 2000 / 50


def test_a_last_window_whose_end_was_not_seen_gives_no_pace(monkeypatch):
    events, _ = train(monkeypatch, epochs=1, steps=150, host=0.001, device=0.1, between=60)

    last = events.all("steps")[-1]
    assert last.approximate
    assert events.one("fit-end").seconds == pytest.approx(15, rel=0.01)


def epoch_counter(tmp_path, header, inner="for _i in [0]:", after="pass"):
    path = tmp_path / "train.py"
    path.write_text(f"{header}\n    {inner}\n        found.append(Nest())\n    {after}\n")
    bounds = dict.fromkeys(["n", "num_epochs", "EPOCHS", "steps_per_epoch", "epoch_size"], 1)
    names = {"Nest": Nest, "found": [], "epoch": 0, **bounds}
    exec(compile(path.read_text(), str(path), "exec"), names)
    loop = names["found"][0].epoch_loop
    return loop and loop.counter


@pytest.mark.parametrize(
    ("header", "counter"),
    [
        ("for epoch in range(n):", "epoch"),
        ("for cur_epoch in range(n):", "cur_epoch"),
        ("for epoch_idx, rate in enumerate([0.1]):", "epoch_idx"),
        ("for t in range(1, num_epochs + 1):", "t"),
        ("for _ in range(EPOCHS):", "_"),
        ("for episode in range(n):", None),
        ("for step in range(steps_per_epoch):", None),
        ("for step_in_epoch in range(epoch_size):", None),
        ("for step in range(num_epochs * n):", None),
    ],
)
def test_a_loop_counts_epochs_only_if_the_script_says_so(tmp_path, header, counter):
    assert epoch_counter(tmp_path, header) == counter


def test_a_while_loop_counts_epochs_by_the_variable_that_it_raises(tmp_path):
    assert epoch_counter(tmp_path, "while epoch < 1:", after="epoch += 1") == "epoch"


def test_a_loop_of_single_steps_or_with_a_reused_variable_gives_no_epochs(tmp_path):
    assert epoch_counter(tmp_path, "for epoch in range(n):", inner="if True:") is None
    (tmp_path / "other").mkdir()
    assert epoch_counter(tmp_path / "other", "for _ in range(EPOCHS):", after="_ = 1") is None


STEPS = """
    import time
    from runner_probe.job.frameworks import Clock
    from runner_probe.job.inferred import step_recorder
    from runner_probe.job.inferred.sources import Updater

    now = time.monotonic()
    Clock.now = staticmethod(lambda: now)

    class Step(Updater):
        backend = "none"
        weights = lambda self: {}
        places = lambda self, framework: []

    updater, recorder = Step(), step_recorder()
    for epoch in range(3):
        for _ in range(100):
            now += 0.03
            recorder.begin_work(8)
            now += 0.01
            recorder.end_update(updater)
        print("Epoch took 7 s")
    open("model.pt", "w").close()
"""


@pytest.mark.real
def test_diagnosis_comes_from_the_measured_waits_and_ends_the_job(tmp_path):
    events = run(tmp_path, STEPS, diagnose=True).ok()
    found = events.one("diagnosis")

    assert (found.real_step_seconds, found.held_step_seconds) == pytest.approx((0.04, 0.01))
    assert found.input_kind == "host code"
    assert not (events.workdir / "model.pt").exists()


@pytest.mark.real
def test_a_pattern_keeps_its_epochs_and_gains_steps(tmp_path):
    timed = run(tmp_path, STEPS, epoch_pattern=r"took (?P<seconds>\d+) s").ok().timed

    assert [epoch.seconds for epoch in timed.epochs] == [7] * 3
    assert (timed.step_count, timed.steady_step) == (300, pytest.approx(0.04))


@pytest.mark.real
def test_quick_ends_such_a_loop_before_it_saves(tmp_path):
    events = run(tmp_path, STEPS.replace("range(3)", "range(30)"), quick_seconds=2).ok()

    assert (events.timed.step_count, events.timed.train) == (3000, pytest.approx(120, rel=0.01))
    assert not (events.workdir / "model.pt").exists()
