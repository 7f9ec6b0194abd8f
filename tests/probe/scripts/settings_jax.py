"""Trains in a JAX loop that reads a DataLoader, and says what the job's settings did to it."""

import sys
from pathlib import Path

import jax
import numpy as np
from settings_cases import run_cases
from torch.utils.data import DataLoader, get_worker_info


def collate(rows):
    worker = get_worker_info()
    return np.ones((len(rows), 4), "float32"), worker.id if worker else -1


@jax.jit
def step(weights, x):
    loss, gradient = jax.value_and_grad(lambda w: ((x @ w - 1) ** 2).mean())(weights)
    return weights - 0.01 * gradient, loss


def loop():
    weights, workers = jax.numpy.zeros(4), set()
    for x, worker in DataLoader(range(64), 4, collate_fn=collate):
        weights, _ = step(weights, x)
        workers.add(worker)
    names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    return {"workers": sorted(workers), "threads": names.count("tf_XLAEigen")}


run_cases(globals(), sys.argv[1:])
