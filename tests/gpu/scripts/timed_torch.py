"""timed_torch.py STYLE EPOCHS STEPS BATCH WIDTH: trains an MLP, and prints its own figures as JSON.

It waits for the device only between epochs, so within one the host runs ahead of the device.
"""

import json
import sys
import time

import torch

EPOCHS, STEPS, BATCH, WIDTH = map(int, sys.argv[2:])
LAYERS, FEATURES = 4, 16
edges = []  # the times at which each epoch began and ended
on_gpu = torch.cuda.is_available()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential()
        for inputs in [FEATURES] + [WIDTH] * (LAYERS - 1):
            self.layers.extend([torch.nn.Linear(inputs, WIDTH), torch.nn.GELU()])

    def forward(self, x):
        return {"loss": (self.layers(x) - 1).square().mean()}


def mark(*_, **__):
    if on_gpu:
        torch.cuda.synchronize()
    edges.append(time.perf_counter())


rows = [{"x": x} for x in torch.randn(STEPS * BATCH, FEATURES)]
loader = torch.utils.data.DataLoader(rows, BATCH, pin_memory=on_gpu)


def train_plainly(model):
    device = "cuda" if on_gpu else "cpu"
    optimizer = torch.optim.Adam(model.to(device).parameters(), 1e-4)
    for _ in range(EPOCHS):
        mark()
        for batch in loader:
            optimizer.zero_grad()
            model(batch["x"].to(device, non_blocking=True))["loss"].backward()
            optimizer.step()
        mark()


def train_with_lightning(model):
    import lightning

    class Module(lightning.LightningModule):
        on_train_epoch_start = on_train_epoch_end = mark

        def training_step(self, batch, _index):
            return self.model(**batch)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 1e-4)

    module = Module()
    module.model = model
    lightning.Trainer(max_epochs=EPOCHS, barebones=True).fit(module, loader)


def train_with_transformers(model):
    import transformers

    class Marks(transformers.TrainerCallback):
        on_epoch_begin = on_epoch_end = mark

    options = transformers.TrainingArguments(
        "out",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    transformers.Trainer(model, options, train_dataset=rows, callbacks=[Marks()]).train()


STYLES = {
    "torch": train_plainly,
    "lightning": train_with_lightning,
    "transformers": train_with_transformers,
}
STYLES[sys.argv[1]](Model())
seconds = [edges[n + 1] - edges[n] for n in range(0, len(edges), 2)]
peak = torch.cuda.max_memory_allocated() if on_gpu else None
print(json.dumps({"epoch_seconds": seconds, "peak_memory_bytes": peak}))
