"""An ordinary Keras script that reads tf.data. Its argument is the number of epochs."""

import sys

import keras
import numpy as np
import tensorflow as tf

x = np.random.default_rng(0).normal(size=(640, 16)).astype("float32")
source = tf.data.Dataset.from_tensor_slices((x, x[:, :8].argmax(1))).shuffle(640)
train = source.map(lambda row, label: (2 * row, label)).batch(16)
model = keras.Sequential(
    [keras.Input((16,)), keras.layers.Dense(48, "relu"), keras.layers.Dense(8)]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.005), loss, jit_compile=False)
model.fit(train, epochs=int(sys.argv[1]), verbose=0)
