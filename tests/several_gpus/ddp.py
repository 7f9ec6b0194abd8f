"""Real DDP over gloo. A step sleeps, so that ranks need no core of their own to scale.

Usage: ddp.py each|total [slow-input|one-card|own-card]
"""

import os
import sys
import time

import torch
from cpu_as_gpu import torch_trains_on
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

SAMPLE_SECONDS = 0.002
batch_is_for, fault = [*sys.argv[1:], None][:2]
distributed.init_process_group("gloo")
rank, ranks = distributed.get_rank(), distributed.get_world_size()
if fault == "own-card" and rank == 1:
    os.environ["CUDA_VISIBLE_DEVICES"] = "GPU-77777777-aaaa-bbbb-cccc-dddddddddddd"
torch_trains_on(0 if fault in ("one-card", "own-card") else rank)


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        if fault == "slow-input" and rank == 1:
            time.sleep(2 * SAMPLE_SECONDS)
        return torch.full((4,), index / 256)


batch_size = 16 if batch_is_for == "each" else 16 // ranks
loader = DataLoader(Rows(), batch_size, sampler=DistributedSampler(Rows()))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(4):
    loader.sampler.set_epoch(epoch)
    for rows in loader:
        loss = model(rows).square().mean()
        time.sleep(SAMPLE_SECONDS * len(rows))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# gloo's threads abort the process if Python exits before they have freed their last work.
time.sleep(0.2)
distributed.destroy_process_group()
