"""A PyTorch script whose model returns nested results, and that never imports the name `torch`."""

import sys

from torch import nn, optim, randn
from torch.utils.data import DataLoader, TensorDataset


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 16, batch_first=True), nn.Linear(16, 8)

    def forward(self, x):
        states, hidden = self.lstm(x)
        return {"scores": self.head(states[:, -1])}, hidden


rows = randn(640, 4, 8)
data = TensorDataset(rows, rows[:, -1].argmax(1))
loader = DataLoader(data, 16, num_workers=1, persistent_workers=True, prefetch_factor=4)
reader = Reader()
optimizer = optim.Adam(reader.head.parameters(), 0.01, foreach=True)
for _ in range(int(sys.argv[1])):
    for x, y in loader:
        optimizer.zero_grad()
        result, hidden = reader(x)
        nn.functional.cross_entropy(result["scores"], y).backward()
        optimizer.step()
        result["scores"].detach().numpy()  # NumPy has no bfloat16.
