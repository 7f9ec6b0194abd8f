"""Waits for slow storage, and then takes tiny steps through many small layers."""

import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

# paste: threads


class SlowStorage(Dataset):
    def __init__(self):
        self.x = torch.randn(160_000, 16, generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return len(self.x)

    def __getitems__(self, rows):
        time.sleep(0.006)
        return self.x[rows], self.x[rows, :4].argmax(1)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + 0.1 * super().forward(x)


loader = DataLoader(
    SlowStorage(),
    batch_size=32,
    shuffle=True,
    collate_fn=tuple,
    # paste: loader_workers
)
hidden = [Residual(nn.LayerNorm(16), nn.Linear(16, 16)) for _ in range(32)]
model = nn.Sequential(*hidden, nn.Linear(16, 4))
# paste: channels_last
# paste: compile
optimizer = torch.optim.Adam(
    model.parameters(),
    # paste: fused_optimizer
)

for _ in range(2):
    for inputs, labels in loader:
        optimizer.zero_grad()
        output = model(inputs)  # paste: autocast
        loss = nn.functional.cross_entropy(output, labels)
        loss.backward()
        optimizer.step()
