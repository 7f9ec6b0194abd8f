"""Keras jobs with one cause of trouble each: `planted.py JOB sick`, or `healthy` for its twin.

JOB may be several names with commas between them. They run in turn, and share one start-up.
"""

import os
import sys
import time

import keras
import numpy as np
import tensorflow as tf

SICK = sys.argv[2] == "sick"
X = np.random.default_rng(0).normal(size=(512, 8)).astype("float32")
Y = X[:, :1] + np.sin(X[:, 1:2])


def network(*front, shape=(8,), optimizer="adam"):
    layers = [keras.layers.Dense(16, activation="relu"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input(shape), *front, *layers])
    model.compile(optimizer, "mse")
    return model


def after_each_epoch(action):
    return [keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: action(epoch))]


def read_batch(_=None):
    if SICK:
        time.sleep(0.12)
    return X[:256], Y[:256]


def paced_network():
    """Its step takes 30 ms on the clock, so that a loaded machine hardly changes it."""

    def pause(x):
        time.sleep(0.03)
        return x

    def call(x):
        return tf.ensure_shape(tf.numpy_function(pause, [x], x.dtype), x.shape)

    return network(keras.layers.Lambda(call, (8,)), optimizer="sgd")


def tf_data():
    def read(at):
        x, y = tf.numpy_function(read_batch, [at], (tf.float32, tf.float32))
        return tf.ensure_shape(x, (256, 8)), tf.ensure_shape(y, (256, 1))

    paced_network().fit(tf.data.Dataset.range(8).map(read).prefetch(2), shuffle=False)


def py_dataset():
    class Batches(keras.utils.PyDataset):
        num_batches = 8
        __getitem__ = staticmethod(read_batch)

    paced_network().fit(Batches())


def generator():
    paced_network().fit((read_batch() for _ in range(10**9)), steps_per_epoch=8, shuffle=False)


def growing_history():
    """A callback keeps something from each epoch, and goes through all that it has kept."""
    kept = []

    def remember(_):
        if not SICK:
            kept.clear()
        kept.append(np.ones(5_000_000))
        for _ in kept:
            time.sleep(0.08)

    network().fit(X, Y, 128, epochs=8, callbacks=after_each_epoch(remember))


def batch_shapes():
    """Under XLA each length compiles. The twin pads all batches to one."""
    lengths = tf.data.Dataset.range(2, 11).shuffle(9).repeat()

    def batch(length):
        return tf.ones((8, length if SICK else 10, 8)), tf.ones((8, 1))

    model = network(keras.layers.GlobalAveragePooling1D(), shape=(None, 8))
    model.compile("sgd", "mse", jit_compile=True)
    model.fit(lengths.map(batch), steps_per_epoch=3, epochs=9, shuffle=False)


def tiny_steps():
    """Eight to a call, so that they stay tiny where each call has to wait for a core."""
    model = network()
    model.compile("sgd", "mse", steps_per_execution=8)
    model.fit(X, Y, 4, epochs=2, verbose=0)


def recurrent():
    lstm = keras.layers.LSTM(4, recurrent_dropout=0.2 if SICK else 0, name="memory")
    network(lstm, shape=(8, 1), optimizer="sgd").fit(X[..., None], Y, 256)


def stalls():
    """Idles where TensorFlow does, after the epoch begins and before its first batch.

    TensorFlow's own stalls come at random. These come first as a warm-up would, then ever longer.
    """
    waits = iter([0, 1.0, 0, 0, 0.1, 0.2, 0.4, 0.8])

    class Batches(keras.utils.PyDataset):
        num_batches = 4

        def __getitem__(self, _):
            time.sleep(0.05)
            return X, Y

        def on_epoch_begin(self):
            time.sleep(next(waits, 0))

    network().fit(Batches(), epochs=8)


def fine_tuning():
    model = network()
    model.fit(X, Y, 32, epochs=3, validation_split=0.25)
    model.layers[0].trainable = False
    model.compile("sgd", "mse")
    model.fit(X[:128], Y[:128], 32, epochs=4)


def folds():
    for held_out in np.array_split(np.arange(len(X)), 5):
        rest = np.delete(X, held_out, 0), np.delete(Y, held_out, 0)
        network().fit(*rest, 8, epochs=3, validation_data=(X[held_out], Y[held_out]))


def many_fits():
    model = network()
    for at in range(2000):
        model.fit(X[None, at % len(X)], Y[None, at % len(X)], verbose=0)


def plain():
    stop = keras.callbacks.EarlyStopping("loss", patience=2)
    optimizer = keras.optimizers.SGD(float(os.getenv("RATE", 0.02)))
    network(optimizer=optimizer).fit(X, Y, 32, epochs=6, callbacks=[stop], validation_split=0.25)


for name in sys.argv[1].split(","):
    globals()[name]()
