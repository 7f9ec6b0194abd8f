"""The hooks for unedited loops, against each script's own clock.

`make test-gpu` runs these on a card. `make test-slow` runs the same checks on the CPU.
"""

import json
import shutil
import sys
from pathlib import Path
from statistics import mean

import pytest

from runner.results.events import Device
from runner.results.reader import read_results
from tests.gpu.machine import PYTHON, has_docker, is_installed, keep_results

MODULES = {
    "torch": ["torch"],
    "lightning": ["lightning"],
    "transformers": ["torch", "transformers", "accelerate"],
    "jax": ["flax", "optax"],
    "tensorflow": ["tensorflow", "keras"],
}
EPOCHS, STEPS = 6, 30
# Batch and width. On a GPU a step is 0.6 TFLOP, so the card sets the pace and not the host.
SIZES = {"cpu": (256, 768), "gpu": (2048, 4096)}
# The probe aims at 2%. One more is for the work between epochs, which the two clocks split apart.
TOLERANCE = 0.03


@pytest.mark.real
@pytest.mark.parametrize("style", MODULES)
@pytest.mark.parametrize(
    ("device", "engine"),
    [
        pytest.param("gpu", "process", marks=pytest.mark.gpu),
        pytest.param("gpu", "docker", marks=pytest.mark.gpu),
        pytest.param("cpu", "process", marks=pytest.mark.slow),
        pytest.param("cpu", "docker", marks=[pytest.mark.images, pytest.mark.docker]),
    ],
)
def test_an_unedited_script_is_timed_as_it_times_itself(work, request, style, device, engine):
    keys = {"engine": engine}
    if engine == "docker":
        if not has_docker():
            pytest.skip("no Docker engine")
    elif device == "cpu":
        python = (
            sys.executable if style == "tensorflow" else request.getfixturevalue("torch_python")
        )
        keys["python"] = str(python)
    elif is_installed(*MODULES[style]):
        keys["python"] = PYTHON
    else:
        pytest.skip(f"{PYTHON} lacks one of {', '.join(MODULES[style])}")
    batch, width = SIZES[device]
    script = f"timed_{style}.py" if style in ("jax", "tensorflow") else "timed_torch.py"
    shutil.copy(Path(__file__).with_name("scripts") / script, work.folder)
    command = f"python {script} {style} {EPOCHS} {STEPS} {batch} {width}"
    work.job(command=command, device=device, **keys)
    done = work.compare()
    keep_results(work, f"{style}-{engine}")

    assert done.code == 0, done.stderr
    (line,) = (line for line in done.log().splitlines() if line.startswith('{"epoch_seconds"'))
    own, target, (run,) = json.loads(line), done.case["targets"]["a"], done.runs()
    assert target["setup"]["framework"] == style
    assert run["steps"] == EPOCHS * STEPS
    assert len(run["epoch_seconds"]) == EPOCHS
    # On a busy machine, more epochs than the first can be slow enough to count as warm-up.
    warmup = {0, *run["warmup_epochs"]}
    steady_step = mean(t for n, t in enumerate(own["epoch_seconds"]) if n not in warmup) / STEPS
    assert run["steady_step_seconds"] == pytest.approx(steady_step, rel=TOLERANCE)
    assert run["train_seconds"] >= sum(own["epoch_seconds"][1:])
    assert run["samples_per_second"] == pytest.approx(batch / steady_step, rel=TOLERANCE)

    assert target["device"]["used"] == device
    assert "device-unverified" not in done.findings
    results = read_results(work.out)
    proof, given = results.runs[0].last(Device), results.facts["a"].gpu
    assert proof.uuid == (given and given.uuid)
    peak = own["peak_memory_bytes"]
    assert proof.peak_memory_bytes == (peak and pytest.approx(peak, rel=0.05))
