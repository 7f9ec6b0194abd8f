"""Trains a tiny model, and times blocks of steps with the probe's wrappers and without, in turns.

The argument is `torch`, `lightning`, `transformers`, `jax` or `tensorflow`.
With a second argument, it trains a larger model until that time, in seconds since 1970, and prints
how long each step took.
"""

import json
import os
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

DEADLINE = float(sys.argv[2]) if sys.argv[2:] else None
BATCH, INPUTS, OUTPUTS = (256, 1024, 1024) if DEADLINE else (4, 2, 1)
BLOCK_STEPS, PAIRS = 50, 300
STEPS = 2 * BLOCK_STEPS * (PAIRS + 1)


def original_of(wrapper):
    return getattr(wrapper, "_probe_original", None) or wrapper.__wrapped__


class Blocks:
    """Is called after each step. `wrapped` lists the owner and name of each of the wrappers."""

    def __init__(self, *wrapped):
        self.wrapped, self.steps, self.pairs = wrapped, 0, []

    def __call__(self, _queued=None):
        self.steps += 1
        if self.steps % BLOCK_STEPS:
            return
        ended, block = time.thread_time(), self.steps // BLOCK_STEPS
        if block == 1:
            self.wrappers = [vars(owner)[name] for owner, name in self.wrapped]
            self.originals = [original_of(getattr(owner, name)) for owner, name in self.wrapped]
        elif block % 2:
            self.pairs[-1]["probed"] = (ended - self.begun) / BLOCK_STEPS
        else:
            self.pairs.append({"plain": (ended - self.begun) / BLOCK_STEPS})
        methods = self.originals if block % 2 else self.wrappers
        for (owner, name), method in zip(self.wrapped, methods, strict=True):
            setattr(owner, name, method)
        self.begun = time.thread_time()

    def report(self):
        for pair in self.pairs[:PAIRS]:
            print("MEASURED", json.dumps(pair))


class Trace:
    """Is called after each step, with any result that may still be queued."""

    def __init__(self, *_):
        self.times = [time.perf_counter()]

    def __call__(self, queued=None):
        if queued is not None:
            queued.block_until_ready()
        self.times.append(time.perf_counter())
        if time.time() > DEADLINE:
            self.report()
            os._exit(0)

    def report(self):
        seconds = [ended - begun for begun, ended in pairwise(self.times)]
        print("\nMEASURED", json.dumps(seconds), flush=True)


StepTimer = Trace if DEADLINE else Blocks


def torch_parts():
    """Returns a model, its optimizer, its data and the timer."""
    import torch
    from torch.utils.data import dataloader

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(INPUTS, OUTPUTS)

        def forward(self, x):
            return {"loss": self.layer(x).sum()}

    torch.set_num_threads(1)
    net, rows = Net(), [{"x": torch.zeros(INPUTS)}] * (BATCH * STEPS)
    blocks = StepTimer(
        (torch.optim.SGD, "step"),
        (torch.autograd, "backward"),
        (dataloader._BaseDataLoaderIter, "__next__"),
        (Net, "__call__"),
    )
    return net, torch.optim.SGD(net.parameters(), 0.0), rows, blocks


def plain_torch():
    from torch.utils.data import DataLoader

    net, optimizer, rows, blocks = torch_parts()
    for _epoch in range(1):
        for batch in DataLoader(rows, BATCH):
            optimizer.zero_grad()
            net(**batch)["loss"].backward()
            optimizer.step()
            blocks()
    return blocks


def lightning():
    import lightning
    from torch.utils.data import DataLoader

    net, optimizer, rows, blocks = torch_parts()

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return net(**batch)["loss"]

        def on_train_batch_end(self, *_):
            blocks()

        def configure_optimizers(self):
            return optimizer

    lightning.Trainer(max_epochs=1, barebones=True).fit(Module(), DataLoader(rows, BATCH))
    return blocks


def transformers():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    net, optimizer, rows, blocks = torch_parts()

    class Timer(TrainerCallback):
        def on_step_end(self, *_, **__):
            blocks()

    class NoSchedule:
        """A real scheduler would keep the probe's wrapper of `step`, out of the timer's reach."""

        def step(self):
            pass

        def get_last_lr(self):
            return [0.0]

    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    arguments = TrainingArguments(
        "out", per_device_train_batch_size=BATCH, num_train_epochs=1, report_to=[], **quiet
    )
    optimizers = (optimizer, NoSchedule())
    Trainer(net, arguments, train_dataset=rows, optimizers=optimizers, callbacks=[Timer()]).train()
    return blocks


def jax_loop():
    import jax

    def step(weights, x):
        loss, gradient = jax.value_and_grad(lambda w: (x @ w).sum())(weights)
        return weights - 0.0 * gradient, loss

    compiled = SimpleNamespace(step=jax.jit(step))
    weights, x = jax.numpy.zeros((INPUTS, OUTPUTS)), jax.numpy.zeros((BATCH, INPUTS))
    blocks = StepTimer((compiled, "step"))
    for _epoch in range(1):
        for _ in range(STEPS):
            weights, _ = compiled.step(weights, x)
            blocks(weights)
    return blocks


def tensorflow_loop():
    import keras
    import tensorflow as tf
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator

    weights, optimizer = tf.Variable(tf.zeros((INPUTS, OUTPUTS))), keras.optimizers.SGD(0.0)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x @ weights)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    blocks = StepTimer((type(step), "__call__"), (OwnedIterator, "__next__"))
    rows = tf.data.Dataset.from_tensor_slices(tf.zeros((BATCH, INPUTS))).repeat(STEPS)
    for _epoch in range(1):
        for x in rows.batch(BATCH):
            step(x)
            blocks()
    return blocks


LOOPS = {
    "torch": plain_torch,
    "lightning": lightning,
    "transformers": transformers,
    "jax": jax_loop,
    "tensorflow": tensorflow_loop,
}
LOOPS[sys.argv[1]]().report()
