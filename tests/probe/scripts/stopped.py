"""Real fits for `--quick` on a fake clock, so that their true length is known: FLAVOUR CASE...

Only the last case reports to the supervisor and is killed. The others print what they would send.
"""

import contextlib
import json
import os
import sys
import threading
import time

import numpy as np

from runner_probe.job import channel, evidence
from runner_probe.job.frameworks import Clock
from runner_probe.job.quick import stopper

flavour, *cases = sys.argv[1:]
keras = __import__(flavour)
STEP = 0.02
now, moving = [time.monotonic()], threading.Lock()
Clock.now = staticmethod(lambda: now[0])


def sleep(seconds):
    with moving:
        now[0] += seconds


class Paced(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        sleep(STEP)

    def on_test_batch_end(self, batch, logs=None):
        sleep(STEP / 2)


class Killed(BaseException):
    pass


def arrays(steps):
    x = np.ones((steps * 2, 3), "float32")
    return x, x[:, :1]


def dataset(steps, seconds_each=0.0):
    import tensorflow as tf

    def slowly(x, y):
        with tf.control_dependencies([tf.numpy_function(lambda: sleep(seconds_each), [], [])]):
            return tf.identity(x), y

    batches = tf.data.Dataset.from_tensor_slices(arrays(steps)).batch(2)
    # Nothing may read ahead on another thread, where it would move the clock at any moment.
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return (batches.map(slowly) if seconds_each else batches).with_options(options)


def fit(data, epochs, *callbacks, **options):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    if isinstance(data, tuple):
        options.update(y=data[1], batch_size=2)
        data = data[0]
    try:
        model.fit(data, epochs=epochs, callbacks=[Paced(), *callbacks], verbose=0, **options)
    finally:
        if not sent or sent[-1]["type"] not in ("stop", "refusal"):
            open("finally.txt", "w").close()


def checkpoint(path="checkpoint.keras"):
    return keras.callbacks.ModelCheckpoint(path)


def short():
    fit(arrays(5), 1000, checkpoint(), validation_data=arrays(4))


def long():
    fit(arrays(2000), 6, checkpoint(), initial_epoch=1, validation_data=arrays(1000))


def saves_after_validation():
    class Saves(keras.callbacks.Callback):
        def on_test_end(self, logs=None):
            self.model.save("validated.keras")

    fit(arrays(2000), 5, Saves(), validation_data=arrays(4))


def tf_data():
    fit(dataset(8), 1000)


def all_steps_given():
    fit(dataset(2000), 5, steps_per_epoch=2000)


def rare_validation():
    fit(arrays(5), 1000, validation_data=arrays(2000), validation_freq=250)


def cached():
    fit(dataset(60, 4 * STEP).cache(), 100, keras.callbacks.EarlyStopping("loss", patience=999))


def cached_over_epochs():
    fit(dataset(40, 4 * STEP).cache().repeat(), 1000, steps_per_epoch=5)


def unknown_length():
    fit(dataset(60).filter(lambda x, y: True), 100)


def shuffled():
    fit(dataset(2000, STEP / 4).shuffle(200), 5)


def workers():
    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 2000

        def __getitem__(self, index):
            return arrays(1)

        def on_epoch_end(self):
            sleep(1)

    fit(Batches(workers=2), 5)


def shuffled_and_repeated():
    fit(dataset(100, STEP / 2).shuffle(100).repeat(), 100, steps_per_epoch=100)


def distributed():
    import tensorflow as tf

    cached = dataset(60, 4 * STEP).cache()
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    with strategy.scope():
        fit(strategy.experimental_distribute_dataset(cached), 100)


def needs_history():
    class Reads(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            assert not epoch or self.model.history.history["loss"]

    fit(arrays(2000), 5, Reads())


def own_callback():
    fit(arrays(60), 100, keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: sleep(1)))


def named_folder():
    folder = os.path.join(os.environ["TMPDIR"], "checkpoints")
    os.mkdir(folder, 0o755)
    fit(arrays(5), 1000, checkpoint(folder + "/best.keras"))


def runs_out():
    fit(dataset(40), 12, steps_per_epoch=20)


def bucket():
    fit(arrays(5), 1000, checkpoint("nowhere://bucket/model.keras"))


def broken_validation():
    fit(arrays(2000), 1, validation_data=(np.ones((4, 7)), np.ones(4)))


def send(event_type, **fields):
    if not sent or sent[-1]["type"] not in ("stop", "refusal"):
        sent.append({"type": event_type, "at": now[0], **fields})


def send_last(event_type, **fields):
    send(event_type, **fields)
    raise Killed


said, real = {}, (channel.send, channel.send_last)
channel.send, channel.send_last = send, send_last
for case in cases[:-1]:
    sent = []
    said[case] = {"sent": sent, "started": now[0]}
    with contextlib.suppress(Killed):
        globals()[case]()
    written = set(os.listdir()) - {"train.py"}
    said[case]["written"] = sorted(written)
    for name in written:
        os.remove(name)
    stopper._reported.clear()
    evidence._sent.clear()
print("SAID " + json.dumps(said))
sent, (channel.send, channel.send_last) = [], real
globals()[cases[-1]]()
