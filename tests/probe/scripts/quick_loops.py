"""Trains on a fake clock in the way that its argument names, and saves wherever it can."""

import atexit
import os
import signal
import sys

from paced import sleep

EPOCHS, STEPS, VALIDATION_STEPS = 4, 100, int(os.getenv("VALIDATION_STEPS", "40"))
STEP, BATCH = 0.1, 0.05  # The seconds of a step, and of a batch of validation.
OUTPUT = os.getenv("OUTPUT", "out")


def leave_trace(*_):
    with open("model.txt", "w") as file:
        file.write("half-trained")


def torch_parts():
    import torch

    class Net(torch.nn.Linear):
        def forward(self, inputs, labels=None):
            sleep(STEP if self.training else BATCH)
            return {"loss": super().forward(inputs).square().mean()}

    ranks = int(os.getenv("WORLD_SIZE", "1"))
    sizes = STEPS * ranks, VALIDATION_STEPS * ranks
    return Net(2, 1), *([{"inputs": torch.ones(2), "labels": 0}] * size for size in sizes)


def plain():
    import torch
    from torch.utils.data import DataLoader, DistributedSampler

    net, *datasets = torch_parts()
    is_shared = "RANK" in os.environ
    if is_shared:
        torch.distributed.init_process_group("gloo")
        net = torch.nn.parallel.DistributedDataParallel(net)
    training, validation = (
        DataLoader(data, sampler=DistributedSampler(data) if is_shared else None)
        for data in datasets
    )
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    os.makedirs(OUTPUT, exist_ok=True)
    for _epoch in range(EPOCHS):
        net.train()
        for batch in training:
            net(**batch)["loss"].backward()
            optimizer.step()
        net.eval()
        with torch.no_grad():
            for batch in validation:
                loss = net(**batch)["loss"]
                if is_shared:
                    torch.distributed.all_reduce(loss)
        if os.getenv("RANK", "0") == "0":
            torch.save(net.state_dict(), f"{OUTPUT}/model.pt")


def lightning(batches_in_step=None):
    import lightning
    import torch
    from torch.utils.data import DataLoader

    net, *datasets = torch_parts()

    class Module(lightning.LightningModule):
        def training_step(self, batch, index):
            if self.automatic_optimization:
                return self.net(**batch)
            self.manual_backward(self.net(**batch)["loss"])
            if (index + 1) % batches_in_step == 0:
                self.optimizers().step()

        def validation_step(self, batch):
            self.log("loss", self.net(**batch)["loss"], sync_dist=True)

        def on_validation_end(self):
            if not self.trainer.sanity_checking:
                torch.save(self.state_dict(), "model.pt")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    module = Module()
    module.net, module.automatic_optimization = net, batches_in_step is None
    devices = int(os.getenv("WORLD_SIZE", "1"))
    options = {"logger": False, "enable_progress_bar": False, "default_root_dir": OUTPUT}
    options["callbacks"] = [lightning.pytorch.callbacks.EarlyStopping("loss", patience=EPOCHS)]
    trainer = lightning.Trainer(max_epochs=EPOCHS, accelerator="cpu", devices=devices, **options)
    trainer.fit(module, *map(DataLoader, datasets))


def lightning_by_hand():
    lightning(batches_in_step=2)


def transformers():
    from transformers import Trainer, TrainingArguments

    net, training, validation = torch_parts()
    arguments = TrainingArguments(
        OUTPUT,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        eval_strategy="steps",
        eval_steps=150,
        save_steps=int(os.getenv("SAVE_STEPS", "150")),
        use_cpu=True,
        report_to=[],
    )
    Trainer(net, arguments, train_dataset=training, eval_dataset=validation).train()


def jax():
    import jax

    loss_of = jax.jit(lambda weights, batch: ((batch @ weights["w"]) ** 2).mean())

    @jax.jit
    def update(weights, batch):
        gradients = jax.grad(loss_of)(weights, batch)
        return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients)

    weights, batch = {"w": jax.numpy.ones((2, 3))}, jax.numpy.ones((4, 2))
    for _epoch in range(EPOCHS):
        for _ in range(STEPS):
            weights = update(weights, batch)
            sleep(STEP)
        for _ in range(VALIDATION_STEPS):
            loss_of(weights, batch)
            sleep(BATCH)
        jax.numpy.save("model.npy", weights["w"])


def tape():
    import tensorflow as tf

    weights = tf.Variable(tf.ones((2, 3)))
    optimizer = tf.keras.optimizers.SGD()
    training, validation = (
        tf.data.Dataset.from_tensor_slices(tf.ones((4 * steps, 2))).batch(4)
        for steps in (STEPS, VALIDATION_STEPS)
    )
    for _epoch in range(EPOCHS):
        for batch in training:
            with tf.GradientTape() as recording:
                sleep(STEP)
                loss = tf.reduce_mean((batch @ weights) ** 2)
            optimizer.apply_gradients([(recording.gradient(loss, weights), weights)])
        for _batch in validation:
            sleep(BATCH)
        tf.train.Checkpoint(weights=weights).save("model")


atexit.register(leave_trace)
signal.signal(signal.SIGTERM, leave_trace)
try:
    globals()[sys.argv[1]]()
except BaseException:
    leave_trace()
    raise
finally:
    leave_trace()
