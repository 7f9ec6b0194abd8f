"""A finished run is removed while the next one is set up, but never while that one is timed."""

import threading
from contextlib import contextmanager

from runner.engines.base import Ending
from tests.support.scripted import ScriptedEngine, trains


class SlowToRemove(ScriptedEngine):
    """Removes its first run only once the second is set up, or a minute has passed."""

    def __init__(self):
        super().__init__()
        self.scripts = [trains(1, memory_kills=0)]
        self.steps, self.second_is_set_up = [], threading.Event()

    @contextmanager
    def start(self, request):
        self.steps.append("set up")
        if self.requests:
            self.second_is_set_up.set()
        with super().start(request) as running:
            self.steps.append("start")
            yield running
        self.second_is_set_up.wait(60)
        self.steps.append("remove")


def test_only_the_set_up_of_the_next_run_overlaps_a_removal(scripted):
    scripted.job(repeats=2)
    engine = scripted.engines["a"] = SlowToRemove()
    assert scripted.compare().code == 0
    assert engine.steps == ["set up", "start", "set up", "remove", "start", "remove"]


def test_the_engine_is_asked_about_a_kill_for_memory_that_the_job_outlived(scripted):
    scripted.job()
    scripted.script("a", [*trains(1, memory_kills=1), Ending(out_of_memory=True)])
    assert scripted.compare().runs()[0]["status"] == "out-of-memory"
