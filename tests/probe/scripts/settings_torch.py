"""Trains in many styles, and says what the job's settings did inside each training."""

import copy
import io
import multiprocessing
import os
import sys

import numpy as np
import torch
from settings_cases import run_cases
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, get_worker_info

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SAMPLES, BATCH = 16, 4
MAIN = os.getpid()


class Images(Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        worker = get_worker_info()
        image = torch.arange(72.0).view(2, 6, 6).add(index).sin()
        return {"x": image, "labels": index % 2, "worker": worker.id if worker else -1}


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, 4, 3), nn.Linear(64, 2)
        # The forward pass leaves its notes in a buffer, which compiled code can do too.
        self.register_buffer("notes", torch.zeros(3), persistent=False)

    def flatten(self, images):
        return images.flatten(1)

    def forward(self, x):
        images = self.conv(x)
        self.notes[0] = images.dtype == torch.bfloat16
        self.notes[1] = images.stride(1) == 1
        self.notes[2] = torch.compiler.is_compiling()
        return self.head(self.flatten(images))

    def noted(self):
        names = ("bf16", "channels_last", "compiled")
        return sorted(name for name, note in zip(names, self.notes, strict=True) if note)


fused_calls = []


def spy_on(name):
    kernel = getattr(torch, name)
    setattr(torch, name, lambda *args, **kw: (fused_calls.append(name), kernel(*args, **kw)))


def has_fused():
    """Says whether a fused kernel has run since the last time that this was asked."""
    found, fused_calls[:] = bool(fused_calls), []
    return found


def train(data=None, model=None, optimizer=torch.optim.Adam, **options):
    torch.manual_seed(0)
    model = (model or Network)().to(DEVICE)
    optimizer = optimizer(model.parameters(), lr=0.01)
    loader = DataLoader(Images() if data is None else data, BATCH, **options)
    workers, losses, pinned = [], [], False
    for _ in range(2):
        for batch in loader:
            optimizer.zero_grad()
            outputs = model(batch["x"].to(DEVICE))
            assert outputs.dtype == torch.float32
            assert not torch.is_autocast_enabled(DEVICE)
            loss = functional.cross_entropy(
                outputs.view(len(outputs), -1), batch["labels"].to(DEVICE)
            )
            loss.backward()
            optimizer.step()
            workers += batch["worker"].tolist()
            losses.append(loss.item())
            pinned = DEVICE == "cuda" and batch["x"].is_pinned()
    torch.save(copy.deepcopy(model), io.BytesIO())
    return {
        "workers": sorted(set(workers)),
        "samples": len(workers),
        "losses": losses,
        "pinned": pinned,
        "keys": list(model.state_dict()),
        "noted": model.noted() if hasattr(model, "noted") else None,
        "fused": has_fused(),
    }


def plain():
    torch.set_num_threads(1)
    return dict(train(), threads=torch.get_num_threads())


def switches():
    """TF32 keeps 10 bits of each number, so it rounds this one to 1."""
    torch.backends.cudnn.benchmark = False
    result = train()
    x = torch.full((256, 256), 1 + 2**-12, device=DEVICE)
    rounds = bool((x @ torch.eye(256, device=DEVICE) != x).any())
    return dict(result, rounds=rounds, benchmark=torch.backends.cudnn.benchmark)


def own_choices():
    def model():
        return torch.compile(Network().to(memory_format=torch.channels_last), backend="aot_eager")

    def optimizer(*args, **kwargs):
        return torch.optim.AdamW(*args, **kwargs, fused=True)

    return train(None, model, optimizer, num_workers=1, persistent_workers=True, timeout=60)


def without_a_loader():
    """A bare Sequential, whose samples the probe can count only from its calls."""
    from torch._dynamo.utils import counters

    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU())
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    before = counters["stats"]["unique_graphs"]
    for _ in range(8):
        model(torch.ones(BATCH, 2, 6, 6)).view(-1).mean().backward()
        optimizer.step()
    graphs = counters["stats"]["unique_graphs"] - before
    return {"graphs": graphs, "fused": has_fused()}


class Stream(IterableDataset):
    def __iter__(self):
        return map(Images().__getitem__, self.indices())

    def indices(self):
        return range(SAMPLES)


def stream():
    """Its validation can have workers, and must not be taken for the training."""
    list(DataLoader(Images()))
    result = train(Stream())
    return dict(result, validation=sorted({int(x["worker"]) for x in DataLoader(Images())}))


def sharded_stream():
    class Sharded(Stream):
        def indices(self):
            worker = get_worker_info()
            return range(worker.id, SAMPLES, worker.num_workers) if worker else range(SAMPLES)

    return train(Sharded())


def own_generator():
    class Noisy(Dataset):
        def __init__(self):
            self.images, self.random = Images(), np.random.default_rng(0)

        def __getitem__(self, index):
            return self.images[int(self.random.integers(SAMPLES))]

    return train(Subset(Noisy(), range(SAMPLES)))


def fails_in_a_worker():
    class Bound(Images):
        def __getitem__(self, index):
            assert os.getpid() == MAIN
            return super().__getitem__(index)

    return train(Bound())


def cannot_be_pickled():
    class Local(Images):
        pass

    multiprocessing.set_start_method("spawn", force=True)
    try:
        return train(Local())
    finally:
        multiprocessing.set_start_method("fork", force=True)


def sparse():
    model = nn.Embedding(4, 2, sparse=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.tensor([[1]])).sum().backward()
        optimizer.step()


class Viewing(Network):
    def flatten(self, images):
        return images.view(len(images), -1)


def views():
    """It must come after the other convolutions, since the layout is taken back for good."""
    return train(model=Viewing)


class Other(Network):
    def flatten(self, images):
        return images.flatten(1).erf()


def cannot_be_compiled():
    compiler, torch._inductor.config.cpp.cxx = torch._inductor.config.cpp.cxx, ("no-compiler",)
    try:
        return train(model=Other)
    finally:
        torch._inductor.config.cpp.cxx = compiler


def lightning():
    import lightning

    workers = set()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = Network()

        def training_step(self, batch):
            workers.update(batch["worker"].tolist())
            return functional.cross_entropy(self.network(batch["x"]), batch["labels"])

        def validation_step(self, batch):
            self.network(batch["x"])

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=2, devices=1, gradient_clip_val=1, **quiet)
    model = Model()
    trainer.fit(model, DataLoader(Images(), BATCH), DataLoader(Images(), BATCH))
    return {
        "workers": sorted(workers),
        "noted": model.network.noted(),
        "fused": has_fused(),
        "precision": trainer.precision,
    }


def transformers():
    import transformers

    workers = set()

    class Model(Network):
        def forward(self, x, labels):
            return {"loss": functional.cross_entropy(super().forward(x), labels)}

    class Trainer(transformers.Trainer):
        def compute_loss(self, model, inputs, **kwargs):
            workers.update(inputs.pop("worker").tolist())
            return super().compute_loss(model, inputs)

    options = {"num_train_epochs": 2, "per_device_train_batch_size": BATCH, "optim": "adamw_torch"}
    quiet = {"disable_tqdm": True, "report_to": [], "remove_unused_columns": False}
    arguments = transformers.TrainingArguments("out", use_cpu=DEVICE == "cpu", **options, **quiet)
    trainer = Trainer(Model(), arguments, train_dataset=Images())
    trainer.train()  # It also saves a checkpoint, whose format takes only contiguous tensors.
    return {
        "workers": sorted(workers),
        "noted": trainer.model.noted(),
        "fused": has_fused(),
        "precision": trainer.accelerator.mixed_precision,
    }


for name in ("_fused_adam_", "_fused_adamw_", "_fused_sgd_"):
    spy_on(name)
run_cases(globals(), sys.argv[1:])
