"""A training loop without a framework, which drives the real recorder on a fake clock."""

from contextlib import suppress

from runner_probe.job import channel
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick import stopper
from runner_probe.job.recorder import Recorder
from runner_probe.job.training import EpochResult, Plan, StopPlan, Training
from tests.probe.harness import Events, stored_events

STARTED = 1000.0


class Killed(BaseException):
    """Stands for the supervisor's ending the job."""


class FakeClock(Clock):
    """Moves only when it is told to. `queued` seconds of work pass when the probe waits."""

    def __init__(self):
        self.time, self.queued, self.waits = STARTED, 0.0, 0

    def now(self):
        return self.time

    def cpu(self):
        return self.time / 2

    def after_queued_work(self):
        self.time, self.queued, self.waits = self.time + self.queued, 0.0, self.waits + 1
        return self.time


def capture(monkeypatch):
    """Returns the list that the probe's events now go to."""
    sent = []

    def send_last(event_type, **fields):
        channel.send(event_type, **fields)
        raise Killed

    monkeypatch.setattr(
        channel, "send", lambda kind, **fields: sent.append({"type": kind, **fields})
    )
    monkeypatch.setattr(channel, "send_last", send_last)
    monkeypatch.setattr(stopper, "_reported", set())
    return sent


class ScriptedPlan(StopPlan):
    can_abridge = can_restart = True

    def __init__(self, fit):
        super().__init__(fit.epochs)
        self._fit = fit
        vars(self).update(fit.traits)

    def validations_from(self, epoch):
        return self.epochs - epoch if self._fit.validation else 0

    def validation_steps(self):
        return self._fit.validation

    def leave_steps(self, should_validate):
        self._fit.leaving, self._fit.should_validate = True, should_validate

    def resume_steps(self):
        self._fit.leaving = False


class ScriptedFit(Training):
    """`step` is a step's seconds, or a function of the epoch and the step that gives them."""

    dispatch, overlaps = 0.001, False
    """The host's seconds for each queued step, and whether the device works meanwhile."""

    def __init__(self, epochs, steps, step, *, validation=0, wait=0.0, callbacks=0.0, **traits):
        self.epochs, self.steps, self.validation = epochs, steps, validation
        self.step = step if callable(step) else lambda *_: step
        self.wait, self.callbacks, self.traits = wait, callbacks, traits
        self.leaving, self.should_validate = False, lambda: True
        self.clock = FakeClock()

    def plan(self):
        return Plan(self.epochs, self.steps, 32)

    def stop_plan(self):
        return ScriptedPlan(self)

    def epoch_result(self):
        return EpochResult({"loss": 0.5, "accuracy": 0.9})

    def report_evidence(self, urgent):
        self.clock.time += 0.001
        return "model"

    def run(self, sent, quick=None):
        recorder = Recorder(self, self.clock, quick)
        with suppress(Killed):
            recorder.begin()
            for epoch in range(self.epochs):
                self._run_epoch(recorder, epoch)
            recorder.end()
        return Events(stored_events(sent, STARTED))

    def _run_epoch(self, recorder, epoch):
        clock = self.clock
        recorder.begin_epoch(epoch)
        recorder.ready_for_steps()
        clock.time += self.wait
        for step in range(0, self.steps, self.steps_per_call):
            recorder.begin_step()
            seconds = self.step(epoch, step) * min(self.steps_per_call, self.steps - step)
            if self.queues_steps:
                clock.time += self.dispatch
                clock.queued = max(0.0, clock.queued - self.overlaps * self.dispatch) + seconds
            else:
                clock.time += seconds
            recorder.end_step()
            if self.leaving:
                break
        clock.time, clock.queued = clock.time + clock.queued, 0.0
        if self.validation and self.should_validate():
            recorder.begin_validation()
            for _ in range(self.validation):
                clock.time += 0.01
                recorder.end_validation_step()
            recorder.end_validation_steps()
            recorder.end_validation()
        if recorder.begin_callbacks():
            clock.time += self.callbacks
            recorder.end_epoch()
