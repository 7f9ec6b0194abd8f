"""Trains in a JAX loop that reads a DataLoader, and says what the job's settings did to it."""

import sys
from pathlib import Path

import jax
import numpy as np
from settings_cases import run_cases


@jax.jit
def step(weights, x):
    loss, gradient = jax.value_and_grad(lambda w: ((x @ w - 1) ** 2).mean())(weights)
    return weights - 0.01 * gradient, loss


def loop():
    from torch.utils.data import DataLoader, get_worker_info

    def collate(rows):
        worker = get_worker_info()
        return np.ones((len(rows), 4), "float32"), worker.id if worker else -1

    weights, workers = jax.numpy.zeros(4), set()
    for x, worker in DataLoader(range(64), 4, collate_fn=collate):
        weights, _ = step(weights, x)
        workers.add(worker)
    names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    return {"workers": sorted(workers), "threads": names.count("tf_XLAEigen")}


def switches():
    """TF32 keeps 10 bits of each number, so it rounds this one to 1."""
    weights = jax.numpy.zeros(4)
    for _ in range(16):
        weights, _ = step(weights, np.ones((4, 4), "float32"))
    x = jax.numpy.full((256, 256), 1 + 2**-12)
    return {"rounds": bool((x @ jax.numpy.eye(256) != x).any())}


run_cases(globals(), sys.argv[1:])
