"""Trains 4 epochs over 64 samples in several processes. The argument says how they are started."""

import multiprocessing
import os
import sys
import time

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

ROWS = torch.ones(64, 2)


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _epoch in range(4):
        for x in batches:
            model(x).sum().backward()
            optimizer.step()
    if distributed.is_initialized():
        # gloo's threads abort the process if Python exits before they have freed their last work.
        time.sleep(0.2)


def rank_of_ddp(rank=-1, ranks=-1, meeting=None):
    distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    workers = 0 if meeting else 1  # Under `spawn`, each worker would import torch again.
    train(model, DataLoader(ROWS, 4, sampler=DistributedSampler(ROWS), num_workers=workers))
    distributed.destroy_process_group()


def fold(_):
    train(torch.nn.Linear(2, 1), ROWS.split(4))


def lightning_ddp():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, x):
            return self.layer(x).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "barebones": True}
    lightning.Trainer(max_epochs=4, **options).fit(Module(), DataLoader(ROWS, 4))


def accelerate_ddp():
    from accelerate import Accelerator

    train(*Accelerator(cpu=True).prepare(torch.nn.Linear(2, 1), DataLoader(ROWS, 4)))


def spawn():
    meeting = "file://" + os.path.abspath("meeting")
    torch.multiprocessing.spawn(rank_of_ddp, (2, meeting), nprocs=2)


def pool():
    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map(fold, range(2), 1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
