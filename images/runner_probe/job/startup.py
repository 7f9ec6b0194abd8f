"""Starts the probe in a Python process of the job. The rest loads only when it is needed."""

import os

from runner_probe import variables
from runner_probe.job import compile_caches, project_copy, seeding
from runner_probe.job.hooks import HOOKS
from runner_probe.job.imports import before_import
from runner_probe.job.settings import APPLIERS

options = {name: value for name, value in os.environ.items() if name.startswith(variables.PREFIX)}
"""The supervisor's instructions. They are read once, as the script may change its environment."""


def start() -> None:
    if variables.SCRATCH not in options:
        return
    if variables.ORIGINAL_PROJECT in options:
        project_copy.install(options[variables.ORIGINAL_PROJECT], options[variables.COPIED_PROJECT])
    if variables.COMPILED in options:
        compile_caches.install(options[variables.COMPILED])
    if variables.SEED in options:
        seeding.install(int(options[variables.SEED]), options[variables.SCRATCH])
    for names, packages, applier in APPLIERS:
        if any(name in options for name in names):
            _apply_when_needed(packages, applier)
    for hook in HOOKS:
        _install_when_needed(hook)


def _apply_when_needed(packages: "tuple[str, ...]", applier: str) -> None:
    def apply_setting() -> None:
        name, function = applier.split(".")
        module = __import__("runner_probe.job.settings." + name, fromlist=[function])
        getattr(module, function)()

    before_import(packages, apply_setting)


def _install_when_needed(hook: str) -> None:
    def install_hook() -> None:
        __import__("runner_probe.job.hooks." + hook, fromlist=["install"]).install()

    before_import(HOOKS[hook], install_hook)
