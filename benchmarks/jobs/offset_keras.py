"""Learns in float32, but not in bfloat16, which rounds inputs near 1,000 to multiples of 4."""

import keras
import numpy as np
from keras import layers

signal = np.random.default_rng(0).normal(size=(16_384, 32)).astype("float32")
first = [keras.Input((32,)), layers.Dense(512), layers.BatchNormalization()]
hidden = [layers.Dense(512, activation="relu") for _ in range(2)]
model = keras.Sequential([*first, *hidden, layers.Dense(8)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(1000 + signal, signal[:, :8].argmax(1), batch_size=256, epochs=100, verbose=2)
