"""Calls `fit` many times, and prints its own timing of each call and of its one epoch."""

import json
import time

import keras
import numpy as np

FITS = 100


class Timer(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.begun = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds = time.perf_counter() - self.begun


model, timer = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]), Timer()
model.compile("sgd", "mse")
for _ in range(FITS):
    begun = time.perf_counter()
    model.fit(np.ones((8, 4)), np.ones((8, 1)), callbacks=[timer], verbose=0)
    print("MEASURED", json.dumps({"fit": time.perf_counter() - begun, "epoch": timer.seconds}))
