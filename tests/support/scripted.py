"""An engine that replays events in this process, on a fake clock.

The script of a run is a list of steps, or a function that makes one from the run's request:

| Step | Effect |
|---|---|
| an event | The probe sends it. An epoch or a window moves the clock on, for rank 0 only |
| a str | The job prints it |
| bytes | A raw line in the probe's stream |
| a number | The clock moves on by that many seconds |
| an exception | The engine raises it. KeyboardInterrupt stands for Ctrl-C |
| an `Ending` | What the engine says once the stream is over |
"""

import json
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

from runner.devices.inventory import Gpu
from runner.engines.base import Ending, Placement
from runner.machines.holding import HeldMachine, PendingMachine
from runner.machines.prepare import ReadyTarget
from runner.results.events import Epoch, Exit, Steps
from runner.results.journal import TargetFacts
from tests.support.workspace import InProcessWorkspace

GPU = Gpu(index=0, uuid="GPU-11111111", name="Tesla T4")


def trains(*epoch_seconds, **exit):
    """The script of a run that starts in 1 s, trains these epochs, and exits."""
    exit = {"code": 0, "wall_seconds": 1 + sum(epoch_seconds)} | exit
    return [1, *(Epoch(seconds=seconds) for seconds in epoch_seconds), Exit(**exit)]


def crashes(*epoch_seconds, output="Traceback", **exit):
    return [output, *trains(*epoch_seconds, **{"code": 1} | exit)]


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class ScriptedEngine:
    """Replays one script for each run, and the last one for all the runs after it."""

    name = "process"

    def __init__(self):
        self.scripts = [trains(2, 2, 2)]
        self.requests = []
        self.outputs_error = None
        self.clock = Clock()

    def ask(self, placement, question):
        raise AssertionError("a scripted machine is ready from the start")

    @contextmanager
    def start(self, request):
        self.requests.append(request)
        request.before_start()
        script = self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]
        yield _Replay(self, script(request) if callable(script) else script)


class _Replay:
    def __init__(self, engine, steps):
        self._engine, self._steps = engine, steps

    def lines(self):
        seq, clock = 0, self._engine.clock
        began, in_windows = clock.now, 0
        for step in self._steps:
            if isinstance(step, BaseException):
                raise step
            if isinstance(step, int | float):
                clock.now += step
            elif isinstance(step, bytes):
                yield step
            elif not isinstance(step, Ending):
                if isinstance(step, Steps) and not step.rank:
                    clock.now, in_windows = clock.now + step.seconds, in_windows + step.seconds
                elif isinstance(step, Epoch) and not step.rank:
                    clock.now, in_windows = clock.now + max(step.seconds - in_windows, 0), 0
                yield json.dumps(_fields(step) | {"seq": seq, "t": clock.now - began}).encode()
                seq += 1

    def ending(self):
        return next((step for step in self._steps if isinstance(step, Ending)), Ending())

    def fetch_outputs(self, destination):
        if self._engine.outputs_error:
            raise self._engine.outputs_error
        destination.mkdir()
        (destination / "model.txt").write_text("weights")


def _fields(step):
    if isinstance(step, str):
        return {"type": "output", "data": b64encode(f"{step}\n".encode()).decode()}
    return step.model_dump(mode="json", exclude_none=True)


class ScriptedConnection:
    """Stands for the link to a machine. `faults` are raised before the runs, one for each."""

    def __init__(self):
        self.is_gone = False
        self.faults = []
        self.hold_error = None
        self.release_error = None

    def wait_for_engine(self):
        if self.faults and (fault := self.faults.pop(0)):
            raise fault

    def wait_until_alone(self, spare_ours):
        pass


class ScriptedWorkspace(InProcessWorkspace):
    """Runs the real commands on scripted machines.

    Each `host` is a machine, as is each `cloud`, and each has its own clock. A target gets a GPU
    unless its device is the CPU.
    """

    def __init__(self, root):
        super().__init__(root)
        self.engines = defaultdict(ScriptedEngine)
        """By target."""
        self.machines = defaultdict(ScriptedConnection)
        """By `host`, by a cloud's `accelerators`, or "here"."""
        self.facts = {"cpu_model": "Xeon", "cores": 2}
        self.pauses = []

    def script(self, target, *runs):
        self.engines[target].scripts = list(runs)

    def started(self):
        """The target and the repeat of each run in the journal, such as `a0 b0 b1 a1`."""
        return " ".join(f"{run['target']}{run['repeat']}" for run in self.journal("run-started"))

    @contextmanager
    def patched(self):
        with super().patched() as patch:
            patch.setattr("runner.comparison.pending_machines", self._pending_machines)
            patch.setattr("runner.execution.session.pause", self.pauses.append)
            patch.setattr("os.fsync", lambda descriptor: None)
            yield patch

    @contextmanager
    def _pending_machines(self, job, targets, yes, observer):
        by_machine = defaultdict(list)
        for target in targets:
            name = target.cloud.resources["accelerators"] if target.cloud else target.host
            by_machine[name or "here"].append(target)
        yield [self._pending(name, on_it) for name, on_it in by_machine.items()]

    def _pending(self, name, targets):
        clock, cloud = Clock(), targets[0].cloud
        ready = {}
        for target in targets:
            engine = self.engines[target.name]
            engine.clock = clock
            placement = Placement("python", gpus=() if target.device.kind == "cpu" else (GPU,))
            facts = TargetFacts(target=target.name, machine_id=name, **self.facts)
            ready[target.name] = ReadyTarget(target, engine, placement, facts, {}, {})
        deadline = cloud.max_hours * 3600 if cloud else None
        held = HeldMachine(ready, [self.machines[name]], lambda: None, deadline, clock)
        return PendingMachine(list(ready), partial(_hold, held), None if cloud else held)


@contextmanager
def _hold(machine):
    (connection,) = machine.connections
    if connection.hold_error:
        raise connection.hold_error
    try:
        yield machine
    finally:
        if connection.release_error:
            raise connection.release_error
