"""Trains a wide CNN to tell the direction of noisy stripes. It knows nothing of the runner.

A step is about 350 GFLOP in a few large convolutions, on only 128 kB of input. So a GPU spends its
time on arithmetic, and not on waiting for Python or for data. Two CPU cores still finish a step in
seconds, and the model fits any card.
"""

import argparse

import keras
import numpy as np
import tensorflow as tf

SIZE = 32
CLASSES = 8
SAMPLES = 4096
BATCH_SIZE = 32


def striped_images() -> tf.data.Dataset:
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=SAMPLES)
    angle = (labels * np.pi / CLASSES)[:, None, None]
    phase = random.uniform(0, 2 * np.pi, (SAMPLES, 1, 1))
    y, x = np.mgrid[:SIZE, :SIZE]
    stripes = np.sin(x * np.cos(angle) + y * np.sin(angle) + phase)
    images = (stripes + random.normal(0, 2, stripes.shape))[..., None].astype("float32")
    samples = tf.data.Dataset.from_tensor_slices((images, labels))
    return samples.batch(BATCH_SIZE, drop_remainder=True).repeat().prefetch(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--steps", type=int, default=2000, help="steps in an epoch")
    parser.add_argument("--width", type=int, default=256, help="channels of each layer")
    args = parser.parse_args()

    model = keras.Sequential([keras.Input((SIZE, SIZE, 1))])
    for _ in range(4):
        model.add(keras.layers.Conv2D(args.width, 3, padding="same", activation="relu"))
    model.add(keras.layers.GlobalAveragePooling2D())
    model.add(keras.layers.Dense(CLASSES, activation="softmax"))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(striped_images(), epochs=args.epochs, steps_per_epoch=args.steps, verbose=2)


if __name__ == "__main__":
    main()
