"""Where `--quick` stops an inferred fit, and how close its projection is, on a fake clock."""

from contextlib import suppress
from unittest.mock import Mock

import pytest

from runner.execution.run import QUICK_WINDOW_SECONDS
from runner_probe import variables
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.quick import rehearsal
from runner_probe.job.startup import options
from runner_probe.job.training import Interval, Plan
from tests.probe.harness import Events, stored_events
from tests.probe.scripted import STARTED, Killed, capture
from tests.probe.test_inferred import Queue, Queued

FIRST_STEP = 3.0  # What compiling adds to the first step.


def slow(*cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


class Loader:
    """Reports its passes as the hook for torch does. Each starts its workers in `start` seconds."""

    def __init__(self, job, batches, start=0.0, wait=0.0):
        self.job, self.batches, self.start, self.wait = job, batches, start, wait

    def __iter__(self):
        reading = self.job.recorder.passes.begin("DataLoader", id(self), self.batches)
        reading.can_be_cut, reading.time_restart = True, lambda: self.start
        return iter(lambda: self._fetch(reading), None)

    def _fetch(self, reading):
        passes = self.job.recorder.passes
        mark = passes.before_batch(reading)
        if reading.is_cut or reading.batches == self.batches:
            return passes.end(reading)
        self.job.clock.time += self.wait + (0 if reading.batches else self.start)
        passes.after_batch(reading, mark, 32)
        return reading.batches


class Job:
    def __init__(self, step=0.01, queues=False, syncs=False):
        self.clock, self.updater = Queue(), Queued()
        self.recorder = StepRecorder(self.clock)
        self.updater.queues_steps, self.syncs = queues, syncs
        self.step_seconds = step if callable(step) else lambda: step
        self.steps = 0

    def step(self):
        self.recorder.begin_work(32)
        self.clock.launch(self.step_seconds() + (0 if self.steps else FIRST_STEP))
        if not self.updater.queues_steps:
            self.clock.after_queued_work()
        self.steps += 1
        self.recorder.end_update(self.updater)
        if self.syncs:
            self.clock.after_queued_work()

    def evaluate(self, loader, batch_seconds=0.004):
        for _ in loader:
            self.clock.time += batch_seconds

    def save(self, seconds):
        self.recorder.begin_saving()
        self.clock.time += seconds


@pytest.fixture
def both(monkeypatch):
    """Runs a script with --quick and without, and returns the events of each."""
    monkeypatch.setattr(rehearsal, "Guard", Mock())  # The real one could never be taken off.
    monkeypatch.setattr(rehearsal.threading, "Timer", Mock())

    def run(script, window, traits):
        sent, job = capture(monkeypatch), Job(**traits)
        monkeypatch.setitem(options, variables.QUICK, str(window))
        with suppress(Killed):
            script(job)
            job.recorder.end_process()
        events = Events(stored_events(sent, STARTED))
        events.after_warmup, events.steps = job.clock.time - STARTED - FIRST_STEP, job.steps
        return events

    return lambda script, **traits: [run(script, w, traits) for w in (QUICK_WINDOW_SECONDS, 0)]


def assert_close(quick, full):
    assert quick.one("stop").by_steps
    assert quick.timed.train == pytest.approx(full.timed.train, rel=0.02)
    assert quick.timed.step_count == full.steps
    assert quick.timed.epoch_count == full.timed.epoch_count


def epochs_with_validation(epochs, batches, validation=0, saving=0.0, **loading):
    def script(job):
        data, held_out = Loader(job, batches, **loading), Loader(job, validation)
        for _epoch in range(epochs):
            for _ in data:
                job.step()
            if validation:
                job.evaluate(held_out)
            if saving:
                job.save(saving)

    return script


@pytest.mark.parametrize(
    ("epochs", "batches"),
    [(30, 30), (4, 500), *slow((600, 1), (300, 5), (20, 90), (20, 180), (12, 240), (8, 900))],
)
@pytest.mark.parametrize("validates", [False, True])
def test_epochs_of_any_length_end_within_4_seconds_of_warm_up(both, epochs, batches, validates):
    validation = validates * max(3, batches // 2)
    script = epochs_with_validation(epochs, batches, validation, start=batches / 5000)
    quick, full = both(script)

    assert_close(quick, full)
    assert quick.after_warmup < 4
    assert set(quick.each("epoch", "steps")) <= {batches}
    assert quick.timed.steady == pytest.approx(full.all("epoch")[-1].seconds, rel=0.02)


@pytest.mark.parametrize("batches", [20, *slow([100], [700])])
def test_a_checkpoint_after_each_epoch_is_projected(both, batches):
    assert_close(*both(epochs_with_validation(40, batches, 10, saving=batches / 500), step=0.02))


@pytest.mark.parametrize("queues", [False, True])
def test_steps_of_10_seconds_need_only_a_few(both, queues):
    quick, full = both(epochs_with_validation(3, 100, 50), step=10, queues=queues)

    assert_close(quick, full)
    assert quick.steps <= 6


@pytest.mark.parametrize(("wait", "step"), [(0.05, 0.1), *slow((0.002, 0.035), (0.035, 0.002))])
@pytest.mark.parametrize("syncs", [False, True])
def test_waiting_for_a_device_that_queues_does_not_change_the_pace(both, wait, step, syncs):
    script = epochs_with_validation(2, 1000, wait=wait)
    quick, full = both(script, step=step, queues=True, syncs=syncs)

    assert_close(quick, full)
    assert quick.after_warmup < 4.5


def test_a_validation_every_few_steps_is_projected(both):
    def script(job):
        held_out = Loader(job, 20)
        for step in range(1, 2001):
            job.step()
            if step % 70 == 0:
                job.evaluate(held_out)

    assert_close(*both(script))


@pytest.mark.parametrize("calls", [40, *slow([1])])
def test_a_long_epoch_without_a_loader_is_left_to_time_its_validation(both, calls):
    def script(job):
        job.updater.uses_jit, compiling = True, 0.5
        for _epoch in range(5):
            for _ in range(500):
                job.step()
            for _ in range(calls):
                job.recorder.begin_validation()
                job.clock.time, compiling = job.clock.time + 0.02 + compiling, 0
                job.recorder.end_validation()

    quick, full = both(script)

    assert_close(quick, full)
    assert quick.after_warmup < 4
    assert not quick.all("epoch")


def test_a_first_epoch_that_fills_a_cache_does_not_give_the_pace(both):
    def script(job):
        data = Loader(job, 60, wait=0.01)
        for _epoch in range(40):
            for _ in data:
                job.step()
            data.wait = 0.003

    assert_close(*both(script))


def test_without_a_length_there_is_a_pace_and_no_total(both):
    def script(job):
        while job.steps.bit_length() < 12:
            job.step()

    quick, _ = both(script)

    assert quick.after_warmup < 4
    assert (quick.timed.train, quick.timed.wall, quick.timed.step_count) == (None, None, None)
    assert quick.timed.steady_step == pytest.approx(0.01)
    assert quick.timed.projection.train_left == pytest.approx(10)
    assert not quick.all("epoch")


def test_a_job_that_is_about_to_end_is_measured(both):
    quick, _ = both(epochs_with_validation(1, 300))

    assert not quick.all("stop")
    assert quick.one("fit-end").seconds == pytest.approx(FIRST_STEP + 3)


class Scheduled(Trainer):
    """Trains for 3,000 steps, and validates and saves every so many."""

    name = package = "none"

    def __init__(self, job, validates_every, saves_every):
        self.job, self.held_out = job, Loader(job, 300)
        self.validates_every, self.saves_every = validates_every, saves_every

    def train(self):
        self.job.recorder.trainer = self
        for step in Loader(self.job, 3000):
            self.job.step()
            if step % self.validates_every == 0:
                self.validate()
            if step % self.saves_every == 0 and step < 3000:
                self.job.save(self.time_saving())

    def validate(self):
        self.job.recorder.begin_validation(self.job.recorder.watch.now())
        self.job.evaluate(self.held_out)
        self.job.recorder.end_validation()

    def plan(self):
        return Plan(1, 3000, total_steps=3000)

    def epoch(self):
        return 0

    def caveats(self):
        return ()

    def validation_interval(self):
        return Interval(self.validates_every, "eval_steps")

    def saving_interval(self):
        return Interval(self.saves_every, "save_steps")

    def validation_batches(self):
        return [300]

    def time_saving(self):
        return 0.3


@pytest.mark.parametrize(
    ("validates", "saves"), [(1000, 700), *slow((500, 70), (90, 90), (90, 700), (5000, 5000))]
)
def test_a_trainers_validation_and_saving_are_timed_before_they_are_due(both, validates, saves):
    quick, full = both(lambda job: Scheduled(job, validates, saves).train())

    assert_close(quick, full)
    assert quick.steps < 300
    assert quick.one("stop").by_steps.source == "the trainer"


def evaluates_every(epochs, offset, batches):
    def script(job):
        data, held_out = Loader(job, batches), Loader(job, 400)
        for epoch in range(30):
            for _ in data:
                job.step()
            if epoch % epochs == offset:
                job.evaluate(held_out)

    return script


@pytest.mark.parametrize("batches", [20, 100, 500])
def test_a_validation_in_a_branch_on_the_epoch_comes_as_often_as_the_branch(both, batches):
    quick, full = both(evaluates_every(10, 0, batches))
    assert_close(quick, full)
    assert quick.one("stop").unseen == ()


def test_a_branch_that_has_not_run_is_named(both):
    (unseen,) = both(evaluates_every(10, 9, 500))[0].one("stop").unseen
    assert (unseen.kind, unseen.times) == ("branch", 3)
