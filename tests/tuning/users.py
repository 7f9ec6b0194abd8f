"""Ordinary scripts, one for each framework, and a way to run them under the probe."""

import sys
from pathlib import Path

from runner.results.journal import RunStarted
from runner.results.model import Run
from tests.probe import harness

SCRIPTS = Path(__file__).parent / "scripts"


def script_of(name):
    return SCRIPTS / f"user_{name}.py"


def train(request, folder, name, text=None, *, epochs, seed=0, **spec):
    """Runs the script of that name, or `text` in its place. The seed is also the run's repeat."""
    is_keras = name.startswith(("keras", "pydataset"))
    python = sys.executable if is_keras else request.getfixturevalue("torch_python")
    options = {"python": python, "args": [str(epochs)], "seed": seed, "record_curve": True}
    job = harness.run(folder, text or script_of(name), **options, **spec).ok()
    return Run(RunStarted(run="run", case=0, target="cpu", repeat=seed), None, job.events)
