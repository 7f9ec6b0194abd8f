"""Uses `torch.compile` in each usual way, and prints the losses and what the compiler did."""

import json

import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.utils.data import DataLoader


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 1))

    def forward(self, x):
        return self.layers(x)


def compiled(target, **options):
    return torch.compile(target, backend="eager", **options)


def train(way):
    torch.manual_seed(0)
    torch._dynamo.reset()
    counters.clear()
    model = Net().layers if way == "sequential" else Net()
    optimizer = torch.optim.Adam(model.parameters())
    update = compiled(optimizer.step) if way == "optimizer" else optimizer.step
    if way in ("model", "sequential"):
        model = compiled(model, fullgraph=True)
    elif way == "in place":
        model.compile(backend="eager", fullgraph=True)

    def step(x):
        loss = model(x).square().mean()
        loss.backward()
        update()
        optimizer.zero_grad()
        return loss

    step = compiled(step) if way == "step" else step
    batches, losses = DataLoader(torch.randn(20, 4), 4, shuffle=True), []
    for _epoch in range(3):
        model.train()
        losses += [step(x).item() for x in batches]
        model.eval()
        with torch.no_grad():
            losses += [model(x).sum().item() for x in batches]
    graphs, breaks = counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())
    return {"losses": losses, "graphs": graphs, "breaks": breaks}


ways = ["eager", "model", "sequential", "in place", "optimizer", "step"]
print("SAID " + json.dumps({way: train(way) for way in ways}))
