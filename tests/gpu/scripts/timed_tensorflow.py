"""timed_tensorflow.py STYLE EPOCHS STEPS BATCH WIDTH: trains an MLP, and prints its own figures.

It waits for the device only between epochs, so within one the host runs ahead of the device.
"""

import json
import sys
import time

import keras
import tensorflow as tf

EPOCHS, STEPS, BATCH, WIDTH = map(int, sys.argv[2:])
LAYERS, FEATURES = 4, 16

hidden = [keras.layers.Dense(WIDTH, "relu") for _ in range(LAYERS)]
model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam(1e-4)
rows = tf.random.normal((STEPS * BATCH, FEATURES))
# One iterator serves all epochs, since TensorFlow may idle for a second when it drops one.
batches = iter(tf.data.Dataset.from_tensor_slices(rows).batch(BATCH).repeat())


@tf.function
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


seconds = []
for _ in range(EPOCHS):
    began = time.perf_counter()
    for _batch in range(STEPS):
        step(next(batches))
    model.trainable_variables[-1].numpy()
    seconds.append(time.perf_counter() - began)
has_gpu = tf.config.list_logical_devices("GPU")
peak = tf.config.experimental.get_memory_info("GPU:0")["peak"] if has_gpu else None
print(json.dumps({"epoch_seconds": seconds, "peak_memory_bytes": peak}))
