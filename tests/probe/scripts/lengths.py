"""Real loops for `--quick` to read, on a fake clock. The argument names one."""

import sys

import paced
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, Dataset, TensorDataset
from tqdm.auto import tqdm, trange

from runner_probe.job.quick import caches

caches.find_cache.__defaults__ = (lambda: paced.now[0],)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
rows = TensorDataset(torch.ones(8002, 2))


def step(batch, seconds=0.01):
    model(batch).sum().backward()
    paced.sleep(seconds)
    optimizer.step()


def bars():
    one, other = DataLoader(rows, 4, shuffle=True), DataLoader(rows, 8, drop_last=True)
    for _epoch in trange(2, 9):
        with tqdm(zip(one, other, strict=False), total=len(other)) as bar:
            for (batch,), _ in bar:
                step(batch)


def one_pass():
    for _index, (batch,) in enumerate(tqdm(DataLoader(rows, 4))):
        step(batch)


def accumulated():
    accelerator = Accelerator(gradient_accumulation_steps=4, cpu=True)
    prepared, update, loader = accelerator.prepare(model, optimizer, DataLoader(rows, 4))
    done = 0
    for _epoch in range(3):
        for (batch,) in loader:
            with accelerator.accumulate(prepared):
                accelerator.backward(prepared(batch).sum())
                paced.sleep(0.003)
                update.step()
            if accelerator.sync_gradients:
                done += 1
            if done >= 5000:
                break


class Decoded(Dataset):
    def __init__(self):
        self.kept = {}

    def __len__(self):
        return 800

    def __getitem__(self, index):
        if index not in self.kept:
            paced.sleep(0.01)
            self.kept[index] = torch.ones(2)
        return self.kept[index] + (torch.rand(2) if sys.argv[1] == "augmented" else 0)


def cached():
    loader = DataLoader(Decoded(), 4, shuffle=True)
    for _epoch in range(200):
        for batch in loader:
            step(batch)


augmented = cached
globals()[sys.argv[1]]()
