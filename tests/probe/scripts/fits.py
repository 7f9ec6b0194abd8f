"""Every way of calling fit, on any Keras from TensorFlow 1.12 on. Prints what it saw itself."""

import gc
import importlib
import json
import sys
import time
import weakref

import numpy as np

import runner_probe
from runner_probe.job.frameworks import Clock

flavour = sys.argv[1]
if flavour == "tf.keras":
    keras = importlib.import_module("tensorflow").keras
else:
    keras = importlib.import_module(flavour)
modern = flavour != "tf.keras"
layers = keras.layers
x = np.random.rand(80, 4).astype("float32")
y = x.sum(axis=1, keepdims=True)
said = {"order": [], "own": {}}


class Timer(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seconds, self.losses = [], []

    def on_epoch_begin(self, epoch, logs=None):
        self.begun = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.begun)
        self.losses.append(float(logs["loss"]))


class Paced(keras.callbacks.Callback):
    """Moves the clock by a different amount in each part of an epoch."""

    now = time.monotonic()

    def on_epoch_begin(self, epoch, logs=None):
        Paced.now += 0.0003

    def on_batch_end(self, batch, logs=None):
        Paced.now += 0.002

    def on_test_batch_end(self, batch, logs=None):
        Paced.now += 0.0005

    def on_epoch_end(self, epoch, logs=None):
        Paced.now += 0.007


def build(**options):
    model = keras.Sequential([layers.Dense(8, input_shape=(4,)), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mse", metrics=["mae"], **options)
    return model


def fit(name, model, *args, **kwargs):
    said["order"].append(name)
    method = getattr(model, kwargs.pop("method", "fit"))
    return method(*args, **kwargs)


def at_epoch_end(function):
    return keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: function())


def batches(count):
    for _ in range(count):
        yield x[:8], y[:8]


model, other = build(), build()
first, last = Timer(), Timer()
callbacks = [first, at_epoch_end(lambda: time.sleep(0.01)), last]
fit("timed", model, x, y, 8, 3, 0, callbacks, validation_data=(x[:24], y[:24]))
said["own"] = {"first": first.seconds, "last": last.seconds, "losses": last.losses}
said["callbacks"] = len(callbacks)

Clock.now = staticmethod(lambda: Paced.now)
fit("paced", model, x, y, 8, 3, 0, [Paced()], validation_data=(x[:24], y[:24]))
Clock.now = staticmethod(time.monotonic)

nested = at_epoch_end(lambda: (other.fit(x, y, verbose=0), model.evaluate(x, y, verbose=0)))
fit("nested", model, x, y, batch_size=8, epochs=3, initial_epoch=1, verbose=2, callbacks=[nested])
method = "fit" if modern else "fit_generator"
fit("generator", model, batches(99), steps_per_epoch=4, epochs=2, verbose=0, method=method)

if modern:
    bare, listed = Timer(), Timer()
    fit("bare", model, x, y, batch_size=8, verbose=0, callbacks=bare)
    own_list = keras.callbacks.CallbackList([listed], add_history=True, model=model)
    fit("list", model, x, y, batch_size=8, verbose=0, callbacks=own_list)
    said["forms"] = [len(bare.seconds), len(listed.seconds), "on_epoch_end" in vars(own_list)]
    said["async"] = getattr(own_list, "_async_train", None)
    fit("runs-out", model, batches(7), steps_per_epoch=5, epochs=2, verbose=0)
    fit("grouped", build(steps_per_execution=4), x, y, batch_size=8, epochs=2, verbose=0)

model.layers[0].trainable = False
model.compile(keras.optimizers.SGD(0.01), "mse")
fit("frozen", model, x, y * np.nan, batch_size=8, verbose=0)

said["many"] = []
for _ in range(3):
    begun = time.perf_counter()
    fit("many", other, x[:1], y[:1], verbose=0)
    said["many"].append(time.perf_counter() - begun)

if modern:
    slow = [layers.LSTM(2, return_sequences=True, recurrent_dropout=0.1, name="dropped")]
    slow += [layers.GRU(2, return_sequences=True, name="fine")]
    slow += [layers.GRU(2, activation="relu", reset_after=False, name="relu")]
    recurrent = keras.Sequential([keras.Input((2, 2)), keras.Sequential(slow), layers.Dense(1)])
    recurrent.compile("sgd", "mse")
    fit("recurrent", recurrent, x.reshape(80, 2, 2), y, initial_epoch=1, verbose=0)

for _ in runner_probe.epochs(range(2)):
    model.fit(x, y, epochs=2, verbose=0)

if flavour == "keras":
    reference = weakref.ref(other)
    del other, nested
    other = None
    gc.collect()
    said["freed"] = reference() is None
print("SAID " + json.dumps(said))
