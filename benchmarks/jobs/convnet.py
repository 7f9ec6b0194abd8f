"""The model, the data and the arguments that the three TensorFlow jobs share."""

import argparse

import keras
import numpy as np

SIDE = 32
CLASSES = 8
BATCH_SIZE = 128


def arguments() -> tuple[int, dict]:
    """The steps in an epoch, and the options for `fit`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    args = parser.parse_args()
    return args.steps, {"epochs": args.epochs, "verbose": 2}


def validation_steps(steps: int) -> int:
    return max(1, round(steps / 4))


def gratings(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy stripes, labelled by their direction. Some labels are wrong, as in real data.

    Without those the loss would reach 0, and arithmetic on such tiny gradients has another pace.
    """
    random = np.random.default_rng(seed)
    labels = random.integers(CLASSES, size=count)
    angles = np.linspace(0, np.pi, CLASSES, endpoint=False)[:, None, None]
    rows, columns = np.indices((SIDE, SIDE))
    patterns = np.sin(columns * np.cos(angles) + rows * np.sin(angles)).astype("float32")
    images = patterns[labels] + 2 * random.standard_normal((count, SIDE, SIDE), dtype="float32")
    labels = np.where(random.random(count) < 0.2, random.integers(CLASSES, size=count), labels)
    return images[..., None], labels


def compiled_model() -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 1)),
            keras.layers.Conv2D(32, 5, strides=2, activation="relu"),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.Conv2D(64, 3, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model
