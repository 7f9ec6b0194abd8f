"""Trains on each kind of input, and says what the job's settings did to it."""

import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
from settings_cases import run_cases

keras = __import__(sys.argv[1])
BATCHES = 12
X, Y = np.ones((8, 4), "float32"), np.ones((8, 1), "float32")


class Readers:
    """Counts how many reads ran at once."""

    def __init__(self):
        self.now, self.most = set(), 0

    def read(self, *_):
        self.now.add(threading.get_ident())
        time.sleep(0.02)
        self.most = max(self.most, len(self.now))
        self.now.discard(threading.get_ident())
        return X, Y


class Batches(keras.utils.Sequence):
    def __init__(self):
        super().__init__()
        self.readers = Readers()

    def __len__(self):
        return BATCHES

    def __getitem__(self, index):
        return self.readers.read()


class Calls(keras.callbacks.Callback):
    count = 0

    def on_train_batch_end(self, batch, logs=None):
        self.count += 1


def fit(data, *callbacks, own=None, **options):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", **(own or {}))
    calls = Calls()
    model.fit(data, callbacks=[calls, *callbacks], verbose=0, shuffle=False, **options)
    return {
        "calls": calls.count,
        "steps": int(model.optimizer.iterations.numpy()),
        "dtype": model.layers[0].compute_dtype,
        "jit": bool(model.jit_compile),
    }


def pipeline(readers):
    import tensorflow as tf

    def read(index):
        x, y = tf.numpy_function(readers.read, [index], (tf.float32, tf.float32))
        return tf.ensure_shape(x, X.shape), tf.ensure_shape(y, Y.shape)

    return tf.data.Dataset.range(BATCHES).map(read)


def sequence():
    data = Batches()
    return dict(fit(data), readers=data.readers.most)


def open_file():
    class FromFile(Batches):
        def __getitem__(self, index):
            self.file.seek(index)
            return super().__getitem__(index)

    data = FromFile()
    with open(__file__) as data.file:
        return dict(fit(data), readers=data.readers.most)


def tf_data():
    readers = Readers()
    return dict(fit(pipeline(readers)), readers=readers.most)


def uneven_epoch():
    return fit(((X, Y) for _ in range(99)), steps_per_epoch=5)


def steered():
    class Schedule(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            self.model.optimizer.learning_rate = 0.1 / (batch + 1)

    return fit(Batches(), Schedule())


def own_choices():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        data = pipeline(Readers()).prefetch(1)
        return fit(data, own={"steps_per_execution": 3, "jit_compile": True})
    finally:
        keras.mixed_precision.set_global_policy("float32")


def loader():
    import torch

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return BATCHES

        def __getitem__(self, index):
            info = torch.utils.data.get_worker_info()
            open(f"worker-{info and info.id}", "w").close()
            return X[0], Y[0]

    result = fit(torch.utils.data.DataLoader(Data()))
    return dict(result, readers=sorted(name for name in os.listdir() if "worker-" in name))


def tape():
    """Says whether a batch was read before the loop asked for it."""
    import tensorflow as tf

    reads, ahead = [], []
    options = tf.data.Options()
    options.autotune.enabled = False  # Or TensorFlow would add a prefetch of its own.
    readers = Readers()
    data = pipeline(readers).batch(1).unbatch().with_options(options)
    data = data.filter(lambda *_: tf.numpy_function(lambda: not reads.append(1), [], tf.bool))
    model, optimizer = keras.Sequential([keras.layers.Dense(1)]), keras.optimizers.SGD()

    @tf.function
    def step(x, y):
        with tf.GradientTape() as gradients:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(gradients.gradient(loss, weights), weights, strict=True))

    for done, batch in enumerate(data, 1):
        step(*batch)
        time.sleep(0.05)
        ahead.append(len(reads) > done)
    return {"readers": readers.most, "ahead": any(ahead), "jit": bool(step._jit_compile)}


def switches():
    """TF32 keeps 10 bits of each number, so it rounds this one to 1."""
    result, ops = fit(X, y=Y), keras.ops
    x = ops.full((256, 256), 1 + 2**-12, "float32")
    return dict(result, rounds=bool(ops.any(ops.matmul(x, ops.eye(256)) != x)))


def threads():
    backend = keras.backend.backend()
    if backend == "tensorflow":
        pools = sys.modules[backend].config.threading
        pools.set_intra_op_parallelism_threads(1)
        return dict(fit(X, y=Y), threads=pools.get_intra_op_parallelism_threads())
    if backend == "torch":
        return dict(fit(X, y=Y), threads=sys.modules[backend].get_num_threads())
    result = fit(X, y=Y)
    names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    return dict(result, threads=names.count("tf_XLAEigen"))


run_cases(globals(), sys.argv[2:])
