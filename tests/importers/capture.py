"""Trains a tiny model, to make the files in captures/.

    python capture.py keras|tf_keras VERBOSE NAME.json > NAME.log 2>&1
    script -qc "python capture.py keras|tf_keras VERBOSE NAME.json" NAME.log

NAME.json gets the true seconds, steps and loss of each epoch of each fit. The logs are then
gzipped, so that no editor or git setting changes their control characters.
"""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

keras = importlib.import_module(sys.argv[1])
verbose = int(sys.argv[2])
x = np.random.default_rng(0).random((640, 8), dtype="float32")
y = x.sum(axis=1)
fits = []


class Truth(keras.callbacks.Callback):
    def __init__(self, pause=0.0):
        super().__init__()
        self.pause = pause

    def on_train_begin(self, logs=None):
        fits.append([])

    def on_epoch_begin(self, epoch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps = batch + 1
        time.sleep(self.pause)

    def on_epoch_end(self, epoch, logs=None):
        seconds = time.perf_counter() - self.start
        fits[-1].append({"seconds": seconds, "steps": self.steps, "loss": logs["loss"]})


class Chatter(keras.callbacks.Callback):
    """Draws other bars, and prints a checkpoint's message, in the middle of an epoch."""

    def on_epoch_end(self, epoch, logs=None):
        print(f"\nEpoch {epoch + 1}: saving model to model.keras")
        model.predict(x[:96], verbose=verbose)
        model.evaluate(x[:160], y[:160], verbose=verbose)


def batches():
    for start in range(0, 384, 32):
        yield x[start : start + 32], y[start : start + 32]


model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
signature = (tf.TensorSpec((32, 8)), tf.TensorSpec((32,)))
unknown_length = tf.data.Dataset.from_generator(batches, output_signature=signature)

model.fit(x, y, epochs=3, verbose=verbose, validation_data=(x, y), callbacks=[Truth(0.06)])
model.fit(x, y, epochs=3, verbose=verbose, callbacks=[Truth(0.005)])
model.evaluate(x, y, verbose=verbose)
model.predict(x, verbose=verbose)
model.fit(unknown_length, epochs=2, verbose=verbose, callbacks=[Truth(0.01)])
model.fit(x, y, epochs=2, verbose=verbose, callbacks=[Chatter(), Truth(0.01)])
model.fit(x, y, epochs=2, verbose=verbose, batch_size=640, callbacks=[Truth(0.1)])
model.evaluate(x, y, verbose=verbose, batch_size=640)
Path(sys.argv[3]).write_text(json.dumps(fits) + "\n")
