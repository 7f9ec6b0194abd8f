"""Learns in float32, but not in bfloat16, which rounds inputs near 1,000 to multiples of 4."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

signal = torch.randn(16_384, 32, generator=torch.Generator().manual_seed(0))
loader = DataLoader(TensorDataset(1000 + signal, signal[:, :8].argmax(1)), 256, shuffle=True)
hidden = [layer for _ in range(2) for layer in (nn.Linear(512, 512), nn.ReLU())]
model = nn.Sequential(nn.Linear(32, 512), nn.BatchNorm1d(512), *hidden, nn.Linear(512, 8))
optimizer = torch.optim.Adam(model.parameters(), 0.001)

for _ in range(100):
    for x, y in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
