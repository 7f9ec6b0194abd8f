"""A Keras script in a notebook's order: some imports come late, and `fit` gets an expression."""

import sys

import keras
import numpy as np

model = keras.Sequential(
    [keras.Input((16,)), keras.layers.Dense(48, "relu"), keras.layers.Dense(8)]
)

import tensorflow as tf  # noqa: E402
from keras.losses import SparseCategoricalCrossentropy  # noqa: E402

x = np.random.default_rng(0).normal(size=(640, 16)).astype("float32")
rows = tf.data.Dataset.from_tensor_slices((x, x[:, :8].argmax(1)))
model.compile("adam", SparseCategoricalCrossentropy(from_logits=True))
model.fit(rows.batch(16), epochs=int(sys.argv[1]), verbose=0)
