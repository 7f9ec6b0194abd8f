"""Real MirroredStrategy over logical devices.

Usage: mirrored.py REPLICAS arrays|dataset|spread|tape
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from cpu_as_gpu import tensorflow_cpus_are_gpus

tensorflow_cpus_are_gpus()
replicas, source = int(sys.argv[1]), sys.argv[2]
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(replicas)])
with strategy.scope():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
x, y, batch_size = np.ones((512, 4), "float32"), np.ones((512, 1), "float32"), 16 * replicas
dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(batch_size)
if source == "arrays":
    model.fit(x, y, batch_size=batch_size, epochs=3, verbose=0)
elif source == "dataset":
    model.fit(dataset, epochs=3, verbose=0)
elif source == "tape":

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        weights = model.trainable_variables
        model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    on_each_replica = tf.function(lambda batch: strategy.run(step, batch))
    batches = strategy.experimental_distribute_dataset(dataset)
    for _epoch in range(3):
        for batch in batches:
            on_each_replica(batch)
else:
    spread = strategy.experimental_distribute_dataset(dataset.repeat())
    model.fit(spread, epochs=3, steps_per_epoch=16, verbose=0)
