"""Lightning, Transformers and Accelerate. A batch takes 1 fake second, and its forward 3."""

import lightning
import torch
import transformers
from accelerate import Accelerator
from paced import run_cases, sleep
from torch.utils.data import DataLoader

ROWS = [{"x": torch.ones(2), "labels": torch.ones(1)}]


def collate(rows):
    sleep(1)
    return torch.utils.data.default_collate(rows)


def loader(samples):
    return DataLoader(ROWS * samples, 4, collate_fn=collate)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, x, labels):
        sleep(3)
        return {"loss": self.layer(x).sum() * 0 + 0.5}


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def training_step(self, batch):
        return self.net(**batch)["loss"]

    def validation_step(self, batch):
        self.log("val_loss", self.net(**batch)["loss"], batch_size=4)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def lightning_fit(**options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
    trainer, module = lightning.Trainer(**quiet, **options), Module()
    trainer.fit(module, loader(38), loader(12))
    trainer.validate(module, loader(100), verbose=False)
    return trainer.global_step


def transformers_fit(**options):
    sizes = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4}
    arguments = transformers.TrainingArguments(
        "out", save_strategy="no", report_to=[], disable_tqdm=True, **sizes, **options
    )
    trainer = transformers.Trainer(
        Net(), arguments, collate, train_dataset=ROWS * 38, eval_dataset=ROWS * 12
    )
    trainer.train()
    trainer.evaluate()
    return trainer.state.global_step


def accelerate_loop():
    accelerator, net = Accelerator(gradient_accumulation_steps=2), Net()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    net, optimizer, train, validation = accelerator.prepare(net, optimizer, loader(38), loader(12))
    for _epoch in range(3):
        net.train()
        for batch in train:
            with accelerator.accumulate(net):
                accelerator.backward(net(**batch)["loss"])
                optimizer.step()
                optimizer.zero_grad()
        net.eval()
        for batch in validation:
            with torch.no_grad():
                net(**batch)


run_cases(
    {
        "lightning": lambda: lightning_fit(max_epochs=3, accumulate_grad_batches=2),
        "lightning_by_steps": lambda: lightning_fit(max_steps=25, val_check_interval=4),
        "transformers": lambda: transformers_fit(
            num_train_epochs=3, gradient_accumulation_steps=2, eval_strategy="epoch"
        ),
        "transformers_by_steps": lambda: transformers_fit(
            max_steps=25, eval_strategy="steps", eval_steps=4
        ),
        "accelerate": accelerate_loop,
    }
)
