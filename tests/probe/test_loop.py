import subprocess
import sys

import pytest

from tests.probe.harness import PACKAGE, run

pytestmark = pytest.mark.real

LOOP = """
import time, runner_probe

@runner_probe.phase("load")
def load():
    time.sleep(0.02)

for epoch in runner_probe.epochs(range(3)):
    load()
    for inner in runner_probe.epochs("ab"):
        runner_probe.log(loss=1 / (epoch + 1), accuracy=0.5, steps=7, note="text")
    print(epoch)
"""


def test_a_custom_loop_gives_epochs_and_phases(tmp_path):
    result = run(tmp_path, LOOP).ok()
    epochs, phases = result.all("epoch"), result.all("phase")
    assert [epoch.loss for epoch in epochs] == [1, 1 / 2, 1 / 3]
    assert [phase.name for phase in phases] == ["load"] * 3
    for epoch, phase in zip(epochs, phases, strict=True):
        assert (epoch.fit, epoch.planned_epochs, epoch.steps) == (None, 3, 7)
        assert epoch.metrics == {"accuracy": 0.5}
        assert epoch.seconds >= phase.seconds >= 0.02
    assert result.all("device") == []


def test_outside_a_run_they_do_nothing(tmp_path):
    command = [sys.executable, "-c", LOOP + "print(runner_probe.__all__)"]
    output = subprocess.check_output(
        command, cwd=tmp_path, env={"PYTHONPATH": PACKAGE.parent}, stderr=subprocess.STDOUT
    )
    assert output == b"0\n1\n2\n['epochs', 'log', 'phase']\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("before", "after", "count"), [(2, None, 2), (None, 2, 3)])
def test_a_break_counts_the_epoch_only_after_its_work(tmp_path, before, after, count):
    script = f"""
        import itertools, time, runner_probe
        from runner_probe.job.frameworks import Clock
        now = time.monotonic()
        Clock.now = staticmethod(lambda: now)
        loop = runner_probe.epochs(itertools.count())
        for epoch in loop:
            if epoch == {before}: break
            now += 0.15
            if epoch == {after}: break
        with runner_probe.phase("later"):
            pass
    """
    events = run(tmp_path, script).ok().events
    assert [event.type for event in events] == ["epoch"] * count + ["phase", "usage", "exit"]


def test_a_break_before_the_work_of_a_later_pass_is_no_epoch(tmp_path):
    script = """
        import time, runner_probe
        from runner_probe.job.frameworks import Clock
        now = time.monotonic()
        Clock.now = staticmethod(lambda: now)
        loop = runner_probe.epochs(range(2))
        for epoch in loop:
            now += 0.15
        for epoch in loop:
            break
    """
    assert len(run(tmp_path, script).ok().all("epoch")) == 2


def test_diagnosis_declines_a_custom_loop_and_ends_it(tmp_path):
    script = "import time, runner_probe\nfor _ in runner_probe.epochs(range(9999)): time.sleep(0.1)"
    assert "too few steps" in run(tmp_path, script, diagnose=True).ok().one("diagnosis").declined
