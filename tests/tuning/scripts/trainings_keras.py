"""Runs the small trainings that its arguments name, each as TASK:SETTING:SEED."""

import itertools
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from runner_probe.job import curve

curve._fits = itertools.repeat(0)  # The probe would record only the first few trainings.
tf.config.threading.set_intra_op_parallelism_threads(1)
FIXED = np.random.default_rng(99)
X = FIXED.normal(size=(1920, 16)).astype("float32")
SCORES = np.tanh(X @ FIXED.normal(size=(16, 8)) / 3).astype("float32")
LABELS = SCORES.argmax(1)
IMAGES = FIXED.normal(size=(8, 8, 8, 3))[LABELS] + 2 * FIXED.normal(size=(1920, 8, 8, 3))
CLASSES = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def mlp(outputs=8):
    return [layers.Dense(48), layers.BatchNormalization(), layers.ReLU(), layers.Dense(outputs)]


def cnn():
    first = [layers.GaussianNoise(1.0), layers.Conv2D(4, 3, activation="relu"), layers.Flatten()]
    return [*first, layers.Dropout(0.3), layers.Dense(8)]


TASKS = {
    "mlp": (X, LABELS, mlp, CLASSES, 32),
    "cnn": (IMAGES.astype("float32"), LABELS, cnn, CLASSES, 32),
    "noisy": (X[:240], SCORES[:240, 0] + FIXED.normal(size=240), lambda: mlp(1), "mse", 4),
    "offset-300": (X + 300, LABELS, mlp, CLASSES, 32),
    "offset-1000": (X + 1000, LABELS, mlp, CLASSES, 32),
    "large-inputs": (X * 50_000, LABELS, mlp, CLASSES, 32),
}
POLICIES = {"bf16": "mixed_bfloat16", "fp16": "mixed_float16"}


def train(task, setting, seed):
    keras.utils.set_random_seed(int(seed))
    keras.mixed_precision.set_global_policy(POLICIES.get(setting, "float32"))
    x, y, make_layers, loss, batch_size = TASKS[task]
    model = keras.Sequential([keras.Input(x.shape[1:]), *make_layers()])
    steps_per_call = 8 if setting == "steps" else 1
    optimizer = keras.optimizers.Adam(0.005)
    model.compile(optimizer, loss, steps_per_execution=steps_per_call, jit_compile=setting == "xla")
    model.fit(x, y, batch_size, epochs=4, verbose=0)


for argument in sys.argv[1:]:
    train(*argument.split(":"))
