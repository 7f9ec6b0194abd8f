"""A job that waits wherever the test tells it to, and a runner whose own waits are short."""

import sys

SCRIPT = """
import os, sys, time, runner_probe
from runner_probe import variables
repeat = os.environ[variables.SEED]
for epoch in runner_probe.epochs(range(int(sys.argv[1]))):
    while os.path.exists(f"gates/{repeat}-{epoch}"):
        time.sleep(0.02)
    runner_probe.log(loss=1 / (epoch + 1))
    print("finished epoch", epoch)
"""
_SHORT_WAITS = """
import runner.engines.container, runner.hosts.sky.rental
runner.engines.container._RETRY_SECONDS = 0.1
runner.hosts.sky.rental._RETRY_SECONDS = (0,)
"""


class Gates:
    """A run waits in an epoch for as long as the gate of its repeat and epoch is closed."""

    def __init__(self, vm):
        self._folder = vm.folder / "gates"
        self._folder.mkdir()
        self.data = {"gates": f"host:{self._folder}"}

    def close(self, repeat, epoch):
        (self._folder / f"{repeat}-{epoch}").touch()

    def open(self, repeat, epoch):
        (self._folder / f"{repeat}-{epoch}").unlink()


def shorten_waits(work, code=""):
    """Makes the workspace's runner retry at once. `code` runs in it before the command."""
    program = f"{_SHORT_WAITS}\n{code}\nimport runner.cli\nrunner.cli.main()"
    work.command = [sys.executable, "-I", "-c", program]
