"""An ordinary PyTorch script, with random augmentation. Its argument is the number of epochs."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    patterns = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return 640

    def __getitem__(self, index):
        return self.patterns[index % 8] + 3 * torch.randn(3, 8, 8), index % 8


loader = DataLoader(Images(), batch_size=16, shuffle=True, num_workers=0)
net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 8))
optimizer = torch.optim.Adam(net.parameters(), 0.003)
for _ in range(int(sys.argv[1])):
    for x, y in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
