"""Trainings whose own losses are printed, to compare with those that the probe records."""

import json

import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

X, Y = torch.randn(96, 3, 4, 4), torch.randint(10, (96,))


class Unsharded(IterableDataset):
    """Each worker gives all the data, with noise of its own."""

    def __iter__(self):
        return ((x + torch.randn_like(x), y) for x, y in zip(X, Y, strict=True))


def train(loader, nan_from=None):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 10))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(3):
        for x, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x), y)
            loss = loss * float("nan") if len(losses) == nan_from else loss
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if nan_from and len(losses) == nan_from + 3:
                return losses
        with torch.no_grad():
            for x, _ in DataLoader(TensorDataset(X + 1, Y), batch_size=16):
                model(x)
    return losses


shuffled = train(DataLoader(TensorDataset(X, Y), batch_size=8, shuffle=True), nan_from=30)
doubled = train(DataLoader(Unsharded(), batch_size=8, num_workers=2))
print("SAID", json.dumps([shuffled, doubled]))
