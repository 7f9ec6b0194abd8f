"""Starts the probe in a Python process of the job. The rest loads only when it is needed."""

import os

from runner_probe import variables
from runner_probe.job import seeding
from runner_probe.job.hooks import HOOKS
from runner_probe.job.imports import before_import

options = {name: value for name, value in os.environ.items() if name.startswith(variables.PREFIX)}
"""The supervisor's instructions. They are read once, as the script may change its environment."""


def start() -> None:
    if variables.SCRATCH not in options:
        return
    if variables.SEED in options:
        seeding.install(int(options[variables.SEED]), options[variables.SCRATCH])
    for hook in HOOKS:
        _install_when_needed(hook)


def _install_when_needed(hook: str) -> None:
    def install_hook() -> None:
        __import__("runner_probe.job.hooks." + hook, fromlist=["install"]).install()

    before_import(HOOKS[hook], install_hook)
