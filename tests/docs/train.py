"""A reader's own PyTorch script. A step sleeps, so that its pace holds on a busy machine."""

import argparse
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=1)
epochs = parser.parse_args().epochs

STEP_SECONDS = 0.02
device = "cuda" if torch.cuda.is_available() else "cpu"
inputs = torch.randn(800, 8)
loader = DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=16)
model = torch.nn.Linear(8, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _epoch in range(epochs):
    for batch, expected in loader:
        loss = torch.nn.functional.mse_loss(model(batch.to(device)), expected.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(STEP_SECONDS)
