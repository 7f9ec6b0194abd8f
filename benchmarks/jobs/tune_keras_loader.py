"""Waits for slow storage, which a PyDataset reads one batch at a time."""

import time

import keras
import numpy as np

# paste: threads
# paste: autocast


class SlowStorage(keras.utils.PyDataset):
    x = np.random.default_rng(0).normal(size=(8000, 32, 32)).astype("float32")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, batch):
        time.sleep(0.02)
        return self.x[batch], self.x[batch, :, :4].argmax(1)


hidden = [keras.layers.Dense(128, "relu") for _ in range(2)]
model = keras.Sequential([keras.Input((32,)), *hidden, keras.layers.Dense(4, "softmax")])
model.compile(
    "adam",
    "sparse_categorical_crossentropy",
    # paste: steps_per_execution
    # paste: compile
)
data = SlowStorage()
# paste: loader_workers
model.fit(data, epochs=2, verbose=0)
