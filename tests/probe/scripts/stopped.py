"""Fits for `--quick`, paced by sleeps so that their true length is known: FLAVOUR CASE."""

import sys
import time

import numpy as np

flavour, case = sys.argv[1:3]
keras = __import__(flavour)
STEP = 0.02


class Paced(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        time.sleep(STEP)

    def on_test_batch_end(self, batch, logs=None):
        time.sleep(STEP / 2)


def arrays(steps):
    x = np.ones((steps * 2, 3), "float32")
    return x, x[:, :1]


def dataset(steps, seconds_each=0.0):
    import tensorflow as tf

    def slowly(x, y):
        with tf.control_dependencies([tf.numpy_function(lambda: time.sleep(seconds_each), [], [])]):
            return tf.identity(x), y

    batches = tf.data.Dataset.from_tensor_slices(arrays(steps)).batch(2)
    return batches.map(slowly) if seconds_each else batches


def fit(data, epochs, *callbacks, **options):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    if isinstance(data, tuple):
        options.update(y=data[1], batch_size=2)
        data = data[0]
    try:
        model.fit(data, epochs=epochs, callbacks=[Paced(), *callbacks], verbose=2, **options)
    finally:
        open("finally.txt", "w").close()
        model.save("final.keras")


def checkpoint(path="checkpoint.keras"):
    return keras.callbacks.ModelCheckpoint(path)


def short():
    fit(arrays(5), 1000, checkpoint(), validation_data=arrays(4))


def long():
    fit(arrays(2000), 6, checkpoint(), initial_epoch=1, validation_data=arrays(1000))


def tf_data():
    fit(dataset(10), 100)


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
            time.sleep(1)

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
    fit(arrays(60), 100, keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: time.sleep(1)))


def named_folder():
    import os

    folder = os.path.join(os.environ["TMPDIR"], "checkpoints")
    os.mkdir(folder, 0o755)
    fit(arrays(5), 1000, checkpoint(folder + "/best.keras"))


def runs_out():
    fit(dataset(40), 12, steps_per_epoch=20)


def bucket():
    fit(arrays(5), 1000, checkpoint("nowhere://bucket/model.keras"))


def broken_validation():
    fit(arrays(2000), 1, validation_data=(np.ones((4, 7)), np.ones(4)))


globals()[case.replace(".", "_")]()
