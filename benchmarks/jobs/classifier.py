"""Trains and validates a small classifier, as each framework's users would write it.

With --sleep the model is tiny and each batch sleeps, so that the pace is the same on any machine.
"""

import argparse
import time

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("framework")
parser.add_argument("--epochs", type=int, required=True)
parser.add_argument("--steps", type=int, required=True, help="in an epoch")
parser.add_argument("--sleep", type=float, default=0, help="seconds for each batch")
args = parser.parse_args()

SIDE, CLASSES, POOL = 32, 8, 2048
BATCH, WIDTH = (1, 2) if args.sleep else (64, 32)
VALIDATION_STEPS = max(1, args.steps // 5)
# The labels are random, so the loss stays high. Arithmetic on tiny gradients has another pace.
random = np.random.default_rng(0)
IMAGES = random.standard_normal((POOL, 3, SIDE, SIDE), dtype="float32")
TOKENS = random.integers(1000, size=(POOL, SIDE))
LABELS = random.integers(CLASSES, size=POOL)


def torch_data(steps, item):
    import torch

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return steps * BATCH

        def __getitem__(self, index):
            return item(index % POOL)

    return Data()


def pause(*_):
    if args.sleep:
        time.sleep(args.sleep)


def torch_parts():
    from torch import nn
    from torch.utils.data import DataLoader

    class Net(nn.Sequential):
        def forward(self, images):
            pause()
            return super().forward(images)

    net = Net(
        *(nn.Conv2d(3, WIDTH, 5, stride=2), nn.ReLU()),
        *(nn.Conv2d(WIDTH, 2 * WIDTH, 3), nn.ReLU()),
        *(nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2 * WIDTH, CLASSES)),
    )
    training, validation = (
        DataLoader(torch_data(steps, lambda n: (IMAGES[n], LABELS[n])), BATCH, shuffle=True)
        for steps in (args.steps, VALIDATION_STEPS)
    )
    return net, training, validation


def plain_torch():
    import torch
    from torch.nn.functional import cross_entropy

    net, training, validation = torch_parts()
    optimizer = torch.optim.Adam(net.parameters())
    for epoch in range(args.epochs):
        net.train()
        for images, labels in training:
            optimizer.zero_grad()
            cross_entropy(net(images), labels).backward()
            optimizer.step()
        net.eval()
        loss = 0.0
        with torch.no_grad():
            for images, labels in validation:
                loss += cross_entropy(net(images), labels).item()
        print(epoch, loss / len(validation))


def lightning():
    import lightning
    import torch
    from torch.nn.functional import cross_entropy

    net, training, validation = torch_parts()

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net

        def training_step(self, batch):
            return cross_entropy(self.net(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("val_loss", cross_entropy(self.net(batch[0]), batch[1]))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    lightning.Trainer(max_epochs=args.epochs).fit(Module(), training, validation)


def transformers():
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

    class Bert(BertForSequenceClassification):
        def forward(self, input_ids, labels):
            pause()
            return super().forward(input_ids, labels=labels)

    sizes = {"hidden_size": 2 * WIDTH, "intermediate_size": 8 * WIDTH, "num_attention_heads": 2}
    model = Bert(BertConfig(vocab_size=1000, num_hidden_layers=2, num_labels=CLASSES, **sizes))
    training, validation = (
        torch_data(steps, lambda n: {"input_ids": TOKENS[n], "labels": int(LABELS[n])})
        for steps in (args.steps, VALIDATION_STEPS)
    )
    arguments = TrainingArguments(
        "out",
        num_train_epochs=args.epochs,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=training, eval_dataset=validation).train()


def jax_loop():
    import jax
    import optax

    sizes = [3 * SIDE * SIDE, 16 * WIDTH, 16 * WIDTH, CLASSES]
    weights = [random.standard_normal(sizes[n : n + 2], "float32") / sizes[n] for n in range(3)]
    optimizer = optax.sgd(0.01, momentum=0.9)
    state = optimizer.init(weights)

    @jax.jit
    def loss_of(weights, images, labels):
        hidden = images.reshape(BATCH, -1)
        for layer in weights[:-1]:
            hidden = jax.nn.relu(hidden @ layer)
        return optax.softmax_cross_entropy_with_integer_labels(hidden @ weights[-1], labels).mean()

    @jax.jit
    def update(weights, state, images, labels):
        loss, gradients = jax.value_and_grad(loss_of)(weights, images, labels)
        changes, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, changes), state, loss

    def batch():
        pause()
        rows = random.integers(POOL, size=BATCH)
        return IMAGES[rows], LABELS[rows]

    for epoch in range(args.epochs):
        for _ in range(args.steps):
            weights, state, _ = update(weights, state, *batch())
        print(epoch, np.mean([loss_of(weights, *batch()) for _ in range(VALIDATION_STEPS)]))


def keras_fit():
    import keras
    import tensorflow as tf
    from keras import layers

    class Pause(layers.Layer):
        def call(self, images):
            with tf.control_dependencies([tf.numpy_function(pause, [images], [])]):
                return tf.identity(images)

    def batches(steps):
        pool = tf.data.Dataset.from_tensor_slices((IMAGES.transpose(0, 2, 3, 1), LABELS))
        return pool.shuffle(POOL).repeat().batch(BATCH).take(steps).prefetch(2)

    model = keras.Sequential(
        [
            *([Pause()] if args.sleep else []),
            layers.Conv2D(WIDTH, 5, strides=2, activation="relu"),
            layers.Conv2D(2 * WIDTH, 3, activation="relu"),
            layers.Conv2D(2 * WIDTH, 3, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    validation = batches(VALIDATION_STEPS)
    model.fit(batches(args.steps), epochs=args.epochs, validation_data=validation, verbose=2)


LOOPS = {
    "keras": keras_fit,
    "torch": plain_torch,
    "lightning": lightning,
    "transformers": transformers,
    "jax": jax_loop,
}
LOOPS[args.framework]()
