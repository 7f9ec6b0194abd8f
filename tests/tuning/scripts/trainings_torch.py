"""Runs the small trainings that its arguments name, each as TASK:SETTING:SEED."""

import itertools
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from runner_probe.job import curve

STEPS = 240
curve._fits = itertools.repeat(0)  # The probe would record only the first few trainings.
FIXED = torch.Generator().manual_seed(99)
X = torch.randn(2048, 16, generator=FIXED)
SCORES = torch.tanh(X @ torch.randn(16, 16, generator=FIXED) / 3)[:, :8]
LABELS, NOISE = SCORES.argmax(1), torch.randn(2048, generator=FIXED)
IMAGES = torch.randn(8, 3, 8, 8, generator=FIXED)[LABELS] + 2 * torch.randn(
    2048, 3, 8, 8, generator=FIXED
)
TEXT = (torch.randint(32, (2048, 1), generator=FIXED) + 3 * torch.arange(9)) % 32
TEXT = torch.where(torch.rand(2048, 9, generator=FIXED) < 0.2, TEXT.roll(1, 0), TEXT)


class Augmented(Dataset):
    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return IMAGES[index] + torch.randn(3, 8, 8), LABELS[index]


class Simulated(Dataset):
    """Each worker gets a copy of its generator, and so draws the same samples."""

    def __init__(self):
        self.generator = np.random.default_rng(torch.initial_seed())

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        x = torch.from_numpy(self.generator.normal(size=16)).float()
        return x, x[:8].argmax()


class Stream(IterableDataset):
    def __init__(self, sharding="none", shuffles=False, noise=0.0):
        self.sharding, self.shuffles, self.noise = sharding, shuffles, noise

    def __iter__(self):
        rows, worker = torch.arange(len(X)), torch.utils.data.get_worker_info()
        if worker and self.sharding == "right":
            rows = rows[worker.id :: worker.num_workers]
        elif worker and self.sharding == "drops":
            rows = rows[worker.id :: worker.num_workers + 1]
        for row in rows[torch.randperm(len(rows))] if self.shuffles else rows:
            yield X[row] + self.noise * torch.randn(16), LABELS[row]


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(32, 16), nn.Linear(16, 32)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(8)
        return self.head(self.layer(self.embed(tokens), mask)).transpose(1, 2)


def mlp(outputs=8):
    first = [nn.Linear(16, 48), nn.BatchNorm1d(48), nn.ReLU()]
    return nn.Sequential(*first, nn.Linear(48, outputs))


def cnn():
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.3)]
    return nn.Sequential(*layers, nn.Linear(144, 8))


def around_1000():
    model = mlp(1)
    nn.init.constant_(model[-1].bias, 1000.0)
    return model


def classify(data, model=mlp, batch_size=32, rate=0.005):
    return data, model, functional.cross_entropy, batch_size, rate


def regress(targets, model=lambda: mlp(1), batch_size=32):
    return TensorDataset(X, targets[:, None]), model, functional.mse_loss, batch_size, 0.005


TASKS = {
    "mlp": lambda: classify(TensorDataset(X, LABELS)),
    "cnn": lambda: classify(Augmented(), cnn, 16),
    "transformer": lambda: classify(TensorDataset(TEXT[:, :-1], TEXT[:, 1:]), Transformer, 16),
    "memorising": lambda: classify(TensorDataset(X[:128], LABELS[:128]), rate=0.03),
    "unstable": lambda: classify(TensorDataset(X, LABELS), batch_size=8, rate=0.2),
    "noisy": lambda: regress(SCORES[:, 0] + NOISE, batch_size=4),
    "sharded": lambda: classify(Stream("right", shuffles=True, noise=0.3)),
    "offset-300": lambda: classify(TensorDataset(X + 300, LABELS)),
    "offset-1000": lambda: classify(TensorDataset(X + 1000, LABELS)),
    "large-inputs": lambda: classify(TensorDataset(X * 50_000, LABELS)),
    "large-targets": lambda: regress(SCORES[:, 0] + 1000, around_1000),
    "unsharded": lambda: classify(Stream()),
    "unsharded-augmented": lambda: classify(Stream(noise=0.3)),
    "unsharded-shuffled": lambda: classify(Stream(shuffles=True)),
    "unsharded-both": lambda: classify(Stream(shuffles=True, noise=0.3)),
    "dropping": lambda: classify(Stream("drops")),
    "simulated": lambda: classify(Simulated()),
}


def train(task, setting, seed):
    torch.manual_seed(int(seed))
    torch.set_num_threads(2 if setting == "threads" else 1)
    data, make_model, loss_of, batch_size, rate = TASKS[task]()
    shuffles, workers = not isinstance(data, IterableDataset), 2 * (setting == "workers")
    loader = DataLoader(data, batch_size, shuffles, num_workers=workers)
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=setting == "fused")
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(setting)
    scaler = torch.amp.GradScaler("cpu", enabled=setting == "fp16")
    if setting == "compile":
        model = torch.compile(model)
    steps = 0
    for _ in range(STEPS):
        for x, y in loader:
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype, enabled=dtype is not None):
                output = model(x)
            scaler.scale(loss_of(output.float(), y)).backward()
            scaler.step(optimizer)
            scaler.update()
            steps += 1
            if steps == STEPS:
                return


for argument in sys.argv[1:]:
    train(*argument.split(":"))
