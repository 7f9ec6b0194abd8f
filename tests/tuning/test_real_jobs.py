"""`runner tune` on real frameworks. The jobs sleep, so that a busy machine changes little."""

import pytest

pytestmark = [pytest.mark.real, pytest.mark.slow]

TORCH = """
import time
import torch

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 80_000

    def __getitem__(self, row):
        time.sleep(0.01)
        return torch.tensor([row % 7.0]), torch.tensor([row % 7.0 * 2])

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for x, y in torch.utils.data.DataLoader(Slow(), batch_size=8):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
"""
KERAS = """
import time
import keras
import numpy as np

class Slow(keras.utils.PyDataset):
    def __len__(self):
        return 10_000

    def __getitem__(self, batch):
        time.sleep(0.08)
        x = np.random.default_rng(batch).normal(size=(8, 1))
        return x, 2 * x

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(Slow(), verbose=0)
"""


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_a_starved_loader_is_found_and_its_job_file_repeats_the_gain(work, request, framework):
    keys = {"python": str(request.getfixturevalue("torch_python"))} if framework == "torch" else {}
    # Settings that the job fixes are not tried, which keeps the test short.
    fixed = {"threads": 1, "autocast": False, "compile": False}
    script = {"torch": TORCH, "keras": KERAS}[framework]
    work.job(script, command="python train.py", engine="process", settings=fixed, **keys)
    done = work.runner("tune", "job.yaml", "--budget", "8m", "--format", "json")
    best = done.report["tuning"]["best"]
    assert best["settings"]["loader_workers"] >= 2
    assert (best["confirmed"], best["whole_job"]) == (True, True)
    assert best["compared_steps"] >= 5
    assert best["speedup"]["ratio"] > 1.5
    assert "workers" in best["lines"][0]["code"]

    job_file = done.report["tuning"]["job_file"]
    again = work.runner("compare", job_file, "--quick", "--repeats", "1", "--format", "json")
    assert again.case["speedups"]["tuned"]["wall"]["ratio"] > 1.5
