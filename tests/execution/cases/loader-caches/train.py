"""20 epochs of 400 steps. The loader keeps what it decodes, so only the first epoch pays."""

import sys
import time

import keras
import numpy as np

batch = np.zeros((8, 2), "float32"), np.zeros((8, 1), "float32")


class Decoded(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __len__(self):
        return 400

    def __getitem__(self, index):
        if index not in self.seen:
            time.sleep(0.1)
            self.seen.add(index)
        return batch


device_time = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda *_, **__: time.sleep(float(sys.argv[1]))
)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(Decoded(), epochs=20, verbose=0, callbacks=[device_time])
