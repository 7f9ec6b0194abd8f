"""A real `runner tune` must refuse a setting that would change what the job learns."""

from pathlib import Path

import pytest

from runner_probe.job.settings.shared import cpu_has_bfloat16

pytestmark = [pytest.mark.real, pytest.mark.slow]
needs_bfloat16 = pytest.mark.skipif(not cpu_has_bfloat16(), reason="the CPU has no bfloat16")

JOBS = Path(__file__).parents[2] / "benchmarks" / "jobs"
# Settings that the job fixes are not tried, which keeps each test short.
FIXED = {"threads": 1, "autocast": False, "compile": False, "loader_workers": 0}
FIXED_IN = {"torch": {"fused_optimizer": False}, "keras": {"steps_per_execution": 1}}

TORCH = """
import time
import torch

x = torch.randn(1600, 16, generator=torch.Generator().manual_seed(0))

def read(row):
    time.sleep(0.002)
    return x[row], x[row, :8].argmax()

class Cursor(torch.utils.data.Dataset):
    position = 0  # Each worker gets a copy, and so reads the same rows.

    def __len__(self):
        return len(x)

    def __getitem__(self, _):
        self.position += 1
        return read(self.position % len(x))

class Gaps(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        rows = range(worker.id, 400, worker.num_workers + 1) if worker else range(400)
        return map(read, rows)

model = torch.nn.Linear(16, 8)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(DATA(), batch_size=8)
for _ in range(100):
    for inputs, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
"""
KERAS = """
import time
import keras
import numpy as np

x = np.random.default_rng(0).normal(size=(400, 8, 16)).astype("float32")

class Cursor(keras.utils.PyDataset):
    position = 0  # Several threads read it before one of them moves it.

    def __len__(self):
        return len(x)

    def __getitem__(self, _):
        position = self.position
        time.sleep(0.02)
        self.position = (position + 1) % len(x)
        return x[position], x[position, :, :8].argmax(1)

model = keras.Sequential([keras.Input((16,)), keras.layers.Dense(8, "softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(Cursor(), epochs=100, verbose=0)
"""


@pytest.fixture
def tune(work, request):
    def tune(framework, script, setting):
        """Returns the trials of the one setting that is left to try, which must not win."""
        fixed = FIXED | FIXED_IN[framework]
        keys = {"settings": {name: value for name, value in fixed.items() if name != setting}}
        if framework == "torch":
            keys["python"] = str(request.getfixturevalue("torch_python"))
        work.job(script, command="python train.py", engine="process", **keys)
        done = work.runner("tune", "job.yaml", "--budget", "8m", "--format", "json")
        tuning = done.report["tuning"]
        trials = [each for each in tuning["trials"] if each["setting"] == setting]
        assert trials, tuning
        assert setting not in (tuning["best"] or {}).get("settings", {}), tuning
        return trials

    return tune


@needs_bfloat16
@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_a_setting_that_breaks_learning_is_rejected(tune, framework):
    (trial,) = tune(framework, (JOBS / f"offset_{framework}.py").read_text(), "autocast")
    assert trial["outcome"] == "trains-differently"
    assert trial["reason"].startswith("its loss in steps ")


@pytest.mark.parametrize(
    ("framework", "script", "reason"),
    [
        pytest.param("torch", TORCH.replace("DATA", "Cursor"), "it repeats", id="torch-repeats"),
        pytest.param("torch", TORCH.replace("DATA", "Gaps"), "an epoch has", id="torch-drops"),
        pytest.param("keras", KERAS, "it repeats", id="keras-repeats"),
    ],
)
def test_workers_that_repeat_or_drop_samples_are_rejected(tune, framework, script, reason):
    for trial in tune(framework, script, "loader_workers"):
        assert trial["outcome"] == "trains-differently"
        assert trial["reason"].startswith(reason)
