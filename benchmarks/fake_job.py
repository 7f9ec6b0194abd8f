"""Runs a job on a fake clock under the probe's real `--quick`, and analyses it as the host does."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from runner.analysis import analyse
from runner.execution.run import QUICK_WINDOW_SECONDS
from runner.results.events import Event, Exit
from runner.results.journal import RunEnded, RunStarted
from runner.results.manifest import Manifest, StoredCase, StoredLaunch, StoredTarget
from runner.results.model import Results, Run
from runner.results.reader import event_adapter
from runner_probe import variables
from runner_probe.job import channel
from runner_probe.job.frameworks import Clock, Framework, Place
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.inferred.sources import Trainer, Updater
from runner_probe.job.quick.stopper import quick_options
from runner_probe.job.recorder import Recorder
from runner_probe.job.startup import options
from runner_probe.job.training import Plan, StopPlan, Training


class _Killed(BaseException):
    """Stands for the supervisor's ending the job."""


class _FakeClock(Clock):
    def __init__(self) -> None:
        self.time = self.device_done = 0.0
        self.now = self.cpu = lambda: self.time

    def after_queued_work(self) -> float:
        self.time = max(self.time, self.device_done)
        return self.time


class FakeJob(ABC):
    """A training whose steps take the given seconds. Queued steps return at once, as a GPU's do."""

    def __init__(self, epochs: int, steps: int, seconds: Iterator[float], queues: bool) -> None:
        self._epochs, self._steps, self._seconds = epochs, steps, seconds
        self._clock, self.queues_steps, self.steps_done = _FakeClock(), queues, 0

    def plan(self) -> Plan:
        return Plan(self._epochs, self._steps, total_steps=self._epochs * self._steps)

    def run(self) -> list[Event]:
        """Returns the events of the run, as they would be stored."""
        events: list[Event] = []

        def send(kind: str, at: float = 0.0, **fields: Any) -> None:
            known = {name: value for name, value in fields.items() if value is not None}
            stored = {**known, "type": kind, "t": at, "fit": 0}
            events.append(event_adapter().validate_json(json.dumps(stored)))

        def send_last(kind: str, **fields: Any) -> NoReturn:
            send(kind, **fields)
            raise _Killed

        with (
            patch.multiple(channel, send=send, send_last=send_last),
            patch.dict(options, {variables.QUICK: str(QUICK_WINDOW_SECONDS)}),
            suppress(_Killed),
        ):
            self._train()
        return [*events, Exit(wall_seconds=self._clock.time, code=0)]

    @abstractmethod
    def _train(self) -> None: ...

    def _step(self) -> None:
        clock = self._clock
        clock.device_done = max(clock.time, clock.device_done) + next(self._seconds)
        if not self.queues_steps:
            clock.after_queued_work()
        self.steps_done += 1


class _Abridger(StopPlan):
    can_abridge = can_restart = True
    is_leaving = False

    def leave_steps(self, should_validate: object) -> None:
        self.is_leaving = True

    def resume_steps(self) -> None:
        self.is_leaving = False


class FakeKerasFit(FakeJob, Training):
    """Reports to the probe as the hook for Keras's `fit` does."""

    def stop_plan(self) -> StopPlan:
        return self._abridger

    def _train(self) -> None:
        self._abridger = _Abridger(self._epochs)
        recorder = Recorder(self, self._clock, quick_options())
        recorder.begin()
        for epoch in range(self._epochs):
            self._run_epoch(recorder, epoch)
        recorder.end()

    def _run_epoch(self, recorder: Recorder, epoch: int) -> None:
        recorder.begin_epoch(epoch)
        recorder.ready_for_steps()
        for _ in range(self._steps):
            recorder.begin_step()
            self._step()
            recorder.end_step()
            if self._abridger.is_leaving:
                break
        self._clock.after_queued_work()
        if recorder.begin_callbacks():
            recorder.end_epoch()


class _Optimizer(Updater):
    backend = "none"

    def weights(self) -> dict[Any, tuple[int, ...]]:
        return {"weight": (1,)}

    def places(self, framework: Framework) -> list[Place]:
        return []


class FakeTrainer(FakeJob, Trainer):
    """Reports to the probe as the hooks for all other loops do. It neither validates nor saves."""

    name = package = "none"

    def epoch(self) -> int:
        return self._epoch

    def caveats(self) -> Sequence[str]:
        return ()

    def validation_interval(self) -> None:
        return None

    def saving_interval(self) -> None:
        return None

    def validation_batches(self) -> list[int | None]:
        return []

    def validate(self) -> None:
        return None

    def time_saving(self) -> float:
        return 0.0

    def _train(self) -> None:
        recorder, optimizer = StepRecorder(self._clock), _Optimizer()
        recorder.trainer, optimizer.queues_steps = self, self.queues_steps
        for epoch in range(self._epochs):
            self._epoch = epoch
            recorder.look_for_new_epoch()
            for _ in range(self._steps):
                recorder.begin_work()
                self._step()
                recorder.end_update(optimizer)
        recorder.end_process()


def report_of(runs: Sequence[Sequence[Event]]) -> dict[str, Any]:
    """Returns the JSON report of a target that had these runs."""
    stored = [
        Run(
            RunStarted(run=str(number), case=0, target="a", repeat=number),
            RunEnded(run=str(number), status="ok"),
            events,
        )
        for number, events in enumerate(runs)
    ]
    manifest = Manifest(
        runner_version="replay",
        created="never",
        job="replay",
        baseline="a",
        quick=True,
        targets={"a": StoredTarget(device="cpu")},
        cases=(StoredCase(launches={"a": StoredLaunch(command=("replay",))}),),
    )
    (case,) = analyse([Results(Path("replay"), manifest, {}, stored)]).to_dict()["cases"]
    return dict(case["targets"]["a"])
